"""Each frame's best symbols, and its normaliser."""

from typing import Any

import numpy as np

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import exponentiate, inlined, maximum, whole_vectors
from nat_ctc.jit.lanes import LANES, load, store

_GROUPS, _DEEPEST = 4 * LANES, 16


@inlined
def _floor(peaks: Any, count: int, groups: Any) -> float:
    """A value that at least `count` of the `peaks` reach: each group's peak is another of them."""
    groups[:] = -np.inf
    for at in range(0, len(peaks), LANES):
        store(groups, at % _GROUPS, maximum(load(peaks, at), load(groups, at % _GROUPS)))
    floor = -np.inf
    for candidate in groups:
        reaching = 0
        for other in groups:
            reaching += other >= candidate
        floor = max(floor, candidate if reaching >= count else -np.inf)
    return floor


@inlined
def _ahead(row: Any, symbol: int, other: int) -> bool:
    return row[symbol] > row[other] or (row[symbol] == row[other] and symbol < other)


@inlined
def _insert(row: Any, symbol: int, best: Any, found: int) -> int:
    """Offer a symbol to the sorted list `best[1 : found + 1]`. Returns the list's new length."""
    last = len(best) - 1
    if found < last or _ahead(row, symbol, best[last]):
        found = at = min(found + 1, last)
        while at > 1 and _ahead(row, symbol, best[at - 1]):
            best[at] = best[at - 1]
            at -= 1
        best[at] = symbol
    return found


@compiled
def select(logits: np.ndarray, first: int, symbols: np.ndarray) -> None:
    """For `logits` (N, V), fill `symbols[:, 1:]` (N, K) with the best from `first` on, in order.

    One pass takes each lane's peak in each block of a row. Only the few lanes whose peak is high are read again.
    """
    size = logits.shape[1] - first
    block = min(max(size // _GROUPS, 1), _DEEPEST) * LANES
    peaks, groups = np.empty(size // block * LANES, np.float32), np.empty(_GROUPS, np.float32)
    for n in range(len(logits)):
        row, best, found = logits[n], symbols[n], 0
        for at in range(0, len(peaks), LANES):
            start = first + at // LANES * block
            peak = load(row, start)
            for v in range(start + LANES, start + block, LANES):
                peak = maximum(load(row, v), peak)
            store(peaks, at, peak)
        floor = _floor(peaks, len(best) - 1, groups)
        for at in range(len(peaks)):
            if not peaks[at] < floor:
                start = first + at // LANES * block + at % LANES
                for v in range(start, start + block, LANES):
                    if not row[v] < floor:
                        found = _insert(row, v, best, found)
        for v in range(first + size // block * block, len(row)):
            if not row[v] < floor:
                found = _insert(row, v, best, found)


@compiled
def log_normalisers(logits: np.ndarray) -> np.ndarray:
    """The log of the sum of the exponentials of each row of `logits` (N, V)."""
    row, norms = np.empty(whole_vectors(logits.shape[1]), np.float32), np.empty(len(logits), np.float32)
    for n in range(len(logits)):
        peak, mass = exponentiate(logits, n, row)
        norms[n] = peak + np.log(mass)
    return norms
