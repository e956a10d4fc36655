"""Reduce each frame's V logits to the few symbols that a search will try."""

from typing import NamedTuple

import torch
from torch import Tensor

from nat_ctc.search.selection import log_normalisers, select

_CHUNK_ELEMENTS = {"cpu": 1 << 21, "cuda": 1 << 26}


class Candidates(NamedTuple):
    """`symbols` and `log_probs` are (B, T, K + 1): each frame's blank, then its K best other symbols, best first.

    `norms` (B, T) is each frame's log normaliser.
    """

    symbols: Tensor
    log_probs: Tensor
    norms: Tensor


def _top_k(logits: Tensor, first: int, count: int) -> Candidates:
    symbols = logits.new_zeros(len(logits), count + 1, dtype=torch.int64)
    if logits.is_cpu:
        norms = torch.from_numpy(log_normalisers(logits.numpy()))
        select(logits.numpy(), first, symbols.numpy())
    else:
        norms = logits.logsumexp(1)
        symbols[:, 1:] = logits[:, first:].topk(count).indices + first
    return Candidates(symbols, logits.gather(1, symbols) - norms[:, None], norms)


def find_candidates(frames: Tensor, weight: Tensor, first: int, count: int) -> Candidates:
    """Project `frames` (B, T, D) by `weight` (V, D) in chunks, and keep each frame's `count` best symbols.

    The blank is symbol 0 and is always kept. The symbols from 1 to `first - 1` are never chosen.
    """
    symbols = len(weight)
    chunks = frames.flatten(0, 1).split(max(_CHUNK_ELEMENTS[weight.device.type] // symbols, 256))
    parts = [_top_k((chunk @ weight.T).float(), first, min(count, symbols - first)) for chunk in chunks]
    return Candidates(*(torch.cat(field).unflatten(0, frames.shape[:2]) for field in zip(*parts, strict=True)))
