"""Greedy decoding. Unlike the other searches, it needs only NumPy."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from nat_ctc.text.subwords import BLANK

Hypothesis = tuple[int, ...]


def collapse(path: Sequence[int]) -> Hypothesis:
    """Merge repeats, then drop blanks."""
    return tuple([symbol for symbol, _ in groupby(path) if symbol != BLANK])


def token_origins(path: Sequence[int], upsampling: int) -> list[int]:
    """For each token of `collapse(path)`, the source position of its first frame, not counting `<s>`."""
    steps = enumerate(pairwise([BLANK, *path]))
    return [max(frame // upsampling - 1, 0) for frame, (last, symbol) in steps if symbol not in (last, BLANK)]


def best_path(symbols: np.ndarray, log_probs: np.ndarray) -> Hypothesis:
    """Greedy decoding of (T, K + 1) candidates: each frame's blank, then its other symbols, best first.

    Ties go to the blank.
    """
    return collapse(np.where(log_probs[:, 1] > log_probs[:, 0], symbols[:, 1], BLANK).tolist())
