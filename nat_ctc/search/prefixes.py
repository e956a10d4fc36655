"""CTC prefix beam search, with shallow fusion of a language model and a graph."""

from typing import NamedTuple

import numpy as np

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import inlined
from nat_ctc.search.automaton import ANYTHING, Automaton, ending, prefix_weights, step
from nat_ctc.search.greedy import Hypothesis

# A prefix is a row of integers and a row of masses. It is known by a hash, which also identifies its parent.
_HASH, _PARENT, _LAST, _MODEL_STATE, _GRAPH_STATE = range(5)
_SILENT, _SPOKEN, _TOLL = range(3)  # its paths that end in a blank, and in its last symbol; that symbol's factor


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
def _slot(table: np.ndarray, facts: np.ndarray, key: int) -> int:
    """Where the open-addressed `table` has the row with this hash, or else room for it."""
    at = key & (len(table) - 1)
    while table[at] >= 0 and facts[table[at], _HASH] != key:
        at = (at + 1) & (len(table) - 1)
    return at


@compiled
def _search(
    symbols: np.ndarray,
    log_probs: np.ndarray,
    beam: int,
    model: Automaton,
    weight: float,
    graph: Automaton,
    bonus: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frames, choices = symbols.shape
    facts, new_facts = np.zeros((beam, 5), np.int64), np.zeros((beam, 5), np.int64)
    masses, new_masses = np.zeros((beam, 3)), np.zeros((beam, 3))  # rescaled each frame
    order, ranks, totals = np.zeros(beam, np.int64), np.zeros(beam, np.int64), np.zeros(beam)
    origins, appended = np.empty((frames, beam), np.int64), np.empty((frames, beam), np.int64)
    table, merged_at = np.empty(4 << int(np.log2(beam)), np.int64), np.full((beam, choices), -1)
    facts[0] = 0, 1, -1, model.start, graph.start
    masses[0, _SILENT] = 1.0
    size, log_scale, probs = 1, 0.0, np.empty(choices)
    most = np.exp(weight * model.ceiling + graph.ceiling + bonus)
    for t in range(frames):
        peak = max(log_probs[t, 0], log_probs[t, 1])
        for c in range(choices):
            probs[c] = np.exp(np.float64(log_probs[t, c] - peak))
        table[:] = -1
        for i in order[:size]:
            table[_slot(table, facts, facts[i, _HASH])] = i
        # Each prefix as it is, with the paths that reach it from its parent.
        found = 0
        for i in order[:size]:
            silent, spoken = (masses[i, _SILENT] + masses[i, _SPOKEN]) * probs[0], 0.0
            for c in range(1, choices):
                if symbols[t, c] == facts[i, _LAST]:
                    spoken = masses[i, _SPOKEN] * probs[c]
                    j = table[_slot(table, facts, facts[i, _PARENT])]
                    if j >= 0:
                        reaching = masses[j, _SILENT] + masses[j, _SPOKEN] * (facts[j, _LAST] != facts[i, _LAST])
                        spoken += reaching * probs[c] * masses[i, _TOLL]
                        merged_at[j, c] = t
                    break
            if silent + spoken > 0.0:
                row, found = _offer(ranks, totals, found, silent + spoken), found + 1
                new_facts[row], origins[t, row], appended[t, row] = facts[i], i, -1
                new_masses[row] = silent, spoken, masses[i, _TOLL]
        # Each prefix with a symbol appended. The automata are asked only about those that could enter the beam.
        for i in order[:size]:
            for c in range(1, choices):
                bar = totals[beam - 1] if found >= beam else 0.0
                if not (masses[i, _SILENT] + masses[i, _SPOKEN]) * probs[c] * most > bar:
                    break
                if merged_at[i, c] == t:
                    continue
                symbol = symbols[t, c]
                graph_state, allowed = step(graph, facts[i, _GRAPH_STATE], symbol)
                model_state, fluency = step(model, facts[i, _MODEL_STATE], symbol)
                toll = np.exp(weight * fluency + allowed + bonus)
                spoken = (masses[i, _SILENT] + masses[i, _SPOKEN] * (symbol != facts[i, _LAST])) * probs[c] * toll
                if spoken > bar:
                    row, found = _offer(ranks, totals, found, spoken), found + 1
                    mixed = (facts[i, _HASH] + symbol + 1) * 0x2545F4914F6CDD1D
                    new_facts[row] = mixed ^ (mixed >> 29), facts[i, _HASH], symbol, model_state, graph_state
                    new_masses[row] = 0.0, spoken, toll
                    origins[t, row], appended[t, row] = i, symbol
        if not found:  # only NaN or -inf scores leave nothing
            return np.zeros((1, 0), np.int64), np.zeros(1, np.int64), np.full(1, -np.inf)
        size, log_scale = min(found, beam), log_scale + peak + np.log(totals[0])
        facts, new_facts, masses, new_masses, order, ranks = new_facts, facts, new_masses, masses, ranks, order
        for i in order[:size]:
            masses[i, _SILENT] /= totals[0]
            masses[i, _SPOKEN] /= totals[0]
    tokens, starts, scores = np.empty((size, frames), np.int64), np.full(size, frames), np.empty(size)
    for n in range(size):
        i = order[n]
        scores[n] = np.log(masses[i, _SILENT] + masses[i, _SPOKEN]) + log_scale
        scores[n] += weight * ending(model, facts[i, _MODEL_STATE]) + ending(graph, facts[i, _GRAPH_STATE])
        for t in range(frames - 1, -1, -1):
            if appended[t, i] >= 0:
                starts[n] -= 1
                tokens[n, starts[n]] = appended[t, i]
            i = origins[t, i]
    return tokens, starts, scores


def prefix_beam_search(
    symbols: np.ndarray, log_probs: np.ndarray, beam: int, fusion: Fusion | None = None
) -> dict[Hypothesis, float]:
    """Up to `beam` translations, best first, each with the score of its paths that the beam kept.

    `symbols` and `log_probs` are (T, K + 1): each frame's blank, then its other candidates from the best down.
    If the graph lets none of the beam end, the best is cut back to where it could have.
    """
    fusion = fusion or Fusion()
    tokens, starts, scores = _search(symbols, log_probs, beam, *fusion)
    rows = sorted(zip(tokens.tolist(), starts.tolist(), scores.tolist(), strict=True), key=lambda row: -row[2])
    if found := {tuple(row[start:]): score for row, start, score in rows if score > -np.inf}:
        return found
    best = tokens[0, starts[0] :]
    return {
        tuple(best[: np.flatnonzero(prefix_weights(fusion.graph, best) > -np.inf).max(initial=0)].tolist()): -np.inf
    }
