"""Folders that `datasets` wrote with `save_to_disk`."""

import orjson

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.location import Entry, Location


def keep_data_files(base: Location, entries: dict[str, Entry], unread: list[str]) -> dict[str, str]:
    """Leave only the data files of each `save_to_disk` folder in `entries`, and return their splits."""
    splits = {}
    for state in [name for name in entries if name.rpartition("/")[2] == "state.json"]:
        folder = state.removesuffix("state.json")
        if folder + "dataset_info.json" not in entries:
            continue
        try:
            data = {folder + item["filename"] for item in orjson.loads((base / state).read())["_data_files"]}
        except (orjson.JSONDecodeError, KeyError, TypeError):
            raise PipelineError(f"{base / state} does not list the data set's files. Save the set again.") from None
        if missing := data - set(entries):
            raise PipelineError(f"{base / min(missing)} is listed in state.json but missing. Copy the set again.")
        above, _, split = folder.rstrip("/").rpartition("/")
        if folder and f"{above}/dataset_dict.json".lstrip("/") in entries:
            splits.update(dict.fromkeys(data, split))
        for name in [name for name in entries if name.startswith(folder) and name not in data]:
            # cache-*.arrow files are left by `map`, and would repeat the documents.
            if "/" not in name.removeprefix(folder):
                del entries[name]
                if not name.endswith(("state.json", "dataset_info.json")):
                    unread.append(name)
    for name in [name for name in entries if name.rpartition("/")[2] == "dataset_dict.json"]:
        del entries[name]
    return splits
