"""Greedy decoding. Unlike the other searches, it needs only NumPy."""

from itertools import groupby

import numpy as np

from nat_ctc.text.subwords import BLANK

Hypothesis = tuple[int, ...]


def collapse(paths: np.ndarray) -> list[Hypothesis]:
    """For each of the paths (B, T), merge repeats, then drop blanks."""
    return [tuple([symbol for symbol, _ in groupby(path) if symbol != BLANK]) for path in paths.tolist()]


def best_path(symbols: np.ndarray, log_probs: np.ndarray) -> Hypothesis:
    """From (T, K + 1) candidates: each frame's blank, then its others from the best down. Ties go to the blank."""
    return collapse(np.where(log_probs[:, 1] > log_probs[:, 0], symbols[:, 1], BLANK)[None])[0]
