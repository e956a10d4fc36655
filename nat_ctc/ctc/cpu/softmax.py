"""Each frame's log normaliser and gradient on a CPU, with one read of the logits from memory."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.jit.functions import exponentiate, inlined, whole_vectors
from nat_ctc.jit.lanes import LANES, load, store
from nat_ctc.jit.launch import Array, array, kernel, thread_count
from nat_ctc.jit.scratch import SLACK, aligned

_BLOCKS_PER_WORKER = 8  # blocks of rows go to the workers round-robin, so that each gets a similar share of padding


@inlined
def _store_scaled_row(row: Any, scale: float, out: Any, n: int, tail: Any) -> None:
    """`out[n] = row * scale`. The last, partial vector goes through `tail`, so that nothing is written past the row."""
    size = out.shape[1]
    whole = size // LANES * LANES
    for v in range(0, whole, LANES):
        store(out, n * size + v, load(row, v) * scale)
    store(tail, 0, load(row, len(row) - LANES) * scale)
    for v in range(whole, size):
        out[n, v] = tail[v - whole]


@inlined
def _softmax_rows(
    first: int,
    stop: int,
    logits: Array,
    frames: Array,
    frame_lengths: Array,
    columns: Array,
    flow: Array,
    scales: Array,
    norms: Array,
    out: Array,
    row: Array,
    tail: Array,
) -> None:
    """`Backend.run_softmax` for the rows from `first` to `stop`.

    `row` is scratch for one frame's `exp(logits - max)`.
    """
    row, tail = aligned(row)[: whole_vectors(logits.shape[1])], aligned(tail)
    for n in range(first, stop):
        b, t = divmod(frames[n] if len(frames) else n, flow.shape[1])
        live = t < frame_lengths[b]
        row_max, exp_sum = exponentiate(logits, n, row) if live else (0.0, 1.0)
        if len(norms):
            norms[n] = row_max + np.log(exp_sum)
        elif live:  # the input is log probabilities, so undo the shift and do not normalise
            factor, exp_sum = np.exp(row_max), 1.0
            for v in range(0, len(row), LANES):
                store(row, v, load(row, v) * factor)
        if not len(out):
            continue
        if live and scales[b] != 0:
            for u in range(columns.shape[1]):
                row[columns[b, u]] -= flow[b, t, u] * exp_sum
            _store_scaled_row(row, scales[b] / exp_sum, out, n, tail)
        else:
            out[n] = 0


@kernel
def _softmax_kernel(
    logits: Array,
    frames: Array,
    frame_lengths: Array,
    columns: Array,
    flow: Array,
    scales: Array,
    norms: Array,
    out: Array,
    row_scratch: Array,
    tail_scratch: Array,
) -> None:
    workers = len(row_scratch)
    blocks, rows = workers * _BLOCKS_PER_WORKER, len(logits)
    for worker in prange(workers):
        for block in range(worker, blocks, workers):
            first, stop = rows * block // blocks, rows * (block + 1) // blocks
            row, tail = row_scratch[worker], tail_scratch[worker]
            _softmax_rows(first, stop, logits, frames, frame_lengths, columns, flow, scales, norms, out, row, tail)


EVERY_FRAME, _ABSENT = np.empty(0, np.int64), np.empty(0)


def launch_softmax(
    logits: Array,
    frames: Array,
    frame_lengths: Array,
    columns: Array,
    flow: Array,
    scales: Array,
    norms: Array,
    out: Array,
) -> None:
    """`run_softmax` on NumPy arrays. An empty array stands for None."""
    workers = thread_count()
    rows = np.empty((workers, logits.shape[1] + LANES + SLACK), flow.dtype)
    tails = np.empty((workers, LANES + SLACK), out.dtype)
    _softmax_kernel(logits, frames, frame_lengths, columns, flow, scales, norms, out, rows, tails)


def run_softmax(
    logits: Tensor,
    frames: Tensor | None,
    frame_lengths: Tensor,
    columns: Tensor,
    flow: Tensor,
    scales: Tensor | None,
    norms: Tensor | None,
    out: Tensor | None,
) -> None:
    """See `nat_ctc.ctc.backend.Backend`."""
    if logits.dtype == torch.float16:  # CPUs have no float16 arithmetic
        wide = logits.float()
        run_softmax(wide, frames, frame_lengths, columns, flow, scales, norms, None if out is None else wide)
        if out is not None:
            out.copy_(wide)
        return
    launch_softmax(
        array(logits),
        EVERY_FRAME if frames is None else array(frames),
        array(frame_lengths),
        array(columns),
        array(flow),
        _ABSENT if scales is None else array(scales),
        _ABSENT if norms is None else array(norms),
        array(logits[:0] if out is None else out),
    )
