"""A translation as a list of aligned words, on which glossary terms, capitals and tags are placed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from math import ceil

import numpy as np

from nat_ctc.text.glossary import inflection_pattern
from nat_ctc.text.markup import Tag
from nat_ctc.text.restoring import Piece
from nat_ctc.text.segments import Passage, Segment
from nat_ctc.text.subwords import PLACEHOLDERS
from nat_ctc.text.verbatim import Kind

_THRESHOLD = 0.5  # a word belongs to a source range if more than this share of its alignment is inside it


@dataclass
class Word:
    """A run of letters, a span, one punctuation mark or one space. `alignment` (S,) is over the source's tokens."""

    pieces: list[Piece]
    alignment: np.ndarray

    @property
    def text(self) -> str:
        """The word's text, which is empty for a tag."""
        return "".join([piece.text for piece in self.pieces if isinstance(piece.text, str)])

    @property
    def is_span(self) -> bool:
        return self.pieces[0].position is not None


def _parts(pieces: Sequence[Piece]) -> Iterator[tuple[object, int, Piece]]:
    """Split pieces into runs of letters and single other characters, and yield (key, piece index, part).

    Consecutive parts of one word have equal keys.
    """
    for row, piece in enumerate(pieces):
        if isinstance(piece.text, Tag) or piece.position is not None:
            yield object(), row, piece
            continue
        for is_letters, letters in groupby(piece.text, str.isalnum):
            for text in ["".join(letters)] if is_letters else letters:
                # In a script without spaces, each piece is a word.
                yield (is_letters and max(text) < "\u0e00") or object(), row, piece._replace(text=text)


def to_words(pieces: Sequence[Piece], alignment: np.ndarray) -> list[Word]:
    """Group pieces into words, given their `alignment` (P, S). Leading, trailing and repeated spaces are dropped."""
    words: list[Word] = []
    for _, group in groupby(_parts(pieces), lambda part: part[0]):
        _, rows, own = zip(*group, strict=True)
        if own[0].text == " " and (not words or words[-1].text == " "):
            continue
        sizes = np.array([len(str(piece.text)) for piece in own])
        words.append(
            Word(list(own), alignment[rows[0]] if len(own) == 1 else sizes @ alignment[list(rows)] / sizes.sum())
        )
    return words[:-1] if words and words[-1].text == " " else words


def range_scores(words: Sequence[Word], start: float, end: float) -> np.ndarray:
    """A score for each word: positive if it translates the source tokens from `start` to `end`, else negative."""
    positions = np.arange(len(words[0].alignment))
    inside = (np.minimum(positions + 1, end) - np.maximum(positions, start)).clip(min=0)
    weights = [0 if word.text == " " else 4 if word.is_span else 1 for word in words]
    found = (np.array([word.alignment for word in words]) @ inside - _THRESHOLD) * weights
    return np.where([word.text == "-" for word in words], -0.01, found)  # the hyphen of a compound stays outside


def _max_subarray(values: np.ndarray, allowed: Sequence[bool]) -> tuple[int, int] | None:
    """The (start, end) of the run with the greatest sum, among those whose first and last word are `allowed`."""
    best, found, start, total = -np.inf, None, None, 0.0
    for at, value in enumerate(values.tolist()):
        if allowed[at] and (start is None or total < 0):
            start, total = at, 0.0
        total += value
        if start is not None and allowed[at] and total > best:
            best, found = total, (start, at + 1)
    return found


def _occurrences(words: list[Word], term: str) -> list[range]:
    ends = list(accumulate(len(word.text) for word in words))
    found = (
        np.searchsorted(ends, [m.start() + 1, m.end()])
        for m in inflection_pattern(term).finditer("".join(w.text for w in words))
    )
    return [range(first, last + 1) for first, last in found]


