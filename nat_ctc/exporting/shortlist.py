"""Learn which target symbols each source symbol calls for."""

from collections.abc import Sequence

import numpy as np

from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.text.lexicon import presence
from nat_ctc.text.subwords import BLANK, EOS, UNK

Sentences = Sequence[Sequence[int]]
COVERAGE = 0.995  # of the tokens that the whole model writes for the validation set
_COMMON, _FEWEST, _MOST = 63, 8, 64
_ADDED = 16  # the most that fine-tuning adds to a list


def rank_symbols(sources: Sentences, targets: Sentences, symbols: int) -> Shortlist:
    """The longest lists: a symbol itself, for copying, then the others by `p(target | source) p(source | target)`."""
    written = presence(targets, symbols)
    counts = written.sum(0)
    common = np.zeros(symbols, bool)
    common[[BLANK, *np.argsort(-counts[UNK:], kind="stable")[:_COMMON] + UNK]] = True
    counts[common] = np.inf
    together = (presence(sources, symbols).T @ written).tocsr()
    likely = np.repeat(np.arange(symbols)[:, None], _MOST, 1)
    for symbol in range(UNK, symbols):
        row = slice(*together.indptr[symbol : symbol + 2])
        partners = together.indices[row]
        best = partners[np.lexsort((partners, -(together.data[row] ** 2) / counts[partners]))[: _MOST - 1]]
        likely[symbol, 1 : len(best) + 1] = best
    likely[: EOS + 1] = BLANK
    return Shortlist(common, likely.astype(np.min_scalar_type(symbols)))


def extend(earlier: Shortlist, ranked: Shortlist) -> Shortlist:
    """Lists that begin with the `earlier` ones."""
    return Shortlist(earlier.common | ranked.common, np.hstack([earlier.likely, ranked.likely[:, 1 : _ADDED + 1]]))


def shorten(ranked: Shortlist, sources: Sentences, translations: Sentences, earlier: Shortlist | None) -> Shortlist:
    """The shortest lists that cover the model's `translations` of the `sources` well enough, and the `earlier`."""
    most, fewest = ranked.likely.shape[1], _FEWEST + (0 if earlier is None else earlier.likely.shape[1])
    needed = []
    for source, translation in zip(sources, translations, strict=True):
        by_rank = ranked.likely[source].T
        for symbol in translation:
            ranks = np.flatnonzero((by_rank == symbol).any(1))
            needed.append(1 if ranked.common[symbol] else ranks[0] + 1 if len(ranks) else most)
    width = max(int(np.quantile(needed or [most], COVERAGE, method="inverted_cdf")), fewest)
    return ranked._replace(likely=np.ascontiguousarray(ranked.likely[:, :width]))
