"""The two sums that every version must satisfy."""

from tokenize_pipeline.formats import get_format
from tokenize_pipeline.publishing.manifest import VersionManifest


def records_add_up(manifest: VersionManifest) -> str | None:
    """Records read = documents + all that were left out, each for one reason."""
    counts = manifest.counts
    found = counts.documents + counts.empty + counts.rejected + counts.duplicates + counts.held_out_copies
    found += counts.filtered + counts.contaminated + counts.too_long
    return f"{counts.records} records were read, but {found} are accounted for" if found != counts.records else None


def tokens_add_up(manifest: VersionManifest) -> str | None:
    """Tokens in = tokens written + dropped, with padding and overlap counted apart."""
    if (found := sum(split.tokens for split in manifest.splits.values())) != manifest.counts.tokens:
        return f"{manifest.counts.tokens} tokens came in, but the splits hold {found}"
    for name, split in manifest.splits.items():
        for format, shards in split.formats.items():
            found = sum(shard.tokens for shard in shards)
            found += split.dropped - split.padding - split.overlap if get_format(format).holds_rows else 0
            if found != split.tokens:
                return f"{split.tokens} tokens came into {name}, but {format} accounts for {found}"
    return None


VERSION_CHECKS = (records_add_up, tokens_add_up)
