"""CTC's lattice, where a frame's scores also depend on the labels so far. It runs on any device.

The logits of frame t after u labels are `(frames[t] + states[u]) @ weight.T`. Their exponentials factorise, so the
normalisers of all T x U pairs are one matrix product, and nothing has the size B x T x U x V.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

from nat_ctc.ctc.backend import backend
from nat_ctc.ctc.problem import Problem

_CHUNK = {"cpu": 1 << 24, "cuda": 1 << 30}  # logits held at once
_IMPOSSIBLE = -1e9  # finite, so that no gradient is NaN


def _chunk_normalisers(frames: Tensor, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    logits = F.linear(frames.flatten(0, 1), weight, bias), F.linear(states.flatten(0, 1), weight)
    if logits[0].dtype == torch.float16:  # whose exponentials underflow
        logits = logits[0].float(), logits[1].float()
    peaks = [each.detach().amax(1, keepdim=True) for each in logits]
    by_frame, by_state, frame_peaks, state_peaks = (
        each.unflatten(0, (len(frames), -1))
        for each in (*(each.sub_(peak).exp_() for each, peak in zip(logits, peaks, strict=True)), *peaks)
    )
    with torch.autocast(frames.device.type, enabled=False):
        sums = (by_frame @ by_state.mT).to(torch.promote_types(by_frame.dtype, torch.float32))
    return sums.clamp(min=1e-30).log() + frame_peaks + state_peaks.mT


def normalisers(frames: Tensor, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The logsumexp of the logits of each frame (B, T, D) with each state (B, N, D), as (B, T, N)."""
    sentences = max(_CHUNK[frames.device.type] // ((frames.shape[1] + states.shape[1]) * len(weight)), 1)
    *earlier, last = zip(frames.split(sentences), states.split(sentences), strict=True)
    # The backward pass begins with the last chunk, and computes the others' logits again.
    parts = [checkpoint(_chunk_normalisers, *chunk, weight, bias, use_reentrant=False) for chunk in earlier]
    return torch.cat([*parts, _chunk_normalisers(*last, weight, bias)])


def log_likelihood(by_frame: Tensor, states: Tensor, rows: Tensor, norms: Tensor, problem: Problem) -> Tensor:
    """The log of the sum over all paths, (B,). It is meaningless for a pair that has no path.

    `rows` (B, U + 1, D) is the weight of `problem.columns`, and `by_frame` (B, T, U + 1) the frames' logits of them.
    `states` is (B, U + 1, D), and `norms` is from `normalisers`.
    """
    by_frame, states, rows = (each.to(norms.dtype) for each in (by_frame, states, rows))
    # Each is (B, T, ...), by the number of labels before the frame.
    blanks = by_frame[..., :1] + (states * rows[:, :1]).sum(2)[:, None] - norms
    repeats = by_frame[..., 1:] + (states[:, 1:] * rows[:, 1:]).sum(2)[:, None] - norms[..., 1:]
    advances = by_frame[..., 1:] + (states[:, :-1] * rows[:, 1:]).sum(2)[:, None] - norms[..., :-1]
    return (_summed_in_torch if norms.is_cpu else summed_in_triton)(blanks, repeats, advances, problem)


class _TritonSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, steps: Tensor, problem: Problem) -> Tensor:
        from nat_ctc.ctc.cuda.dependent import run_dependent

        backend(steps.device)  # which says what is missing if Triton cannot start
        totals, gradient = run_dependent(steps, problem.columns, problem.frame_lengths, problem.target_lengths)
        ctx.save_for_backward(gradient)
        return totals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * upstream[:, None, None], None


def summed_in_triton(blanks: Tensor, repeats: Tensor, advances: Tensor, problem: Problem) -> Tensor:
    """The sum over paths in one launch. On a GPU, the loop in torch would spend its time on thousands of launches."""
    return _TritonSum.apply(torch.stack([blanks, F.pad(repeats, (1, 0)), F.pad(advances, (1, 0))]), problem)


def _summed_in_torch(blanks: Tensor, repeats: Tensor, advances: Tensor, problem: Problem) -> Tensor:
    needs_blank = problem.columns[:, 1:] == problem.columns[:, :-1]
    on_label = torch.full_like(repeats[:, 0], _IMPOSSIBLE)
    on_blank = on_either = F.pad(on_label, (1, 0), value=0)
    totals = [on_either]
    for blank, repeat, advance in zip(blanks.unbind(1), repeats.unbind(1), advances.unbind(1), strict=True):
        before = torch.where(needs_blank, on_blank[:, :-1], on_either[:, :-1])
        on_blank, on_label = on_either + blank, torch.logaddexp(on_label + repeat, before + advance)
        on_either = torch.logaddexp(on_blank, F.pad(on_label, (1, 0), value=_IMPOSSIBLE))
        totals.append(on_either)
    sentences = torch.arange(len(blanks), device=blanks.device)
    return torch.stack(totals, 1)[sentences, problem.frame_lengths, problem.target_lengths]
