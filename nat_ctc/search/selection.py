"""Each frame's best symbols and its normaliser, in one pass over its logits."""

from typing import Any

import numpy as np

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import exponentiate, inlined, largest, maximum, whole_vectors
from nat_ctc.jit.lanes import LANES, load, store

_STRIDE = 4 * LANES


@inlined
def _floor(row: Any, size: int, count: int, peaks: Any) -> float:
    """A value that at least `count` of the row reach: each lane's peak is another of its entries."""
    if count > _STRIDE or size < _STRIDE:
        return -1.0
    for lane in range(0, _STRIDE, LANES):
        peak = load(row, lane)
        for start in range(lane, size - LANES + 1, _STRIDE):
            peak = maximum(peak, load(row, start))
        store(peaks, lane, peak)
    floor = 0.0
    for candidate in peaks:
        reaching = 0
        for other in peaks:
            reaching += other >= candidate
        floor = max(floor, candidate if reaching >= count else 0.0)
    return floor * 0.999  # the exponential is not exactly monotonic


@inlined
def _select(logits: Any, row: Any, first: int, symbols: Any, peaks: Any) -> None:
    """Insertion into a short sorted list, which most stretches of `row` fail to enter as a whole."""
    last, found = len(symbols) - 1, 0
    bar = floor = _floor(row, len(logits), last + first, peaks)
    for start in range(0, len(row), _STRIDE):
        low = maximum(load(row, start), load(row, start + LANES))
        if largest(maximum(low, maximum(load(row, start + 2 * LANES), load(row, start + 3 * LANES)))) < bar:
            continue
        for v in range(max(start, first), min(start + _STRIDE, len(logits))):
            if not row[v] < floor and (found < last or logits[v] > logits[symbols[last]]):
                found = at = min(found + 1, last)
                while at > 1 and logits[v] > logits[symbols[at - 1]]:
                    symbols[at] = symbols[at - 1]
                    at -= 1
                symbols[at] = v
                if found == last:
                    bar = row[symbols[last]]


@compiled
def select(logits: np.ndarray, first: int, symbols: np.ndarray, norms: np.ndarray) -> None:
    """For `logits` (N, V), fill `norms` (N,), and `symbols[:, 1:]` (N, K) with the best from `first` on, in order."""
    row = np.empty(whole_vectors(-(-logits.shape[1] // 4)) * 4, np.float32)
    peaks = np.empty(_STRIDE, np.float32)
    for n in range(len(logits)):
        peak, mass = exponentiate(logits, n, row)
        norms[n] = peak + np.log(mass)
        _select(logits[n], row, first, symbols[n], peaks)
