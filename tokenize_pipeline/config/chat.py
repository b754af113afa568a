"""How conversations become ids, and which of those are trained."""

import datetime
from pathlib import Path
from typing import Literal

from tokenize_pipeline.config.types import Section, Text
from tokenize_pipeline.errors import PipelineError

TrainOn = Literal["assistant", "last", "each", "all"]


class Chat(Section):
    template: Text | None = None
    train_on: TrainOn = "assistant"
    too_long: Literal["drop", "truncate", "fail"] = "drop"
    # What a template is told is today. This is the date that Llama 3's templates fall back on.
    date: datetime.date = datetime.date(2024, 7, 26)

    def read_template(self, root: Path) -> str | None:
        if self.template is None:
            return None
        file = root / Path(self.template).expanduser()
        try:
            text = file.read_text(encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not UTF-8"
            raise PipelineError(
                f"`chat.template` must name a Jinja file, but {str(file)[:200]} cannot be read: {reason}."
            ) from None
        if not text.strip():
            raise PipelineError(f"`chat.template` names {file}, which is empty. Put a Jinja template in it.")
        return text
