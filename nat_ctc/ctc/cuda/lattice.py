"""The lattice recursion on a GPU: one program a sentence, one lane a target position.

It is the recursion of `nat_ctc.ctc.cpu.lattice`. The oldest row of states stays in registers;
only a limit on segments needs the younger rows, which are kept in memory. Log weights are float64,
as they grow with T while only their differences matter; all else is in the flow's type.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _merge(a: tl.tensor, entropy_a: tl.tensor, b: tl.tensor, entropy_b: tl.tensor, reach: tl.tensor) -> tuple:
    tied = a == b
    lead = (tl.where(tied, 0.0, a) - tl.where(tied, 0.0, b)).to(entropy_a.dtype)
    near = tl.abs(lead) < reach
    lead = tl.where(near, lead, 0.0)
    ratio = tl.where(near, tl.exp(-tl.abs(lead)), 0.0)
    lesser, gain = ratio / (1.0 + ratio), tl.log(1.0 + ratio)
    share = tl.where(a >= b, 1.0 - lesser, lesser)
    surplus = entropy_a - entropy_b
    entropy = entropy_b + share * surplus + (gain + tl.abs(lead) * lesser)
    return (
        tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL) + gain,
        entropy,
        share,
        lesser * (1.0 - lesser) * (surplus - lead),
    )


@triton.jit
def _split(
    posterior: tl.tensor, gradient: tl.tensor, share: tl.tensor, slope: tl.tensor, entropy_weight: tl.tensor
) -> tuple:
    first, first_gradient = posterior * share, gradient * share + posterior * slope * entropy_weight
    return first, first_gradient, posterior - first, gradient - first_gradient


@triton.jit
def _below(lanes: tl.tensor, end: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """`(lanes < end) & wanted`. Triton's interpreter gives a broadcast scalar condition the wrong type."""
    return lanes < tl.where(wanted, end, 0)


@triton.jit
def shift(values: tl.tensor, by: tl.constexpr, fill: tl.tensor) -> tl.tensor:
    """Lane u takes lane u - by."""
    source = tl.arange(0, values.shape[0]) - by
    inside = (source >= 0) & (source < values.shape[0])
    return tl.where(inside, tl.gather(values, tl.where(inside, source, 0), 0), fill)


@triton.jit
def _get(rows: tl.tensor, row: tl.tensor, width: tl.tensor, mask: tl.tensor, other: tl.tensor) -> tuple:
    """The four vectors of a row."""
    at = rows + row * 4 * width
    first, third = tl.load(at, mask, other), tl.load(at + 2 * width, mask, other)
    return first, tl.load(at + width, mask, 0.0), third, tl.load(at + 3 * width, mask, 0.0)


@triton.jit
def _put(
    rows: tl.tensor,
    row: tl.tensor,
    width: tl.tensor,
    mask: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    third: tl.tensor,
    fourth: tl.tensor,
) -> None:
    at = rows + row * 4 * width
    tl.store(at, first, mask)
    tl.store(at + width, second, mask)
    tl.store(at + 2 * width, third, mask)
    tl.store(at + 3 * width, fourth, mask)


@triton.jit
def _clear(rows: tl.tensor, ages: tl.tensor, width: tl.tensor, mask: tl.tensor, value: tl.tensor) -> None:
    row = 0
    while row <= ages:
        _put(rows, row, width, mask, value, 0.0, value, 0.0)
        row += 1
    tl.debug_barrier()


