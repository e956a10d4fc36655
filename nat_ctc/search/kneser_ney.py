"""Estimate an n-gram model by interpolated, modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from nat_ctc.search.arpa import Ngrams
from nat_ctc.text.subwords import BLANK, EOS, PAD, Subwords

_FALLBACK_DISCOUNTS = 0.0, 0.5, 1.0, 1.5  # for counts 0 to 3+, if there are too few rare n-grams to estimate them
_LOG10_ZERO = -99.0  # as ARPA files write it


def _discounts(counts: np.ndarray) -> np.ndarray:
    """The discount of each count: Chen and Goodman's D1, D2 or D3+."""
    n = np.bincount(counts.clip(max=5), minlength=6)
    amounts = np.array(_FALLBACK_DISCOUNTS)
    if n[1:5].all():
        estimated = np.array([k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)])
        amounts[1:] = estimated if (estimated > 0).all() else amounts[1:]
    return amounts[counts.clip(max=3)]


def estimate(sentences: Iterable[Sequence[int]], symbols: int, order: int) -> list[Ngrams]:
    """Estimate the n-grams of each order. Every symbol gets a unigram, so none is unknown."""
    text = np.fromiter(chain.from_iterable((BLANK, *ids, EOS) for ids in sentences), np.int32)
    # For each order: its n-grams, how often each occurs, and the index of each one's context and suffix.
    grams, counts = [np.arange(symbols)[:, None]], [np.bincount(text, minlength=symbols)]
    contexts, suffixes = [np.zeros(symbols, np.int64)], [np.zeros(symbols, np.int64)]
    ending_at = text.astype(np.int64)  # the n-gram that ends at each position; -1 if it would cross sentences
    for _ in range(1, order):
        positions = np.flatnonzero((ending_at[:-1] >= 0) & (text[1:] != BLANK)) + 1
        keys = ending_at[positions - 1] * symbols + text[positions]
        keys, first, ngram_ids, occurrences = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        if not len(keys):
            break
        contexts.append(keys // symbols)
        suffixes.append(ending_at[positions[first]])
        grams.append(np.column_stack([grams[-1][contexts[-1]], keys % symbols]))
        counts.append(occurrences)
        ending_at = np.full(len(text), -1)
        ending_at[positions] = ngram_ids
    # Lower orders use continuation counts: the number of distinct words before an n-gram. One that starts with <s> has
    # none, and keeps its raw count.
    for n in range(len(grams) - 1):
        counts[n] = np.where(grams[n][:, 0] == BLANK, counts[n], np.bincount(suffixes[n + 1], minlength=len(counts[n])))
    counts[0][BLANK] = 0
    probs, backoffs = [np.array([1 / (symbols - 2)])], []  # order 0 is uniform over all symbols but <s> and <pad>
    for count, context, suffix in zip(counts, contexts, suffixes, strict=True):
        discounts = _discounts(count)
        totals, discounted_mass = (np.bincount(context, weights, len(probs[-1])) for weights in (count, discounts))
        backoffs.append(np.divide(discounted_mass, totals, out=np.ones(len(totals)), where=totals > 0))
        probs.append((count - discounts) / totals[context] + backoffs[-1][context] * probs[-1][suffix])
    orders = [
        Ngrams(gram, np.log10(prob), np.log10(backoff))
        for gram, prob, backoff in zip(grams, probs[1:], [*backoffs[1:], np.ones(len(grams[-1]))], strict=True)
    ]
    orders[0].log_probs[BLANK] = _LOG10_ZERO
    return [Ngrams(*(np.delete(field, PAD, 0) for field in orders[0])), *orders[1:]]


def arpa_lines(orders: list[Ngrams], subwords: Subwords) -> Iterator[str]:
    """The lines of the ARPA file."""
    pieces = [subwords.piece(symbol) for symbol in range(len(subwords))]
    yield "\\data\\"
    yield from (f"ngram {n}={len(ngrams.symbols)}" for n, ngrams in enumerate(orders, 1))
    for n, ngrams in enumerate(orders, 1):
        yield f"\n\\{n}-grams:"
        for gram, log_prob, backoff in zip(*(field.tolist() for field in ngrams), strict=True):
            line = f"{log_prob:.6f}\t{' '.join([pieces[symbol] for symbol in gram])}"
            yield f"{line}\t{backoff:.6f}" if backoff != 0 else line
    yield "\n\\end\\"
