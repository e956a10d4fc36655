"""The recursion of `nat_ctc.ctc.dependent` on a GPU: one program per sentence, one lane per target position.

All arrays are contiguous (B, T, U + 1). Lane u stands for u labels so far, so lane 0 is never on a label.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from nat_ctc.ctc.cuda.lattice import shift

_IMPOSSIBLE = tl.constexpr(-1e9)


@triton.jit
def _log_add(a: tl.tensor, b: tl.tensor) -> tuple:
    """`logaddexp(a, b)`, and the share of `a` in it."""
    ratio = tl.exp(-tl.abs(a - b))
    return tl.maximum(a, b) + tl.log(1.0 + ratio), tl.where(a >= b, 1.0, ratio) / (1.0 + ratio)


@triton.jit(do_not_specialize=["time", "most"])
def dependent_kernel(
    blanks: tl.tensor,
    repeats: tl.tensor,
    advances: tl.tensor,
    columns: tl.tensor,
    frame_lengths: tl.tensor,
    target_lengths: tl.tensor,
    totals: tl.tensor,
    by_blank: tl.tensor,
    by_repeat: tl.tensor,
    by_advance: tl.tensor,
    time: int,
    most: int,
    BLOCK: tl.constexpr,
) -> None:
    real: tl.constexpr = totals.dtype.element_ty
    b, u = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    frames = tl.minimum(tl.maximum(tl.load(frame_lengths + b), 0), time).to(tl.int32)
    labels = tl.minimum(tl.maximum(tl.load(target_lengths + b), 0), most - 1).to(tl.int32)
    used = u <= labels
    labelled = used & (u > 0)
    needs_blank = tl.load(columns + b * most + u, labelled, 0) == tl.load(columns + b * most + u - 1, labelled, -1)

    # The forward pass leaves the shares of each sum in two of the gradients' arrays, for the backward pass.
    on_label = tl.full([BLOCK], _IMPOSSIBLE, real)
    on_blank = tl.where(u == 0, 0.0, on_label)
    on_either, t = on_blank, frames * 0
    while t < frames:
        at = (b * time + t) * most + u
        before = tl.where(needs_blank, shift(on_blank, 1, _IMPOSSIBLE), shift(on_either, 1, _IMPOSSIBLE))
        repeating = on_label + tl.load(repeats + at, labelled, 0.0)
        on_label, repeat_share = _log_add(repeating, before + tl.load(advances + at, labelled, 0.0))
        on_blank = on_either + tl.load(blanks + at, used, 0.0)
        on_either, blank_share = _log_add(on_blank, on_label)
        tl.store(by_repeat + at, repeat_share, used)
        tl.store(by_blank + at, blank_share, used)
        t += 1
    tl.store(totals + b, tl.sum(tl.where(u == labels, on_either, 0.0)))
    tl.debug_barrier()

    # Each state now holds the gradient of the total by it.
    on_either, on_blank, on_label = (u == labels).to(real), tl.zeros([BLOCK], real), tl.zeros([BLOCK], real)
    while t > 0:
        t -= 1
        at = (b * time + t) * most + u
        blank_share, repeat_share = tl.load(by_blank + at, used, 0.0), tl.load(by_repeat + at, used, 0.0)
        on_blank, on_label = on_blank + on_either * blank_share, on_label + on_either * (1.0 - blank_share)
        advancing, on_label = on_label * (1.0 - repeat_share), on_label * repeat_share
        tl.debug_barrier()
        tl.store(by_blank + at, on_blank, used)
        tl.store(by_repeat + at, on_label, used)
        tl.store(by_advance + at, advancing, used)
        on_either = on_blank + shift(tl.where(needs_blank, 0.0, advancing), -1, 0.0)
        on_blank = shift(tl.where(needs_blank, advancing, 0.0), -1, 0.0)


def run_dependent(
    steps: Tensor, columns: Tensor, frame_lengths: Tensor, target_lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Each sentence's log likelihood (B,), and its gradient by `steps`, which are (3, B, T, U + 1)."""
    _, batch, time, most = steps.shape
    totals, gradient = steps.new_empty(batch), torch.zeros_like(steps)
    block = max(triton.next_power_of_2(most), 32)
    with torch.cuda.device_of(steps):
        dependent_kernel[(batch,)](
            *steps, columns, frame_lengths, target_lengths, totals, *gradient, time, most,
            BLOCK=block, num_warps=min(block // 32, 16), enable_fp_fusion=False,
        )  # fmt: skip
    return totals, gradient
