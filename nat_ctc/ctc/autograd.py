"""The losses as autograd functions. Each computes the reduced loss and the summary of `Backend.run_lattice`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nat_ctc.ctc import operators
from nat_ctc.ctc.cpu.small import reduced_loss
from nat_ctc.ctc.problem import Problem
from nat_ctc.ctc.recursion import ALL_PATHS
from nat_ctc.jit.launch import Array, array


def _objective(summary: Tensor, problem: Problem) -> Tensor:
    """What training maximises, before normalisation: `log weight + entropy_weight * entropy`, (B,)."""
    log_weight = summary[:, 0]
    return log_weight.add(summary[:, 1], alpha=problem.entropy_weight) if problem.entropy_weight else log_weight


def _reduce(losses: Tensor, problem: Problem, reduction: str, zero_infinity: bool, dtype: torch.dtype) -> Tensor:
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction == "mean":
        losses = losses / (problem.target_lengths.clamp(min=1) * losses.shape[0])
    return (losses if reduction == "none" else losses.sum()).to(operators.accumulator(dtype))


def _sentence_weights(unaligned: Tensor, grad_output: Tensor, problem: Problem, reduction: str) -> Tensor:
    """The weight of each sentence's loss in the gradient, in float64."""
    scales = torch.where(unaligned, 0.0, grad_output.double())
    if reduction == "mean":
        return scales / (problem.target_lengths.clamp(min=1) * unaligned.shape[0])
    return scales


def _scale_in_place(gradient: Tensor, factor: Tensor) -> Tensor:
    """Multiply `gradient` by `factor`.

    A factor of 1 is skipped only on a CPU, since reading it on a GPU would synchronise.
    """
    is_one = factor.is_cpu and not torch.compiler.is_compiling() and factor.item() == 1
    return gradient if is_one else gradient.mul_(factor)


class SmallLoss(torch.autograd.Function):
    """The fast path for small CPU batches. The forward pass also computes the gradient, and fills `summary`."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, problem: Problem, reduction: str, zero_infinity: bool, normalise: bool, summary: Array
    ) -> Tensor:
        ctx.options = problem, reduction, zero_infinity, normalise
        loss, ctx.gradient = reduced_loss(array(logits), problem, reduction, zero_infinity, normalise, summary)
        ctx.save_for_backward(logits)
        return torch.from_numpy(loss)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        gradient, ctx.gradient = ctx.gradient, None
        if gradient is None:  # an earlier backward pass returned the stored gradient, so compute it again
            [logits] = ctx.saved_tensors
            problem, reduction, zero_infinity, normalise = ctx.options
            summary = np.empty((len(logits), 3))
            _, gradient = reduced_loss(array(logits), problem, reduction, zero_infinity, normalise, summary)
        return _scale_in_place(torch.from_numpy(gradient), grad_output), None, None, None, None, None


class LogitLoss(torch.autograd.Function):
    """The loss of (B, T, V) logits in any layout or, without `normalise`, of log probabilities."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, problem: Problem, reduction: str, zero_infinity: bool, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        summary, flow = operators.lattice(logits, False, *problem, ALL_PATHS)
        losses = -_objective(summary, problem)
        if normalise:
            norms, _ = operators.softmax(logits, True, None, problem.frame_lengths, problem.columns, flow)
            losses += norms.sum(1)
        ctx.save_for_backward(logits, flow, summary[:, 0] == -torch.inf)
        ctx.problem, ctx.reduction, ctx.normalise = problem, reduction, normalise
        ctx.mark_non_differentiable(summary)
        return _reduce(losses, problem, reduction, zero_infinity, logits.dtype), summary

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        logits, flow, unaligned = ctx.saved_tensors
        problem = ctx.problem
        scales = _sentence_weights(unaligned, grad_output, problem, ctx.reduction)
        _, gradient = operators.softmax(logits, ctx.normalise, scales, problem.frame_lengths, problem.columns, flow)
        return gradient, None, None, None, None


class ColumnLoss(torch.autograd.Function):
    """The summed loss, given only the log probabilities (B, T, U + 1) of `problem.columns`.

    A pair with no path adds 0.
    """

    @staticmethod
    def forward(ctx: Any, log_probs: Tensor, problem: Problem) -> tuple[Tensor, Tensor]:
        summary, flow = operators.lattice(log_probs, True, *problem, ALL_PATHS)
        ctx.save_for_backward(flow)
        ctx.mark_non_differentiable(summary)
        return _reduce(-_objective(summary, problem), problem, "sum", True, log_probs.dtype), summary

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor, _: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * -grad_output, None


class ProjectedLoss(torch.autograd.Function):
    """The loss of `hidden @ weight.T + bias`, computed in `dtype`.

    For a reduced loss, the forward pass computes the gradients while each chunk of logits is in memory, and the
    backward pass only scales them. With `reduction="none"`, the sentences' weights are unknown until the backward pass,
    which must therefore compute the logits again.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        problem: Problem,
        reduction: str,
        zero_infinity: bool,
        dtype: torch.dtype,
        differentiable: bool,
    ) -> tuple[Tensor, Tensor]:
        hidden, weight, bias = hidden.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
        columns = problem.columns
        with torch.autocast(hidden.device.type, enabled=False):
            rows = torch.embedding(weight, columns).transpose(1, 2)
            scores = hidden.bmm(rows) if bias is None else bias[columns][:, None].baddbmm(hidden, rows)
            summary, flow = operators.lattice(scores, True, *problem, ALL_PATHS)
            unaligned = summary[:, 0] == -torch.inf
            # Applying the mean's 1/B only in the backward pass keeps float16 gradients from underflowing.
            ctx.factor = max(hidden.shape[0], 1) if reduction == "mean" else 1
            gradients_now = differentiable and reduction != "none"
            scales = None
            if gradients_now:
                scales = _sentence_weights(unaligned, summary.new_full((), ctx.factor), problem, reduction)
            norms, *gradients = operators.projection(hidden, weight, bias, scales, problem.frame_lengths, columns, flow)
        ctx.save_for_backward(hidden, weight, bias, flow, unaligned)
        ctx.problem, ctx.reduction, ctx.gradients = problem, reduction, gradients if gradients_now else None
        ctx.mark_non_differentiable(summary)
        losses = norms.sum(1) - _objective(summary, problem)
        return _reduce(losses, problem, reduction, zero_infinity, dtype), summary

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients, factor = ctx.gradients, grad_output / ctx.factor
        if gradients is None:
            hidden, weight, bias, flow, unaligned = ctx.saved_tensors
            problem = ctx.problem
            scales = _sentence_weights(unaligned, grad_output, problem, ctx.reduction)
            factor = torch.nn.functional.pad(scales.abs(), (0, 1), value=1e-30).max()
            with torch.autocast(hidden.device.type, enabled=False):
                _, *gradients = operators.projection(
                    hidden, weight, bias, scales / factor, problem.frame_lengths, problem.columns, flow
                )
        if torch.compiler.is_compiling():
            gradients = [gradient.clone() for gradient in gradients]
        else:  # return the tensors without copying them; a second backward pass computes them again
            ctx.gradients = None
        wanted = zip(gradients, ctx.needs_input_grad[:3], strict=True)
        return (
            *[_scale_in_place(gradient, factor) if need else None for gradient, need in wanted],
            None,
            None,
            None,
            None,
            None,
        )
