"""The steps of the loss as operators on tensors, the same for every device.

A path takes one symbol from each frame, so a frame's normaliser scales all paths alike. The lattice
can therefore run on unnormalised scores, before and apart from any pass over the vocabulary.
"""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor

from nat_ctc.ctc.backend import backend
from nat_ctc.ctc.traceable import traceable
from nat_ctc.jit.launch import empty

_CHUNK_ELEMENTS = {"cpu": 1 << 22, "cuda": 1 << 25}
_MIN_CHUNK_ROWS = 1024  # with fewer rows, reading and writing the weight's gradient takes longer than the products


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The type in which values of `dtype` are summed."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def _empty_large(reference: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An uninitialised tensor on the device of `reference`. On a CPU, it is allocated in huge pages."""
    use_huge_pages = type(reference) is not FakeTensor and reference.is_cpu and dtype != torch.float16
    return empty(shape, dtype) if use_huge_pages else reference.new_empty(shape, dtype=dtype)


def _lattice_outputs(scores: Tensor, _: bool, columns: Tensor, *__: Any) -> tuple[Tensor, Tensor]:
    batch, frames, _symbols = scores.shape
    return (
        scores.new_empty(batch, 3, dtype=torch.float64),
        _empty_large(scores, (batch, frames, columns.shape[1]), accumulator(scores.dtype)),
    )


@traceable(_lattice_outputs)
def lattice(
    scores: Tensor,
    gathered: bool,
    columns: Tensor,
    frame_lengths: Tensor,
    target_lengths: Tensor,
    spacing: float | None,
    log_prior: Tensor | None,
    entropy_weight: float,
    reach: float,
) -> tuple[Tensor, Tensor]:
    """The summary (B, 3) and the flow (B, T, U + 1) of `Backend.run_lattice`."""
    summary, flow = _lattice_outputs(scores, gathered, columns)
    limits = None
    if spacing is not None:
        max_segment = (spacing * frame_lengths.double() / target_lengths).floor()
        limits = torch.where(max_segment < frame_lengths, max_segment, 0).long()
        frame_lengths = frame_lengths.masked_fill(max_segment == 0, 0)  # no segment fits, so no path
    backend(scores.device).run_lattice(
        scores, gathered, columns, frame_lengths, target_lengths, limits, spacing or 0.0,
        log_prior, entropy_weight, reach, summary, flow,
    )  # fmt: skip
    return summary, flow


def _is_time_major(logits: Tensor) -> bool:
    return logits.stride(0) < logits.stride(1)


def _softmax_outputs(logits: Tensor, normalise: bool, scales: Tensor | None, *_: Any) -> tuple[Tensor, Tensor]:
    """Allocate the normalisers and the gradient in the layout of `logits`: batch-major or time-major."""
    outer = int(_is_time_major(logits))
    shape = logits.transpose(0, outer).shape
    norms = logits.new_zeros(shape[:2], dtype=torch.float64).transpose(0, outer)
    return norms, logits.new_empty(0) if scales is None else _empty_large(logits, shape, logits.dtype).transpose(
        0, outer
    )


@traceable(_softmax_outputs)
def softmax(
    logits: Tensor, normalise: bool, scales: Tensor | None, frame_lengths: Tensor, columns: Tensor, flow: Tensor
) -> tuple[Tensor, Tensor]:
    """The log normaliser of each frame of `logits`, (B, T). It is 0 in padding, and everywhere without `normalise`.

    The second result is the gradient of the losses, weighted by the float64 `scales` (B,). Without `scales` it is an
    empty tensor.
    """
    norms, gradient = _softmax_outputs(logits, normalise, scales)
    outer, frames = int(_is_time_major(logits)), None
    if outer:
        frames = torch.arange(norms.numel(), device=logits.device).view(norms.shape).T.flatten().contiguous()
    rows, out = logits.transpose(0, outer), None if scales is None else gradient.transpose(0, outer)
    if not rows.is_contiguous():  # the kernels work in place, so the gradient's memory can hold the copy
        rows = rows.contiguous() if out is None else out.copy_(rows)
    backend(logits.device).run_softmax(
        rows.flatten(0, 1), frames, frame_lengths, columns, flow, scales,
        norms.transpose(0, outer).flatten() if normalise else None, None if out is None else out.flatten(0, 1),
    )  # fmt: skip
    return norms, gradient


def _mm_float32_range(left: Tensor, right: Tensor) -> Tensor:
    """The product of two half-precision matrices, with float32's range: a sum over frames can overflow float16."""
    if left.is_cuda:
        return torch.mm(left, right, out_dtype=torch.float32)
    return torch.mm(left, right) if left.dtype == torch.bfloat16 else torch.mm(left.float(), right.float())


def _projection_outputs(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, scales: Tensor | None, *_: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    wanted, dtype = scales is not None, accumulator(hidden.dtype)
    return (
        hidden.new_zeros(hidden.shape[:2], dtype=torch.float64),
        hidden.new_zeros(hidden.shape if wanted else 0, dtype=dtype),
        _empty_large(hidden, weight.shape if wanted else (0,), dtype),
        hidden.new_zeros(weight.shape[0] if wanted and bias is not None else 0, dtype=dtype),
    )


@traceable(_projection_outputs)
def projection(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    scales: Tensor | None,
    frame_lengths: Tensor,
    columns: Tensor,
    flow: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The log normalisers (B, T) of `hidden @ weight.T + bias`, computed a chunk of frames at a time.

    The other results are the gradients with respect to `hidden`, `weight` and `bias`. Without `scales` they are empty
    tensors.
    """
    norms, grad_hidden, grad_weight, grad_bias = _projection_outputs(hidden, weight, bias, scales)
    live = torch.arange(hidden.shape[1], device=hidden.device) < frame_lengths[:, None]
    if hidden.is_cpu:
        frames = live.flatten().nonzero().flatten()
    else:  # selecting the unpadded frames would synchronise with the GPU
        frames = torch.arange(live.numel(), device=hidden.device)
        hidden = hidden.masked_fill(~live[..., None], 0)
    symbols, rows = weight.shape[0], hidden.flatten(0, 1)
    max_rows = max(_CHUNK_ELEMENTS[hidden.device.type] // symbols, _MIN_CHUNK_ROWS)
    chunks = frames.chunk(-(-len(frames) // max_rows)) if len(frames) else []
    buffer = _empty_large(hidden, (len(chunks[0]) if chunks else 0, symbols), hidden.dtype)
    if not chunks or grad_weight.dtype != hidden.dtype:
        grad_weight.zero_()
    for chunk in chunks:
        states, logits, chunk_norms = rows[chunk], buffer[: len(chunk)], norms.new_empty(len(chunk))
        if bias is None:
            torch.mm(states, weight.T, out=logits)
        else:
            torch.addmm(bias, states, weight.T, out=logits)
        gradient = None if scales is None else logits
        backend(hidden.device).run_softmax(logits, chunk, frame_lengths, columns, flow, scales, chunk_norms, gradient)
        norms.view(-1)[chunk] = chunk_norms
        if gradient is None:
            continue
        grad_hidden.flatten(0, 1)[chunk] = torch.mm(gradient, weight).to(grad_hidden.dtype)
        if grad_weight.dtype == gradient.dtype:
            grad_weight.addmm_(gradient.T, states, beta=int(chunk is not chunks[0]))
        else:
            grad_weight += _mm_float32_range(gradient.T, states)
        if bias is not None:
            grad_bias += gradient.sum(0, dtype=grad_bias.dtype)
    return norms, grad_hidden, grad_weight, grad_bias
