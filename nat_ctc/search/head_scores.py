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
    logits: np.ndarray, head_logits: np.ndarray, norms: np.ndarray, columns: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log probability of the labels in `columns`, and each label's first frame and score on the Viterbi path.

    After u labels, the log probability of column c in frame t is `logits[t, c] + head_logits[u, c] - norms[t, u]`.
    State 2u is the blank after u labels, and state 2u - 1 is label u.
    """
    frames, states = len(logits), 2 * len(columns) + 1
    forward, viterbi = np.full((2, frames + 1, states), -np.inf)
    came_from = np.zeros((frames, states), np.int64)
    forward[0, 0] = viterbi[0, 0] = 0.0
    for t in range(frames):
        for state in range(max(states - 2 * (frames - t), 0), min(2 * t + 2, states)):
            column = columns[state // 2] if state % 2 else BLANK
            may_skip_blank = state % 2 and state > 1 and columns[state // 2 - 1] != column
            for previous in range(max(state - (2 if may_skip_blank else 1), 0), state + 1):
                score = logits[t, column] + head_logits[(previous + 1) // 2, column] - norms[t, (previous + 1) // 2]
                forward[t + 1, state] = np.logaddexp(forward[t + 1, state], forward[t, previous] + score)
                if viterbi[t, previous] + score > viterbi[t + 1, state]:
                    viterbi[t + 1, state], came_from[t, state] = viterbi[t, previous] + score, previous
    starts, scores = np.zeros(len(columns), np.int64), np.full(len(columns), -np.inf)
    state = max(states - 2, 0) if viterbi[frames, max(states - 2, 0)] > viterbi[frames, states - 1] else states - 1
    for t in range(frames - 1 if viterbi[frames, state] > -np.inf else -1, -1, -1):
        previous = came_from[t, state]
        if state % 2 and previous != state:
            starts[state // 2], scores[state // 2] = t, viterbi[t + 1, state] - viterbi[t, previous]
        state = previous
    return (
        np.logaddexp(forward[frames, states - 1], forward[frames, states - 2] if states > 1 else -np.inf),
        starts,
        scores,
    )


def _shifted_exp(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`exp(logits - max)` of each row, and the maxima."""
    peaks = logits.max(1, keepdims=True)
    return np.exp(logits - peaks), peaks


def align_with_head(
    symbols: np.ndarray, logits: np.ndarray, origins: np.ndarray, tables: np.ndarray, pool: Sequence[Hypothesis]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each hypothesis's log probability; and each token's log probability and source position, concatenated.

    The softmax runs over the sorted `symbols`, which `logits` (T, C) scores.
    """
    context, (frame_exps, frame_peaks) = len(tables) - 1, _shifted_exp(logits)
    rows = tables[-1] if len(symbols) == len(tables[-1]) else tables[-1][symbols]
    results = []
    for hypothesis in pool:
        head_logits = hidden_layer(tables, sliding_window_view([*[BLANK] * context, *hypothesis], context)) @ rows.T
        head_exps, head_peaks = _shifted_exp(head_logits)
        # exp(a + b) = exp(a) exp(b), so one matrix product gives the normalisers of all frames and histories.
        norms = np.log((frame_exps @ head_exps.T).clip(min=1e-30)) + frame_peaks + head_peaks.T
        results.append(_lattice(logits, head_logits, norms, np.searchsorted(symbols, np.array(hypothesis, np.int64))))
    totals, starts, scores = zip(*results, strict=True)
    return np.array(totals), np.concatenate(scores), origins[np.concatenate(starts)]
