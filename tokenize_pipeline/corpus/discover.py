"""Which files each language has. Every file in reach is read, excluded by a setting, or reported."""

import functools
import os
from collections import Counter
from dataclasses import dataclass, field

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.sources import Source
from tokenize_pipeline.corpus.files import WHOLE_RECORD, Kind, ReadOptions, SourceFile, kind_of
from tokenize_pipeline.corpus.matching import locate as locate
from tokenize_pipeline.corpus.matching import reach_of
from tokenize_pipeline.corpus.patterns import split_path
from tokenize_pipeline.corpus.pointers import LFS_POINTER_SIZES, pointer_fault
from tokenize_pipeline.corpus.side_files import BOOKKEEPING
from tokenize_pipeline.corpus.traits import FILTER_SETTINGS, FORMAT_SETTINGS, TRAITS
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import DEFAULT_LANGUAGE, TRAIN, check_name, held_out_named_in, split_named_in
from tokenize_pipeline.quantities import counted, first_few
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.location import Location, as_text

_UNKNOWN_SUFFIX = "an unknown suffix; set `format` to read it"


@dataclass
class Listing:
    files: dict[str, list[SourceFile]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # Languages whose files could not all be listed.
    trials: set[str] = field(default_factory=set)  # Languages of which `max_files` left files out.

    @property
    def languages(self) -> list[str]:
        return sorted(self.files)


def discover(config: Config) -> Listing:
    """List the sources. Of the corpus, it opens only files that have the size of a Git LFS pointer."""
    listing = Listing({language: [] for language in config.languages or ()})
    first_reads: dict[tuple[object, ...], SourceFile] = {}
    for number, source in enumerate(config.sources):
        twice = []
        for file in _source_files(config, number, source, listing):
            options = file.options
            taken = (
                options.text_field,
                options.messages_field,
                options.records_field,
                options.members,
                options.exclude,
            )
            first = first_reads.setdefault((file.location.url, *taken), file)
            if first.split != file.split:
                raise PipelineError(
                    f"{file.location} is in two splits, through sources[{first.source}] and sources[{number}]. "
                    "Add it to `exclude` in one of them."
                )
            if first is not file and config.sources[first.source].where == source.where:
                twice.append(file.name)
            for language in file.languages:
                listing.files.setdefault(language, []).append(file)
        if twice:
            listing.notes.append(f"sources[{number}] repeats files of another source: {first_few(twice)}.")
    return listing


def describe_source(source: Source) -> str:
    return source.hub.name if source.hub else redact(source.template)


def _source_files(config: Config, number: int, source: Source, listing: Listing) -> list[SourceFile]:
    place = f"sources[{number}] ({describe_source(source)})"
    reach = reach_of(config, source)
    listing.notes += reach.notes
    options_for = functools.cache(functools.partial(read_options, config, source))
    named_by_path = _split_of_start(config, source)
    files, by_name, elsewhere = [], [], 0
    taken: Counter[tuple[str | None, str | None]] = Counter()
    for name, location, entry, language, given in reach.matches:
        kind = kind_of(name, source.format)
        if kind.format is None and not entry.dangles:
            reach.left_out[name] = _UNKNOWN_SUFFIX
            continue
        language = None if source.language_field else language or source.language or DEFAULT_LANGUAGE
        if language and config.languages and language not in config.languages:
            elsewhere += 1
            continue
        if fault := _absent_data(location, entry.dangles, entry.size):
            _fail_language(
                location, None if entry.dangles and language == DEFAULT_LANGUAGE else language, fault, listing
            )
            elsewhere += 1
            continue
        given = source.split or given
        # A file that is merely named train still gives its share to `splits`.
        split = source.split or (None if given == TRAIN else given or held_out_named_in(name) or named_by_path)
        taken[language, split] += 1
        if taken[language, split] == 1:
            _check_names(location, language, split)
        if source.max_files is None or taken[language, split] <= source.max_files:
            options = options_for(kind, bool(given or split))
            files.append(SourceFile(location, number, as_text(name), entry, options, language, split))
            if split and not given:
                by_name.append(f"{name} ({split})")
        else:
            listing.trials.update([language] if language else config.languages or ())
    if not files and not elsewhere:
        found = f" Not read: {_reasons(reach.left_out)}." if reach.left_out else ""
        raise PipelineError(f"{place} matches no file that can be read. Paths start at {config.origin.root}.{found}")
    _check_settings_apply(place, source, files)
    if not files and not listing.errors:
        listing.notes.append(f"{place} is not read: its language is not in `languages`.")
    if unread := {name: reason for name, reason in reach.left_out.items() if reason != BOOKKEEPING or name[-1] == "/"}:
        listing.notes.append(
            f"{place}: {counted(len(unread), 'file')} not read: {_reasons(unread)}. "
            "Add them to `exclude` to end this note."
        )
    if by_name:
        listing.notes.append(
            f"{place}: held out by name: {first_few(by_name)}. If they are training text, set `split: train`."
        )
    return files


def _reasons(left_out: dict[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, reason in sorted(left_out.items()):
        names.setdefault(reason, []).append(as_text(name))
    return "; ".join(f"{first_few(found)} ({reason})" for reason, found in names.items())


def _split_of_start(config: Config, source: Source) -> str | None:
    """The held-out split that the fixed start of the path names: at its end, or where another source has train.

    People try things out in folders such as `test_run`, so a longer name counts only beside a source elsewhere.
    """

    def start_of(one: Source) -> list[str]:
        return split_path(redact(one.template))[0].split("/") if one.path else [""]

    start, others = start_of(source), list(map(start_of, config.sources))
    for other in others:
        mine, theirs = next((pair for pair in zip(start, other, strict=False) if pair[0] != pair[1]), ("", ""))
        if split_named_in(theirs) == TRAIN and (split := held_out_named_in(mine)):
            return split
    return held_out_named_in(start[-1], whole=all(other[: len(start)] == start for other in others))


def _absent_data(location: Location, dangles: bool, size: int) -> str | None:
    if dangles:
        return (
            f"{location} is a link to something that is not there. Mount or restore that, or add the link to `exclude`."
        )
    # Readers refuse pointers too, but a cache from before they did may hold one as a document.
    if size in LFS_POINTER_SIZES and location.is_local and os.access(location.url, os.R_OK):
        fault = pointer_fault(location.read())
        return fault and f"{location}: {fault}."
    return None


def _fail_language(file: Location, language: str | None, message: str, listing: Listing) -> None:
    """If the language is not known, all of them fail."""
    if language is None:
        raise PipelineError(message)
    _check_names(file, language)
    listing.files.setdefault(language, [])
    listing.errors.setdefault(language, message)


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


def read_options(config: Config, source: Source, kind: Kind, split_is_given: bool) -> ReadOptions:
    settings = source.model_dump(include={*FORMAT_SETTINGS, "segments", "max_document_size"} - {*FILTER_SETTINGS})
    if TRAITS[str(kind.format)].is_archive:
        settings |= {"member_format": source.format, "exclude": source.exclude, "split_is_given": split_is_given}
    else:
        del settings["members"]
    if source.messages_field:
        settings["text_field"] = WHOLE_RECORD
    return ReadOptions(kind, languages=(config.languages or ()) if source.language_field else (), **settings)
