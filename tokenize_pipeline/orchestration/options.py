"""A run's config in Dagster. A re-execution keeps it, so it holds all that was asked for."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import dagster as dg

from tokenize_pipeline.config import Config, load_config, reload_config
from tokenize_pipeline.config.file import may_hold_secret
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import TRAINED_TOKENIZER
from tokenize_pipeline.steps.request import Request, VocabularyChoice

_WITHHELD = "(not stored)"
_NO_FILE = "(no file)"

_FIELDS = {
    "languages": ([str], "The languages to build if no partition is chosen. By default, all are built."),
    "force": (
        dg.ScalarUnion(bool, [str]),
        "Build the selected assets, or those in a list, even if they are cached. It never retrains the tokenizer.",
    ),
    "keep_tokenizer": (bool, "Refuse any change of the vocabulary, even for changed settings."),
    "allow_shrink": (bool, "Publish although a language has vanished, or has lost more than `output.max_shrink`."),
    "overrides": ([str], "Settings to change for this run, each written as for `--set`."),
    "config_file": (
        str,
        "The config that a run from the command line used. The run can be re-executed only with that config.",
    ),
}
SCHEMA = {name: dg.Field(kind, is_required=False, description=text) for name, (kind, text) in _FIELDS.items()}


@dataclass(frozen=True)
class Options:
    languages: list[str] = dataclasses.field(default_factory=list)
    force: bool | list[str] = False
    keep_tokenizer: bool = False
    allow_shrink: bool = False
    overrides: list[str] = dataclasses.field(default_factory=list)
    config_file: str = ""

    @classmethod
    def of(cls, config: Config, request: Request) -> "Options":
        """What repeats a run from the command line, but for any retraining."""
        again = attempt(reload_config, config)
        is_as_filed = isinstance(again, Config) and again.model_copy(update={"compute": config.compute}) == config
        return cls(
            list(request.languages or ()),
            list(request.force) or False,
            request.vocabulary is VocabularyChoice.KEEP,
            request.allow_shrink,
            [_without_secret(override, config) for override in config.origin.overrides],
            str(config.origin.file) if config.origin.file and is_as_filed else _NO_FILE,
        )

    def run_config(self, resource: str) -> dict[str, Any]:
        return {"resources": {resource: {"config": {name: value for name, value in vars(self).items() if value}}}}

    def apply(self, config: Config) -> Config:
        file = config.origin.file
        if self.config_file not in ("", str(file)) or (self.overrides and not file):
            used = "no config file" if self.config_file in ("", _NO_FILE) else self.config_file
            raise PipelineError(
                f"This run used {used}, and Dagster has loaded another config, so it cannot be re-executed here. "
                "Start it again from the command line or from Python."
            )
        if withheld := [override.partition("=")[0] for override in self.overrides if override.endswith(_WITHHELD)]:
            raise PipelineError(
                f"This run had `--set {withheld[0]}`, which may hold a secret and was not stored. Start it from the "
                "command line again, or put the setting in the config and launch a new run."
            )
        return load_config(file, [*config.origin.overrides, *self.overrides]) if self.overrides else config

    def request(self, steps: tuple[str, ...], partitions: list[str]) -> Request:
        forced = steps if self.force is True else self.force or ()
        return Request(
            steps,
            tuple(partitions or self.languages) or None,
            tuple(step for step in steps if step in forced and step != TRAINED_TOKENIZER),
            VocabularyChoice.KEEP if self.keep_tokenizer else VocabularyChoice.DEFAULT,
            self.allow_shrink,
        )


def _without_secret(override: str, config: Config) -> str:
    return f"{override.partition('=')[0].strip()}={_WITHHELD}" if may_hold_secret(override, config) else override
