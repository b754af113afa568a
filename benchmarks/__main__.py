"""python -m benchmarks CORPUS [CASE ...], where CORPUS holds <language>/*.jsonl with a field `text`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    against_peers,
    against_release,
    against_scripts,
    chat,
    families,
    filters,
    from_the_ui,
    growth,
    loading,
    long_documents,
    mixtures,
    own_costs,
    vocabularies,
)
from benchmarks.inputs import Inputs

CASES = {
    case.__name__: case
    for case in (
        against_scripts.large,
        against_scripts.large_compressed,
        against_scripts.short_documents,
        against_release.small_files,
        against_release.many_languages,
        against_peers.megatron,
        against_peers.huggingface,
        against_peers.training,
        families.families,
        families.loaded_by_word,
        families.trained_by_word,
        vocabularies.default_build,
        chat.chat,
        filters.kept_fields,
        filters.decontamination,
        own_costs.reruns,
        from_the_ui.ui,
        own_costs.readers,
        own_costs.shapes,
        own_costs.packing,
        loading.loading,
        long_documents.long_documents,
        vocabularies.extending,
        vocabularies.extending_on_more,
        vocabularies.report_sizes,
        growth.documents,
        growth.rows_and_rejects,
        growth.append,
        growth.undivided,
        mixtures.mixture,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", type=Path)
parser.add_argument("cases", nargs="*", help=f"Default: all of {', '.join(CASES)}.")
arguments = parser.parse_args()
if unknown := set(arguments.cases) - set(CASES):
    parser.error(f"there is no case {min(unknown)}")
with tempfile.TemporaryDirectory() as work:
    inputs = Inputs(arguments.corpus.resolve(), Path(work))
    for name in arguments.cases or CASES:
        print(f"# {name}", flush=True)
        for line in CASES[name](inputs):
            print(line, flush=True)
