"""Each frame's normaliser and gradient on a CPU, from one trip to memory."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from nat_ctc.jit.functions import exponentiate, inlined, whole_vectors
from nat_ctc.jit.lanes import LANES, load, store
from nat_ctc.jit.launch import Array, array, kernel, thread_count
from nat_ctc.jit.scratch import SLACK, aligned

_TURNS = 8  # blocks of rows a worker, dealt in turn so that padding is shared evenly


@inlined
def _write(row: Any, scale: float, out: Any, n: int, tail: Any) -> None:
    size = out.shape[1]
    whole = size // LANES * LANES
    for v in range(0, whole, LANES):
        store(out, n * size + v, load(row, v) * scale)
    store(tail, 0, load(row, len(row) - LANES) * scale)
    for v in range(whole, size):
        out[n, v] = tail[v - whole]


@inlined
def _rows(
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
    row, tail = aligned(row)[: whole_vectors(logits.shape[1])], aligned(tail)
    for n in range(first, stop):
        b, t = divmod(frames[n] if len(frames) else n, flow.shape[1])
        live = t < frame_lengths[b]
        peak, mass = exponentiate(logits, n, row) if live else (0.0, 1.0)
        if len(norms):
            norms[n] = peak + np.log(mass)
        elif live:  # log probabilities, whose exponentials are the probabilities as they stand
            factor, mass = np.exp(peak), 1.0
            for v in range(0, len(row), LANES):
                store(row, v, load(row, v) * factor)
        if not len(out):
            continue
        if live and scales[b] != 0:
            for u in range(columns.shape[1]):
                row[columns[b, u]] -= flow[b, t, u] * mass
            _write(row, scales[b] / mass, out, n, tail)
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
    blocks, rows = workers * _TURNS, len(logits)
    for worker in prange(workers):
        for block in range(worker, blocks, workers):
            first, stop = rows * block // blocks, rows * (block + 1) // blocks
            row, tail = row_scratch[worker], tail_scratch[worker]
            _rows(first, stop, logits, frames, frame_lengths, columns, flow, scales, norms, out, row, tail)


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
    """`run_softmax` on arrays, with an empty one for each that is absent."""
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
    if logits.dtype == torch.float16:  # which CPUs have no arithmetic for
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
