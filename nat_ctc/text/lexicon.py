"""Which words translate each other in a corpus, by how often they come together."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from random import Random
from typing import Any

import numpy as np

WORD = re.compile(r"\b[^\W\d_]{3,}\b")
_FUNCTION_WORDS = 100  # the commonest words, which no glossary lists
_FEWEST_PAIRS, _LEAST_MERIT, _MOST_TRANSLATIONS = 3, 0.03, 4


def presence(sentences: Iterable[Iterable[int]], symbols: int) -> Any:
    """Whether each sentence has each symbol, as a sparse matrix."""
    from scipy.sparse import csr_array  # slow to import

    sets = [set(ids) for ids in sentences]
    columns = np.fromiter(chain.from_iterable(sets), np.int32)
    offsets = np.cumsum([0, *map(len, sets)])
    return csr_array((np.ones(len(columns), np.float32), columns, offsets), (len(sets), symbols))


def _numbered[T: Hashable](sentences: Iterable[Iterable[T]]) -> tuple[list[T], Any]:
    """The words that are neither very rare nor very common, and their `presence`."""
    numbers: dict[T, int] = {}
    rows = [[numbers.setdefault(word, len(numbers)) for word in words] for words in sentences]
    matrix, words = presence(rows, len(numbers)), list(numbers)
    counts = matrix.sum(0)
    order = np.argsort(-counts, kind="stable")[min(_FUNCTION_WORDS, len(words) // 10) :]
    kept = order[counts[order] >= _FEWEST_PAIRS]
    return [words[at] for at in kept], matrix[:, kept]


class Lexicon:
    """For each source word in lower case, its likeliest `translations`, by `p(target | source) p(source | target)`."""

    def __init__(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        self.translations = dict(self._ranked(sources, targets))
        self._rhymes = defaultdict[tuple[bool, str], list[str]](list)
        for word in sorted(set(chain.from_iterable(self.translations.values()))):
            self._rhymes[word[0].isupper(), word[-2:]].append(word)

    @staticmethod
    def _ranked(sources: Sequence[str], targets: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        source_words, read = _numbered(WORD.findall(line.lower()) for line in sources)
        target_words, written = _numbered(map(WORD.findall, targets))
        together, source_counts, target_counts = (read.T @ written).tocsr(), read.sum(0), written.sum(0)
        for at, word in enumerate(source_words):
            row = slice(*together.indptr[at : at + 2])
            partners, counts = together.indices[row], together.data[row]
            merits = counts**2 / (source_counts[at] * target_counts[partners]) * (counts >= _FEWEST_PAIRS)
            least = max(_LEAST_MERIT, merits.max(initial=0) / 4)
            best = [partners[k] for k in np.argsort(-merits, kind="stable")[:_MOST_TRANSLATIONS] if merits[k] >= least]
            if best:
                yield word, [target_words[partner] for partner in best]

    def rhyme(self, word: str, rng: Random) -> str:
        """Another target word with the same ending, which often has the same gender and inflection."""
        return rng.choice(self._rhymes.get((word[0].isupper(), word[-2:]), [word]))
