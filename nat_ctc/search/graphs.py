"""Read an OpenFst file or a word list as an automaton over the translator's subwords."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nat_ctc.search.automaton import NO_STATE, Automaton
from nat_ctc.text.lines import read_lines
from nat_ctc.text.subwords import PLACEHOLDERS, UNK, Subwords

_OPENFST_MAGIC = (2125659606).to_bytes(4, "little")
MAX_STATES = 2_000_000  # a limit on determinisation, which never ends for some weighted graphs
Arcs = dict[tuple[int, int], tuple[float, int]]  # maps (state, label) to (weight, next state)


def _automaton(start: int, arcs: Arcs, finals: np.ndarray) -> Automaton:
    keys, values = np.array([*arcs], np.int64).reshape(-1, 2).T, np.array([*arcs.values()]).reshape(-1, 2).T
    return Automaton.of(start, (keys[0], keys[1], values[0], values[1]), finals)


def lexicon(words: Iterable[str], subwords: Subwords) -> Automaton:
    """An automaton that accepts any sequence of the words, with punctuation and verbatim spans between them.

    It is a trie of the words' subwords. A word may also be capitalised, and may follow an opening quote or a hyphen
    without a space.
    """
    # The trie has two roots. After a word, the next must start with a space. After a sign (a piece without letters), it
    # need not.
    after_word, after_sign = 0, 1
    arcs: Arcs = {}
    finals = [0.0, 0.0]
    forms = sorted({form for word in words for form in (word, word[0].upper() + word[1:])})
    # Encoding a word after a dummy character gives its pieces without SentencePiece's leading space.
    without_space = [ids[len(subwords.encode(["\0"])[0]) :] for ids in subwords.encode([f"\0{form}" for form in forms])]
    signs = [symbol for symbol, text in enumerate(subwords.spellings) if text and symbol not in subwords.lettered]
    arcs.update({(after_word, symbol): (0.0, after_sign) for symbol in (*signs, *PLACEHOLDERS)})
    for ids in (*subwords.encode(forms), *without_space):
        # Skip the signs at the start of a word: the arcs above accept them already.
        start = next(
            (at for at, symbol in enumerate(ids) if arcs.get((after_word, symbol)) != (0.0, after_sign)), len(ids)
        )
        state = after_word if start < len(ids) and subwords.spellings[ids[start]].startswith(" ") else after_sign
        for symbol in ids[start:]:
            if (state, symbol) not in arcs:
                arcs[state, symbol] = 0.0, len(finals)
                finals.append(-np.inf)
            state = arcs[state, symbol][1]
        finals[state] = 0.0
    automaton = _automaton(after_word, arcs, np.array(finals))
    automaton.fallbacks[automaton.finals == 0] = after_word
    automaton.fallbacks[after_word] = NO_STATE
    return automaton


def _arcs(graph: Any) -> list[tuple[int, int, float, int]]:
    import kaldifst

    return [
        (state, arc.ilabel, -arc.weight.value, arc.nextstate)
        for state in kaldifst.StateIterator(graph)
        for arc in kaldifst.ArcIterator(graph, state)
    ]


def _input_acceptor(graph: Any, relabel: Callable[[int], int], added_cost: float = 0.0) -> Any:
    """Copy the input side of `graph` as an acceptor, with new labels and `added_cost` on every arc."""
    import kaldifst

    copy = kaldifst.StdVectorFst()
    for state in kaldifst.StateIterator(graph):
        copy.set_final(copy.add_state(), graph.final(state))
    copy.start = graph.start
    for state, label, weight, target in _arcs(graph):
        copy.add_arc(state, kaldifst.StdArc(relabel(label), relabel(label), added_cost - weight, target))
    return copy


def _check_no_negative_epsilon_cycle(path: Path, graph: Any) -> None:
    """Run Bellman-Ford on the epsilon arcs within each strongly connected component. It must converge."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    arcs = np.array([arc for arc in _arcs(graph) if not arc[1]]).reshape(-1, 4)
    states, targets, size = arcs[:, 0].astype(int), arcs[:, 3].astype(int), graph.num_states
    _, components = connected_components(
        coo_array((np.ones(len(arcs)), (states, targets)), (size, size)), connection="strong"
    )
    in_loop, best = components[states] == components[targets], np.zeros(size)
    for _ in range(np.bincount(components).max() + 1):
        earlier = best.copy()
        np.maximum.at(best, targets[in_loop], earlier[states[in_loop]] + arcs[in_loop, 2])
        if np.allclose(best, earlier, rtol=0, atol=1e-6):
            return
    raise ValueError(f"{path} has a loop of epsilon arcs with a negative cost, so no path is best. Put a label in it.")


def _read_openfst(path: Path, subwords: Subwords) -> Automaton:
    """Only the input labels are used. A text gets the weight of its best path."""
    import kaldifst

    if (read := kaldifst.StdFst.read(str(path))) is None or read.start == NO_STATE:
        raise ValueError(f"{path} is damaged or empty, or its arcs are not of OpenFst's standard type.")
    names, ids = read.input_symbols, {subwords.piece(symbol): symbol for symbol in range(UNK, len(subwords))}

    def symbol_of(label: int) -> int:
        name: Any = label if names is None else names.find(label)
        symbol = label if names is None or not label else ids.get(name, NO_STATE)
        if label and not UNK <= symbol < len(subwords):
            raise ValueError(f"{path} has the label {name!r}, which is not one of the translator's subwords.")
        return symbol

    graph = _input_acceptor(read, symbol_of)
    _check_no_negative_epsilon_cycle(path, graph)
    kaldifst.rmepsilon(graph)
    if graph.start == NO_STATE:
        raise ValueError(f"{path} accepts no text.")
    # Pruned determinisation searches for shortest paths, and never ends if a cycle has a negative cost. So add a cost
    # to every arc that makes all costs non-negative, and subtract it afterwards. The best path does not change, because
    # all paths of one text have equally many arcs.
    shift = max([0.0, *(weight for _, _, weight, _ in _arcs(graph))])
    graph = kaldifst.determinize(_input_acceptor(graph, lambda label: label, shift), delta=1e-6, nstate=MAX_STATES)
    if graph.num_states >= MAX_STATES:
        raise ValueError(f"{path} has {MAX_STATES:,} states or more once determinised. Use a smaller graph.")
    arcs = {(state, label): (weight + shift, target) for state, label, weight, target in _arcs(graph)}
    return _automaton(graph.start, arcs, -np.array([graph.final(state).value for state in range(graph.num_states)]))


def read_graph(path: Path, subwords: Subwords) -> Automaton:
    """A binary OpenFst file, or text whose words are the lexicon."""
    with path.open("rb") as stream:
        if stream.read(4) == _OPENFST_MAGIC:
            return _read_openfst(path, subwords)
    words = [word for line in read_lines(path) for word in line.split()]
    if path.suffix == ".fst" or not any(re.search(r"[^\W\d]", word) for word in words):
        raise ValueError(f"{path} is neither a list of words nor a binary OpenFst file, as fstcompile writes.")
    return lexicon(words, subwords)
