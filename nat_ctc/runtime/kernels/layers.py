"""The kernels between the int8 products. A slot holds row-major (sentences, positions, width) values."""

from typing import Any

import numpy as np
from numba import carray

from nat_ctc.jit.functions import exp, inlined, maximum, total
from nat_ctc.jit.lanes import LANES, like, load, read, store
from nat_ctc.runtime.kernels.intrinsics import WIDE, largest_lane, load_wide, pointer, prefetch, wide, write
from nat_ctc.runtime.kernels.operands import floats, share, sink_of, slot, symbol_at
from nat_ctc.runtime.kernels.steps import ALIGNMENT, Kind

_NEGLIGIBLE = 1e-5  # of the probability of a frame's best symbol


@inlined
def embed(job: Any, step: Any, part: int) -> None:
    matrix = carray(pointer(job.constants + step.matrix), (job.vocabulary, step.outputs), np.int8)
    out, scales = floats(slot(job, step.out), step.outputs), floats(job.constants + step.scales)
    for row in share(job, part, job.batch * job.length):
        for line in range(0, step.outputs, ALIGNMENT):
            prefetch(job.constants + step.matrix + symbol_at(job, job.tokens, row) * step.outputs + line)
    for row in share(job, part, job.batch * job.length):
        token = symbol_at(job, job.tokens, row)
        for d in range(step.outputs):
            out[row, d] = matrix[token, d] * scales[token, 0]


@inlined
def add_rows(job: Any, step: Any, part: int) -> None:
    is_positions, width, time = step.kind == Kind.POSITIONS, step.outputs, job.length * step.rate
    source, sink = floats(slot(job, step.source)), sink_of(job, step)
    other = floats(job.constants + step.offsets if is_positions else slot(job, step.other))
    for row in share(job, part, job.batch * time):
        start = (row % time if is_positions else row // step.count) * width
        for d in range(0, width, WIDE):
            write(sink, row * width + d, load_wide(source, row * width + d) + load_wide(other, start + d))


@inlined
def _statistics(source: Any, start: int, width: int, epsilon: float) -> Any:
    """A row's mean, and the inverse of its standard deviation."""
    # One pass. It measures from the first value, so that a large mean does not swamp the variance.
    # The sums have `LANES` lanes on every processor, so that all round alike.
    origin, sums, squares = read(source, start), like(0.0, source), like(0.0, source)
    for at in range(start, start + width, 2 * LANES):
        low, high = load(source, at) - origin, load(source, at + LANES) - origin
        sums += low + high
        squares += low * low + high * high
    inverse = np.float32(1 / width)
    shift = total(sums) * inverse
    return origin + shift, np.float32(1) / np.sqrt(total(squares) * inverse - shift * shift + epsilon)


@inlined
def normalise(job: Any, step: Any, part: int) -> None:
    source, sink, width = floats(slot(job, step.source)), sink_of(job, step), step.outputs
    scales, offsets = floats(job.constants + step.scales), floats(job.constants + step.offsets)
    rows, epsilon = share(job, part, job.batch * job.length * step.rate), read(offsets, width)
    # The statistics are one row ahead, so that nothing waits for their square root.
    coming = np.float32(0), np.float32(0)
    for row in range(rows.start - 1, rows.stop):
        mean, factor = coming
        if row + 1 < rows.stop:
            coming = _statistics(source, (row + 1) * width, width, epsilon)
        if row < rows.start:
            continue
        for d in range(0, width, WIDE):
            at = row * width + d
            write(sink, at, (load_wide(source, at) - mean) * factor * load_wide(scales, d) + load_wide(offsets, d))


@inlined
def condition(job: Any, step: Any, part: int) -> None:
    logits, matrix, out = floats(job.logits), floats(job.constants + step.matrix), floats(slot(job, step.out))
    time, listed, width = job.length * step.rate, job.listed, step.outputs
    for row in share(job, part, job.batch * time):
        peaks = load_wide(logits, row * listed)
        for at in range(row * listed, (row + 1) * listed, WIDE):
            peaks = maximum(peaks, load_wide(logits, at))
        peak, mass, last = largest_lane(peaks), np.float32(0), -1
        for at in range(row * listed, (row + 1) * listed, WIDE):
            store(logits, at, exp(load_wide(logits, at) - peak))
        for d in range(0, width, WIDE):
            store(out, row * width + d, wide(0.0))
        for column in range(listed):
            symbol, weight = (
                symbol_at(job, job.symbols, row // time * listed + column),
                read(logits, row * listed + column),
            )
            if weight > _NEGLIGIBLE and symbol != last:  # a list is padded by repeating its last symbol
                mass += weight
                for d in range(0, width, WIDE):
                    store(
                        out,
                        row * width + d,
                        load_wide(out, row * width + d) + load_wide(matrix, symbol * width + d) * weight,
                    )
            last = symbol
        for d in range(0, width, WIDE):
            store(out, row * width + d, load_wide(out, row * width + d) / mass)
