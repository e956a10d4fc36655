"""The symbols that one sentence's translation may use. They depend on that sentence alone."""

from typing import NamedTuple

import numpy as np

_LANES = 16  # a width is a multiple of this, so that a row's sums do not depend on how far it is padded


class Shortlist(NamedTuple):
    """Whether each symbol is `common` (V,), as the blank is; and for each source symbol its `likely` ones (V, K)."""

    common: np.ndarray
    likely: np.ndarray

    def __call__(self, tokens: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """For `tokens` (B, S): sorted symbols (B, N), each row padded with its last, and how many are real."""
        rows = []
        for wanted in self.likely.take(tokens, 0):
            is_listed = self.common.copy()
            is_listed.put(wanted, True)
            rows.append(is_listed.nonzero()[0])
        sizes = [len(row) for row in rows]
        symbols = np.empty((len(rows), -(-max(sizes) // _LANES) * _LANES), np.int32)
        for padded, row in zip(symbols, rows, strict=True):
            padded[: len(row)], padded[len(row) :] = row, row[-1]
        return symbols, sizes
