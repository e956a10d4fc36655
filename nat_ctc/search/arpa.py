"""Read an ARPA file as an automaton whose states are its contexts and whose fallbacks are its backoffs."""

import math
import re
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nat_ctc.search.automaton import NOWHERE, Automaton, steps
from nat_ctc.text.lines import opened, raw_lines
from nat_ctc.text.subwords import BLANK, EOS, UNK, Subwords

_ROOT = 0
_MISSING = -100.0  # KenLM's log10 probability for unknown words, where a file gives none


class Ngrams(NamedTuple):
    """Of one order: symbols (N, order), with `<s>` as the blank; and log10 probabilities and backoffs (N,)."""

    symbols: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray


def _parse(path: Path, subwords: Subwords) -> list[Ngrams]:
    ids = {subwords.piece(symbol): symbol for symbol in range(len(subwords))}
    counts, orders, is_ended = list[int](), list[tuple[array, array, array]](), False
    for number, line in enumerate(map(str.strip, raw_lines(path)), 1):
        if line == f"\\{len(orders) + 1}-grams:":
            orders.append((array("i"), array("d"), array("d")))
        elif is_ended := line == "\\end\\":
            break
        elif line and orders:
            fields, (symbols, log_probs, backoffs) = line.split(), orders[-1]
            try:
                log_probs.append(float(fields[0]))
                symbols.extend([ids[fields[at + 1]] for at in range(len(orders))])
                backoffs.append(float(fields[len(orders) + 1]) if len(fields) > len(orders) + 1 else 0.0)
            except KeyError as error:
                raise ValueError(
                    f"{path}, line {number}: {error} is not one of the translator's subwords. "
                    "The language model must be over those: build it with nat-ctc lm."
                ) from None
            except ValueError, IndexError:
                raise ValueError(f"{path}, line {number}: not an ARPA entry of order {len(orders)}.") from None
        elif found := re.fullmatch(r"ngram\s+\d+\s*=\s*(\d+)", line):
            counts.append(int(found[1]))
    if not is_ended or not orders or counts != [len(log_probs) for _, log_probs, _ in orders]:
        raise ValueError(f"{path} is not a whole ARPA file: its n-grams are not those that its header counts.")
    if all(len(subwords.spellings[symbol]) < 2 for symbol in orders[0][0]):
        raise ValueError(f"{path} is over characters, not the translator's subwords. Build it with nat-ctc lm.")
    return [
        Ngrams(np.array(symbols).reshape(-1, order), np.array(log_probs), np.array(backoffs))
        for order, (symbols, log_probs, backoffs) in enumerate(orders, 1)
    ]


def _with_every_symbol(unigrams: Ngrams, symbols: int) -> tuple[Ngrams, np.ndarray]:
    """Symbols that the model never saw count as `<unk>`. Also returns those symbols."""
    unseen, is_unknown = np.setdiff1d(np.arange(symbols), unigrams.symbols), unigrams.symbols[:, 0] == UNK
    log_prob = unigrams.log_probs[is_unknown].max(initial=_MISSING)
    added = Ngrams(unseen[:, None], np.full(len(unseen), log_prob), np.zeros(len(unseen)))
    return Ngrams(*map(np.concatenate, zip(unigrams, added, strict=True))), unseen


def automaton_of(orders: list[Ngrams], symbols: int, name: object) -> Automaton:
    """Every n-gram below the highest order is a state, which falls back on its longest suffix that is one too."""
    unigrams, unseen = _with_every_symbol(orders[0], symbols)
    orders = [unigrams, *orders[1:]]
    firsts = np.cumsum([1, *(len(ngrams.symbols) for ngrams in orders[:-1])])  # the first state of each order
    fallbacks, costs = np.full(firsts[-1], NOWHERE, np.int32), np.zeros(firsts[-1], np.float32)
    arcs: list[tuple[np.ndarray, ...]] = []
    for n, ngrams in enumerate(orders):
        origins, labels = np.full(len(ngrams.symbols), _ROOT), ngrams.symbols[:, -1].astype(np.int64)
        suffixes = origins
        if arcs:
            shorter = _automaton(arcs, fallbacks, costs)
            for column in ngrams.symbols.T[:-1].astype(np.int64):
                origins, _ = steps(shorter, origins, column)
            if (origins < firsts[n - 1]).any():
                raise ValueError(f"{name} has a {n + 1}-gram whose first {n} words are not among its {n}-grams.")
            suffixes, _ = steps(shorter, fallbacks[origins].astype(np.int64), labels)
        targets = suffixes
        if n + 1 < len(orders):
            targets = firsts[n] + np.arange(len(labels))
            fallbacks[targets], costs[targets] = suffixes, ngrams.backoffs * math.log(10)
            if not n and UNK not in unseen:  # what follows an unseen symbol is what follows <unk>
                fallbacks[targets[np.isin(labels, unseen)]] = targets[labels == UNK][0]
        arcs.append((origins, labels, ngrams.log_probs.clip(min=_MISSING) * math.log(10), targets))
    whole, states = _automaton(arcs, fallbacks, costs), np.arange(len(fallbacks))
    [start], _ = steps(whole, states[:1], np.array([BLANK]))
    return whole._replace(
        start=int(start), finals=steps(whole, states, np.full(len(states), EOS))[1].astype(np.float32)
    )


def _automaton(arcs: list[tuple[np.ndarray, ...]], fallbacks: np.ndarray, costs: np.ndarray) -> Automaton:
    origins, labels, weights, targets = map(np.concatenate, zip(*arcs, strict=True))
    plain = Automaton.of(_ROOT, (origins, labels, weights, targets), np.zeros(len(fallbacks)))
    return plain._replace(fallbacks=fallbacks, fallback_weights=costs)


def read_arpa(path: Path, subwords: Subwords) -> Automaton:
    """The file may be compressed."""
    with opened(path) as stream:
        if stream.read(4) == b"mmap":
            raise ValueError(f"{path} is in KenLM's binary format. Give the ARPA file that it was built from.")
    return automaton_of(_parse(path, subwords), len(subwords), path)
