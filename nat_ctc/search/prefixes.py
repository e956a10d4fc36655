"""CTC prefix beam search, with shallow fusion of a language model and a graph."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import inlined
from nat_ctc.search.automaton import ANYTHING, Automaton, ending, prefix_weights, step
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.head import NO_HEAD

# A prefix is a row of integers and a row of masses. It is known by a hash, which also identifies its parent.
_HASH, _PARENT, _LAST, _MODEL_STATE, _GRAPH_STATE, _HISTORY = range(6)  # a label head's history takes the rest
# Its paths that end in a blank, and those that end in its last label; the fusion's factor for that label.
_ON_BLANK, _ON_LABEL, _FACTOR = range(3)


class Fusion(NamedTuple):
    """What a translation's score has beside the translator's log probability."""

    model: Automaton = ANYTHING
    weight: float = 0.0
    graph: Automaton = ANYTHING
    length_bonus: float = 0.0

    def score(self, hypothesis: Hypothesis) -> float:
        symbols = np.array(hypothesis, np.int64)
        fluency, allowed = (prefix_weights(automaton, symbols)[-1] for automaton in (self.model, self.graph))
        return float(self.weight * fluency + allowed + self.length_bonus * len(symbols))


@inlined
def _offer(ranks: np.ndarray, totals: np.ndarray, found: int, total: float) -> int:
    """Make room for `total` in the sorted list, in place of the worst if it is full. Returns its row."""
    at = min(found, len(ranks) - 1)
    row = at if found < len(ranks) else ranks[at]
    while at and total > totals[at - 1]:
        ranks[at], totals[at] = ranks[at - 1], totals[at - 1]
        at -= 1
    ranks[at], totals[at] = row, total
    return row


@inlined
def _slot(table: np.ndarray, prefixes: np.ndarray, key: int) -> int:
    """Where the open-addressed `table` has the row with this hash, or else room for it."""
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
    """Fill `out` with the probabilities of one frame's candidates, after the labels in `history`."""
    hidden[:] = 0
    for age, label in enumerate(history):
        for d in range(len(hidden)):
            hidden[d] += head[age, label, d]
    for c, symbol in enumerate(symbols):
        gain = np.float32(0)
        for d in range(len(hidden)):
            gain += max(hidden[d], np.float32(0)) * head[-1, symbol, d]
        out[c] = log_probs[c] + gain
    out[:] = np.exp(out - out.max())
    out /= out.sum()


