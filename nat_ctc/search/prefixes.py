"""CTC prefix beam search, with shallow fusion of a language model and a graph."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import inlined
from nat_ctc.search.automaton import ANYTHING, Automaton, final_weight, prefix_weights, step
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.head import NO_HEAD

# A prefix is one row of an integer array and one row of a float array. These are their columns.
# Integers: the prefix is identified by a hash of its labels, and its parent is the prefix without its last label. The
# columns from _HISTORY on hold the last labels, for a label head.
_HASH, _PARENT_HASH, _LAST_LABEL, _LM_STATE, _GRAPH_STATE, _HISTORY = range(6)
# Floats: the probabilities of its paths that end in a blank and in its last label; and exp(fusion score) of that label.
_P_BLANK, _P_NONBLANK, _FUSION_FACTOR = range(3)


class Fusion(NamedTuple):
    """The terms that shallow fusion adds to the translator's log probability. `weight` scales only `model`."""

    model: Automaton = ANYTHING
    weight: float = 0.0
    graph: Automaton = ANYTHING
    length_bonus: float = 0.0

    def score(self, hypothesis: Hypothesis) -> float:
        symbols = np.array(hypothesis, np.int64)
        lm_score, graph_score = (prefix_weights(automaton, symbols)[-1] for automaton in (self.model, self.graph))
        return float(self.weight * lm_score + graph_score + self.length_bonus * len(symbols))


@inlined
def _insert_ranked(ranks: np.ndarray, totals: np.ndarray, found: int, total: float) -> int:
    """Insert `total` into the descending `totals`, which have seen `found` entries. If they are full, drop the worst.

    `ranks[k]` is the row that stores the kth best prefix. Returns the row in which to store the new prefix.
    """
    at = min(found, len(ranks) - 1)
    row = at if found < len(ranks) else ranks[at]
    while at and total > totals[at - 1]:
        ranks[at], totals[at] = ranks[at - 1], totals[at - 1]
        at -= 1
    ranks[at], totals[at] = row, total
    return row


@inlined
def _find_slot(table: np.ndarray, prefixes: np.ndarray, key: int) -> int:
    """Linear probing: the slot of `table` that holds the row of the prefix with hash `key`, or else a free slot."""
    at = key & (len(table) - 1)
    while table[at] >= 0 and prefixes[table[at], _HASH] != key:
        at = (at + 1) & (len(table) - 1)
    return at


