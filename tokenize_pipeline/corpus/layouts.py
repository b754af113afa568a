"""Folders that a tool wrote. Of their files, those are read that the tool itself would read."""

import bisect
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import orjson

from tokenize_pipeline.corpus.cards import configurations
from tokenize_pipeline.corpus.side_files import BOOKKEEPING
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.location import Location


@dataclass
class Layout:
    """Files go by their paths from the base, and a folder's path ends in a slash."""

    base: Location
    names: list[str]  # Sorted.
    read: Callable[[str], bytes]
    left_out: dict[str, str] = field(default_factory=dict)  # With the reason.
    splits: dict[str, str] = field(default_factory=dict)

    def below(self, folder: str) -> list[str]:
        start = bisect.bisect_left(self.names, folder)
        return self.names[start : bisect.bisect_right(self.names, folder, start, key=lambda name: name[: len(folder)])]

    def has(self, name: str) -> bool:
        return self.below(name)[:1] == [name]

    def leave_out(self, names: list[str], reason: str) -> None:
        for name in names:
            self.left_out.setdefault(name, reason)


def apply_layouts(layout: Layout, follow_cards: bool) -> None:
    rules = {
        "state.json": _saved_dataset,
        "_SUCCESS": _hadoop_output,
        "executor.json": _datatrove_logs,
        "index.json": _streaming_shards,
        "main": _hub_cache,
    }
    cards = []
    for name in layout.names:
        last = name.rpartition("/")[2]
        if last in rules:
            rules[last](layout, name.removesuffix(last))
        elif last == "README.md" and follow_cards:
            cards.append(name.removesuffix(last))
    for folder in cards:
        _hub_snapshot(layout, folder)
    _dolma_attributes(layout)


def _saved_dataset(layout: Layout, folder: str) -> None:
    """By `save_to_disk`."""
    if not layout.has(folder + "dataset_info.json"):
        return
    state = folder + "state.json"
    try:
        data = {folder + item["filename"] for item in orjson.loads(layout.read(state))["_data_files"]}
    except (orjson.JSONDecodeError, KeyError, TypeError):
        raise PipelineError(
            f"{layout.base / state} does not list the data set's files. Save the data set again with `save_to_disk`."
        ) from None
    if missing := data - set(layout.below(folder)):
        raise PipelineError(
            f"{layout.base / min(missing)} is listed in state.json but missing. Copy the whole data set again."
        )
    above, _, split = folder.rstrip("/").rpartition("/")
    if folder and layout.has(f"{above}/dataset_dict.json".lstrip("/")):
        layout.splits.update(dict.fromkeys(data, split))
    layout.leave_out([state], BOOKKEEPING)
    others = [name for name in layout.below(folder) if name not in data and "/" not in name.removeprefix(folder)]
    layout.leave_out(others, "not listed in state.json")


def _hadoop_output(layout: Layout, folder: str) -> None:
    """Spark and Hadoop pass over names that start with an underscore, but for those of partitions."""
    hidden = re.compile(r"(^|/)_[^/=]*(/|$)")
    layout.leave_out([name for name in layout.below(folder) if hidden.search(name.removeprefix(folder))], BOOKKEEPING)


def _datatrove_logs(layout: Layout, folder: str) -> None:
    own = re.compile(r"(executor|stats|ranks_to_run)\.json|(logs|stats|completions|slurm_logs)/.*")
    found = [name for name in layout.below(folder) if own.fullmatch(name.removeprefix(folder))]
    if len(found) > 1:
        layout.leave_out(found, BOOKKEEPING)


def _streaming_shards(layout: Layout, folder: str) -> None:
    """MosaicML's index of its shards."""
    if any(re.fullmatch(r"shard\.\d+\..+", name.removeprefix(folder)) for name in layout.below(folder)):
        layout.leave_out([folder + "index.json"], BOOKKEEPING)


def _hub_cache(layout: Layout, refs: str) -> None:
    """The Hub's cache keeps a snapshot of each commit that was ever fetched."""
    root = refs.removesuffix("refs/")
    if root == refs or not layout.below(root + "snapshots/"):
        return
    current = f"{root}snapshots/{layout.read(refs + 'main').decode(errors='replace').strip()}/"
    layout.leave_out([*layout.below(refs), *layout.below(root + "blobs/")], BOOKKEEPING)
    if layout.below(current):
        older = [name for name in layout.below(root + "snapshots/") if not name.startswith(current)]
        layout.leave_out(older, "of another commit than main")


def _hub_snapshot(layout: Layout, folder: str) -> None:
    """The card's default configuration; or, if it has none or that was not downloaded, all of them."""
    try:
        declared = configurations(layout.read(folder + "README.md").decode(errors="replace"))
    except ValueError:
        return
    names = [name.removeprefix(folder) for name in layout.below(folder)]
    for chosen in ([one for one in declared.values() if one.is_default], declared.values()):
        found = [(split, name) for one in chosen for split, files in one.splits(names).items() for name in files]
        if found:
            # A file that any configuration holds out is held out.
            layout.splits |= {
                folder + name: split for split, name in sorted(found, key=lambda item: item[0] != "train")
            }
            others = [folder + name for name in names if folder + name not in layout.splits]
            layout.leave_out(others, "not in the data set as its README.md declares it")
            return


def _dolma_attributes(layout: Layout) -> None:
    roots = {f"/{name}".partition("/attributes/")[0] for name in layout.names if "attributes/" in name}
    for root in (f"{root}/".lstrip("/") for root in roots):
        if layout.below(root + "documents/"):
            layout.leave_out(layout.below(root + "attributes/"), "attributes of the documents")
