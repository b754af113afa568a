"""All that decides a conversation's ids and mask, beside the tokenizer. Importing this loads no library."""

import datetime
from typing import Any, NamedTuple

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.chat import TrainOn
from tokenize_pipeline.errors import BadData
from tokenize_pipeline.store.keys import STAGE_VERSIONS
from tokenize_pipeline.store.tokenizer_folders import TokenizerInfo


class ChatSpec(NamedTuple):
    template: str
    tool_template: str  # For conversations with tools. Most tokenizers have one template for both.
    tokens: tuple[tuple[str, str], ...]  # Such as ("eos_token", "</s>").
    train_on: TrainOn
    date: datetime.date
    engine: str

    @property
    def key(self) -> list[object]:
        is_dated = "strftime_now" in self.template + self.tool_template
        return [STAGE_VERSIONS["chat"], *self._replace(date=self.date if is_dated else datetime.date.min)]


def chat_spec(config: Config, info: TokenizerInfo, engine: str) -> ChatSpec:
    templates = _by_name(config.chat_template or info.extras.get("chat_template"))
    if "default" not in templates:
        raise BadData(
            "The tokenizer has no chat template, and conversations need one. Load a chat model's tokenizer, or set "
            "`chat.template` to a Jinja file and list its control tokens in `tokenizer.special_tokens`."
        )
    template, tool_template = templates["default"], templates.get("tool_use", templates["default"])
    named = info.roles | {name: info.extras[name] for name in ("cls_token", "sep_token") if name in info.extras}
    tokens = [item for item in sorted(named.items()) if item[0] in f"eos_token {template} {tool_template}"]
    return ChatSpec(template, tool_template, tuple(tokens), config.chat.train_on, config.chat.date, engine)


def _by_name(saved: Any) -> dict[str, str]:
    if isinstance(saved, list):
        return {entry["name"]: entry["template"] for entry in saved}
    return {"default": saved} if isinstance(saved, str) else saved or {}
