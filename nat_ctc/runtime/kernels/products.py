"""The kernels of the int8 products. Inputs and results are row-major; `steps` has the layouts of the weights."""

from typing import Any

import numpy as np
from numba import carray

from nat_ctc.jit.functions import inlined
from nat_ctc.jit.lanes import LANES, load, store, transpose
from nat_ctc.runtime.kernels.intrinsics import pointer, prefetch
from nat_ctc.runtime.kernels.operands import floats, moved, share, sink_of, slot, symbol_at
from nat_ctc.runtime.kernels.steps import ALIGNMENT, GROUP, PANEL, STRIP
from nat_ctc.runtime.kernels.tiles import LIST_CHUNK, TILE_PANELS, TILE_ROWS, compress_nonzero, dense_tile, sparse_tile

_BLOCK = TILE_PANELS * PANEL  # outputs whose weights stay in the first-level cache while all rows pass
_FEW_ROWS = 256  # with more, loading a matrix takes little of a step's time


@inlined
def _multiply_block(
    source: int,
    rows: int,
    depth: int,
    weights: int,
    columns: int,
    scales: int,
    offsets: int,
    sink: Any,
    stride: int,
    lookahead: int,
) -> None:
    """Write up to `_BLOCK` columns of rows that lie `stride` apart.

    Meanwhile it prefetches the next block of weights, and the block `lookahead` bytes after that.
    """
    tiles, panels = (rows + TILE_ROWS - 1) // TILE_ROWS, TILE_PANELS if columns == _BLOCK else 1
    pace = min((PANEL + tiles - 1) // tiles, ALIGNMENT // GROUP)
    for column in range(0, columns, panels * PANEL):
        panel, scale, offset = weights + column * depth, scales + 4 * column, offsets + 4 * column
        for index in range(tiles):
            row, soon = index * TILE_ROWS, panel + (panels * PANEL + min(index * pace, PANEL - pace)) * depth
            height, out, ahead = (
                min(TILE_ROWS, rows - row),
                moved(sink, row * stride + column),
                (soon, soon + lookahead),
            )
            dense_tile(height, panels, source + row * depth, depth, panel, scale, offset, out, stride, ahead, pace)


@inlined
def _block_count(columns: int) -> int:
    return (columns + _BLOCK - 1) // _BLOCK


@inlined
def dense(job: Any, step: Any, part: int, precedes_sparse: bool) -> None:
    """A sparse product has too little arithmetic to hide the loading of its matrix, so the one before helps."""
    source, rows, sink = slot(job, step.source), job.batch * job.length * step.rate, sink_of(job, step)
    lookahead = step.inputs * step.outputs if precedes_sparse and rows <= _FEW_ROWS and job.parts == 1 else 0
    for index in share(job, part, _block_count(step.outputs)):
        column = index * _BLOCK
        scales, offsets = job.constants + step.scales + 4 * column, job.constants + step.offsets + 4 * column
        weights, columns = job.constants + step.matrix + column * step.inputs, min(_BLOCK, step.outputs - column)
        out = moved(sink, column)
        _multiply_block(source, rows, step.inputs, weights, columns, scales, offsets, out, step.outputs, lookahead)


@inlined
def _row_list(job: Any, index: int, row: int, width: int) -> Any:
    """A row's count, values and indices. They take the room of its `width` floats, with some to spare after each."""
    start = slot(job, index) + 4 * row * width
    return carray(pointer(start), 1, np.int32), start + 4, start + width + 16


@inlined
def list_nonzero(job: Any, step: Any, part: int) -> None:
    for row in share(job, part, job.batch * job.length * step.rate):
        source, count = slot(job, step.source) + row * step.inputs, 0
        counts, values, indices = _row_list(job, step.out, row, step.inputs)
        for first in range(0, step.inputs, LIST_CHUNK):
            count += compress_nonzero(source, first, values + count, indices + 2 * count)
        counts[0] = count
        # `sparse_tile` reads four entries at a time, so zeros follow the last.
        carray(pointer(values + count), 1, np.uint32)[0] = 0
        carray(pointer(indices + 2 * count), 1, np.uint64)[0] = 0


@inlined
def sparse(job: Any, step: Any, part: int) -> None:
    rows, sink = job.batch * job.length * step.rate, sink_of(job, step)
    lines = (step.inputs + rows - 1) // rows  # of the next strip, which each row prefetches
    for index in share(job, part, step.outputs // STRIP):
        column = index * STRIP
        scales, offsets = job.constants + step.scales + 4 * column, job.constants + step.offsets + 4 * column
        strip = job.constants + step.matrix + column * step.inputs
        for row in range(rows):
            for line in range(lines * row, min(lines * (row + 1), step.inputs)):
                prefetch(strip + (step.inputs + line) * STRIP)
            counts, values, indices = _row_list(job, step.source, row, step.inputs)
            sparse_tile(values, indices, counts[0], strip, scales, offsets, moved(sink, row * step.outputs + column))


@inlined
def _gather_eight(job: Any, first: int, matrix: Any, words: int, out: Any) -> None:
    """Copy the rows of eight listed symbols into half of a panel. Each four bytes move as one float."""

    def start(offset: int) -> int:
        return symbol_at(job, job.symbols, first + offset) * words

    r0, r1, r2, r3, r4, r5, r6, r7 = start(0), start(1), start(2), start(3), start(4), start(5), start(6), start(7)
    if words < LANES:
        for n, row in enumerate((r0, r1, r2, r3, r4, r5, r6, r7)):
            for k in range(words):
                out[k * PANEL + n, 0] = matrix[row + k, 0]
        return
    for word in range(0, words, LANES):
        k = min(word, words - LANES)  # the last square may overlap the one before
        low = load(matrix, r0 + k), load(matrix, r1 + k), load(matrix, r2 + k), load(matrix, r3 + k)
        high = load(matrix, r4 + k), load(matrix, r5 + k), load(matrix, r6 + k), load(matrix, r7 + k)
        for column in transpose(low + high):
            store(out, k * PANEL, column)
            k += 1


@inlined
def score(job: Any, step: Any, part: int, scratch: int) -> None:
    time, depth, blocks, sink = job.length * step.rate, step.inputs, _block_count(job.listed), sink_of(job, step)
    matrix, scales, offsets = job.constants + step.matrix, scratch + _BLOCK * depth, scratch + _BLOCK * (depth + 4)
    for index in share(job, part, job.batch * blocks):
        sentence, column = index // blocks, index % blocks * _BLOCK
        first, columns = sentence * job.listed + column, min(_BLOCK, job.listed - column)
        for n in range(0, columns, LANES):
            half_panel = scratch + n // PANEL * PANEL * depth + 4 * (n % PANEL)
            _gather_eight(job, first + n, floats(matrix), depth // 4, floats(half_panel))
        for n in range(columns):
            symbol = symbol_at(job, job.symbols, first + n)
            floats(scales)[n, 0] = floats(job.constants + step.scales)[symbol, 0]
            floats(offsets)[n, 0] = floats(job.constants + step.offsets)[symbol, 0]
            coming = symbol_at(job, job.symbols, min(first + columns + n, job.batch * job.listed - 1))
            for line in range(0, depth, ALIGNMENT):
                prefetch(matrix + coming * depth + line)
        source, out = (
            slot(job, step.source) + sentence * time * depth,
            moved(sink, sentence * time * job.listed + column),
        )
        _multiply_block(source, time, depth, scratch, columns, scales, offsets, out, job.listed, 0)
