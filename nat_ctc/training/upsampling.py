"""Choose how many frames each source token becomes."""

import numpy as np

COVERAGE = 0.995


def smallest_factor(source_lengths: np.ndarray, frames_needed: np.ndarray) -> int:
    """The smallest factor at which `COVERAGE` of the pairs have an alignment."""
    factors = -(-frames_needed // source_lengths)
    return max(int(np.quantile(factors, COVERAGE, method="inverted_cdf")), 1)