@partial(njit, fastmath={"reassoc", "contract"})  # so that its sums are vectorised
def _rescore(
    symbols: np.ndarray,
    log_probs: np.ndarray,
    head: np.ndarray,
    history: np.ndarray,
    hidden: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the probabilities of one frame's candidates under the head, after the labels in `history`.

    `hidden` (D,) is scratch memory.
    """
    hidden[:] = 0
    for age, label in enumerate(history):
        for d in range(len(hidden)):
            hidden[d] += head[age, label, d]
    for c, symbol in enumerate(symbols):
        head_logit = np.float32(0)
        for d in range(len(hidden)):
            head_logit += max(hidden[d], np.float32(0)) * head[-1, symbol, d]
        out[c] = log_probs[c] + head_logit
    out[:] = np.exp(out - out.max())
    out /= out.sum()


@compiled
def _search(
    symbols: np.ndarray,
    log_probs: np.ndarray,
    beam: int,
    lm: Automaton,
    lm_weight: float,
    graph: Automaton,
    length_bonus: float,
    blank_penalty: float,
    head: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns `tokens` (N, T), `starts` (N,) and `scores` (N,). Hypothesis n is `tokens[n, starts[n]:]`.

    Probabilities are not kept as logs. Each frame divides them by the best prefix's, and adds the log of that to
    `log_scale`.
    """
    frames, choices = symbols.shape
    context, hidden = max(len(head) - 1, 0), np.empty(head.shape[2], np.float32)
    prefixes = np.zeros((beam, _HISTORY + context), np.int64)
    new_prefixes = np.zeros((beam, _HISTORY + context), np.int64)
    masses, new_masses = np.zeros((beam, 3)), np.zeros((beam, 3))  # rescaled each frame
    # `order` lists the rows of the current beam, best first. `ranks` and `totals` build that list for the next frame.
    order, ranks, totals = np.zeros(beam, np.int64), np.zeros(beam, np.int64), np.zeros(beam)
    # For each frame and row: the prefix's row in the previous frame, and the label that was appended, or -1.
    backpointers, appended = np.empty((frames, beam), np.int64), np.empty((frames, beam), np.int64)
    hash_table, merged_in_frame = np.empty(4 << int(np.log2(beam)), np.int64), np.full((beam, choices), -1)
    prefixes[0, :_HISTORY] = 0, 1, -1, lm.start, graph.start
    masses[0, _P_BLANK] = 1.0
    size, log_scale, probs = 1, 0.0, np.empty((beam, choices))
    # With a head, each prefix has its own row of `probs`. Without one, all prefixes share row 0.
    probs_stride = min(context, 1)
    max_factor = np.exp(lm_weight * lm.max_weight + graph.max_weight + length_bonus)
    for t in range(frames):
        if context:
            frame_max = 0.0
            for i in order[:size]:
                _rescore(symbols[t], log_probs[t], head, prefixes[i, _HISTORY:], hidden, probs[i])
                probs[i, 0] *= np.exp(-blank_penalty)
        else:
            frame_max = max(log_probs[t, 0] - blank_penalty, log_probs[t, 1])
            for c in range(choices):
                probs[0, c] = np.exp(log_probs[t, c] - frame_max - (0.0 if c else blank_penalty))
        hash_table[:] = -1
        for i in order[:size]:
            hash_table[_find_slot(hash_table, prefixes, prefixes[i, _HASH])] = i
        # First, keep each prefix: by a blank, by a repeat of its last label, or by extending its parent if that is in
        # the beam.
        found = 0
        for i in order[:size]:
            p_blank, p_nonblank = (masses[i, _P_BLANK] + masses[i, _P_NONBLANK]) * probs[i * probs_stride, 0], 0.0
            for c in range(1, choices):
                if symbols[t, c] == prefixes[i, _LAST_LABEL]:
                    p_nonblank = masses[i, _P_NONBLANK] * probs[i * probs_stride, c]
                    j = hash_table[_find_slot(hash_table, prefixes, prefixes[i, _PARENT_HASH])]
                    if j >= 0:
                        # A repeated label needs a blank in between.
                        is_new_label = prefixes[j, _LAST_LABEL] != prefixes[i, _LAST_LABEL]
                        from_parent = masses[j, _P_BLANK] + masses[j, _P_NONBLANK] * is_new_label
                        p_nonblank += from_parent * probs[j * probs_stride, c] * masses[i, _FUSION_FACTOR]
                        merged_in_frame[j, c] = t
                    break
            if p_blank + p_nonblank > 0.0:
                row = _insert_ranked(ranks, totals, found, p_blank + p_nonblank)
                found += 1
                new_prefixes[row], backpointers[t, row], appended[t, row] = prefixes[i], i, -1
                new_masses[row] = p_blank, p_nonblank, masses[i, _FUSION_FACTOR]
        # Then, extend each prefix by each candidate. Look up the automata only if the result could enter the beam.
        for i in order[:size]:
            for c in range(1, choices):
                threshold = totals[beam - 1] if found >= beam else 0.0
                if (
                    not (masses[i, _P_BLANK] + masses[i, _P_NONBLANK]) * probs[i * probs_stride, c] * max_factor
                    > threshold
                ):
                    if context:  # a head reorders the candidates, so a later one may still pass
                        continue
                    break
                if merged_in_frame[i, c] == t:  # the first loop has counted this extension
                    continue
                symbol = symbols[t, c]
                graph_state, graph_score = step(graph, prefixes[i, _GRAPH_STATE], symbol)
                lm_state, lm_score = step(lm, prefixes[i, _LM_STATE], symbol)
                factor = np.exp(lm_weight * lm_score + graph_score + length_bonus)
                is_new_label = symbol != prefixes[i, _LAST_LABEL]
                from_parent = masses[i, _P_BLANK] + masses[i, _P_NONBLANK] * is_new_label
                p_nonblank = from_parent * probs[i * probs_stride, c] * factor
                if p_nonblank > threshold:
                    row = _insert_ranked(ranks, totals, found, p_nonblank)
                    found += 1
                    mixed = (prefixes[i, _HASH] + symbol + 1) * 0x2545F4914F6CDD1D
                    new_prefixes[row, :_HISTORY] = (
                        mixed ^ (mixed >> 29),
                        prefixes[i, _HASH],
                        symbol,
                        lm_state,
                        graph_state,
                    )
                    for at in range(_HISTORY, _HISTORY + context):
                        new_prefixes[row, at] = prefixes[i, at + 1] if at + 1 < _HISTORY + context else symbol
                    new_masses[row] = 0.0, p_nonblank, factor
                    backpointers[t, row], appended[t, row] = i, symbol
        if not found:  # only NaN or -inf scores leave nothing
            return np.zeros((1, 0), np.int64), np.zeros(1, np.int64), np.full(1, -np.inf)
        size, log_scale = min(found, beam), log_scale + frame_max + np.log(totals[0])
        prefixes, new_prefixes = new_prefixes, prefixes
        masses, new_masses = new_masses, masses
        order, ranks = ranks, order
        for i in order[:size]:
            masses[i, _P_BLANK] /= totals[0]
            masses[i, _P_NONBLANK] /= totals[0]
    # Add the final weights, and follow the backpointers.
    tokens, starts, scores = np.empty((size, frames), np.int64), np.full(size, frames), np.empty(size)
    for n in range(size):
        i = order[n]
        scores[n] = np.log(masses[i, _P_BLANK] + masses[i, _P_NONBLANK]) + log_scale
        scores[n] += lm_weight * final_weight(lm, prefixes[i, _LM_STATE]) + final_weight(
            graph, prefixes[i, _GRAPH_STATE]
        )
        for t in range(frames - 1, -1, -1):
            if appended[t, i] >= 0:
                starts[n] -= 1
                tokens[n, starts[n]] = appended[t, i]
            i = backpointers[t, i]
    return tokens, starts, scores


def prefix_beam_search(
    symbols: np.ndarray,
    log_probs: np.ndarray,
    beam: int,
    fusion: Fusion | None = None,
    blank_penalty: float = 0.0,
    head: np.ndarray = NO_HEAD,
) -> dict[Hypothesis, float]:
    """Up to `beam` translations, best first. A score sums only over the paths that the beam kept.

    `symbols` and `log_probs` are (T, K + 1): each frame's blank, then its other candidates, best first. A label `head`
    rescores the candidates and renormalises over them. If no hypothesis ends in a final state of the graph, the best
    one is truncated to its longest prefix that does.
    """
    fusion = fusion or Fusion()
    tokens, starts, scores = _search(symbols, log_probs, beam, *fusion, float(blank_penalty), head)
    rows = sorted(zip(tokens.tolist(), starts.tolist(), scores.tolist(), strict=True), key=lambda row: -row[2])
    if found := {tuple(row[start:]): score for row, start, score in rows if score > -np.inf}:
        return found
    best = tokens[0, starts[0] :]
    length = np.flatnonzero(prefix_weights(fusion.graph, best) > -np.inf).max(initial=0)
    return {tuple(best[:length].tolist()): -np.inf}
