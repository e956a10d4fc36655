"""N-gram matching (Shao and Feng, 2022): a loss that forgives reordering, as CTC's lattice cannot."""

import torch
from torch import Tensor


def _equal_neighbours(probs: Tensor, live: Tensor) -> Tensor:
    """The expected number of frames that repeat the one before, (B,), without slices in the backward pass."""
    with torch.no_grad():
        neighbours, is_pair = torch.zeros_like(probs), live[:, 1:, None]
        neighbours[:, 1:].addcmul_(probs[:, :-1], is_pair)
        neighbours[:, :-1].addcmul_(probs[:, 1:], is_pair)
    twice = torch.linalg.vecdot(probs, neighbours).sum(1)  # which has the right gradient
    return twice - twice.detach() / 2


def bigram_f1(logits: Tensor, live: Tensor, columns: Tensor, target_lengths: Tensor) -> Tensor:
    """The F1 between each reference's bigrams and the model's expected bigram counts, (B,).

    logits is (B, T, V), live is (B, T) and columns is (B, U + 1): the blank, then the labels.
    """
    frames = logits.shape[1]
    with torch.autocast(logits.device.type, enabled=False):
        probs = logits.softmax(2, dtype=torch.float32)
        picked = probs.gather(2, columns[:, None].expand(-1, frames, -1)) * live[..., None]
        blank, labels = picked[..., 0], picked[..., 1:]
        # between[i, j]: the chance that every frame strictly between i and j is a blank, for i < j.
        log_blank = blank.clamp(min=1e-20).log()
        through = log_blank.cumsum(1)
        between = ((through - log_blank)[:, None] - through[..., None]).clamp(max=0).exp().triu(1)
        first, second = columns[:, 1:-1], columns[:, 2:]
        counts = (labels[..., :-1] * (between @ labels[..., 1:])).sum(1)
        counts = counts - (first == second) * (labels[:, :-1, :-1] * labels[:, 1:, 1:]).sum(1)
        spoken = live * (1 - blank)
        merged = _equal_neighbours(probs, live) - (blank[:, :-1] * blank[:, 1:]).sum(1)
        expected = (spoken[:, None] @ between @ spoken[..., None]).flatten() - merged
    real = torch.arange(first.shape[1], device=logits.device) < target_lengths[:, None] - 1
    same = (first[..., None] == first[:, None]) & (second[..., None] == second[:, None]) & real[:, None]
    matched = (real * (counts / same.sum(2).clamp(min=1)).clamp(max=1)).sum(1)
    return 2 * matched / (expected + real.sum(1)).clamp(min=1)
