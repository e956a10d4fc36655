"""CPU kernels for each frame's top-k symbols and its log normaliser."""

from typing import Any

import numpy as np

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import exponentiate, inlined, maximum, whole_vectors
from nat_ctc.jit.lanes import LANES, load, store

_GROUPS, _MAX_BLOCK_VECTORS = 4 * LANES, 16


@inlined
def _top_k_threshold(maxima: Any, count: int, groups: Any) -> float:
    """A lower bound on the `count`th largest of `maxima`.

    They are dealt into `_GROUPS` groups. The groups' maxima are distinct entries, so the `count`th largest of those is
    such a bound.
    """
    groups[:] = -np.inf
    for at in range(0, len(maxima), LANES):
        store(groups, at % _GROUPS, maximum(load(maxima, at), load(groups, at % _GROUPS)))
    threshold = -np.inf
    for candidate in groups:
        reaching = 0
        for other in groups:
            reaching += other >= candidate
        threshold = max(threshold, candidate if reaching >= count else -np.inf)
    return threshold


@inlined
def _ranks_before(row: Any, symbol: int, other: int) -> bool:
    return row[symbol] > row[other] or (row[symbol] == row[other] and symbol < other)


@inlined
def _insert(row: Any, symbol: int, best: Any, found: int) -> int:
    """Insert `symbol` into the sorted list `best[1 : found + 1]` if it ranks high enough.

    Returns the list's new length.
    """
    last = len(best) - 1
    if found < last or _ranks_before(row, symbol, best[last]):
        found = at = min(found + 1, last)
        while at > 1 and _ranks_before(row, symbol, best[at - 1]):
            best[at] = best[at - 1]
            at -= 1
        best[at] = symbol
    return found


@compiled
def select(logits: np.ndarray, first: int, symbols: np.ndarray) -> None:
    """Top-k: fill `symbols[:, 1:]` (N, K) with the best symbols from `first` on in each row of `logits` (N, V).

    They are sorted best first, and ties go to the lowest id. One SIMD pass finds the maximum of each lane in each block
    of a row. Only the few lanes whose maximum reaches a threshold are then read again.
    """
    size = logits.shape[1] - first
    block = min(max(size // _GROUPS, 1), _MAX_BLOCK_VECTORS) * LANES
    maxima, groups = np.empty(size // block * LANES, np.float32), np.empty(_GROUPS, np.float32)
    for n in range(len(logits)):
        row, best, found = logits[n], symbols[n], 0
        for at in range(0, len(maxima), LANES):
            start = first + at // LANES * block
            peak = load(row, start)
            for v in range(start + LANES, start + block, LANES):
                peak = maximum(load(row, v), peak)
            store(maxima, at, peak)
        threshold = _top_k_threshold(maxima, len(best) - 1, groups)
        for at in range(len(maxima)):
            if not maxima[at] < threshold:
                start = first + at // LANES * block + at % LANES
                for v in range(start, start + block, LANES):
                    if not row[v] < threshold:
                        found = _insert(row, v, best, found)
        for v in range(first + size // block * block, len(row)):  # the tail after the last whole block
            if not row[v] < threshold:
                found = _insert(row, v, best, found)


@compiled
def log_normalisers(logits: np.ndarray) -> np.ndarray:
    """The logsumexp of each row of `logits` (N, V)."""
    row, norms = np.empty(whole_vectors(logits.shape[1]), np.float32), np.empty(len(logits), np.float32)
    for n in range(len(logits)):
        peak, mass = exponentiate(logits, n, row)
        norms[n] = peak + np.log(mass)
    return norms
