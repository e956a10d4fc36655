"""A translation as words, each with its alignment, so that terms, capitals and tags can find their place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from math import ceil

import numpy as np

from nat_ctc.text.glossary import usage
from nat_ctc.text.markup import Tag
from nat_ctc.text.restoring import Piece
from nat_ctc.text.segments import Passage, Segment
from nat_ctc.text.subwords import PLACEHOLDERS
from nat_ctc.text.verbatim import Kind

_THRESHOLD = 0.5  # a word belongs to a passage if more of its alignment than this does


@dataclass
class Word:
    """A run of letters, a span, one sign or one space. `shares` (S,) is its alignment."""

    pieces: list[Piece]
    shares: np.ndarray

    @property
    def text(self) -> str:
        """A tag has none."""
        return "".join([piece.text for piece in self.pieces if isinstance(piece.text, str)])

    @property
    def is_span(self) -> bool:
        return self.pieces[0].position is not None


def _parts(pieces: Sequence[Piece]) -> Iterator[tuple[object, int, Piece]]:
    """Pieces that are all letters or one sign, with their rows. Those of one word have the same key."""
    for row, piece in enumerate(pieces):
        if isinstance(piece.text, Tag) or piece.position is not None:
            yield object(), row, piece
            continue
        for is_letters, letters in groupby(piece.text, str.isalnum):
            for text in ["".join(letters)] if is_letters else letters:
                # In a script without spaces, each piece is a word.
                yield (is_letters and max(text) < "\u0e00") or object(), row, piece._replace(text=text)


def to_words(pieces: Sequence[Piece], shares: np.ndarray) -> list[Word]:
    """From the pieces' alignments (P, S). There is no space at either end, nor two in a row."""
    words: list[Word] = []
    for _, group in groupby(_parts(pieces), lambda part: part[0]):
        _, rows, own = zip(*group, strict=True)
        if own[0].text == " " and (not words or words[-1].text == " "):
            continue
        sizes = np.array([len(str(piece.text)) for piece in own])
        words.append(Word(list(own), shares[rows[0]] if len(own) == 1 else sizes @ shares[list(rows)] / sizes.sum()))
    return words[:-1] if words and words[-1].text == " " else words


def gains(words: Sequence[Word], start: float, end: float) -> np.ndarray:
    """How much each word speaks for being in the translation of the source's tokens from `start` to `end`."""
    positions = np.arange(len(words[0].shares))
    inside = (np.minimum(positions + 1, end) - np.maximum(positions, start)).clip(min=0)
    weights = [0 if word.text == " " else 4 if word.is_span else 1 for word in words]
    found = (np.array([word.shares for word in words]) @ inside - _THRESHOLD) * weights
    return np.where([word.text == "-" for word in words], -0.01, found)  # the hyphen of a compound stays outside


def _best_run(values: np.ndarray, allowed: Sequence[bool]) -> tuple[int, int] | None:
    """The words with the greatest sum that start and end with `allowed` ones."""
    best, found, start, total = -np.inf, None, None, 0.0
    for at, value in enumerate(values.tolist()):
        if allowed[at] and (start is None or total < 0):
            start, total = at, 0.0
        total += value
        if start is not None and allowed[at] and total > best:
            best, found = total, (start, at + 1)
    return found


def _usages(words: list[Word], term: str) -> list[range]:
    ends = list(accumulate(len(word.text) for word in words))
    found = (
        np.searchsorted(ends, [m.start() + 1, m.end()]) for m in usage(term).finditer("".join(w.text for w in words))
    )
    return [range(first, last + 1) for first, last in found]


def enforce_terms(words: list[Word], terms: Sequence[Passage]) -> None:
    """Where the model did not use a term, put it in the place of the model's own word. Drop a stuttered one."""
    fixed, missing, owners = set[int](), [], dict[Passage, list[Word]]()
    for translation, group in groupby(sorted(terms, key=lambda term: term.translation), lambda term: term.translation):
        waiting, usages = list(group), _usages(words, translation)
        for earlier, later in reversed([*pairwise(usages)]):
            between = "".join(word.text for word in words[earlier.stop : later.start])
            if len(usages) > len(waiting) and between in (" ", "-"):
                del words[earlier.stop : later.stop]
                usages = _usages(words, translation)
        for used in usages:
            fixed.update(id(words[at]) for at in used)
            if waiting:
                waiting.remove(term := max(waiting, key=lambda term: gains(words, *term[:2])[used].sum()))
                owners[term] = words[used.start : used.stop]
        missing += waiting
        if (
            usages and usages[0].start == 0 and not words[0].is_span and translation.split()[0].islower()
        ):  # the model copied its small letter
            piece = words[0].pieces[0]
            words[0].pieces[0] = piece._replace(text=str(piece.text)[0].upper() + str(piece.text)[1:])
    for term in missing:
        start, end, translation = term
        is_free = [id(word) not in fixed and not word.is_span for word in words]
        values = np.where(is_free, gains(words, start, end), -np.inf)
        run = _best_run(values, [free and word.text.isalnum() for free, word in zip(is_free, words, strict=True)])
        first, last = run or (len(words), len(words))
        shares = np.zeros_like(words[0].shares)
        shares[min(int(start), len(shares) - 1)] = 1
        text = (
            translation[0].upper() + translation[1:] if not first and translation.split()[0].islower() else translation
        )
        word = Word([Piece(text, words[first].pieces[0].token if run else -1)], shares)
        words[first:last] = [word] if run else [Word([Piece(" ")], shares), word]
        fixed.add(id(word))
        owners[term] = [word]
    for term, own in owners.items():
        _align_term(words, term, own)


def _align_term(words: list[Word], term: Passage, own: list[Word]) -> None:
    """Only a term's `own` words translate it. A hint has many frames, in which the model also writes its neighbours."""
    size, own_ids = len(words[0].shares), set(map(id, own))
    start, end = min(int(term.start), size - 1), ceil(term.end)
    inside, neighbour = slice(start, max(end, start + 1)), start - 1
    for word in words:
        shares = word.shares.copy()
        if id(word) in own_ids:
            shares[:], neighbour = 0, end
            shares[inside] = 1 / len(shares[inside])
        elif 0 <= neighbour < size:
            moved, shares[inside] = shares[inside].sum(), 0
            shares[neighbour] += moved
        word.shares = shares


def capitalise(words: list[Word], segment: Segment, has_words: Sequence[bool]) -> None:
    """Put the translations of passages in capitals into capitals. `has_words` marks the source's letters."""
    kept = {Kind.TERM, Kind.DATE}
    kinds = iter(span.kind for span in segment.spans)
    translated = {
        position for position, symbol in enumerate(segment.ids) if symbol in PLACEHOLDERS and next(kinds) in kept
    }
    for start, end, _ in segment.capitals:
        run = (0, len(words))
        if any(has_words[: int(start)]) or any(has_words[ceil(end) :]):
            is_word = [word.text.isalpha() and not word.is_span for word in words]
            run = _best_run(gains(words, start, end), is_word) or (0, 0)
        for word in words[slice(*run)]:
            if not word.is_span or word.pieces[0].position in translated:
                word.pieces = [piece._replace(text=str(piece.text).upper()) for piece in word.pieces]
