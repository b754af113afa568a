"""The sources for the data at a path: what `init` writes, and what `run --input` reads."""

from dataclasses import dataclass, field
from typing import Any

from tokenize_pipeline.commands.init.grouping import Draft, Folder, draft_sources
from tokenize_pipeline.commands.init.languages import languages_in_field, possible_languages
from tokenize_pipeline.commands.init.survey import survey
from tokenize_pipeline.commands.init.weighing import CannotTell
from tokenize_pipeline.config import Config, parse_config
from tokenize_pipeline.config.models import Origin
from tokenize_pipeline.corpus.discover import Listing, discover
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.corpus.matching import Match, reach_of
from tokenize_pipeline.corpus.patterns import split_path
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import DEFAULT_LANGUAGE, TRAIN
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.location import as_text

_BY_HAND = """
`init` does not guess. Name the field with `init --text-field NAME`, give a narrower path, or write pipeline.yaml:
  sources:
    - path: {path}
      text_field: NAME       # or messages_field; also records_field, format, encoding, separator, exclude"""


@dataclass
class Proposal:
    drafts: list[Draft]
    left_out: dict[str, str]
    listing: Listing = field(default_factory=Listing)
    languages: list[str] = field(default_factory=list)  # Needed only beside a language field.
    warnings: list[str] = field(default_factory=list)

    @property
    def settings(self) -> dict[str, Any]:
        sources = [
            {"name": draft.name, "path": draft.path, **draft.settings, "exclude": list(draft.excludes)}
            for draft in self.drafts
        ]
        return {"sources": sources} | ({"languages": self.languages} if self.languages else {})

    def files_of(self, number: int) -> list[SourceFile]:
        found = {file.name: file for files in self.listing.files.values() for file in files if file.source == number}
        return list(found.values())


def propose(plain: Config, text_field: str | None = None) -> Proposal:
    """`plain` has the path as its one source, and says where the output and the cache are."""
    path = plain.sources[0].path or ""
    shown, reach = redact(path), reach_of(plain, plain.sources[0])
    if dangling := [match.location for match in reach.matches if match.entry.dangles]:
        raise PipelineError(
            f"{dangling[0]} is a link to something that is not there. Mount or restore its target, or remove the link."
        )
    if not reach.matches and not reach.left_out:
        raise PipelineError(f"{shown} matches no file. Relative paths start at {plain.origin.root}.")
    try:
        found = survey(reach.matches, text_field)
        left_out = reach.left_out | found.left_out
        if not found.readings:
            raise CannotTell("\n".join([f"{shown} holds no text that is sure to be data:", *reasons(left_out)]))
    except CannotTell as error:
        raise PipelineError(f"{error}{_BY_HAND.format(path=shown)}") from None
    is_plain = not reach.is_file and (
        not split_path(path)[1] or ("://" not in path and (plain.origin.root / path).is_dir())
    )
    matches = {match.name: match for match in reach.matches}
    outside_archives = {name: why for name, why in left_out.items() if name in matches or name in reach.left_out}
    proposal = Proposal(draft_sources(Folder(path, is_plain, matches, outside_archives), found.readings), left_out)
    proposal.listing = discover(_config(plain, proposal))
    if proposal.listing.errors:
        raise PipelineError(min(proposal.listing.errors.values()))
    _check_files(proposal, matches, shown)
    _use_language_fields(plain, proposal)
    _warn_of_possible_languages(proposal)
    if all(file.split not in (None, TRAIN) for files in proposal.listing.files.values() for file in files):
        proposal.warnings.append(
            "Every file is named as held-out data, so there is nothing to train on. If it is training text, set "
            "`split: train` in its source."
        )
    return proposal


def reasons(left_out: dict[str, str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, reason in sorted(left_out.items()):
        names.setdefault(reason, []).append(as_text(name))
    return [f"  {first_few(found)}: {reason}" for reason, found in names.items()]


def _config(plain: Config, proposal: Proposal) -> Config:
    places = {"output": {"path": plain.output.path}, "cache": plain.cache, "storage_options": plain.storage_options}
    return parse_config(proposal.settings | places, Origin(plain.origin.root, plain.origin.file))


def _check_files(proposal: Proposal, matches: dict[str, Match], shown: str) -> None:
    """Globs may say more or less than was meant."""
    for number, draft in enumerate(proposal.drafts):
        meant = {
            (matches[member.name].location.url, member.reading.settings.get("split") or member.split or TRAIN)
            for member in draft.members
        }
        read = {(file.location.url, file.split or TRAIN) for file in proposal.files_of(number)}
        if wrong := sorted(meant ^ read):
            names = first_few(list(dict.fromkeys(redact(as_text(url)) for url, _ in wrong)))
            raise PipelineError(
                "`init` found no `path` that gives these files their language and split: "
                f"{names}.{_BY_HAND.format(path=shown)}"
            )


def _use_language_fields(plain: Config, proposal: Proposal) -> None:
    for number, draft in enumerate(proposal.drafts):
        files, fields = proposal.files_of(number), {member.reading.language_field for member in draft.members}
        name = (
            fields.pop()
            if len(fields) == 1 and "{language}" not in draft.path and "language" not in draft.settings
            else None
        )
        languages, is_complete = languages_in_field(files, name) if name and files else ([], True)
        draft.languages = languages or sorted({language for file in files for language in file.languages})
        if not languages:
            continue
        draft.settings["language_field"] = name
        if not is_complete:
            proposal.warnings.append(
                f"`languages` lists the values of {name!r} in a sample of the source {draft.name}. If a run meets "
                "another value, it stops and names it, so that you can add it."
            )
    if any("language_field" in draft.settings for draft in proposal.drafts):
        proposal.languages = sorted({language for draft in proposal.drafts for language in draft.languages})
        proposal.listing = discover(_config(plain, proposal))


def _warn_of_possible_languages(proposal: Proposal) -> None:
    depths = {member.named.depth for draft in proposal.drafts for member in draft.members if member.named}
    unnamed = [one.name for draft in proposal.drafts if draft.languages == [DEFAULT_LANGUAGE] for one in draft.members]
    if names := possible_languages(unnamed, depths):
        proposal.warnings.append(
            f"The files under {first_few(names)} get the language `{DEFAULT_LANGUAGE}`, because the name alone does "
            "not prove a language. If it is one, set `language` in their source, or put {language} in its `path`."
        )
