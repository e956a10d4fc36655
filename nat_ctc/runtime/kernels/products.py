"""The kernels of the int8 products."""

from typing import Any

import numpy as np
from numba import carray

from nat_ctc.jit.functions import inlined
from nat_ctc.jit.lanes import LANES, load
from nat_ctc.runtime.kernels.intrinsics import pointer, prefetch
from nat_ctc.runtime.kernels.operands import floats, share, sink_of, slot, symbol_at, write
from nat_ctc.runtime.kernels.steps import ALIGNMENT, GROUP, PANEL, STRIP
from nat_ctc.runtime.kernels.tiles import LISTED, ROWS, keep_nonzero, sparse_tile, tile


@inlined
def _panel(
    source: int, rows: int, depth: int, panel: int, scales: int, offsets: int, sink: Any, at: int, stride: int
) -> None:
    """Write `PANEL` columns of rows that lie `stride` apart from `at`. Meanwhile the next panel is prefetched."""
    end, tiles = at + rows * stride, (rows + ROWS - 1) // ROWS
    pace = min((PANEL + tiles - 1) // tiles, ALIGNMENT // GROUP)
    for index in range(tiles):
        ahead = panel + min(PANEL + index * pace, 2 * PANEL - pace) * depth
        for low, high in tile(source + index * ROWS * depth, depth, panel, ahead, pace):
            if at < end:
                write(sink, at, low * load(floats(scales), 0) + load(floats(offsets), 0))
                write(sink, at + LANES, high * load(floats(scales), LANES) + load(floats(offsets), LANES))
            at += stride


@inlined
def dense(job: Any, step: Any, part: int) -> None:
    source, rows, sink = slot(job, step.source), job.batch * job.length * step.rate, sink_of(job, step)
    for index in share(job, part, step.outputs // PANEL):
        column = index * PANEL
        scales, offsets = job.constants + step.scales + 4 * column, job.constants + step.offsets + 4 * column
        panel = job.constants + step.matrix + column * step.inputs
        _panel(source, rows, step.inputs, panel, scales, offsets, sink, column, step.outputs)


@inlined
def _row_list(job: Any, index: int, row: int, width: int) -> Any:
    """A row's count, values and places. They take the room of its `width` floats, with some to spare after each."""
    start = slot(job, index) + 4 * row * width
    return carray(pointer(start), 1, np.int32), start + 4, start + width + 16


@inlined
def list_nonzero(job: Any, step: Any, part: int) -> None:
    for row in share(job, part, job.batch * job.length * step.rate):
        source, count = slot(job, step.source) + row * step.inputs, 0
        counts, values, places = _row_list(job, step.out, row, step.inputs)
        for first in range(0, step.inputs, LISTED):
            count += keep_nonzero(source, first, values + count, places + 2 * count)
        counts[0] = count
        carray(pointer(values + count), 1, np.uint32)[0] = carray(pointer(places + 2 * count), 1, np.uint64)[0] = 0


@inlined
def sparse(job: Any, step: Any, part: int) -> None:
    scales, offsets = floats(job.constants + step.scales), floats(job.constants + step.offsets)
    rows, sink = job.batch * job.length * step.rate, sink_of(job, step)
    lines = (step.inputs + rows - 1) // rows
    for index in share(job, part, step.outputs // STRIP):
        strip = job.constants + step.matrix + index * STRIP * step.inputs
        for row in range(rows):
            for line in range(lines * row, min(lines * (row + 1), step.inputs)):
                prefetch(strip + (step.inputs + line) * STRIP)
            (counts, values, places), column = _row_list(job, step.source, row, step.inputs), index * STRIP
            for sums in sparse_tile(values, places, counts[0], strip):
                write(sink, row * step.outputs + column, sums * load(scales, column) + load(offsets, column))
                column += LANES


@inlined
def score(job: Any, step: Any, part: int, own: int) -> None:
    time, depth = job.length * step.rate, step.inputs
    matrix = carray(pointer(job.constants + step.matrix), (job.vocabulary, depth // 4), np.int32)
    panel = carray(pointer(own), (depth // 4, PANEL), np.int32)
    scales, offsets, sink = own + PANEL * depth, own + PANEL * (depth + 4), sink_of(job, step)
    for index in share(job, part, job.batch * job.listed // PANEL):
        b, column = index * PANEL // job.listed, index * PANEL % job.listed
        for n in range(PANEL):
            symbol = symbol_at(job, job.symbols, index * PANEL + n)
            floats(scales)[n, 0] = floats(job.constants + step.scales)[symbol, 0]
            floats(offsets)[n, 0] = floats(job.constants + step.offsets)[symbol, 0]
            for k in range(depth // 4):
                panel[k, n] = matrix[symbol, k]
        source = slot(job, step.source) + b * time * depth
        _panel(source, time, depth, own, scales, offsets, sink, b * time * job.listed + column, job.listed)
