"""Reading pipeline.yaml and `--set`, with errors that name the setting."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from tokenize_pipeline.config.models import Config, Origin
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.credentials import scrub

CONFIG_VARIABLE = "TOKENIZE_PIPELINE_CONFIG"
_DEFAULT_FILES = ("pipeline.yaml", "data/pipeline.yaml")
# Other programs get these settings, so no name tells which of them are secret.
_PASSED_ON = ("storage_options", "compute")
# YAML takes these for letters. They come with text that is copied from a web page.
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
_MEANT_AS_SPACE = re.compile(rf"(?m)(^ *|[:-] *)(?P<after>{_ODD_SPACE})|(?P<before>{_ODD_SPACE})(#|$)")


class _Mistake(Exception):
    """Its arguments are the message and the line, from 0."""


def _refuse_odd_space(text: str, first_line: int) -> None:
    if found := _MEANT_AS_SPACE.search(text):
        name = unicodedata.name(found["after"] or found["before"]).lower()
        remedy = "Type an ordinary space in its place, or put the value in quotes if it belongs there."
        message = f"there is an invisible {name} here, which YAML does not read as a space. {remedy}"
        raise _Mistake(message, first_line + text.count("\n", 0, found.start()))


class _Loader(yaml.SafeLoader):
    """YAML without its traps: `no` is Norwegian, 010 is not eight, and a repeated key is an error."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith(("bool", "int", "timestamp"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_scalar(self, node: Any) -> Any:
        if isinstance(node, yaml.ScalarNode) and not node.style:  # It has no quotes.
            _refuse_odd_space(node.value, node.start_mark.line)
        return super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise _Mistake(f"`{key.value}` is set twice. Keep one of them.", key.start_mark.line)
            seen.add(str(key.value))
        # A heading with nothing under it, such as `packing:`, means the defaults.
        node.value = [(key, value) for key, value in node.value if value.value or not value.tag.endswith("null")]
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i)(true|false)$"), list("tTfF"))
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"-?(0|[1-9][\d_]*)$"), list("-0123456789"))


def load_config(path: str | os.PathLike[str] | None = None, overrides: Sequence[str] = ()) -> Config:
    """Read a config file. Each override has the form `packing.sequence_length=512`."""
    file = _find(path)
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PipelineError(f"{file} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    settings = _parse_yaml(text, str(file))
    if not isinstance(settings, dict):
        raise PipelineError(
            f"{file} holds no settings. It needs at least `sources:`. `tokenize-pipeline init PATH` writes a config "
            "for you."
        )
    return parse_config(settings, Origin(file.parent, file, tuple(overrides)))


def reload_config(config: Config) -> Config:
    """The config as its file stands now."""
    return load_config(config.origin.file, config.origin.overrides) if config.origin.file else config


def parse_config(settings: dict[str, Any], origin: Origin) -> Config:
    for override in origin.overrides:
        _apply(settings, override)
    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        problems = "\n  ".join(dict.fromkeys(map(_describe, _causes(error.errors()))))
        raise PipelineError(f"{origin.file or 'The settings'}:\n  {problems}") from None
    config._origin = origin
    return config


def may_hold_secret(override: str, config: Config) -> bool:
    """Such an override is neither stored nor printed."""
    name = override.partition("=")[0].strip()
    is_passed_on = name != "compute.workers" and name.startswith(_PASSED_ON)
    return is_passed_on or scrub(override, "", config.storage_options) != override


def has_default_config() -> bool:
    return bool(os.environ.get(CONFIG_VARIABLE)) or any(map(os.path.isfile, _DEFAULT_FILES))


def _find(path: str | os.PathLike[str] | None) -> Path:
    named = path or os.environ.get(CONFIG_VARIABLE)
    for candidate in [Path(named), Path(named, "pipeline.yaml")] if named else map(Path, _DEFAULT_FILES):
        if candidate.is_file():
            return candidate.parent.resolve() / candidate.name
    raise PipelineError(
        f"There is no config at {named or ' or '.join(_DEFAULT_FILES)}. "
        "Write one with `tokenize-pipeline init PATH`, or use `run --input PATH`."
    )


def _parse_yaml(text: str, place: str) -> Any:
    try:
        return _load_yaml(text)
    except _Mistake as mistake:
        message, line = mistake.args
        raise PipelineError(f"{place}, line {line + 1}: {message}") from None
    except yaml.YAMLError:
        raise PipelineError(f"{place} holds control characters. Save it as plain text in UTF-8.") from None


def _load_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:  # Its own message quotes the line, which may hold a credential.
        line = error.problem_mark.line if error.problem_mark else 0
        _refuse_odd_space("\n".join(text.split("\n")[max(0, line - 1) : line + 1]), max(0, line - 1))
        remedy = "Indent with spaces, and put quotes around a value that holds {, [ or *."
        raise _Mistake(f"this is not valid YAML ({error.problem}). {remedy}", line) from None


def _apply(settings: dict[str, Any], override: str) -> None:
    name, equals, text = override.partition("=")
    if not equals:
        raise PipelineError(f"--set {name}: write it as name=value, for example packing.sequence_length=512.")
    *parents, last = re.sub(r"\[(\d+)\]", r".\1", name.strip()).split(".")
    value = _parse_yaml(text, f"--set {name}")
    node: Any = settings
    try:
        for step in parents:
            node = node[int(step)] if isinstance(node, list) else node.setdefault(step, {})
        node[int(last) if isinstance(node, list) else last] = value
    except (ValueError, IndexError, TypeError, AttributeError):
        raise PipelineError(
            f"--set {name}: there is no such place in the config. Name an item of a list by its number, from 0, as in "
            "sources.0.path."
        ) from None


def _causes(errors: list[ErrorDetails]) -> Iterator[ErrorDetails]:
    """Drop the errors that only follow from others, such as a list left empty by its one bad item."""
    for error in errors:
        place = error["loc"]
        if not any(other["loc"][: len(place)] == place != other["loc"] for other in errors):
            yield error


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)


