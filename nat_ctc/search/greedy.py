"""Greedy decoding. Unlike the other searches, it needs only NumPy."""

import numpy as np

from nat_ctc.text.subwords import BLANK

Hypothesis = tuple[int, ...]


def collapse(paths: np.ndarray) -> list[Hypothesis]:
    """For each of the paths (B, T), merge repeats, then drop blanks."""
    spoken = paths != BLANK
    spoken[:, 1:] &= paths[:, 1:] != paths[:, :-1]
    symbols, ends = paths[spoken].tolist(), spoken.sum(1).cumsum().tolist()
    return [tuple(symbols[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


def best_path(symbols: np.ndarray, log_probs: np.ndarray) -> Hypothesis:
    """From (T, K + 1) candidates: each frame's blank, then its others from the best down. Ties go to the blank."""
    return collapse(np.where(log_probs[:, 1] > log_probs[:, 0], symbols[:, 1], BLANK)[None])[0]
