"""Each frame's normaliser and gradient on a GPU: one program a frame."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_MOST_SYMBOLS_AT_ONCE = 4096


@triton.jit(do_not_specialize=["most"])
def link_kernel(columns: tl.tensor, links: tl.tensor, most: int, COLUMNS: tl.constexpr) -> None:
    """Chain the columns of each symbol, so that its flow is summed in a fixed order.

    `links[b, 0, u]` is the next column with the symbol of column u, or 0; `links[b, 1, u]` says
    whether u is the first. The padding, which repeats the blank and has no flow, joins no chain.
    """
    index = tl.program_id(0).to(tl.int64)
    b, u, others = index // most, index % most, tl.arange(0, COLUMNS)
    symbol = tl.load(columns + index)
    same = tl.load(columns + b * most + others, others < most, -1) == symbol
    following = tl.min(
        tl.where(same & (others > tl.where(symbol == tl.load(columns + b * most), most, u)), others, most)
    )
    tl.store(links + 2 * b * most + u, tl.where(following < most, following, 0))
    tl.store(links + (2 * b + 1) * most + u, (tl.sum((same & (others < u)).to(tl.int32)) == 0).to(tl.int32))


@triton.jit(do_not_specialize=["time", "most"])
def softmax_kernel(
    logits: tl.tensor,
    frames: tl.tensor,
    frame_lengths: tl.tensor,
    columns: tl.tensor,
    links: tl.tensor,
    flow: tl.tensor,
    scales: tl.tensor,
    norms: tl.tensor,
    out: tl.tensor,
    time: int,
    size: int,
    most: int,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    real: tl.constexpr = flow.dtype.element_ty
    n, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    frame = n if frames is None else tl.load(frames + n)
    b = frame // time
    span = tl.where(frame % time < tl.load(frame_lengths + b), size, 0)  # of the logits to read
    logits += n * size

    peak, mass = tl.zeros([], real), tl.full([], 1.0, real)
    if norms is not None:
        peak, mass, start = tl.full([], float("-inf"), real), tl.zeros([], real), 0
        while start < span:
            v = tl.multiple_of(start, BLOCK) + lanes
            values = tl.load(logits + v, v < size, float("-inf")).to(real)
            higher = tl.maximum(peak, tl.max(values))
            shift = tl.where(higher == float("-inf"), 0.0, higher)
            peak, mass = higher, mass * tl.exp(peak - shift) + tl.sum(tl.exp(values - shift))
            start += BLOCK
        peak, mass = tl.where(mass == 0, 0.0, peak), tl.where(mass == 0, 1.0, mass)
        tl.store(norms + n, peak.to(tl.float64) + tl.log(mass))

    if out is not None:
        out += n * size
        scale = tl.load(scales + b).to(real)
        span = tl.where(scale != 0, span, 0)
        # Read the labels' logits first: `out` may be `logits`.
        u = tl.arange(0, COLUMNS)
        first = tl.load(links + (2 * b + 1) * most + u, u < tl.where(span > 0, most, 0), 0) != 0
        symbol = tl.minimum(tl.maximum(tl.load(columns + b * most + u, first, 0), 0), size - 1)
        labelled = tl.exp(tl.load(logits + symbol, first, float("-inf")).to(real) - peak) / mass
        cursor, pending = u, first
        while tl.max(pending.to(tl.int32)) > 0:
            labelled -= tl.load(flow + frame * most + cursor, pending, 0.0)
            cursor = tl.load(links + 2 * b * most + cursor, pending, 0)
            pending = cursor > 0
        start = 0
        while start < size:
            v = tl.multiple_of(start, BLOCK) + lanes
            values = tl.load(logits + v, v < span, float("-inf")).to(real)
            gradient = tl.where(v < span, tl.exp(values - peak) * (scale / mass), 0.0)
            tl.debug_barrier()
            tl.store(out + v, gradient, v < size)
            start += BLOCK
        tl.debug_barrier()
        tl.store(out + symbol, labelled * scale, first)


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
    (rows, size), (batch, time, most) = logits.shape, flow.shape
    block = min(max(triton.next_power_of_2(size), 32), _MOST_SYMBOLS_AT_ONCE)
    width, links = max(triton.next_power_of_2(most), 32), None
    with torch.cuda.device_of(logits):
        if out is not None:
            links = columns.new_empty(batch, 2, most, dtype=torch.int32)
            link_kernel[(batch * most,)](columns, links, most, COLUMNS=width, num_warps=1, enable_fp_fusion=False)
        softmax_kernel[(rows,)](
            logits, frames, frame_lengths, columns, links, flow, scales, norms, out, time, size, most,
            BLOCK=block, COLUMNS=width, num_warps=min(max(block // 512, width // 256, 1), 8),
            enable_fp_fusion=False,
        )  # fmt: skip
