"""A line as the model reads it: one sentence at a time, with a placeholder for each verbatim span."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise
from random import Random
from typing import NamedTuple

import sentencex

from nat_ctc.text.subwords import GAP, PLACEHOLDERS, Subwords
from nat_ctc.text.verbatim import Range, Verbatim, digits

MOST_TOKENS = 128  # in a segment
_SLOTS = len(PLACEHOLDERS) // 2  # for numbers, and as many for other spans
_PRACTICE = 1 / 8  # the share of training pairs in which names that both sides share are covered too
_TYPOGRAPHY = dict(zip("‘’‚“”„‐‑–—…", [*"'''\"\"\"----", "..."], strict=True))
_FOLDED = re.compile(f"[{''.join(_TYPOGRAPHY)}]|[^\\S{GAP}]{{2,}}|[^\\S{GAP} ]")
_MAY_END_SENTENCE = re.compile(r"[.!?]\W{0,3} |[^\0-\u052f]")
_WORD = re.compile(r"\b[^\W\d_]{3,}\b")


class Segment(NamedTuple):
    """Subword ids, and the text that each placeholder among them stands for."""

    ids: list[int]
    spans: Sequence[str] = ()


def _gapped(line: str, ranges: Sequence[Range]) -> str:
    edges = [0, *(edge for found in ranges for edge in found), len(line)]
    return GAP.join(line[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _plain(source: str) -> str:
    """With the quotes, dashes and spaces of a typewriter, so that a model need not have seen the others."""
    return _FOLDED.sub(lambda found: _TYPOGRAPHY.get(found[0], " "), source)


def _placeholders(spans: Sequence[str], first: int = 0) -> list[int]:
    """Each kind of span takes its slots in turn."""
    used, symbols = [first, first], []
    for span in spans:
        kind = digits(span) is None
        symbols.append(PLACEHOLDERS[kind * _SLOTS + used[kind] % _SLOTS])
        used[kind] += 1
    return symbols


class Segmenter:
    """Without `placeholders`, for a model that never learnt them, lines are only split."""

    def __init__(self, subwords: Subwords, language: str, placeholders: bool) -> None:
        self.subwords, self.language, self.placeholders = subwords, language.split("_")[0], placeholders
        self.verbatim = Verbatim([*subwords.spellings, *_TYPOGRAPHY])

    def split(self, lines: Sequence[str]) -> list[list[Segment]]:
        """The segments of each normalised line; at least one."""
        return list(map(self._split, lines))

    def _split(self, line: str) -> list[Segment]:
        text, spans = self._cover(line)
        parts = self.subwords.encode(self._sentences(text), threads=1)
        if len(parts) > 1 or len(parts[0]) > MOST_TOKENS:
            parts = [part for ids in parts for part in self._cut(ids)]
        waiting = iter(spans)
        return [self._fill(ids, waiting) if spans else Segment(ids) for ids in parts]

    def _cover(self, line: str) -> tuple[str, list[str]]:
        if not self.placeholders:
            return line, []
        ranges = self.verbatim.spans(line)
        return _plain(_gapped(line, ranges) if ranges else line), [line[start:end] for start, end in ranges]

    def _sentences(self, text: str) -> list[str]:
        if not _MAY_END_SENTENCE.search(text):
            return [text]
        try:  # sentencex panics at a space of several bytes before a stop
            sentences = sentencex.segment(self.language, re.sub(r"\s", " ", text.replace(GAP, "0")))
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # which cannot be imported
                raise
            return [text]
        starts = accumulate(map(len, sentences[:-1]))
        # A stop before a small letter ends an abbreviation, and one that no space follows is inside a word.
        cuts = [at for at in starts if not text[at].islower() and (text[at - 1] == " " or text[at - 1] > "\u052f")]
        return [text[start:end].strip(" ") for start, end in pairwise([0, *cuts, len(text)])]

    def _cut(self, ids: list[int]) -> Iterator[list[int]]:
        """Cut an overlong sentence after a clause if possible, else between words, and never in a character."""
        spellings, start = self.subwords.spellings, 0

        def merit(at: int) -> tuple[int, bool, int]:
            ends_clause = spellings[ids[at - 1]] in (",", ";", ":", "、", "，")
            return ends_clause + spellings[ids[at]].startswith(" "), self.subwords.starts_character(ids[at]), at

        while len(ids) - start > MOST_TOKENS:
            end = max(range(start + MOST_TOKENS // 2, start + MOST_TOKENS + 1), key=merit)
            yield ids[start:end]
            start = end
        yield ids[start:]

    def _fill(self, ids: list[int], waiting: Iterator[str]) -> Segment:
        spans = list(islice(waiting, ids.count(self.subwords.gap)))
        return Segment(self._put(ids, _placeholders(spans)), spans)

    def _put(self, ids: list[int], symbols: list[int]) -> list[int]:
        waiting = iter(symbols)
        return [next(waiting) if symbol == self.subwords.gap else symbol for symbol in ids]

    def training_pair(self, source: str, target: str, rng: Random) -> tuple[list[int], list[int]]:
        """Both sides, with a placeholder for each span that the target keeps. All slots get equal practice."""
        matched = self._shared_spans(source, target)
        if not matched and rng.random() < _PRACTICE:
            matched = _shared_names(source, target)
        symbols = _placeholders([source[start:end] for start, end in matched], rng.randrange(_SLOTS))
        reordered = sorted(zip(matched.values(), symbols, strict=True))
        sides = _plain(_gapped(source, [*matched])), _gapped(target, [found for found, _ in reordered])
        sources, targets = self.subwords.encode(sides)
        return self._put(sources, symbols), self._put(targets, [symbol for _, symbol in reordered])

    def _shared_spans(self, source: str, target: str) -> dict[Range, Range]:
        ranges, places = self.verbatim.spans(source), defaultdict[str, deque[Range]](deque)
        for start, end in self.verbatim.spans(target) if ranges else ():
            places[digits(target[start:end]) or target[start:end]].append((start, end))
        options = (((start, end), places[digits(source[start:end]) or source[start:end]]) for start, end in ranges)
        return {found: others.popleft() for found, others in options if others}


def _shared_names(source: str, target: str) -> dict[Range, Range]:
    """Few corpora have enough addresses or foreign words to learn their placeholders from; names stand in."""
    names = {found[0].lower(): found.span() for found in _WORD.finditer(target) if found[0].istitle()}
    return {found.span(): other for found in _WORD.finditer(source) if (other := names.pop(found[0].lower(), None))}
