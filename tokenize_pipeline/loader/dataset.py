"""`TokenDataset`: published shards as a memory-mapped, map-style data set."""

import bisect
import functools
import itertools
import operator
import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format, get_formats
from tokenize_pipeline.loader.batches import collate
from tokenize_pipeline.loader.finding import find_versions
from tokenize_pipeline.loader.origins import Origins
from tokenize_pipeline.loader.split import PublishedSplit
from tokenize_pipeline.loader.windows import Windows
from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location


class TokenDataset:
    """The rows of an output folder, a language's folder or a version. It stays on the versions it opened.

    Those are the current snapshot's, or those of the one that `snapshot` names. `self.snapshot` is its id.

    An item is a packed row or, from a stream format, a document. With `sequence_length` it is a window, which
    stays inside one document unless `across_documents` is set.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str = TRAIN,
        *,
        snapshot: str | None = None,
        languages: Sequence[str] | None = None,
        mixture: str | None = None,
        source: str | None = None,
        format: str | None = None,
        sequence_length: int | None = None,
        stride: int | None = None,
        across_documents: bool = False,
        remainder: Literal["keep", "drop"] = "keep",
    ) -> None:
        if sequence_length is None and (stride or across_documents or remainder != "keep"):
            raise PipelineError("`stride`, `across_documents` and `remainder` need a `sequence_length`.")
        if sequence_length is not None and not (sequence_length > 0 and (stride is None or stride > 0)):
            raise PipelineError("`sequence_length` and `stride` must be above zero.")
        if remainder not in ("keep", "drop"):
            raise PipelineError(
                "`remainder` must be 'keep' or 'drop'. To pad short windows, batch them with `collate`."
            )
        self.snapshot, versions = find_versions(path, snapshot, split, languages, mixture)
        for _, manifest in versions:
            longest = min(manifest.chat.longest, manifest.packing["sequence_length"]) if manifest.chat else 0
            if sequence_length and longest and (across_documents or sequence_length < longest):
                raise PipelineError(
                    f"These windows would cut conversations. Leave out `across_documents`, and give a "
                    f"`sequence_length` of at least {longest}, or none."
                )
        opened = {
            manifest.language: _open_batches(version, manifest, split, format, windows=sequence_length is not None)
            for version, manifest in versions
        }
        if source is not None:
            opened = {name: _of_source(batches, source) for name, batches in opened.items()}
        self._splits = [found for batches in opened.values() for found in batches]
        self._rows: list[PublishedSplit | Windows] = [
            Windows(found, sequence_length, stride or sequence_length, across_documents, remainder == "drop")
            if sequence_length
            else found
            for found in self._splits
        ]
        self._bounds = list(itertools.accumulate((rows.row_count for rows in self._rows), initial=0))
        self._tokenizer_folder = versions[0][0].url + "/tokenizer"
        facts = versions[0][1].tokenizer
        self.vocab_size: int = facts.largest_id + 1
        self.special_ids: dict[str, int] = facts.role_ids
        self.versions = {manifest.language: version.url for version, manifest in versions}
        windows = [sequence_length, stride or sequence_length, across_documents, remainder]
        self.fingerprint = hash_value(
            [[(n, b[0].manifest.key, b[0].format) for n, b in opened.items()], split, windows, *filter(None, [source])]
        )
        # For each language, an id for the items of each batch. A later snapshot that only appends keeps those.
        self.batches = {
            name: [hash_value([one.batch.id, one.format, split, windows]) for one in found]
            for name, found in opened.items()
        }

    @property
    def languages(self) -> dict[str, range]:
        """The indices of each language."""
        firsts = itertools.accumulate(map(len, self.batches.values()), initial=0)
        return {
            name: range(self._bounds[a], self._bounds[b])
            for name, (a, b) in zip(self.batches, itertools.pairwise(firsts), strict=True)
        }

    def __len__(self) -> int:
        return self._bounds[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        """`seq_lengths` has the length of each document in `input_ids`. What lies beyond their sum is padding.

        A data set with conversations also has `labels`: not shifted, and -100 where there is no loss.
        """
        batch, number = self._locate(index)
        ids, lengths = self._rows[batch].row(number)
        source = self._splits[batch]
        item = {"input_ids": ids, "seq_lengths": lengths, "language": source.manifest.language}
        if source.manifest.has_labels:
            item["labels"] = source.labels(self._rows[batch].start_of(number), ids)
        return item

    def origins(self, index: int) -> list[dict[str, Any]]:
        """For each document in the item, in order: `source`, `language`, `file`, `record` and its kept fields."""
        batch, number = self._locate(index)
        split = self._splits[batch]
        return [
            self._origins[split.version].of(split.document(place)) for place, *_ in self._rows[batch].pieces(number)
        ]

    @functools.cached_property
    def _origins(self) -> dict[Location, Origins]:
        return {split.version: Origins(split) for split in self._splits}

    def _locate(self, index: int) -> tuple[int, int]:
        index = range(self._bounds[-1])[operator.index(index)]
        batch = bisect.bisect_right(self._bounds, index) - 1
        return batch, index - self._bounds[batch]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("tokenizer", "_decoder")}

    @functools.cached_property
    def tokenizer(self) -> Any:
        """The `transformers` tokenizer that made the ids."""
        from transformers import PreTrainedTokenizerFast

        return PreTrainedTokenizerFast.from_pretrained(self._tokenizer_folder)

    @functools.cached_property
    def _decoder(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_file(self._tokenizer_folder + "/tokenizer.json")

    def decode(self, ids: Any, skip_special_tokens: bool = False) -> str:
        """The text of some ids, of an item, or of the item at an index."""
        item = self[int(ids)] if isinstance(ids, int | np.integer) else ids
        ids = item["input_ids"] if isinstance(item, dict) else item
        return self._decoder.decode(ids.tolist() if hasattr(ids, "tolist") else list(ids), skip_special_tokens)

    def collate(
        self,
        items: Sequence[dict[str, Any]],
        return_tensors: Literal["pt", "np"] = "pt",
        *,
        separate_documents: bool = True,
    ) -> dict[str, Any]:
        """`collate`, with this tokenizer's padding id."""
        pad_id = self.special_ids.get("pad_token", self.special_ids.get("eos_token", 0))
        return collate(items, pad_id, return_tensors, separate_documents=separate_documents)