def all_settings(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting and section below, by its dotted name."""
    for name, field in section.model_fields.items():
        yield prefix + name, field
        for inner in _sections(field.annotation):
            yield from all_settings(inner, f"{prefix}{name}.")


def _describe(error: ErrorDetails) -> str:
    known = [name for name, _ in all_settings(Config)]
    unknown = error["type"] == "extra_forbidden"
    path: list[str] = []
    place = ""
    for step in error["loc"]:
        if isinstance(step, int):
            place += f"[{step}]"
        elif path == ["mixtures"] and place == ".mixtures":  # Its name.
            place += f".{step}"
        elif ".".join([*path, step]) in known or path[-1:] in (["splits"], ["weights"]):
            # Other steps are pydantic's names for the members of a union.
            path.append(step)
            place += f".{step}"
    if unknown:
        return _unknown(str(error["loc"][-1]), path, place, known)
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        message = "This setting is required. Add it."
    elif error["type"] == "model_type":
        message = "This must hold settings, each written as `name: value`."
    elif error["type"] == "string_type" and isinstance(error["input"], dict | list | int | float):
        message = "This must be text. Put the value in quotes."
    elif (
        isinstance(error["input"], str | int | float)
        and path[:1] != ["storage_options"]
        and error["type"] != "value_error"
    ):
        message += f", not {error['input']!r}" if "://" not in str(error["input"]) else ""
    return f"{place.lstrip('.')}: {message}" if place else message


def _unknown(name: str, parents: list[str], place: str, known: list[str]) -> str:
    siblings = {full.split(".")[-1]: full for full in known if full.split(".")[:-1] == parents}
    anywhere = {full.split(".")[-1]: full for full in known} | siblings
    searches = [(siblings, 0.8), (anywhere, 0.8), (siblings, 0.6)]
    nearest = [one for names, cutoff in searches for one in difflib.get_close_matches(name.lower(), names, 1, cutoff)]
    hint = f"Did you mean `{anywhere[nearest[0]]}`?" if nearest else f"The settings here are {', '.join(siblings)}."
    return f"{f'{place}.{name}'.lstrip('.')}: unknown setting. {hint}"
