"""The files of a data set on the Hugging Face Hub. Our own readers read them; no remote code runs."""

import os.path
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.location import Entry, Location

if TYPE_CHECKING:
    from tokenize_pipeline.config.sources import HubDataset


def hub_files(
    dataset: "HubDataset", config_name: str | None, options: dict[str, str]
) -> Iterator[tuple[str, Location, Entry, str]]:
    """Yield each file's name, place, listing and split, all at one commit."""
    import datasets

    try:
        builder = datasets.load_dataset_builder(
            dataset.name, config_name, revision=dataset.revision, token=options.get("token")
        )
        urls_by_split = {str(split): list(urls) for split, urls in builder.config.data_files.items()}
    except Exception as error:  # `datasets` and the Hub client share no base class.
        raise PipelineError(
            f"The Hub data set {dataset.name} cannot be listed: {redact(str(error))}\n"
            "Check `hub.name`, `hub.config` and `hub.revision`; a private data set needs `hf auth login`."
        ) from None
    if dataset.split and dataset.split not in urls_by_split:
        raise PipelineError(f"{dataset.name} has no split {dataset.split!r}. It has {', '.join(urls_by_split)}.")
    for split, urls in urls_by_split.items():
        if dataset.split in (None, split):
            protocol = "hf://" if urls[0].startswith("hf://") else ""
            shared = os.path.commonpath([os.path.dirname(url.removeprefix(protocol)) for url in urls])
            folder = Location(protocol + shared, options)
            entries = folder.walk()
            for url in urls:
                name = url.removeprefix(folder.url + "/")
                yield "/".join(filter(None, (config_name, split, name))), folder / name, entries[name], split