@triton.jit(do_not_specialize=["time", "size", "most", "cells", "batch_step", "time_step", "symbols"])
def lattice_kernel(
    scores: tl.tensor,
    columns: tl.tensor,
    frame_lengths: tl.tensor,
    target_lengths: tl.tensor,
    limits: tl.tensor,
    log_prior: tl.tensor,
    summary: tl.tensor,
    flow: tl.tensor,
    tape: tl.tensor,
    rows: tl.tensor,
    time: int,
    size: int,
    most: int,
    cells: int,
    batch_step: int,
    time_step: int,
    symbols: int,
    entropy_weight: tl.float64,
    reach: float,
    GATHERED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    real: tl.constexpr = flow.dtype.element_ty
    b, u = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    frames = tl.minimum(tl.maximum(tl.load(frame_lengths + b), 0), time).to(tl.int32)
    labels = tl.minimum(tl.maximum(tl.load(target_lengths + b), 0), most - 1).to(tl.int32)
    width, used, labelled = (labels + 1).to(tl.int64), u <= labels, u < labels
    columns += b * most
    blank_symbol, symbol = tl.load(columns), tl.load(columns + u + 1, labelled, 0)
    repeated = labelled & (symbol == tl.load(columns + u, labelled, 0))
    scores += b * batch_step
    blank_score = scores if GATHERED else scores + blank_symbol
    label_score = scores + (u + 1 if GATHERED else tl.minimum(tl.maximum(symbol, 0), size - 1))
    blank_prior, label_prior = 0.0, 0.0
    if log_prior is not None:
        blank_prior = tl.load(log_prior + blank_symbol).to(tl.float64)
        label_prior = tl.load(log_prior + tl.minimum(tl.maximum(symbol, 0), symbols - 1)).to(tl.float64)
    tape += b * time * cells * 4 + u
    ages, step = 1, 0
    if limits is not None:
        limit = tl.minimum(tl.maximum(tl.load(limits + b), 0), cells // width).to(tl.int32)
        ages, step = tl.maximum(limit, 1), tl.minimum(limit, 1)
        rows += b * (cells + most) * 4 + u
        _clear(rows, ages, width, used, float("-inf"))

    zero, impossible = tl.zeros([BLOCK], real), tl.full([BLOCK], float("-inf"), tl.float64)
    blank, blank_h, label, label_h = impossible, zero, impossible, zero
    entering, entering_h = tl.where(u == 0, 0.0, impossible), zero
    next_blank = tl.load(blank_score, frames > 0, 0.0)
    next_label = tl.load(label_score, _below(u, labels, frames > 0), float("-inf"))
    t, taped = frames * 0, b * 0
    while t < frames:
        emit_blank, emit_label = next_blank.to(tl.float64) - blank_prior, next_label.to(tl.float64) - label_prior
        t += 1
        ahead = t.to(tl.int64) * time_step  # loaded a frame early, to hide the wait
        next_blank = tl.load(blank_score + ahead, t < frames, 0.0)
        next_label = tl.load(label_score + ahead, _below(u, labels, t < frames), float("-inf"))
        age = ages
        while age > 0:
            waiting, waiting_h, staying, staying_h = blank, blank_h, label, label_h
            if limits is not None:
                waiting, waiting_h, staying, staying_h = _get(rows, age - step, width, used, float("-inf"))
                waiting_h, staying_h = waiting_h.to(real), staying_h.to(real)
                tl.debug_barrier()
            either, either_h, share_a, slope_a = _merge(waiting, waiting_h, entering, entering_h, reach)
            ready, ready_h = tl.where(repeated, waiting, either), tl.where(repeated, waiting_h, either_h)
            spoken, spoken_h, share_b, slope_b = _merge(staying, staying_h, ready, ready_h, reach)
            _put(tape, taped, width, used, share_a, slope_a, share_b, slope_b)
            if limits is not None:
                _put(rows, age, width, used, either + emit_blank, either_h, spoken + emit_label, spoken_h)
                tl.debug_barrier()
            if age == ages:
                blank, blank_h, label, label_h = either + emit_blank, either_h, spoken + emit_label, spoken_h
            taped += 1
            age -= 1
        entering, entering_h = shift(label, 1, float("-inf")), shift(label_h, 1, 0.0)
    weights, entropies, share, slope = _merge(entering, entering_h, blank, blank_h, reach)
    weight = tl.sum(tl.where(u == labels, weights, 0.0))
    end = (u == labels) & (weights != float("-inf"))
    tl.store(summary + b * 3, weight)
    tl.store(summary + b * 3 + 1, tl.sum(tl.where(end, entropies, 0.0)))
    tl.debug_barrier()

    # Backwards. Each state now holds its posterior and, in `*_g`, the objective's gradient.
    bonus = tl.full([], entropy_weight, tl.float64).to(real)
    new, new_g, on_blank, blank_g = _split(end.to(real), end.to(real), share, tl.where(end, slope, 0.0), bonus)
    on_label, label_g, blank_frames = zero, zero, zero
    if limits is not None:
        _clear(rows, ages, width, used, 0.0)
        _put(rows, ages, width, used, on_blank, blank_g, zero, zero)
        tl.debug_barrier()
    taped -= 1
    next_share_a, next_slope_a, next_share_b, next_slope_b = _get(tape, taped, width, _below(u, width, taped >= 0), 0.0)
    t = tl.where(weight != float("-inf"), frames, 0)
    while t > 0:
        t -= 1
        leaving, leaving_g = shift(new, -1, 0.0), shift(new_g, -1, 0.0)
        new, new_g, all_blanks, all_labels = zero, zero, zero, zero
        age = 1
        while age <= ages:
            share_a, slope_a, share_b, slope_b = next_share_a, next_slope_a, next_share_b, next_slope_b
            taped -= 1
            next_share_a, next_slope_a, next_share_b, next_slope_b = _get(
                tape, taped, width, _below(u, width, taped >= 0), 0.0
            )
            if limits is not None:
                kept, kept_g, said, said_g = _get(rows, age, width, used, 0.0)
                on_blank, blank_g, on_label, label_g = kept.to(real), kept_g.to(real), said.to(real), said_g.to(real)
                tl.debug_barrier()
                _put(rows, age, width, _below(u, width, (age == ages) & (step == 1)), zero, zero, zero, zero)
            if age == ages:
                on_label, label_g = on_label + leaving, label_g + leaving_g
            blank_frames, all_blanks, all_labels = blank_frames + on_blank, all_blanks + blank_g, all_labels + label_g
            on_label, label_g, begun, begun_g = _split(on_label, label_g, share_b, slope_b, bonus)
            on_blank, blank_g = on_blank + tl.where(repeated, 0.0, begun), blank_g + tl.where(repeated, 0.0, begun_g)
            on_blank, blank_g, entered, entered_g = _split(on_blank, blank_g, share_a, slope_a, bonus)
            on_blank, blank_g = on_blank + tl.where(repeated, begun, 0.0), blank_g + tl.where(repeated, begun_g, 0.0)
            new, new_g = new + entered, new_g + entered_g
            if limits is not None:
                _put(rows, age - step, width, used, on_blank, blank_g, on_label, label_g)
                tl.debug_barrier()
            age += 1
        out = flow + (b * time + t) * most
        tl.store(out, tl.sum(all_blanks))
        tl.store(out + u + 1, all_labels, labelled)
    tl.store(summary + b * 3 + 2, tl.sum(blank_frames))


def run_lattice(
    scores: Tensor,
    gathered: bool,
    columns: Tensor,
    frame_lengths: Tensor,
    target_lengths: Tensor,
    limits: Tensor | None,
    spacing: float,
    log_prior: Tensor | None,
    entropy_weight: float,
    reach: float,
    summary: Tensor,
    flow: Tensor,
) -> None:
    """See `nat_ctc.ctc.backend.Backend`."""
    batch, time, most = flow.shape
    # A limit that binds is under T frames, and at most spacing * T / U: that bounds ages * (U + 1).
    cells = most if limits is None else max(most, int(min(spacing, most) * time) + time + 1)
    tape = flow.new_empty(batch * time * cells * 4)
    rows = None if limits is None else summary.new_empty(batch * (cells + most) * 4)
    scores = scores if scores.stride(2) == 1 else scores.contiguous()
    block = max(triton.next_power_of_2(most), 32)
    flow.zero_()
    with torch.cuda.device_of(scores):
        lattice_kernel[(batch,)](
            scores, columns, frame_lengths, target_lengths, limits, log_prior, summary, flow, tape, rows,
            time, scores.shape[2], most, cells, scores.stride(0), scores.stride(1),
            0 if log_prior is None else len(log_prior), entropy_weight, reach,
            GATHERED=gathered, BLOCK=block, num_warps=min(block // 32, 16), enable_fp_fusion=False,
        )  # fmt: skip
