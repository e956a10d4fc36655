"""Turn a line into the model's input: one segment per sentence, with placeholders for spans and without tags."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from math import ceil
from operator import itemgetter
from typing import NamedTuple

from nat_ctc.text.annotation import BREAK, Annotated, Annotator, Edge, Mark, ascii_punctuation
from nat_ctc.text.glossary import Glossary
from nat_ctc.text.lines import visible
from nat_ctc.text.markup import MARK, Marked, Role, Tag, parse, unescape_in_words
from nat_ctc.text.sentences import sentence_ranges
from nat_ctc.text.spans import Span
from nat_ctc.text.subwords import GAP, HINT_MARKS, PLACEHOLDERS, Subwords
from nat_ctc.text.verbatim import MAY_HAVE_SPAN

MOST_TOKENS = 128  # in a segment
SLOTS = len(PLACEHOLDERS) // 2  # the number of placeholder symbols for numbers, and for other spans
_MAY_HAVE_MARKUP = re.compile(r"[<*_~`\[|\t]")
_SPACE = rf"[^\S{GAP}{MARK}]"
_LEADING = re.compile(rf"(?:{MARK}*+(?:{_SPACE}|$))*+")
_TRAILING = re.compile(rf"(?:{MARK}*+{_SPACE})*+")  # for the reversed text

type Placed[T] = list[tuple[float, T]]  # items with their positions in tokens: 2.5 is the middle of the third token


class Passage(NamedTuple):
    """The tokens from `start` to `end`. If they are a term, it has a `translation`."""

    start: float
    end: float
    translation: str = ""


class Padding(NamedTuple):
    """Describes adjacent tags with no text, such as an image: their number, and the source's spaces around them."""

    tags: int
    before: bool
    after: bool


class Segment(NamedTuple):
    """One input to the model: subword ids, the span of each placeholder, and the markup to restore afterwards."""

    ids: list[int]
    spans: Sequence[Span] = ()
    before: Marked | None = None  # what separates it from the previous segment; None means one space
    tags: Sequence[tuple[float, Tag]] = ()
    capitals: Sequence[Passage] = ()
    terms: Sequence[Passage] = ()
    # For the whole line, stored in its first segment; keyed by each sequence's first tag.
    padding: Mapping[Tag, Padding] | None = None

    @property
    def needs_alignment(self) -> bool:
        return bool(self.tags or self.capitals or self.terms)


def placeholders_for(spans: Iterable[Span], first: int = 0) -> list[int]:
    """The placeholder symbol of each span. Numbers cycle through their slots, and other spans through theirs."""
    used, symbols = [first, first], []
    for span in spans:
        kind = not span.is_numeric
        symbols.append(PLACEHOLDERS[kind * SLOTS + used[kind] % SLOTS])
        used[kind] += 1
    return symbols


def without_marks(text: str, marks: Iterator[Mark]) -> tuple[str, Placed[Mark]]:
    """Remove the MARK characters from `text`. Also returns each mark with its offset in the result."""
    if MARK not in text:
        return text, []
    parts = re.sub(f"(?<= )({MARK}[{MARK} ]*)", lambda found: found[0].replace(" ", ""), text).split(MARK)
    return "".join(parts), [(offset, next(marks)) for offset in accumulate(map(len, parts[:-1]))]


def _padding(annotated: Annotated) -> dict[Tag, Padding]:
    text, marks, found = annotated.text, iter(annotated.marks), {}
    for row in re.finditer(f"{MARK}+", text):
        tags = [mark for mark in islice(marks, len(row[0])) if isinstance(mark, Tag)]
        depths = list(accumulate((tag.role == Role.OPEN) - (tag.role == Role.CLOSE) for tag in tags))
        if tags and min(depths) == depths[-1] == 0:
            found[tags[0]] = Padding(len(tags), text.endswith(" ", 0, row.start()), text.startswith(" ", row.end()))
    return found


