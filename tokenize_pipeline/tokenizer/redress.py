"""Giving a trained tokenizer other roles or another template, which needs no training since no id changes."""

from typing import TYPE_CHECKING

import orjson
from tokenizers import Tokenizer

from tokenize_pipeline.tokenizer.blank import blank_vocabulary
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Tokenizer as Settings


def redress(trained: Vocabulary, settings: "Settings") -> Vocabulary:
    """The tokenizer that training with these settings would have given."""
    blank = blank_vocabulary(settings)
    model = trained.spec["model"] | {
        "dropout": settings.training.dropout,
        "unk_token": blank.spec["model"].get("unk_token"),
    }
    spec = trained.spec | {"post_processor": blank.spec["post_processor"]}
    spec["model"] = {name: model[name] for name in trained.spec["model"]}
    return Vocabulary(Tokenizer.from_buffer(orjson.dumps(spec)), blank.roles, blank.extras)
