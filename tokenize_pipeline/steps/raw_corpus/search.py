"""What `decontaminate` searches for, and where. The keys of all that it caches depend on no tokenizer."""

import functools
from dataclasses import dataclass

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.decontaminate import Decontaminate
from tokenize_pipeline.corpus.discover import Listing
from tokenize_pipeline.corpus.files import Part, SourceFile
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.store.keys import make_key


@dataclass(frozen=True)
class Against:
    """The held-out text."""

    settings: Decontaminate
    splits: dict[str, float]
    files: list[SourceFile]

    @property
    def drawn_splits(self) -> list[str]:
        return sorted(set(self.splits) & set(self.settings.against))

    @functools.cached_property
    def parts(self) -> list[tuple[str, Part]]:
        """Each with the key of its passages."""
        return [(_part_key(one, self.splits, self.drawn_splits), one) for file in self.files for one in file.parts()]

    @functools.cached_property
    def runs_key(self) -> str:
        return make_key("decontaminate", passages=sorted({key for key, _ in self.parts}), words=self.settings.words)

    @functools.cached_property
    def _key(self) -> str:
        named = [(key, part.file.name) for key, part in self.parts]
        return make_key(
            "decontaminate", runs=self.runs_key, named=named, common=self.settings.common, splits=self.splits
        )

    def search_key(self, raw_key: str) -> str:
        """Of the matches of the language that has this raw corpus."""
        return make_key("decontaminate", against=self._key, raw=raw_key)


@dataclass(frozen=True)
class Search:
    """Of one language's files."""

    key: str
    against: Against
    language: str
    files: list[SourceFile]

    @functools.cached_property
    def parts(self) -> list[tuple[str, Part]]:
        """Those that may hold training text, each with the key of its hits."""
        against, files = self.against, (file for file in self.files if file.split in (None, TRAIN))
        searched = [against.runs_key, against.settings.common]
        return [(_part_key(part, against.splits, searched), part) for file in files for part in file.parts()]

    @property
    def cached_keys(self) -> list[str]:
        return [self.key, self.against.runs_key, *(key for key, _ in [*self.against.parts, *self.parts])]

    def mask_key(self, part_key: str) -> str:
        return make_key("decontaminate", search=self.key, part=part_key)


def files_against(config: Config, listing: Listing) -> list[SourceFile]:
    """Raises unless each name in `against` leads to held-out text."""
    if config.decontaminate is None:
        return []
    files = list({file.slot: file for language in listing.languages for file in listing.files[language]}.values())
    labels, names = config.source_names, config.decontaminate.against
    whole = [file for file in files if file.split not in (None, TRAIN)]
    known = sorted({*config.splits, *(name for file in whole for name in (str(file.split), labels[file.source]))})
    if (unknown := [name for name in names if name not in known]) or not (names or whole):
        problem = f"{unknown[0]!r} is no held-out split or source" if names else "no file is held out"
        choice = f"Choose `against` from {', '.join(known)}; or give" if known else "Give"
        raise PipelineError(
            f"`decontaminate`: {problem}. {choice} the evaluation data a source with `split: test`, "
            "in one of the `languages`."
        )
    chosen = [file for file in whole if not names or file.split in names or labels[file.source] in names]
    chosen += [file for file in files if file.split is None and set(names) & set(config.splits)]
    if arrays := [
        file
        for file in [*chosen, *files]
        if file.options.traits.holds_ids and (file.split in (None, TRAIN) or file in chosen)
    ]:
        raise PipelineError(
            f"`decontaminate` compares words, but {arrays[0].location} holds ids. Use the text that it was made from."
        )
    return chosen


def _part_key(part: Part, splits: dict[str, float], purpose: object) -> str:
    file = part.file
    content = [file.digest, part.start, part.end, file.options.key]
    return make_key("decontaminate", content=content, split=file.split or splits, purpose=purpose)
