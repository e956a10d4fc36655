"""The kernel of greedy decoding with a label head. `nat_ctc.search.head` defines the result."""

from typing import Any

import numpy as np
from numba import carray
from numba.cpython.unsafe.numbers import trailing_zeros

from nat_ctc.jit.functions import inlined, maximum, total
from nat_ctc.jit.lanes import LANES, like, load, store
from nat_ctc.runtime.kernels.intrinsics import WIDE, largest_lane, load_wide, pointer, true_lanes
from nat_ctc.runtime.kernels.operands import floats
from nat_ctc.runtime.kernels.program import HeadJob
from nat_ctc.search.head import CHOICES, MARGIN
from nat_ctc.text.subwords import BLANK

_JOB = np.dtype([(field, np.int64) for field in HeadJob._fields])


@inlined
def _candidates(logits: Any, symbols: Any, best: Any) -> tuple[int, float]:
    """Fill `best` with the columns of the blank and the best labels. Returns their number, and the lowest logit."""
    peaks = load_wide(logits, 0)
    for at in range(WIDE, len(logits), WIDE):
        peaks = maximum(peaks, load_wide(logits, at))
    floor = bar = largest_lane(peaks) - np.float32(MARGIN)
    best[0], found = 0, 1
    for start in range(0, len(logits), WIDE):
        lanes = true_lanes(load_wide(logits, start) >= bar) & (-1 if start else -2)  # the blank is in already
        while lanes:
            column = start + trailing_zeros(lanes)
            lanes &= lanes - 1
            is_full = found > CHOICES
            if logits[column] < bar or symbols[column] == symbols[column - 1] or (is_full and logits[column] == bar):
                continue
            at, found = min(found, CHOICES), min(found + 1, CHOICES + 1)
            while at > 1 and logits[column] > logits[best[at - 1]]:
                best[at] = best[at - 1]
                at -= 1
            best[at] = column
            bar = logits[best[CHOICES]] if found > CHOICES else bar
    return found, floor


@inlined
def _fill_hidden(job: Any, tables: Any, history: Any, hidden: Any) -> None:
    for d in range(0, job.width, LANES):
        sums = like(0.0, hidden)
        for age in range(job.context):
            sums += load(tables, (age * job.vocabulary + history[age]) * job.width + d)
        store(hidden, d, maximum(sums, like(0.0, hidden)))


@inlined
def _winner(job: Any, tables: Any, hidden: Any, logits: Any, symbols: Any, best: Any, first: int, end: int) -> int:
    """The symbol that the head prefers, of the columns `best[first:end]`."""
    winner, peak = 0, np.float32(-np.inf)
    for rank in range(first, end):
        row, sums = (job.context * job.vocabulary + symbols[best[rank]]) * job.width, like(0.0, hidden)
        for d in range(0, job.width, LANES):
            sums += load(tables, row + d) * load(hidden, d)
        score = logits[best[rank]] + total(sums)
        if score > peak:
            winner, peak = best[rank], score
    return symbols[winner]


def decode(address: int) -> None:
    """Do the `HeadJob` at `address`."""
    job = carray(pointer(address), 1, _JOB)[0]
    tables, hidden = floats(job.tables), floats(job.scratch)
    best = carray(pointer(job.scratch + 4 * job.width), CHOICES + 1, np.int32)
    history = carray(pointer(job.scratch + 4 * (job.width + CHOICES + 1)), job.context, np.int32)
    paths = carray(pointer(job.paths), (job.batch, job.frames), np.int32)
    for b in range(job.batch):
        symbols = carray(pointer(job.symbols + 4 * b * job.listed), job.listed, np.int32)
        for age in range(job.context):
            history[age] = BLANK
        is_stale, last = True, BLANK
        for t in range(job.frames):
            logits = carray(pointer(job.logits + 4 * (b * job.frames + t) * job.listed), job.listed, np.float32)
            found, floor = _candidates(logits, symbols, best)
            first = 1 if found > 1 and logits[0] < floor else 0
            symbol = symbols[best[first]]
            if found - first > 1:
                if is_stale:
                    _fill_hidden(job, tables, history, hidden)
                    is_stale = False
                symbol = _winner(job, tables, hidden, logits, symbols, best, first, found)
            if symbol != BLANK and symbol != last:
                for age in range(job.context - 1):
                    history[age] = history[age + 1]
                history[job.context - 1], is_stale = symbol, True
            paths[b, t] = last = symbol
