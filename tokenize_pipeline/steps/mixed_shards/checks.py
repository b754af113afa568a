"""What must hold of a mixture."""

from tokenize_pipeline.names import TRAIN
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.steps.packed_shards.checks import tokens_add_up


def plan_is_written(manifest: VersionManifest) -> str | None:
    """The training split holds exactly the tokens that the plan takes."""
    planned, written = sum(one.taken for one in manifest.strata), manifest.splits[TRAIN].tokens
    return f"the plan takes {planned} tokens, but {written} were written" if planned != written else None


MIXTURE_CHECKS = (plan_is_written, tokens_add_up)