@compiled
def _search(
    symbols: np.ndarray,
    log_probs: np.ndarray,
    beam: int,
    model: Automaton,
    weight: float,
    graph: Automaton,
    bonus: float,
    blank_penalty: float,
    head: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frames, choices = symbols.shape
    context, hidden = max(len(head) - 1, 0), np.empty(head.shape[2], np.float32)
    prefixes, new_prefixes = (
        np.zeros((beam, _HISTORY + context), np.int64),
        np.zeros((beam, _HISTORY + context), np.int64),
    )
    masses, new_masses = np.zeros((beam, 3)), np.zeros((beam, 3))  # rescaled each frame
    order, ranks, totals = np.zeros(beam, np.int64), np.zeros(beam, np.int64), np.zeros(beam)
    origins, appended = np.empty((frames, beam), np.int64), np.empty((frames, beam), np.int64)
    table, merged_at = np.empty(4 << int(np.log2(beam)), np.int64), np.full((beam, choices), -1)
    prefixes[0, :_HISTORY] = 0, 1, -1, model.start, graph.start
    masses[0, _ON_BLANK] = 1.0
    size, log_scale, probs = 1, 0.0, np.empty((beam, choices))
    own = min(context, 1)  # with a head, prefix i has row `i * own` of the probabilities to itself
    most = np.exp(weight * model.ceiling + graph.ceiling + bonus)
    for t in range(frames):
        if context:
            peak = 0.0
            for i in order[:size]:
                _rescore(symbols[t], log_probs[t], head, prefixes[i, _HISTORY:], hidden, probs[i])
                probs[i, 0] *= np.exp(-blank_penalty)
        else:
            peak = max(log_probs[t, 0] - blank_penalty, log_probs[t, 1])
            for c in range(choices):
                probs[0, c] = np.exp(log_probs[t, c] - peak - (0.0 if c else blank_penalty))
        table[:] = -1
        for i in order[:size]:
            table[_slot(table, prefixes, prefixes[i, _HASH])] = i
        # Each prefix as it is, with the paths that reach it from its parent.
        found = 0
        for i in order[:size]:
            on_blank, on_label = (masses[i, _ON_BLANK] + masses[i, _ON_LABEL]) * probs[i * own, 0], 0.0
            for c in range(1, choices):
                if symbols[t, c] == prefixes[i, _LAST]:
                    on_label = masses[i, _ON_LABEL] * probs[i * own, c]
                    j = table[_slot(table, prefixes, prefixes[i, _PARENT])]
                    if j >= 0:
                        reaching = masses[j, _ON_BLANK] + masses[j, _ON_LABEL] * (
                            prefixes[j, _LAST] != prefixes[i, _LAST]
                        )
                        on_label += reaching * probs[j * own, c] * masses[i, _FACTOR]
                        merged_at[j, c] = t
                    break
            if on_blank + on_label > 0.0:
                row, found = _offer(ranks, totals, found, on_blank + on_label), found + 1
                new_prefixes[row], origins[t, row], appended[t, row] = prefixes[i], i, -1
                new_masses[row] = on_blank, on_label, masses[i, _FACTOR]
        # Each prefix with a symbol appended. The automata are asked only about those that could enter the beam.
        for i in order[:size]:
            for c in range(1, choices):
                bar = totals[beam - 1] if found >= beam else 0.0
                if not (masses[i, _ON_BLANK] + masses[i, _ON_LABEL]) * probs[i * own, c] * most > bar:
                    if context:  # a head changes their order
                        continue
                    break
                if merged_at[i, c] == t:
                    continue
                symbol = symbols[t, c]
                graph_state, allowed = step(graph, prefixes[i, _GRAPH_STATE], symbol)
                model_state, fluency = step(model, prefixes[i, _MODEL_STATE], symbol)
                factor = np.exp(weight * fluency + allowed + bonus)
                on_label = (
                    (masses[i, _ON_BLANK] + masses[i, _ON_LABEL] * (symbol != prefixes[i, _LAST]))
                    * probs[i * own, c]
                    * factor
                )
                if on_label > bar:
                    row, found = _offer(ranks, totals, found, on_label), found + 1
                    mixed = (prefixes[i, _HASH] + symbol + 1) * 0x2545F4914F6CDD1D
                    new_prefixes[row, :_HISTORY] = (
                        mixed ^ (mixed >> 29),
                        prefixes[i, _HASH],
                        symbol,
                        model_state,
                        graph_state,
                    )
                    for at in range(_HISTORY, _HISTORY + context):
                        new_prefixes[row, at] = prefixes[i, at + 1] if at + 1 < _HISTORY + context else symbol
                    new_masses[row] = 0.0, on_label, factor
                    origins[t, row], appended[t, row] = i, symbol
        if not found:  # only NaN or -inf scores leave nothing
            return np.zeros((1, 0), np.int64), np.zeros(1, np.int64), np.full(1, -np.inf)
        size, log_scale = min(found, beam), log_scale + peak + np.log(totals[0])
        prefixes, new_prefixes, masses, new_masses, order, ranks = (
            new_prefixes,
            prefixes,
            new_masses,
            masses,
            ranks,
            order,
        )
        for i in order[:size]:
            masses[i, _ON_BLANK] /= totals[0]
            masses[i, _ON_LABEL] /= totals[0]
    tokens, starts, scores = np.empty((size, frames), np.int64), np.full(size, frames), np.empty(size)
    for n in range(size):
        i = order[n]
        scores[n] = np.log(masses[i, _ON_BLANK] + masses[i, _ON_LABEL]) + log_scale
        scores[n] += weight * ending(model, prefixes[i, _MODEL_STATE]) + ending(graph, prefixes[i, _GRAPH_STATE])
        for t in range(frames - 1, -1, -1):
            if appended[t, i] >= 0:
                starts[n] -= 1
                tokens[n, starts[n]] = appended[t, i]
            i = origins[t, i]
    return tokens, starts, scores


def prefix_beam_search(
    symbols: np.ndarray,
    log_probs: np.ndarray,
    beam: int,
    fusion: Fusion | None = None,
    blank_penalty: float = 0.0,
    head: np.ndarray = NO_HEAD,
) -> dict[Hypothesis, float]:
    """Up to `beam` translations, best first, each with the score of its paths that the beam kept.

    `symbols` and `log_probs` are (T, K + 1): each frame's blank, then its other candidates from the best down.
    A `head` rescores them, and normalises among them.
    If the graph lets none of the beam end, the best is cut back to where it could have.
    """
    fusion = fusion or Fusion()
    tokens, starts, scores = _search(symbols, log_probs, beam, *fusion, float(blank_penalty), head)
    rows = sorted(zip(tokens.tolist(), starts.tolist(), scores.tolist(), strict=True), key=lambda row: -row[2])
    if found := {tuple(row[start:]): score for row, start, score in rows if score > -np.inf}:
        return found
    best = tokens[0, starts[0] :]
    return {
        tuple(best[: np.flatnonzero(prefix_weights(fusion.graph, best) > -np.inf).max(initial=0)].tolist()): -np.inf
    }
