"""How many frames each source token should become, and which pairs then have an alignment."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

COVERAGE = 0.995


class Survey(NamedTuple):
    """For each pair: its source positions, its target's length, and the target's equal neighbours."""

    positions: np.ndarray
    labels: np.ndarray
    repeats: np.ndarray

    @classmethod
    def of(cls, positions: np.ndarray, targets: Iterable[np.ndarray]) -> Survey:
        counts = np.array([(len(target), np.count_nonzero(target[1:] == target[:-1])) for target in targets])
        return cls(positions, counts[:, 0], counts[:, 1])

    def smallest_factor(self) -> int:
        """The smallest factor at which `COVERAGE` of the pairs have enough frames."""
        factors = -(-(self.labels + self.repeats) // self.positions)
        return max(int(np.quantile(factors, COVERAGE, method="inverted_cdf")), 1)

    def aligned(self, factor: int, spacing: float | None) -> np.ndarray:
        """Whether each pair has a path. A repeat needs a blank before it, and so a segment of two frames."""
        frames = self.positions * factor
        enough = frames >= self.labels + self.repeats
        if spacing is None:
            return enough
        longest = np.floor(spacing * frames / np.maximum(self.labels, 1))
        spread = (longest > (self.repeats > 0)) & (longest * (self.labels + 1) >= frames)
        return enough & (spread | (self.labels == 0))
