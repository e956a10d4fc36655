"""The kernels between the int8 products."""

from typing import Any

import numpy as np
from numba import carray

from nat_ctc.jit import BLOCK
from nat_ctc.jit.attention import against, copy_rows, product, softmax
from nat_ctc.jit.functions import exp, inlined, largest, maximum, total, whole_vectors
from nat_ctc.jit.lanes import LANES, like, load, read, store
from nat_ctc.runtime.kernels.intrinsics import pointer
from nat_ctc.runtime.kernels.operands import floats, share, sink_of, slot, symbol_at, write
from nat_ctc.runtime.kernels.steps import Kind, bias_reach

_bias_reach = inlined(bias_reach)
_NEGLIGIBLE = 1e-5  # of the probability of a frame's best symbol


@inlined
def embed(job: Any, step: Any, part: int) -> None:
    matrix = carray(pointer(job.constants + step.matrix), (job.vocabulary, step.outputs), np.int8)
    out, scales = floats(slot(job, step.out), step.outputs), floats(job.constants + step.scales)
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
        for d in range(0, width, LANES):
            write(sink, row * width + d, load(source, row * width + d) + load(other, start + d))


@inlined
def normalise(job: Any, step: Any, part: int) -> None:
    source, sink, width = floats(slot(job, step.source)), sink_of(job, step), step.outputs
    scales, offsets = floats(job.constants + step.scales), floats(job.constants + step.offsets)
    inverse, epsilon = np.float32(1 / width), read(offsets, width)
    for row in share(job, part, job.batch * job.length * step.rate):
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
            write(sink, at, (load(source, at) - mean) * factor * load(scales, d) + load(offsets, d))


@inlined
def attend(job: Any, step: Any, part: int, own: int) -> None:
    packed, sink = floats(slot(job, step.source)), sink_of(job, step)
    time, model, reach = job.length * step.rate, step.outputs, _bias_reach(step.rate)
    width, padded = model // step.count, whole_vectors(time)
    size, scale = 4 * padded * width, 1 / np.sqrt(width)
    keys, values, queries = floats(own, width), floats(own + size, width), floats(own + 2 * size, width)
    turned, weights = floats(own + 3 * size, BLOCK), floats(own + 3 * size + 4 * width * BLOCK, BLOCK)
    for task in share(job, part, job.batch * step.count):
        b, h = task // step.count, task % step.count
        bias, start = floats(job.constants + step.offsets + 8 * h * reach), 3 * b * time * model + h * width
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
                    write(sink, (b * time + first + q) * model + h * width + d, load(queries, q * width + d))


@inlined
def condition(job: Any, step: Any, part: int) -> None:
    logits, matrix, out = floats(job.logits), floats(job.constants + step.matrix), floats(slot(job, step.out))
    time, listed, width = job.length * step.rate, job.listed, step.outputs
    for row in share(job, part, job.batch * time):
        peaks = load(logits, row * listed)
        for at in range(row * listed, (row + 1) * listed, LANES):
            peaks = maximum(peaks, load(logits, at))
        peak, mass, last = largest(peaks), np.float32(0), -1
        for at in range(row * listed, (row + 1) * listed, LANES):
            store(logits, at, exp(load(logits, at) - peak))
        for d in range(0, width, LANES):
            store(out, row * width + d, 0.0)
        for column in range(listed):
            symbol, weight = (
                symbol_at(job, job.symbols, row // time * listed + column),
                read(logits, row * listed + column),
            )
            if weight > _NEGLIGIBLE and symbol != last:  # a list is padded by repeating its last symbol
                mass += weight
                for d in range(0, width, LANES):
                    store(out, row * width + d, load(out, row * width + d) + load(matrix, symbol * width + d) * weight)
            last = symbol
        for d in range(0, width, LANES):
            store(out, row * width + d, load(out, row * width + d) / mass)
