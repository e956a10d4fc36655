"""N-gram matching (Shao and Feng, 2022): a loss that forgives reordering, as CTC's lattice cannot."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nat_ctc.training.posteriors import posteriors

# How many times recall counts for precision: the square of the F-score's beta. At 1, output comes out a tenth short.
RECALL_WEIGHT = 2


class _Chances(torch.autograd.Function):
    """Of `logits` (B, T, V): each column's probability, (B, T, C), and that a frame repeats the last, (B, T - 1)."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        index = columns[:, None].expand(-1, logits.shape[1], -1)
        parts = [
            (probs.gather(2, index[rows]), torch.linalg.vecdot(probs[:, :-1], probs[:, 1:]))
            for rows, probs in posteriors(logits)
        ]
        picked, repeated = map(torch.cat, zip(*parts, strict=True))
        ctx.save_for_backward(logits, index)
        return picked, repeated

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_picked: Tensor, by_repeated: Tensor) -> tuple[Tensor, None]:
        logits, index = ctx.saved_tensors
        gradient = torch.empty_like(logits)
        for rows, probs in posteriors(logits):
            by_probs, scale = torch.zeros_like(probs).scatter_add_(2, index[rows], by_picked[rows]), by_repeated[rows]
            by_probs[:, 1:].addcmul_(probs[:, :-1], scale[..., None])
            by_probs[:, :-1].addcmul_(probs[:, 1:], scale[..., None])
            by_probs *= probs
            gradient[rows] = by_probs.addcmul_(probs, by_probs.sum(2, keepdim=True), value=-1)
        return gradient, None


def bigram_f_score(logits: Tensor, live: Tensor, columns: Tensor, target_lengths: Tensor) -> Tensor:
    """The F-score between each reference's bigrams and the model's expected bigram counts, (B,).

    A sentence's start and end count as symbols, so that leaving out a final stop costs two bigrams.
    logits is (B, T, V), live is (B, T) and columns is (B, U + 1): the blank, then the labels.
    """
    if columns.shape[1] == 1:  # all references are empty
        columns = columns.repeat(1, 2)
    with torch.autocast(logits.device.type, enabled=False):
        picked, repeated = _Chances.apply(logits, columns)
        picked = picked * live[..., None]
        blank, labels = picked[..., 0], picked[..., 1:]
        # between[i, j]: the chance that every frame strictly between i and j is a blank, for i < j.
        log_blank = blank.clamp(min=1e-20).log()
        through = log_blank.cumsum(1)
        between = ((through - log_blank)[:, None] - through[..., None]).clamp(max=0).exp().triu(1)
        first, second = columns[:, 1:-1], columns[:, 2:]
        counts = (labels[..., :-1] * (between @ labels[..., 1:])).sum(1)
        counts = counts - (first == second) * (labels[:, :-1, :-1] * labels[:, 1:, 1:]).sum(1)
        spoken = live * (1 - blank)
        merged = (repeated * live[:, 1:] - blank[:, :-1] * blank[:, 1:]).sum(1)
        expected = (spoken[:, None] @ between @ spoken[..., None]).flatten() - merged
        # The chance that all frames before, or after, a frame are blanks. Padding counts as blanks here.
        log_silent = log_blank * live
        before = log_silent.cumsum(1) - log_silent
        after = (log_silent.sum(1, keepdim=True) - before - log_silent).clamp(max=0)
        last = (target_lengths - 1).clamp(min=0)[:, None, None].expand(-1, labels.shape[1], 1)
        ends = (labels[..., 0] * before.exp()).sum(1) + (labels.gather(2, last)[..., 0] * after.exp()).sum(1)
        # Words add one bigram with each end; an empty output has a single one, of both ends.
        expected = expected + 2 - log_silent.sum(1).exp()
    real = torch.arange(first.shape[1], device=logits.device) < target_lengths[:, None] - 1
    same = (first[..., None] == first[:, None]) & (second[..., None] == second[:, None]) & real[:, None]
    matched = (real * (counts / same.sum(2).clamp(min=1)).clamp(max=1)).sum(1)
    matched = matched + ends * (target_lengths > 0)
    return (1 + RECALL_WEIGHT) * matched / (expected + RECALL_WEIGHT * (target_lengths + 1))
