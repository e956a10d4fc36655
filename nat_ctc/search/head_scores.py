"""The exact probability of a translation under a label head. `nat_ctc.ctc.dependent` describes the lattice."""

from collections.abc import Sequence

import numpy as np

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import inlined
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.head import hidden_layer
from nat_ctc.text.subwords import BLANK

_NEGLIGIBLE = -16.0  # a term this many nats below another adds less than the rounding of float32 logits
_ON_BLANK, _ON_LABEL = range(2)


@inlined
def _log_add(a: float, b: float) -> float:
    """`logaddexp`. In most cells of a lattice one term dominates, and this then calls neither exp nor log."""
    gap = -abs(a - b)
    return max(a, b) + (np.log1p(np.exp(gap)) if gap > _NEGLIGIBLE else 0.0)


@compiled
def _lattice(
    logits: np.ndarray, head_logits: np.ndarray, norms: np.ndarray, histories: np.ndarray, columns: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log probability of the labels in `columns[1:]`, and each label's first frame and score on the Viterbi path.

    After u labels the history is h = `histories[u]`, and the log probability of column c in frame t is
    `logits[t, c] + head_logits[h, c] - norms[t, h]`. `columns[0]` is the blank's.
    """
    frames, labels = len(logits), len(columns) - 1
    # By frames read, labels written, and whether the last frame was a blank or a label.
    viterbi, forward = np.full((frames + 1, labels + 1, 2), -np.inf), np.full((labels + 1, 2), -np.inf)
    is_new = np.zeros((frames, labels + 1), np.bool_)  # whether the best path that is on label u starts it in frame t
    either = np.full(labels + 1, -np.inf)  # `forward`, summed over its last axis
    viterbi[0, 0, _ON_BLANK] = forward[0, _ON_BLANK] = either[0] = 0.0

    def score(t: int, u: int, column: int) -> float:
        return logits[t, column] + head_logits[histories[u], column] - norms[t, histories[u]]

    def best_end(t: int, u: int, may_be_label: bool) -> int:
        return _ON_LABEL if may_be_label and viterbi[t, u, _ON_LABEL] > viterbi[t, u, _ON_BLANK] else _ON_BLANK

    for t in range(frames):
        # Only the cells from which the end can be reached. Going down, `u - 1` still holds the previous frame.
        for u in range(min(t + 1, labels), max(labels - (frames - 1 - t), 0) - 1, -1):
            blank = score(t, u, columns[0])
            forward[u, _ON_BLANK] = either[u] + blank
            viterbi[t + 1, u, _ON_BLANK] = viterbi[t, u, best_end(t, u, True)] + blank
            if u:
                repeat, advance = score(t, u, columns[u]), score(t, u - 1, columns[u])
                differs = columns[u] != columns[u - 1]  # or else a blank must come between
                before = either[u - 1] if differs else forward[u - 1, _ON_BLANK]
                forward[u, _ON_LABEL] = _log_add(forward[u, _ON_LABEL] + repeat, before + advance)
                repeating = viterbi[t, u, _ON_LABEL] + repeat
                advancing = viterbi[t, u - 1, best_end(t, u - 1, differs)] + advance
                viterbi[t + 1, u, _ON_LABEL], is_new[t, u] = max(repeating, advancing), advancing >= repeating
            either[u] = _log_add(forward[u, _ON_BLANK], forward[u, _ON_LABEL])
    starts, scores = np.zeros(labels, np.int64), np.full(labels, -np.inf)
    u, end = labels, best_end(frames, labels, True)
    for t in range(frames - 1 if either[labels] > -np.inf else -1, -1, -1):
        if end == _ON_BLANK:
            end = best_end(t, u, True)
        elif is_new[t, u]:
            starts[u - 1], scores[u - 1] = t, score(t, u - 1, columns[u])
            end = best_end(t, u - 1, columns[u] != columns[u - 1])
            u -= 1
    return either[labels], starts, scores


def _shifted_exp(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`exp(logits - max)` of each row, and the maxima."""
    peaks = logits.max(1, keepdims=True)
    return np.exp(shifted := logits - peaks, out=shifted), peaks


def _histories(pool: Sequence[Hypothesis], context: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct runs of `context` labels, (N, context); and for each hypothesis, its run after 0 to U labels.

    A beam's hypotheses differ in few places, so they share most of their runs.
    """
    numbers, found = dict[Hypothesis, int](), []
    for hypothesis in pool:
        padded = (BLANK,) * context + hypothesis
        runs = (padded[u : u + context] for u in range(len(hypothesis) + 1))
        found.append(np.array([numbers.setdefault(run, len(numbers)) for run in runs]))
    return np.array([*numbers]), found


def align_with_head(
    symbols: np.ndarray, logits: np.ndarray, origins: np.ndarray, tables: np.ndarray, pool: Sequence[Hypothesis]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each hypothesis's log probability; and each token's log probability and source position, concatenated.

    The softmax runs over the sorted `symbols`, which `logits` (T, C) scores.
    """
    runs, histories = _histories(pool, len(tables) - 1)
    rows = tables[-1] if len(symbols) == len(tables[-1]) else tables[-1].take(symbols, 0)
    head_logits = hidden_layer(tables, runs) @ rows.T
    (frame_exps, frame_peaks), (head_exps, head_peaks) = _shifted_exp(logits), _shifted_exp(head_logits)
    # exp(a + b) = exp(a) exp(b), so one matrix product gives the normalisers of all frames and histories.
    norms = np.log(np.maximum(frame_exps @ head_exps.T, 1e-30)) + frame_peaks + head_peaks.T
    results = (
        _lattice(logits, head_logits, norms, own, np.searchsorted(symbols, (BLANK, *hypothesis)))
        for hypothesis, own in zip(pool, histories, strict=True)
    )
    totals, starts, scores = zip(*results, strict=True)
    return np.array(totals), np.concatenate(scores), origins[np.concatenate(starts)]
