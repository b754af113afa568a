"""Comparing some of our ids with those of transformers' `apply_chat_template`."""

import random

import numpy as np
from tokenizers import Tokenizer

from tokenize_pipeline.chat.samples import Sample
from tokenize_pipeline.chat.template import Template
from tokenize_pipeline.corpus.conversations import Conversation
from tokenize_pipeline.errors import BadData
from tokenize_pipeline.tokenizer.encode import CHECKED_SHARE

_FIRST_CHECK_TOKENS = 10_000
# transformers tells a template the real date, and takes no function in its place.
_FIXED_DATE = "{% macro strftime_now(form) %}{{ fixed_dates[form] }}{% endmacro %}"


class SpotCheck:
    def __init__(self, reference: Tokenizer, tokens: dict[str, str]) -> None:
        from transformers import PreTrainedTokenizerFast

        self._tokenizer, self._tokens = PreTrainedTokenizerFast(tokenizer_object=reference), tokens
        self._unchecked: float = _FIRST_CHECK_TOKENS
        self._chooser = random.Random(0)

    def choose(self, lengths: np.ndarray) -> list[int]:
        """The positions of the samples that are due."""
        self._unchecked += int(lengths.sum()) * CHECKED_SHARE
        chosen = []
        for n in self._chooser.sample(range(len(lengths)), min(len(lengths), 100) if self._unchecked > 0 else 0):
            if self._unchecked > 0:
                chosen.append(n)
                self._unchecked -= int(lengths[n])
        return chosen

    def compare(self, template: Template, conversation: Conversation, sample: Sample, ids: np.ndarray) -> None:
        source = template.source
        if template.dates:
            source = f"{_FIXED_DATE}\n{source}"  # Jinja drops the line break after a tag.
        variables = self._tokens | (conversation.variables or {}) | {"fixed_dates": template.dates}
        try:
            expected = self._tokenizer.apply_chat_template(
                sample.messages, conversation.tools, chat_template=source, return_dict=False, **variables
            )
        except Exception as error:  # A template can fail in any way that Python can.
            raise BadData(f"transformers cannot run the chat template: {error}. Mend the template.") from None
        if expected != ids.tolist():
            raise BadData(
                f"The ids of a conversation that starts {conversation.text[:40]!r} are not those of "
                "`apply_chat_template`. Check that the template gives the same text every time, with no `random`."
            )
