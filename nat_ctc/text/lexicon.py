"""A bilingual lexicon, estimated from how often words co-occur in sentence pairs."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from random import Random
from typing import Any

import numpy as np

WORD = re.compile(r"\b[^\W\d_]{3,}\b")
_FUNCTION_WORDS = 100  # this many of the most frequent words are skipped, as no glossary lists them
_MIN_PAIRS, _MIN_SCORE, _MAX_TRANSLATIONS = 3, 0.03, 4


def presence(sentences: Iterable[Iterable[int]], symbols: int) -> Any:
    """A sparse binary (sentences, symbols) matrix: whether each sentence contains each symbol."""
    from scipy.sparse import csr_array  # slow to import

    sets = [set(ids) for ids in sentences]
    columns = np.fromiter(chain.from_iterable(sets), np.int32)
    offsets = np.cumsum([0, *map(len, sets)])
    return csr_array((np.ones(len(columns), np.float32), columns, offsets), (len(sets), symbols))


def _content_words[T: Hashable](sentences: Iterable[Iterable[T]]) -> tuple[list[T], Any]:
    """The words that are neither very rare nor very common, and their `presence`."""
    numbers: dict[T, int] = {}
    rows = [[numbers.setdefault(word, len(numbers)) for word in words] for words in sentences]
    matrix, words = presence(rows, len(numbers)), list(numbers)
    counts = matrix.sum(0)
    order = np.argsort(-counts, kind="stable")[min(_FUNCTION_WORDS, len(words) // 10) :]
    kept = order[counts[order] >= _MIN_PAIRS]
    return [words[at] for at in kept], matrix[:, kept]


class Lexicon:
    """Each lowercased source word's best `translations`, ranked by `p(target | source) p(source | target)`."""

    def __init__(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        self.translations = dict(self._ranked(sources, targets))
        self._by_ending = defaultdict[tuple[bool, str], list[str]](list)
        for word in sorted(set(chain.from_iterable(self.translations.values()))):
            self._by_ending[word[0].isupper(), word[-2:]].append(word)

    @staticmethod
    def _ranked(sources: Sequence[str], targets: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        source_words, in_sources = _content_words(WORD.findall(line.lower()) for line in sources)
        target_words, in_targets = _content_words(map(WORD.findall, targets))
        cooccurrences = (in_sources.T @ in_targets).tocsr()
        source_counts, target_counts = in_sources.sum(0), in_targets.sum(0)
        for at, word in enumerate(source_words):
            row = slice(*cooccurrences.indptr[at : at + 2])
            partners, counts = cooccurrences.indices[row], cooccurrences.data[row]
            scores = counts**2 / (source_counts[at] * target_counts[partners]) * (counts >= _MIN_PAIRS)
            threshold = max(_MIN_SCORE, scores.max(initial=0) / 4)
            best = [
                partners[k] for k in np.argsort(-scores, kind="stable")[:_MAX_TRANSLATIONS] if scores[k] >= threshold
            ]
            if best:
                yield word, [target_words[partner] for partner in best]

    def word_with_same_ending(self, word: str, rng: Random) -> str:
        """Another target word with the same ending, which often has the same gender and inflection."""
        return rng.choice(self._by_ending.get((word[0].isupper(), word[-2:]), [word]))
