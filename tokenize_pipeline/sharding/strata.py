"""Which of a mixture's components a document belongs to: the first that claims it."""

from collections.abc import Callable

import numpy as np

from tokenize_pipeline.sharding.job import Catalog


def assign_strata(catalog: Catalog, files: np.ndarray, matches: Callable[[str], np.ndarray]) -> np.ndarray:
    """-1 for a document that none claims. `matches` gives a mask by its name."""
    strata, used = np.full(len(files), -1, np.int32), np.unique(files)
    for claims in {catalog.files[file].claims for file in used.tolist()}:
        is_own = np.isin(files, [file for file in used.tolist() if catalog.files[file].claims == claims])
        for claim in reversed(claims):
            strata[is_own & matches(claim.mask)] = claim.stratum
    return strata
