"""What a config's sources give, with no tokenizer."""

from tokenize_pipeline import PipelineError
from tokenize_pipeline.corpus.discover import discover
from tokenize_pipeline.corpus.documents import PartReader


def documents_of(config):
    """The sorted texts of each `language/split`."""
    listing, found = discover(config), {}
    for message in listing.errors.values():
        raise PipelineError(message)
    for language, files in listing.files.items():
        for file in files:
            for batch in (batch for part in file.parts() for batch in PartReader(part, config.on_bad_record == "skip")):
                texts = [t for t, n in zip(batch.texts, batch.languages, strict=True) if file.languages[n] == language]
                found.setdefault(f"{language}/{file.split or 'train'}", []).extend(texts)
    return {name: sorted(texts) for name, texts in found.items() if texts}
