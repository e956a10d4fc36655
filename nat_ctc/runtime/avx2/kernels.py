"""A kernel for each kind of step, and the loop in which threads share them.

A kernel does one `part` of its step, and `own` is its thread's memory. None allocates or raises, so
their machine code runs without Numba.
"""

from typing import Any

import numpy as np
from numba import carray

from nat_ctc.jit import BLOCK
from nat_ctc.jit.attention import against, copy_rows, product, softmax
from nat_ctc.jit.functions import inlined, total, whole_vectors
from nat_ctc.jit.lanes import LANES, like, load, read, store
from nat_ctc.runtime.avx2.intrinsics import ROWS, give_way, peek, pointer, store_bytes, take_next, tile
from nat_ctc.runtime.avx2.program import Job
from nat_ctc.runtime.avx2.steps import ALIGNMENT, PANEL, STEP, Kind, bias_reach

_JOB = np.dtype([(field, np.int64) for field in Job._fields])
_PATIENCE = 2000  # looks at a counter, before a waiting thread offers its core to others
_bias_reach = inlined(bias_reach)


@inlined
def _floats(address: int, columns: int = 1) -> Any:
    """A matrix of any height."""
    return carray(pointer(address), (1, columns), np.float32)


@inlined
def _slot(job: Any, index: int) -> int:
    return job.slots + index * job.slot_bytes


@inlined
def _sink(job: Any, step: Any) -> Any:
    """Where a step's results go, and how."""
    quantiser = _floats(job.constants + step.quantiser)
    return job.logits if step.kind == Kind.SCORE else _slot(job, step.out), quantiser[0, 0], quantiser[1, 0]


@inlined
def _write(sink: Any, index: int, vector: Any) -> None:
    address, gain, zero = sink
    if gain:
        store_bytes(address + index, vector * gain + zero)
    else:
        store(_floats(address), index, vector)


