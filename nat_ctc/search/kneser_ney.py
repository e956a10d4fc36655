"""Estimate an n-gram model by interpolated, modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from nat_ctc.search.arpa import Ngrams
from nat_ctc.text.subwords import BLANK, EOS, PAD, Subwords

_FALLBACK_DISCOUNTS = 0.0, 0.5, 1.0, 1.5  # where too few n-grams are rare to estimate them
_NEVER = -99.0


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What each count gives up."""
    n = np.bincount(counts.clip(max=5), minlength=6)
    amounts = np.array(_FALLBACK_DISCOUNTS)
    if n[1:5].all():
        estimated = np.array([k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)])
        amounts[1:] = estimated if (estimated > 0).all() else amounts[1:]
    return amounts[counts.clip(max=3)]


def estimate(sentences: Iterable[Sequence[int]], symbols: int, order: int) -> list[Ngrams]:
    """The n-grams of each order. Every symbol is a unigram, so none is unknown."""
    text = np.fromiter(chain.from_iterable((BLANK, *ids, EOS) for ids in sentences), np.int32)
    # For each order: its n-grams, how often each occurs, and the index of each one's context and suffix.
    grams, counts = [np.arange(symbols)[:, None]], [np.bincount(text, minlength=symbols)]
    contexts, suffixes = [np.zeros(symbols, np.int64)], [np.zeros(symbols, np.int64)]
    ending_at = text.astype(np.int64)  # the n-gram that ends at each position; -1 if it would cross sentences
    for _ in range(1, order):
        positions = np.flatnonzero((ending_at[:-1] >= 0) & (text[1:] != BLANK)) + 1
        keys = ending_at[positions - 1] * symbols + text[positions]
        keys, first, which, occurrences = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        if not len(keys):
            break
        contexts.append(keys // symbols)
        suffixes.append(ending_at[positions[first]])
        grams.append(np.column_stack([grams[-1][contexts[-1]], keys % symbols]))
        counts.append(occurrences)
        ending_at = np.full(len(text), -1)
        ending_at[positions] = which
    # Below the highest order, an n-gram counts the words that it follows, unless it begins the sentence.
    for n in range(len(grams) - 1):
        counts[n] = np.where(grams[n][:, 0] == BLANK, counts[n], np.bincount(suffixes[n + 1], minlength=len(counts[n])))
    counts[0][BLANK] = 0
    probs, backoffs = [np.array([1 / (symbols - 2)])], []  # all but <s> and <pad> can follow
    for count, context, suffix in zip(counts, contexts, suffixes, strict=True):
        given_up = _discounts(count)
        totals, spare = (np.bincount(context, weights, len(probs[-1])) for weights in (count, given_up))
        backoffs.append(np.divide(spare, totals, out=np.ones(len(totals)), where=totals > 0))
        probs.append((count - given_up) / totals[context] + backoffs[-1][context] * probs[-1][suffix])
    found = [
        Ngrams(gram, np.log10(prob), np.log10(backoff))
        for gram, prob, backoff in zip(grams, probs[1:], [*backoffs[1:], np.ones(len(grams[-1]))], strict=True)
    ]
    found[0].log_probs[BLANK] = _NEVER
    return [Ngrams(*(np.delete(field, PAD, 0) for field in found[0])), *found[1:]]


def arpa_lines(orders: list[Ngrams], subwords: Subwords) -> Iterator[str]:
    """The lines of the ARPA file."""
    pieces = [subwords.piece(symbol) for symbol in range(len(subwords))]
    yield "\\data\\"
    yield from (f"ngram {n}={len(ngrams.symbols)}" for n, ngrams in enumerate(orders, 1))
    for n, ngrams in enumerate(orders, 1):
        yield f"\n\\{n}-grams:"
        for gram, log_prob, backoff in zip(*(field.tolist() for field in ngrams), strict=True):
            yield f"{log_prob:.6f}\t{' '.join([pieces[symbol] for symbol in gram])}" + f"\t{backoff:.6f}" * (
                backoff != 0
            )
    yield "\n\\end\\"
