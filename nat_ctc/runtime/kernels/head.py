"""The kernel of greedy decoding with a label head. `nat_ctc.search.head` defines the result."""

from typing import Any

import numpy as np
from numba import carray
from numba.cpython.unsafe.numbers import trailing_zeros

from nat_ctc.jit.functions import inlined, maximum, total
from nat_ctc.jit.lanes import LANES, like, load, store
from nat_ctc.runtime.kernels.intrinsics import WIDE, largest_lane, load_wide, pointer, prefetch, true_lanes
from nat_ctc.runtime.kernels.jobs import HeadJob, record_type
from nat_ctc.runtime.kernels.operands import floats
from nat_ctc.runtime.kernels.steps import ALIGNMENT
from nat_ctc.search.head import CHOICES, MARGIN
from nat_ctc.text.subwords import BLANK

_JOB = record_type(HeadJob)
# A frame's record has the columns of the blank and its best labels, then the range of those that are close enough.
_FIRST, _END = CHOICES + 1, CHOICES + 2
_LEAD = 3  # frames by which finding the candidates is ahead of choosing, so that their rows arrive from memory


@inlined
def _find_candidates(logits: Any, symbols: Any, best: Any) -> None:
    """Fill a frame's record, `best`."""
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
    best[_FIRST] = 1 if found > 1 and logits[0] < floor else 0
    best[_END] = found


@inlined
def _prefetch_row(job: Any, table: int, symbol: int) -> None:
    for line in range(0, 4 * job.width + 1, ALIGNMENT):  # a row need not begin a cache line
        prefetch(job.tables + 4 * (table * job.vocabulary + symbol) * job.width + line)


@inlined
def _prefetch_rows(job: Any, logits: Any, symbols: Any, best: Any) -> None:
    """The tables are far larger than the caches. Ask for the candidates' rows, and those that follow the likeliest."""
    if best[_END] - best[_FIRST] > 1:
        for rank in range(1, best[_END]):
            _prefetch_row(job, job.context, symbols[best[rank]])
    if best[_END] > 1 and logits[best[1]] > logits[0]:
        for age in range(job.context):
            _prefetch_row(job, age, symbols[best[1]])


@inlined
def _fill_hidden(job: Any, tables: Any, history: Any, hidden: Any) -> None:
    for d in range(0, job.width, LANES):
        sums = like(0.0, hidden)
        for age in range(job.context):
            sums += load(tables, (age * job.vocabulary + history[age]) * job.width + d)
        store(hidden, d, maximum(sums, like(0.0, hidden)))


@inlined
def _winner(job: Any, tables: Any, hidden: Any, logits: Any, symbols: Any, best: Any) -> int:
    """The symbol that the head prefers, of a frame's candidates."""
    winner, peak = 0, np.float32(-np.inf)
    for rank in range(best[_FIRST], best[_END]):
        row, sums = (job.context * job.vocabulary + symbols[best[rank]]) * job.width, like(0.0, hidden)
        for d in range(0, job.width, LANES):
            sums += load(tables, row + d) * load(hidden, d)
        score = logits[best[rank]] + total(sums)
        if score > peak:
            winner, peak = best[rank], score
    return symbols[winner]


@inlined
def _decode_sentence(job: Any, logits: Any, symbols: Any, path: Any) -> None:
    tables, hidden = floats(job.tables), floats(job.scratch)
    history = carray(pointer(job.scratch + 4 * job.width), job.context, np.int32)
    records = carray(pointer(job.scratch + 4 * (job.width + job.context)), (job.frames, _END + 1), np.int32)
    for age in range(job.context):
        history[age] = BLANK
    is_stale, last = True, BLANK
    for t in range(-_LEAD, job.frames):
        if t + _LEAD < job.frames:
            _find_candidates(logits[t + _LEAD], symbols, records[t + _LEAD])
            _prefetch_rows(job, logits[t + _LEAD], symbols, records[t + _LEAD])
        if t < 0:
            continue
        best = records[t]
        symbol = symbols[best[best[_FIRST]]]
        if best[_END] - best[_FIRST] > 1:
            if is_stale:
                _fill_hidden(job, tables, history, hidden)
                is_stale = False
            symbol = _winner(job, tables, hidden, logits[t], symbols, best)
        if symbol != BLANK and symbol != last:
            for age in range(job.context - 1):
                history[age] = history[age + 1]
            history[job.context - 1], is_stale = symbol, True
        path[t] = last = symbol


def decode(address: int) -> None:
    """Do the `HeadJob` at `address`."""
    job = carray(pointer(address), 1, _JOB)[0]
    logits = carray(pointer(job.logits), (job.batch, job.frames, job.listed), np.float32)
    symbols = carray(pointer(job.symbols), (job.batch, job.listed), np.int32)
    paths = carray(pointer(job.paths), (job.batch, job.frames), np.int32)
    blank_penalty = np.uint32(job.blank_penalty).view(np.float32)
    for b in range(job.batch):
        for t in range(job.frames):
            logits[b, t, 0] -= blank_penalty
        _decode_sentence(job, logits[b], symbols[b], paths[b])