def _of_source(batches: list[PublishedSplit], source: str) -> list[PublishedSplit]:
    sources = [name for one in batches if (name := one.batch.source)]
    if not sources:
        raise PipelineError(
            "`source` chooses within a held-out split of a mixture. In any other split the sources are shuffled "
            "together, so leave it out."
        )
    if source not in sources:
        raise PipelineError(
            f"The split {batches[0].split} has nothing of the source {source!r}. Its sources are {', '.join(sources)}."
        )
    return [one for one in batches if one.batch.source == source]


def _open_batches(
    version: Location, manifest: VersionManifest, split: str, format: str | None, windows: bool
) -> list[PublishedSplit]:
    mapped = [one.name for one in get_formats() if one.is_mapped]
    preferred = sorted(mapped, key=lambda name: windows and get_format(name).holds_rows)
    usable = [name for name in preferred if name in manifest.formats and format in (None, name)]
    if not usable:
        raise PipelineError(
            f"{version} holds {', '.join(manifest.formats)}, but TokenDataset needs "
            f"{format if format in mapped else 'one of ' + ', '.join(mapped)}. "
            "Add it to `output.formats`."
        )
    found = [
        PublishedSplit(version, manifest, split, usable[0], batch) for batch in manifest.batches_of(split).values()
    ]
    if windows and not all(batch.keeps_stream for batch in found):
        raise PipelineError(
            f"The rows in {version} are not the documents end to end, so windows cannot be cut from them. "
            "Add a stream format such as raw to `output.formats`."
        )
    return found
