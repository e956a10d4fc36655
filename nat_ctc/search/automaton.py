"""A deterministic weighted automaton over subwords. Language models, graphs and lexicons are all stored as one."""

from typing import NamedTuple

import numpy as np

from nat_ctc.jit.cache import compiled
from nat_ctc.jit.functions import inlined

NO_STATE = -1


class Automaton(NamedTuple):
    """Arcs are stored in CSR form: those of state s are `offsets[s]` to `offsets[s + 1]`, sorted by label.

    Weights are natural logs, so higher is better. If a state has no arc for a symbol, the symbol is looked up again in
    the state's fallback, if it has one. That is a language model's backoff, or OpenFst's failure transition.
    """

    start: int
    offsets: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    targets: np.ndarray
    fallbacks: np.ndarray
    fallback_weights: np.ndarray
    finals: np.ndarray  # the weight of ending in each state; -inf if that is not allowed
    max_weight: float  # an upper bound on the weight of one step, for pruning

    @classmethod
    def of(
        cls, start: int, arcs: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], finals: np.ndarray
    ) -> Automaton:
        """Build one without fallbacks. `arcs` holds their source states, labels, weights and targets, in any order."""
        origins, labels, weights, targets = arcs
        order, states = np.lexsort((labels, origins)), len(finals)
        return cls(
            start,
            np.searchsorted(origins[order], np.arange(states + 1)),
            labels[order].astype(np.int32),
            weights[order].astype(np.float32),
            targets[order].astype(np.int32),
            np.full(states, NO_STATE, np.int32),
            np.zeros(states, np.float32),
            finals.astype(np.float32),
            float(weights.max(initial=0)),
        )


_EMPTY = np.empty(0)
ANYTHING = Automaton.of(NO_STATE, (_EMPTY, _EMPTY, _EMPTY, _EMPTY), _EMPTY)  # accepts every text with weight 0


@inlined
def step(automaton: Automaton, state: int, symbol: int) -> tuple[int, float]:
    """The next state, and the weight of going there: -inf if the symbol cannot follow."""
    weight = 0.0 if state == NO_STATE else -np.inf
    backoff_weight, target = 0.0, NO_STATE
    while state != NO_STATE:
        low, end = automaton.offsets[state], automaton.offsets[state + 1]
        high = end
        while low < high:  # binary search for the symbol among the state's arcs
            middle = (low + high) // 2
            if automaton.labels[middle] < symbol:
                low = middle + 1
            else:
                high = middle
        if low < end and automaton.labels[low] == symbol:
            target, weight = int(automaton.targets[low]), backoff_weight + automaton.weights[low]
            break
        backoff_weight += automaton.fallback_weights[state]
        state = int(automaton.fallbacks[state])
    return target, weight


@inlined
def final_weight(automaton: Automaton, state: int) -> float:
    """The weight of stopping in `state`."""
    return 0.0 if state == NO_STATE else np.float64(automaton.finals[state])


@compiled
def prefix_weights(automaton: Automaton, symbols: np.ndarray) -> np.ndarray:
    """The total weight, final weight included, of each prefix `symbols[:n]` for n from 0 to `len(symbols)`."""
    weights, state, total = np.full(len(symbols) + 1, -np.inf), automaton.start, 0.0
    weights[0] = final_weight(automaton, state)
    for n in range(len(symbols)):
        state, weight = step(automaton, state, symbols[n])
        total += weight
        weights[n + 1] = total + final_weight(automaton, state)
    return weights


@compiled
def steps(automaton: Automaton, states: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`step` for each pair of `states[n]` and `symbols[n]`."""
    targets, weights = np.empty(len(states), np.int64), np.empty(len(states))
    for n in range(len(states)):
        targets[n], weights[n] = step(automaton, np.int64(states[n]), symbols[n])
    return targets, weights