class Segmenter:
    """Splits lines into segments. `placeholders` and `hints` say whether the model was trained with each of those."""

    def __init__(
        self,
        subwords: Subwords,
        languages: tuple[str, str],
        placeholders: bool,
        hints: bool = False,
        glossary: Glossary | None = None,
    ) -> None:
        self.subwords, self.languages, self.annotator = subwords, languages, Annotator(subwords, languages)
        self.placeholders, self.hints, self.glossary = placeholders, hints, glossary

    def split(self, lines: Iterable[str | Marked]) -> list[list[Segment]]:
        """The segments of each line; at least one. Inline markup in a plain string is recognised as markup."""
        return list(map(self._split, lines))

    def _split(self, line: str | Marked) -> list[Segment]:
        if isinstance(line, str):
            line = line.rstrip()
            if self.glossary is None and not line.startswith((" ", "-", "–")) and not MAY_HAVE_SPAN.search(line):
                return self._segments(ascii_punctuation(line) if self.placeholders else line, iter(()), iter(()))
            line = parse(visible(line)) if _MAY_HAVE_MARKUP.search(line) else [line]
            line = [unescape_in_words(item) if isinstance(item, str) and "&" in item else item for item in line]
        annotated = self.annotator(line, self.placeholders, self.hints, self.glossary)
        segments = self._chunks(annotated)
        if annotated.marks and (padding := _padding(annotated)):
            segments[0] = segments[0]._replace(padding=padding)
        return segments

    def _chunks(self, annotated: Annotated) -> list[Segment]:
        """Segment the text between breaks. White space around a break, and at either end, is preserved in `before`."""
        spans, marks, breaks = iter(annotated.spans), iter(annotated.marks), iter(annotated.breaks)
        segments, before = list[Segment](), list[str | Tag]()

        def keep(space: str) -> None:
            kept = (next(marks) if part == MARK else part for part in re.split(f"({MARK})", space) if part)
            before.extend(item for item in kept if not isinstance(item, Edge))

        for number, chunk in enumerate(annotated.text.split(BREAK)):
            if number:
                before.append(next(breaks))
            start = _LEADING.match(chunk).end()  # type: ignore[union-attr]
            end = len(chunk) - _TRAILING.match(chunk[: start - 1 if start else None : -1]).end()  # type: ignore[union-attr]
            if start:
                keep(chunk[:start])
            if start < end:
                first, *rest = self._segments(
                    ascii_punctuation(chunk[start:end]) if self.placeholders else chunk[start:end], spans, marks
                )
                segments += [first._replace(before=before) if before else first, *rest]
                before = []
            if end < len(chunk):
                keep(chunk[end:])
        return [*segments, Segment([], before=before or None)] if before or not segments else segments

    def _segments(self, text: str, spans: Iterator[Span], marks: Iterator[Mark]) -> list[Segment]:
        text, placed = without_marks(text, marks)
        segments, first, in_capitals, has_spans = [], 0, False, GAP in text
        for start, end in sentence_ranges(text, self.languages[0]):
            last = bisect_right(placed, end, first, key=itemgetter(0)) if end < len(text) else len(placed)
            ids, own = self.encode(text[start:end], [(at - start, mark) for at, mark in placed[first:last]])
            first, offset = last, 0
            for part in self._cut(ids):
                found = list(islice(spans, part.count(self.subwords.gap))) if has_spans else ()
                segment = Segment(self.fill(part, placeholders_for(found)) if found else part, found)
                if own or in_capitals:
                    count = bisect_right(own, offset + len(part), key=itemgetter(0))
                    segment, in_capitals = _with_marks(
                        segment, [(at - offset, m) for at, m in own[:count]], in_capitals
                    )
                    own = own[count:]
                segments.append(segment)
                offset += len(part)
        return segments

    def encode(self, sentence: str, marks: Placed[Mark]) -> tuple[list[int], Placed[Mark]]:
        """Encode a sentence, with a hint after each term if the model takes hints.

        Also returns the marks, with their character offsets converted to token positions.
        """
        [ids] = self.subwords.encode([sentence], threads=1)
        if not marks:
            return ids, marks
        texts = self.subwords.spell(ids)
        # -1 for the space that SentencePiece adds at the start.
        ends = list(accumulate(map(len, texts), initial=-1))[1:]
        result, placed, done = list[int](), list[tuple[float, Mark]](), 0
        for offset, mark in marks:
            position: float = 0 if offset <= 0 else len(ids)
            if 0 < offset < len(sentence):
                at = bisect_left(ends, offset)
                letters = len(texts[at].lstrip(" "))  # a space belongs to the word after it
                position = at + max(1 - (ends[at] - offset) / letters, 0) if letters else at
            if self.hints and mark is Edge.TERM_START:
                placed.append((len(result) + max(int(position) - done, 0), mark))
                result += [*ids[done : int(position)], HINT_MARKS[0]]
                done = max(int(position), done)
                continue
            if self.hints and isinstance(mark, str):
                result += [*ids[done : (done := max(ceil(position), done))], HINT_MARKS[1]]
                result += [*self.subwords.encode([mark])[0], HINT_MARKS[2]]
            placed.append((len(result) + max(position - done, 0), mark))
        return result + ids[done:], placed

    def fill(self, ids: list[int], symbols: Iterable[int]) -> list[int]:
        """Replace each GAP piece in `ids` by the next of `symbols`."""
        waiting = iter(symbols)
        return [next(waiting) if symbol == self.subwords.gap else symbol for symbol in ids]

    def _cut(self, ids: list[int]) -> Iterator[list[int]]:
        """Split an overlong sentence after a clause if possible, else between words, and never inside a character."""
        spellings, start = self.subwords.spellings, 0

        def cut_score(at: int) -> tuple[int, bool, int]:
            ends_clause = spellings[ids[at - 1]] in (",", ";", ":", "、", "，")
            return ends_clause + spellings[ids[at]].startswith(" "), self.subwords.starts_character(ids[at]), at

        while len(ids) - start > MOST_TOKENS:
            end = max(range(start + MOST_TOKENS // 2, start + MOST_TOKENS + 1), key=cut_score)
            yield ids[start:end]
            start = end
        yield ids[start:]


def _with_marks(segment: Segment, marks: Placed[Mark], in_capitals: bool) -> tuple[Segment, bool]:
    """Sort `marks` into the segment's tags, capitals and terms.

    An ALL-CAPS passage may span segments. `in_capitals` says whether one is open at the start, and the returned flag
    says whether one is open at the end.
    """
    tags, capitals, terms, capitals_start, term_start = [], [], [], 0.0, 0.0
    for position, mark in marks:
        if isinstance(mark, Tag):
            tags.append((position, mark))
        elif isinstance(mark, str):
            terms.append(Passage(term_start, position, mark))
        elif mark is Edge.TERM_START:
            term_start = position
        elif in_capitals := mark is Edge.CAPITALS_START:
            capitals_start = position
        else:
            capitals.append(Passage(capitals_start, position))
    if in_capitals:
        capitals.append(Passage(capitals_start, len(segment.ids)))
    return segment._replace(tags=tags, capitals=capitals, terms=terms), in_capitals
