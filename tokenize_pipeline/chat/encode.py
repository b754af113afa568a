"""Conversations to ids and masks. The ids are those of `apply_chat_template`, but for control tokens in messages."""

import functools
from collections import Counter
from typing import NamedTuple

import numpy as np
import orjson

from tokenize_pipeline.chat.control_tokens import ControlTokens
from tokenize_pipeline.chat.masks import GuardedEncoder, Masked, MaskingEncoder
from tokenize_pipeline.chat.omissions import omissions
from tokenize_pipeline.chat.samples import Renderer, Sample
from tokenize_pipeline.chat.spec import ChatSpec
from tokenize_pipeline.chat.spot_check import SpotCheck
from tokenize_pipeline.corpus.conversations import Conversation, Malformed
from tokenize_pipeline.store.arrays import offsets, ranges


class EncodedChats(NamedTuple):
    samples: Masked  # Each has a token to learn.
    owners: np.ndarray  # For each sample, the position of its conversation.
    refused: dict[int, str]  # By position, with the reason.
    counts: Counter[str]  # Of conversations, by the names in `ChatCounts`.


class ChatEncoder:
    def __init__(self, tokenizer_json: bytes, chat: ChatSpec, parse_special_tokens: bool = False) -> None:
        self._json, self._engine, tokens = tokenizer_json, chat.engine, dict(chat.tokens)
        renderers = {source: Renderer(source, tokens, chat.train_on, chat.date) for source in chat[:2]}
        self._renderer, self._tool_renderer = renderers[chat.template], renderers[chat.tool_template]
        spec = orjson.loads(tokenizer_json)
        self._encoder = MaskingEncoder(spec, chat.engine)
        self.reference = self._encoder.reference
        literals = "\0".join([*tokens.values(), *(one.template.literals for one in renderers.values())])
        self._controls = None if parse_special_tokens else ControlTokens(spec, literals, self._renderer.frame)
        self._spot_check = SpotCheck(self.reference, tokens)
        ending = self._renderer.ending
        self.ends_turns_with_token = ending is None or any(t["content"] in ending for t in spec["added_tokens"])

    def encode(self, conversations: list[Conversation]) -> EncodedChats:
        ordinary: list[tuple[int, Sample]] = []
        guarded: list[tuple[int, Sample]] = []
        refused, counts = {}, Counter[str]()
        for number, conversation in enumerate(conversations):
            conversation, key = (self._controls and self._controls.hide(conversation)) or (conversation, "")
            try:
                samples = self._renderer_of(conversation).samples(conversation)
            except Malformed as error:
                refused[number] = str(error)
                continue
            if not conversation.is_plain or b"</think>" in conversation.content:
                counts.update(set().union(*map(omissions, samples)))
            samples = [sample for sample in samples if any(sample.pieces[1::2])]
            if key:
                counts["spelled_controls"] += 1
                guarded += [(number, one._replace(pieces=self._guarded.prepare(one.pieces, key))) for one in samples]
            else:
                ordinary += [(number, sample) for sample in samples]
        masked = self._encoder.encode([sample.pieces for _, sample in ordinary])
        bounds = offsets(masked.lengths)
        for n in self._spot_check.choose(masked.lengths):
            conversation, ids = conversations[ordinary[n][0]], masked.ids[bounds[n] : bounds[n + 1]]
            self._spot_check.compare(self._renderer_of(conversation).template, conversation, ordinary[n][1], ids)
        owners = np.array([number for number, _ in ordinary + guarded], np.int64)
        if guarded:
            more = self._guarded.encode([sample.pieces for _, sample in guarded])
            order = np.argsort(owners, kind="stable")
            masked, owners = _take(Masked(*map(np.concatenate, zip(masked, more, strict=True))), order), owners[order]
        if len(useful := np.flatnonzero(first_trained(masked) < masked.lengths)) < len(owners):
            masked, owners = _take(masked, useful), owners[useful]
        return EncodedChats(masked, owners, refused, counts)

    def _renderer_of(self, conversation: Conversation) -> Renderer:
        return self._tool_renderer if conversation.tools else self._renderer

    @functools.cached_property
    def _guarded(self) -> GuardedEncoder:
        assert self._controls
        return GuardedEncoder(orjson.loads(self._json), self._engine, self._controls)


def first_trained(masked: Masked) -> np.ndarray:
    """For each sample, the position of the first token that can be learned, or else its length.

    Nothing comes before a sample's first token, so that one cannot.
    """
    starts, trained = offsets(masked.lengths)[:-1], np.concatenate([masked.trained, [False, False, True]])
    rises = np.flatnonzero(trained[1:] > trained[:-1]) + 1
    following = rises[rises.searchsorted(starts + 1)] - starts
    return np.minimum(np.where(trained[starts + 1], 1, following), masked.lengths)


def _take(masked: Masked, chosen: np.ndarray) -> Masked:
    tokens = ranges(offsets(masked.lengths)[chosen], masked.lengths[chosen])
    return Masked(masked.ids[tokens], masked.trained[tokens], masked.lengths[chosen])
