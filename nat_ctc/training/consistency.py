"""Consistency regularisation (CR-CTC; Yao et al., 2025) for text."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nat_ctc.text.subwords import UNK
from nat_ctc.training.posteriors import posteriors


def two_views(tokens: Tensor, masking: float) -> Tensor:
    """`tokens` (B, S) twice, as (2B, S), each with its own words masked. Special symbols stay."""
    tokens = tokens.repeat(2, 1)
    return tokens.masked_fill((torch.rand(tokens.shape, device=tokens.device) < masking) & (tokens > UNK), UNK)


class _Disagreement(torch.autograd.Function):
    """The normalisers cancel in the sum of both divergences, whose gradient is the gap between the posteriors."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, live: Tensor) -> Tensor:
        (first, second), gradient = logits.chunk(2), torch.empty_like(logits)
        (by_first, by_second), parts = gradient.chunk(2), []
        for (rows, probs), (_, others) in zip(posteriors(first), posteriors(second), strict=True):
            gap = probs.sub_(others).mul_(live.chunk(2)[0][rows, :, None] / 2)
            parts.append(others.copy_(first[rows]).sub_(second[rows]).mul_(gap).sum())
            by_first[rows] = gap
        torch.neg(by_first, out=by_second)
        ctx.save_for_backward(gradient)
        return torch.stack(parts).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * upstream, None


def disagreement(logits: Tensor, live: Tensor) -> Tensor:
    """Half the sum of each view's KL divergence from the other, which is held fixed, over `live` frames."""
    return _Disagreement.apply(logits, live)
