"""Which files each language has. Every file in reach is read, excluded by a setting, or reported."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.sources import Source
from tokenize_pipeline.corpus.files import Kind, ReadOptions, SourceFile, kind_of
from tokenize_pipeline.corpus.hub import hub_files
from tokenize_pipeline.corpus.patterns import compile_excludes, compile_pattern, split_path
from tokenize_pipeline.corpus.saved_datasets import keep_data_files
from tokenize_pipeline.corpus.traits import FORMAT_SETTINGS, TRAITS
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import DEFAULT_LANGUAGE, TRAIN, check_name, held_out_paths
from tokenize_pipeline.quantities import counted, first_few
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.location import Entry, Location, as_text


@dataclass
class Listing:
    files: dict[str, list[SourceFile]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # Languages whose files could not all be listed.
    trials: set[str] = field(default_factory=set)  # Languages of which `max_files` left files out.

    @property
    def languages(self) -> list[str]:
        return sorted(self.files)


class _Match(NamedTuple):
    name: str
    location: Location
    entry: Entry
    language: str | None
    split: str | None


def locate(config: Config, text: str) -> Location:
    return Location.parse(text, config.origin.root, config.storage_options)


def discover(config: Config) -> Listing:
    """List the sources. It reads no corpus bytes."""
    listing = Listing({language: [] for language in config.languages or ()})
    first_reads: dict[tuple[str, str], SourceFile] = {}
    for number, source in enumerate(config.sources):
        twice = []
        for file in _source_files(config, number, source, listing):
            first = first_reads.setdefault((file.location.url, file.options.text_field), file)
            if first.split != file.split:
                raise PipelineError(
                    f"{file.location} is in two splits, through sources[{first.source}] and sources[{number}]. "
                    "Add it to `exclude` in one of them."
                )
            if first is not file:
                twice.append(file.name)
            for language in file.languages:
                listing.files.setdefault(language, []).append(file)
        if twice:
            listing.notes.append(f"sources[{number}] repeats files of another source: {first_few(twice)}.")
    return listing


def describe_source(source: Source) -> str:
    return source.hub.name if source.hub else redact(source.template)


def _source_files(config: Config, number: int, source: Source, listing: Listing) -> list[SourceFile]:
    notes = listing.notes
    place = f"sources[{number}] ({describe_source(source)})"
    unread: list[str] = []
    matches = sorted(_hub_matches(config, source) if source.hub else _path_matches(config, source, unread))
    options_for = functools.cache(lambda kind: _options(config, source, kind))
    excluded = compile_excludes(source.exclude)
    start = split_path(source.path)[0] if source.path else ""
    files, unsplit, elsewhere = [], [], 0
    taken: Counter[tuple[str | None, str | None]] = Counter()
    unread = [name for name in unread if not excluded.search(f"{start}/{name}/")]
    for name, location, entry, language, named_split in matches:
        if source.exclude and _is_excluded(excluded, start, name):
            continue
        kind = kind_of(name, source.format)
        if kind.format is None and not entry.dangles:
            unread.append(name)
            continue
        language = None if source.language_field else language or source.language or DEFAULT_LANGUAGE
        if language and config.languages and language not in config.languages:
            elsewhere += 1
            continue
        if entry.dangles:
            _report_dangling(location, None if language == DEFAULT_LANGUAGE else language, listing)
            elsewhere += 1
            continue
        # A file that is merely named train still gives its share to `splits`.
        split = source.split or (None if named_split == TRAIN else named_split)
        taken[language, split] += 1
        if taken[language, split] == 1:
            _check_names(location, language, split)
        if source.max_files is None or taken[language, split] <= source.max_files:
            files.append(SourceFile(location, number, as_text(name), entry, options_for(kind), language, split))
            if not split and not named_split:
                unsplit.append(name)
        else:
            listing.trials.update([language] if language else config.languages or ())
    if not files and not elsewhere:
        found = f" These were not read: {first_few(unread)}. Set `format` for an unknown suffix." if unread else ""
        raise PipelineError(f"{place} matches no file that can be read. Paths start at {config.origin.root}.{found}")
    _check_settings_apply(place, source, files)
    if not files and not listing.errors:
        notes.append(f"{place} is not read: its language is not in `languages`.")
    if unread:
        notes.append(
            f"{place}: {counted(len(unread), 'file')} not read: {first_few(unread)}. "
            "Set `format` to read an unknown suffix, or `exclude` to leave files out."
        )
    if held_out := unsplit if held_out_paths([redact(start).rpartition("/")[2]]) else held_out_paths(unsplit):
        notes.append(
            f"{place}: named like validation or test data, but going into training: {first_few(held_out)}. "
            "Put {split} in the path or `exclude` them; if they are training text, set `split: train`."
        )
    return files


def _report_dangling(link: Location, language: str | None, listing: Listing) -> None:
    """Nothing shows how much lay behind it. It fails its language or, if that is not known, all of them."""
    message = f"{link} is a link to something that is not there. Mount or restore that, or add the link to `exclude`."
    if language is None:
        raise PipelineError(message)
    _check_names(link, language)
    listing.files.setdefault(language, [])
    listing.errors.setdefault(language, message)


def _is_excluded(excluded: re.Pattern[str], start: str, name: str) -> bool:
    """A glob may repeat the start of the path, but must reach below it."""
    path = f"{start}/{name}/"
    starts = [0, *(n for n, character in enumerate(path) if character == "/")]
    return any((found := excluded.match(path, n)) and found.end() > len(start) + 1 for n in starts)


def _check_names(location: Location, *names: str | None) -> None:
    try:
        for name in filter(None, names):
            check_name(name)
    except ValueError as error:
        raise PipelineError(f"{location}: {error}. Rename it, or add it to `exclude`.") from None


def _check_settings_apply(place: str, source: Source, files: list[SourceFile]) -> None:
    formats = {str(file.options.kind.format) for file in files}
    if formats and not any(TRAITS[format].is_archive for format in formats):
        unused = [name for name in FORMAT_SETTINGS if not any(name in TRAITS[format].settings for format in formats)]
        try:
            source.refuse_unused(unused, f"on {' and '.join(sorted(formats))} files")
        except ValueError as error:
            raise PipelineError(f"{place}: {error}.") from None


def _options(config: Config, source: Source, kind: Kind) -> ReadOptions:
    return ReadOptions(
        kind,
        source.format if TRAITS[str(kind.format)].is_archive else "auto",
        languages=(config.languages or ()) if source.language_field else (),
        **source.model_dump(include={*FORMAT_SETTINGS, "segments", "max_document_size"}),
    )


def _hub_matches(config: Config, source: Source) -> Iterator[_Match]:
    assert source.hub
    for language in (config.languages or ()) if "{language}" in source.template else (None,):
        name = source.template.replace("{language}", language or "") or None
        for file, location, entry, split in hub_files(source.hub, name, config.storage_options.get("hf", {})):
            yield _Match(file, location, entry, language, split)


def _path_matches(config: Config, source: Source, unread: list[str]) -> Iterator[_Match]:
    start, segments = split_path(source.template)
    if segments and "://" not in start and locate(config, source.template).exists():
        start, segments = source.template, ()  # A real name that only looks like a glob.
    base = locate(config, start)
    if not segments and (entry := base.stat()):
        yield _Match(base.name, base, entry, None, None)
        return
    pattern = compile_pattern(segments, config.languages or ())
    ours = _own_paths(config)
    if any(f"{_real(base)}/".startswith(f"{path}/") for path in ours):
        raise PipelineError(f"{base} is inside the output or cache folder, which is never input. Move one of them.")

    def enter(folder: str) -> bool:
        if _real(base / folder) in ours or pattern.match_folder(folder) is None:
            return False
        if _is_hidden(folder):
            unread.append(folder + "/")
        return not _is_hidden(folder)

    entries = base.walk(enter)
    splits = keep_data_files(base, entries, unread)
    report_unmatched = not pattern.has_glob
    config_file = str(config.origin.file)
    for name, entry in entries.items():
        names, location = pattern.match(name), base / name
        if entry.dangles and names is None:
            names = pattern.match_folder(name)
        if location.url == config_file:
            continue
        if names is not None and not _is_hidden(name):
            yield _Match(name, location, entry, names.get("language"), names.get("split") or splits.get(name))
        elif names is not None or report_unmatched:
            unread.append(name)


def _is_hidden(name: str) -> bool:
    return name.rpartition("/")[2].startswith((".", "__MACOSX", "~$"))


def _real(location: Location) -> str:
    return os.path.realpath(location.url) if location.is_local else location.url


def _own_paths(config: Config) -> set[str]:
    return {_real(locate(config, path)) for path in (config.output.path, config.cache, ".tokenize")}