@inlined
def _share(job: Any, part: int, size: int) -> Any:
    return range(size * part // job.parts, size * (part + 1) // job.parts)


@inlined
def _known(job: Any, address: int, index: int) -> int:
    return min(carray(pointer(address), 1, np.uint32)[index], job.vocabulary - 1)


@inlined
def _embed(job: Any, step: Any, part: int) -> None:
    matrix = carray(pointer(job.constants + step.matrix), (job.vocabulary, step.outputs), np.int8)
    out, scales = _floats(_slot(job, step.out), step.outputs), _floats(job.constants + step.scales)
    for row in _share(job, part, job.batch * job.length):
        token = _known(job, job.tokens, row)
        for d in range(step.outputs):
            out[row, d] = matrix[token, d] * scales[token, 0]


@inlined
def _add(job: Any, step: Any, part: int) -> None:
    is_positions, width, time = step.kind == Kind.POSITIONS, step.outputs, job.length * step.rate
    source, sink = _floats(_slot(job, step.source)), _sink(job, step)
    other = _floats(job.constants + step.offsets if is_positions else _slot(job, step.other))
    for row in _share(job, part, job.batch * time):
        start = (row % time if is_positions else row // step.count) * width
        for d in range(0, width, LANES):
            _write(sink, row * width + d, load(source, row * width + d) + load(other, start + d))


@inlined
def _norm(job: Any, step: Any, part: int) -> None:
    source, sink, width = _floats(_slot(job, step.source)), _sink(job, step), step.outputs
    scales, offsets = _floats(job.constants + step.scales), _floats(job.constants + step.offsets)
    inverse, epsilon = np.float32(1 / width), read(offsets, width)
    for row in _share(job, part, job.batch * job.length * step.rate):
        # One pass. It measures from the first value, so that a large mean does not swamp the variance.
        origin, sums, squares = read(source, row * width), like(0.0, source), like(0.0, source)
        for at in range(row * width, (row + 1) * width, 2 * LANES):
            low, high = load(source, at) - origin, load(source, at + LANES) - origin
            sums += low + high
            squares += low * low + high * high
        shift = total(sums) * inverse
        mean, factor = origin + shift, np.float32(1) / np.sqrt(total(squares) * inverse - shift * shift + epsilon)
        for d in range(0, width, LANES):
            at = row * width + d
            _write(sink, at, (load(source, at) - mean) * factor * load(scales, d) + load(offsets, d))


@inlined
def _attend(job: Any, step: Any, part: int, own: int) -> None:
    packed, sink = _floats(_slot(job, step.source)), _sink(job, step)
    time, model, reach = job.length * step.rate, step.outputs, _bias_reach(step.rate)
    width, padded = model // step.count, whole_vectors(time)
    size, scale = 4 * padded * width, 1 / np.sqrt(width)
    keys, values, queries = _floats(own, width), _floats(own + size, width), _floats(own + 2 * size, width)
    turned, weights = _floats(own + 3 * size, BLOCK), _floats(own + 3 * size + 4 * width * BLOCK, BLOCK)
    for task in _share(job, part, job.batch * step.count):
        b, h = task // step.count, task % step.count
        bias, start = _floats(job.constants + step.offsets + 8 * h * reach), 3 * b * time * model + h * width
        copy_rows(packed, start + model, 3 * model, time, width, 1.0, keys, 0, width)
        copy_rows(packed, start + 2 * model, 3 * model, time, width, 1.0, values, 0, width)
        for first in range(0, time, BLOCK):
            live = min(BLOCK, time - first)
            copy_rows(packed, start + 3 * first * model, 3 * model, live, width, scale, queries, 0, width)
            against(keys, time, queries, live, turned, weights)
            softmax(weights, time, live, bias, reach + first)
            product(queries, live, width, time, weights, 1, BLOCK, values, False)
            for q in range(live):
                for d in range(0, width, LANES):
                    _write(sink, (b * time + first + q) * model + h * width + d, load(queries, q * width + d))


@inlined
def _panel(
    source: int, rows: int, depth: int, panel: int, scales: int, offsets: int, sink: Any, at: int, stride: int
) -> None:
    """Write `PANEL` columns of rows that lie `stride` apart from `at`. Meanwhile the next panel is prefetched."""
    end = at + rows * stride
    for index in range((rows + ROWS - 1) // ROWS):
        ahead = panel + PANEL * depth + index % 4 * (PANEL // 4) * depth
        for low, high in tile(source + index * ROWS * depth, depth, panel, ahead):
            if at < end:
                _write(sink, at, low * load(_floats(scales), 0) + load(_floats(offsets), 0))
                _write(sink, at + LANES, high * load(_floats(scales), LANES) + load(_floats(offsets), LANES))
            at += stride


@inlined
def _product(job: Any, step: Any, part: int) -> None:
    source, rows, sink = _slot(job, step.source), job.batch * job.length * step.rate, _sink(job, step)
    for index in _share(job, part, step.outputs // PANEL):
        column = index * PANEL
        scales, offsets = job.constants + step.scales + 4 * column, job.constants + step.offsets + 4 * column
        panel = job.constants + step.matrix + column * step.inputs
        _panel(source, rows, step.inputs, panel, scales, offsets, sink, column, step.outputs)


@inlined
def _score(job: Any, step: Any, part: int, own: int) -> None:
    time, depth = job.length * step.rate, step.inputs
    matrix = carray(pointer(job.constants + step.matrix), (job.vocabulary, depth // 4), np.int32)
    panel = carray(pointer(own), (depth // 4, PANEL), np.int32)
    scales, offsets, sink = own + PANEL * depth, own + PANEL * (depth + 4), _sink(job, step)
    for index in _share(job, part, job.batch * job.listed // PANEL):
        b, column = index * PANEL // job.listed, index * PANEL % job.listed
        for n in range(PANEL):
            symbol = _known(job, job.symbols, index * PANEL + n)
            _floats(scales)[n, 0] = _floats(job.constants + step.scales)[symbol, 0]
            _floats(offsets)[n, 0] = _floats(job.constants + step.offsets)[symbol, 0]
            for k in range(depth // 4):
                panel[k, n] = matrix[symbol, k]
        source = _slot(job, step.source) + b * time * depth
        _panel(source, time, depth, own, scales, offsets, sink, b * time * job.listed + column, job.listed)


def run(address: int, own: int) -> None:
    """Take parts of the `Job` at `address` until it is finished. Any number of threads may join, at any time."""
    job = carray(pointer(address), 1, _JOB)[0]
    steps, finished = carray(pointer(job.steps), job.step_count, STEP), job.counters + ALIGNMENT
    while True:
        ticket, looks = take_next(job.counters), 0
        index, part = min(ticket // job.parts, job.step_count), ticket % job.parts
        while peek(finished) < index * job.parts:
            looks += 1
            if looks > _PATIENCE:
                give_way()
        if index == job.step_count:
            return
        step = steps[index]
        if step.kind == Kind.EMBED:
            _embed(job, step, part)
        elif step.kind == Kind.NORM:
            _norm(job, step, part)
        elif step.kind == Kind.ATTEND:
            _attend(job, step, part, own)
        elif step.kind == Kind.PRODUCT:
            _product(job, step, part)
        elif step.kind == Kind.SCORE:
            _score(job, step, part, own)
        else:
            _add(job, step, part)
        take_next(finished)
