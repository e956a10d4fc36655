"""The exact probability of a translation under a label head. `nat_ctc.ctc.dependent` describes the lattice."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nat_ctc.jit.cache import compiled
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.head import hidden_layer
from nat_ctc.text.subwords import BLANK


@compiled
def _lattice(
    logits: np.ndarray, gains: np.ndarray, norms: np.ndarray, columns: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log probability of the labels in `columns`; and on the best path, each one's first frame and its score.

    After u labels, the log probability of column c in frame t is `logits[t, c] + gains[u, c] - norms[t, u]`.
    State 2u is the blank after u labels, and state 2u - 1 is label u.
    """
    frames, states = len(logits), 2 * len(columns) + 1
    sums, peaks = np.full((2, frames + 1, states), -np.inf)
    came_from = np.zeros((frames, states), np.int64)
    sums[0, 0] = peaks[0, 0] = 0.0
    for t in range(frames):
        for state in range(max(states - 2 * (frames - t), 0), min(2 * t + 2, states)):
            column = columns[state // 2] if state % 2 else BLANK
            skips = state % 2 and state > 1 and columns[state // 2 - 1] != column
            for before in range(max(state - (2 if skips else 1), 0), state + 1):
                score = logits[t, column] + gains[(before + 1) // 2, column] - norms[t, (before + 1) // 2]
                sums[t + 1, state] = np.logaddexp(sums[t + 1, state], sums[t, before] + score)
                if peaks[t, before] + score > peaks[t + 1, state]:
                    peaks[t + 1, state], came_from[t, state] = peaks[t, before] + score, before
    starts, scores = np.zeros(len(columns), np.int64), np.full(len(columns), -np.inf)
    state = max(states - 2, 0) if peaks[frames, max(states - 2, 0)] > peaks[frames, states - 1] else states - 1
    for t in range(frames - 1 if peaks[frames, state] > -np.inf else -1, -1, -1):
        before = came_from[t, state]
        if state % 2 and before != state:
            starts[state // 2], scores[state // 2] = t, peaks[t + 1, state] - peaks[t, before]
        state = before
    return np.logaddexp(sums[frames, states - 1], sums[frames, states - 2] if states > 1 else -np.inf), starts, scores


def _exponentials(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    peaks = logits.max(1, keepdims=True)
    return np.exp(logits - peaks), peaks


def align_with_head(
    symbols: np.ndarray, logits: np.ndarray, origins: np.ndarray, tables: np.ndarray, pool: Sequence[Hypothesis]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each hypothesis's log probability among the sorted `symbols`; and each token's, with its frame's origin."""
    context, (by_frame, frame_peaks) = len(tables) - 1, _exponentials(logits)
    rows = tables[-1] if len(symbols) == len(tables[-1]) else tables[-1][symbols]
    found = []
    for hypothesis in pool:
        gains = hidden_layer(tables, sliding_window_view([*[BLANK] * context, *hypothesis], context)) @ rows.T
        by_state, state_peaks = _exponentials(gains)
        norms = np.log((by_frame @ by_state.T).clip(min=1e-30)) + frame_peaks + state_peaks.T
        found.append(_lattice(logits, gains, norms, np.searchsorted(symbols, np.array(hypothesis, np.int64))))
    totals, starts, scores = zip(*found, strict=True)
    return np.array(totals), np.concatenate(scores), origins[np.concatenate(starts)]