def enforce_terms(words: list[Word], terms: Sequence[Passage]) -> None:
    """Make each glossary term appear: if the model did not use it, replace the model's own word.

    Drop repeated terms.
    """
    fixed, missing, owners = set[int](), [], dict[Passage, list[Word]]()
    for translation, group in groupby(sorted(terms, key=lambda term: term.translation), lambda term: term.translation):
        waiting, occurrences = list(group), _occurrences(words, translation)
        for earlier, later in reversed([*pairwise(occurrences)]):
            between = "".join(word.text for word in words[earlier.stop : later.start])
            if len(occurrences) > len(waiting) and between in (" ", "-"):
                del words[earlier.stop : later.stop]
                occurrences = _occurrences(words, translation)
        for used in occurrences:
            fixed.update(id(words[at]) for at in used)
            if waiting:
                waiting.remove(term := max(waiting, key=lambda term: range_scores(words, *term[:2])[used].sum()))
                owners[term] = words[used.start : used.stop]
        missing += waiting
        # If a lowercase term starts the sentence, the model copied its lowercase first letter.
        if occurrences and occurrences[0].start == 0 and not words[0].is_span and translation.split()[0].islower():
            piece = words[0].pieces[0]
            words[0].pieces[0] = piece._replace(text=str(piece.text)[0].upper() + str(piece.text)[1:])
    for term in missing:
        start, end, translation = term
        is_free = [id(word) not in fixed and not word.is_span for word in words]
        values = np.where(is_free, range_scores(words, start, end), -np.inf)
        run = _max_subarray(values, [free and word.text.isalnum() for free, word in zip(is_free, words, strict=True)])
        first, last = run or (len(words), len(words))
        alignment = np.zeros_like(words[0].alignment)
        alignment[min(int(start), len(alignment) - 1)] = 1
        text = (
            translation[0].upper() + translation[1:] if not first and translation.split()[0].islower() else translation
        )
        word = Word([Piece(text, words[first].pieces[0].token if run else -1)], alignment)
        words[first:last] = [word] if run else [Word([Piece(" ")], alignment), word]
        fixed.add(id(word))
        owners[term] = [word]
    for term, own in owners.items():
        _align_term(words, term, own)


def _align_term(words: list[Word], term: Passage, own: list[Word]) -> None:
    """Align the term to its `own` words only, and move other words' alignment from the term to its neighbours.

    A hint adds many frames, and the model also emits neighbouring words in them.
    """
    size, own_ids = len(words[0].alignment), set(map(id, own))
    start, end = min(int(term.start), size - 1), ceil(term.end)
    inside, neighbour = slice(start, max(end, start + 1)), start - 1
    for word in words:
        alignment = word.alignment.copy()
        if id(word) in own_ids:
            alignment[:], neighbour = 0, end
            alignment[inside] = 1 / len(alignment[inside])
        elif 0 <= neighbour < size:
            moved = alignment[inside].sum()
            alignment[inside] = 0
            alignment[neighbour] += moved
        word.alignment = alignment


def capitalise(words: list[Word], segment: Segment, has_words: Sequence[bool]) -> None:
    """Uppercase the translations of the source's ALL-CAPS passages.

    `has_words` marks the source tokens with letters.
    """
    kept = {Kind.TERM, Kind.DATE}
    kinds = iter(span.kind for span in segment.spans)
    translated = {
        position for position, symbol in enumerate(segment.ids) if symbol in PLACEHOLDERS and next(kinds) in kept
    }
    for start, end, _ in segment.capitals:
        run = (0, len(words))
        if any(has_words[: int(start)]) or any(has_words[ceil(end) :]):
            is_word = [word.text.isalpha() and not word.is_span for word in words]
            run = _max_subarray(range_scores(words, start, end), is_word) or (0, 0)
        for word in words[slice(*run)]:
            if not word.is_span or word.pieces[0].position in translated:
                word.pieces = [piece._replace(text=str(piece.text).upper()) for piece in word.pieces]
