"""Read an ARPA file as an automaton. Its states are n-gram contexts, and its fallback transitions are backoffs."""

import math
import re
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nat_ctc.search.automaton import NO_STATE, Automaton, steps
from nat_ctc.text.lines import opened, raw_lines
from nat_ctc.text.subwords import BLANK, EOS, UNK, Subwords

_ROOT = 0
_UNKNOWN_LOG10_PROB = -100.0  # KenLM's log10 probability for unknown words, where a file gives none


class Ngrams(NamedTuple):
    """The n-grams of one order: symbols (N, order), where `<s>` is BLANK; log10 probabilities and backoffs (N,)."""

    symbols: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray


def _parse(path: Path, subwords: Subwords) -> list[Ngrams]:
    ids = {subwords.piece(symbol): symbol for symbol in range(len(subwords))}
    counts, orders, has_end_marker = list[int](), list[tuple[array, array, array]](), False
    for number, line in enumerate(map(str.strip, raw_lines(path)), 1):
        if line == f"\\{len(orders) + 1}-grams:":
            orders.append((array("i"), array("d"), array("d")))
        elif has_end_marker := line == "\\end\\":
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
                    "The language model must use those subwords. Build it with nat-ctc lm."
                ) from None
            except ValueError, IndexError:
                raise ValueError(f"{path}, line {number}: not an ARPA entry of order {len(orders)}.") from None
        elif found := re.fullmatch(r"ngram\s+\d+\s*=\s*(\d+)", line):
            counts.append(int(found[1]))
    if not has_end_marker or not orders or counts != [len(log_probs) for _, log_probs, _ in orders]:
        raise ValueError(
            f"{path} is not a whole ARPA file: it is cut off, or its n-gram counts differ from its header."
        )
    if all(len(subwords.spellings[symbol]) < 2 for symbol in orders[0][0]):
        raise ValueError(f"{path} is over characters, not the translator's subwords. Build it with nat-ctc lm.")
    return [
        Ngrams(np.array(symbols).reshape(-1, order), np.array(log_probs), np.array(backoffs))
        for order, (symbols, log_probs, backoffs) in enumerate(orders, 1)
    ]


def _add_unseen_unigrams(unigrams: Ngrams, symbols: int) -> tuple[Ngrams, np.ndarray]:
    """Add each symbol that the model never saw, with the probability of `<unk>`. Also returns the added symbols."""
    unseen, is_unknown = np.setdiff1d(np.arange(symbols), unigrams.symbols), unigrams.symbols[:, 0] == UNK
    log_prob = unigrams.log_probs[is_unknown].max(initial=_UNKNOWN_LOG10_PROB)
    added = Ngrams(unseen[:, None], np.full(len(unseen), log_prob), np.zeros(len(unseen)))
    return Ngrams(*map(np.concatenate, zip(unigrams, added, strict=True))), unseen


def automaton_of(orders: list[Ngrams], symbols: int, name: object) -> Automaton:
    """Build the automaton one order at a time. `name` is the file's name in error messages.

    Every n-gram below the highest order is a state. It backs off to its longest suffix that is also a state.
    """
    unigrams, unseen = _add_unseen_unigrams(orders[0], symbols)
    orders = [unigrams, *orders[1:]]
    first_states = np.cumsum([1, *(len(ngrams.symbols) for ngrams in orders[:-1])])  # the first state of each order
    fallbacks, backoff_weights = np.full(first_states[-1], NO_STATE, np.int32), np.zeros(first_states[-1], np.float32)
    arcs: list[tuple[np.ndarray, ...]] = []
    for n, ngrams in enumerate(orders):
        contexts, labels = np.full(len(ngrams.symbols), _ROOT), ngrams.symbols[:, -1].astype(np.int64)
        suffixes = contexts
        if arcs:
            lower_orders = _automaton(arcs, fallbacks, backoff_weights)
            # Follow each n-gram's first words through the lower orders, to find the state of its context.
            for column in ngrams.symbols.T[:-1].astype(np.int64):
                contexts, _ = steps(lower_orders, contexts, column)
            if (contexts < first_states[n - 1]).any():
                raise ValueError(f"{name} has a {n + 1}-gram whose first {n} words are not among its {n}-grams.")
            suffixes, _ = steps(lower_orders, fallbacks[contexts].astype(np.int64), labels)
        targets = suffixes
        if n + 1 < len(orders):
            targets = first_states[n] + np.arange(len(labels))
            fallbacks[targets], backoff_weights[targets] = suffixes, ngrams.backoffs * math.log(10)
            if n == 0 and UNK not in unseen:  # after an unseen symbol, continue as after <unk>
                fallbacks[targets[np.isin(labels, unseen)]] = targets[labels == UNK][0]
        arcs.append((contexts, labels, ngrams.log_probs.clip(min=_UNKNOWN_LOG10_PROB) * math.log(10), targets))
    automaton, states = _automaton(arcs, fallbacks, backoff_weights), np.arange(len(fallbacks))
    [start], _ = steps(automaton, states[:1], np.array([BLANK]))  # the state after <s>
    _, eos_weights = steps(automaton, states, np.full(len(states), EOS))
    return automaton._replace(start=int(start), finals=eos_weights.astype(np.float32))


def _automaton(arcs: list[tuple[np.ndarray, ...]], fallbacks: np.ndarray, backoff_weights: np.ndarray) -> Automaton:
    origins, labels, weights, targets = map(np.concatenate, zip(*arcs, strict=True))
    without_backoff = Automaton.of(_ROOT, (origins, labels, weights, targets), np.zeros(len(fallbacks)))
    return without_backoff._replace(fallbacks=fallbacks, fallback_weights=backoff_weights)


def read_arpa(path: Path, subwords: Subwords) -> Automaton:
    """Read an ARPA language model over `subwords`. The file may be compressed."""
    with opened(path) as stream:
        if stream.read(4) == b"mmap":
            raise ValueError(f"{path} is in KenLM's binary format. Give the ARPA file that it was built from.")
    return automaton_of(_parse(path, subwords), len(subwords), path)
