"""Decide which parts of a line the model sees as placeholders, and what each becomes in the translation."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nat_ctc.text import capitals, notation
from nat_ctc.text.markup import MARK, Tag
from nat_ctc.text.subwords import GAP, Subwords
from nat_ctc.text.verbatim import Kind, Verbatim

TYPOGRAPHY = dict.fromkeys("‘’‚´", "'") | dict.fromkeys("“”„", '"') | dict.fromkeys("‐‑–—", "-") | {"…": "..."}
_UNNAMED_FIELD = re.compile(r"%[-+#'\d.*]*+(?:<PRI|(?:hh|ll|[hlzLjt])?[A-Za-z@](?![A-Za-z_]))|\{(?:[!:][^{}]*)?\}")
# A field that stands for a number. The model reads it as one, and so does not write "%d-Dateien" for "%d files".
_COUNT_FIELD = re.compile(
    r"%(?:\d+\$|\([\w.]+\))?[-+#'\d.*]*+(?:hh|ll|[hlzLjt])?[diuf]|[%$]?\{\{? ?(?:n|num|number|count|total) ?\}\}?"
)
_CAPITALISED_WORD_BEFORE = re.compile(r"(?<!\w)[A-Z][a-z]+ $")
_YEAR = re.compile(r"(?:19|20)\d\d")
_MAX_TAGS_BETWEEN = 4  # between a span and a word that it touches
_NUMERIC = Kind.NUMBER, Kind.DATE


class Span(NamedTuple):
    """A part of a line that gets a placeholder. `source` is `line[start:end]`, and `text` is what the translation gets.

    `ordered` spans, such as positional format fields, keep their order.
    """

    start: int
    end: int
    kind: Kind
    source: str
    text: str | Tag
    ordered: bool = False
    joins_left: bool = False  # it touches the word before it; the model's input has a space there
    joins_right: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.kind in _NUMERIC


class SpanFinder:
    """Finds the spans of a line. Which letters count as foreign depends on the model's `subwords`."""

    def __init__(self, subwords: Subwords, languages: tuple[str, str]) -> None:
        self._subwords, self._languages = subwords, languages
        self._is_english, self._target = languages[0].split("_")[0] == "en", languages[1]
        self._verbatim = Verbatim([*subwords.spellings, *TYPOGRAPHY])

    def __call__(self, line: str) -> list[Span]:
        """The line's spans, in order.

        Adjacent spans are merged, as are the digit groups of a card or telephone number.
        """
        groups: list[list[Span]] = []
        for span in self._parts(line):
            if span.kind == Kind.NAME:
                span = self._extend_name(line, span, groups[-1][-1].end if groups else 0)
            if groups and _belong_together(line, groups[-1][-1], span):
                groups[-1].append(span)
            else:
                groups.append([span])
        return [group[0] if len(group) == 1 else _merged(line, group) for group in groups]

    def _parts(self, line: str) -> Iterator[Span]:
        done = 0
        for start, end, kind in self._verbatim.find(line):
            text = line[start:end]
            if start < done:  # a part of the last time of day
                continue
            if kind == Kind.NUMBER and self._is_english and (time := notation.english_time(line, start, self._target)):
                done, text = time
                yield Span(start, done, kind, line[start:done], text)
            elif kind == Kind.NUMBER:
                yield Span(start, end, kind, text, notation.number(line, start, end, self._languages))
            elif kind != Kind.DATE:
                is_ordered = (
                    text in "[]{}<>" if kind == Kind.SIGN else kind == Kind.FIELD and _UNNAMED_FIELD.match(text)
                )
                is_count = kind == Kind.FIELD and _COUNT_FIELD.fullmatch(text)
                yield Span(start, end, Kind.NUMBER if is_count else kind, text, text, bool(is_ordered))
            elif self._is_english and (date := notation.english_date(text, self._target)):
                yield Span(start, end, kind, text, date)
            else:
                for figures in re.compile(r"\d+").finditer(line, start, end):
                    yield Span(*figures.span(), Kind.NUMBER, figures[0], figures[0])

    def _extend_name(self, line: str, name: Span, free_from: int) -> Span:
        """Extend a name over an unknown capitalised word before it, as in "Acme CloudSync"."""
        word = _CAPITALISED_WORD_BEFORE.search(line, max(name.start - 30, free_from), name.start)
        if word is None or capitals.is_known(self._subwords, word[0][:-1]):
            return name
        return name._replace(start=word.start(), source=word[0] + name.source, text=word[0] + name.source)


def _belong_together(line: str, first: Span, second: Span) -> bool:
    between = line[first.end : min(second.start, first.end + 3)]
    if not between:
        return True
    if between not in (" ", ", ") or second.kind != Kind.NUMBER or first.kind not in (Kind.NUMBER, Kind.CODE):
        return False
    # "In 2010 500 people came" and "at 10, 20 people left" have two numbers, each in its own role.
    after = line[second.end : second.end + 6]
    if between == ", ":
        return bool(re.match(r", \d|,? (?:and|or) |[.)]|$", after))
    return not (_YEAR.fullmatch(line, first.start, first.end) and re.match(r" [^\d]", after))


def _merged(line: str, group: list[Span]) -> Span:
    ends = [group[0].start, *(span.end for span in group)]
    text = "".join([f"{line[end : span.start]}{span.text}" for end, span in zip(ends, group, strict=False)])
    kinds = {span.kind for span in group} - {Kind.SIGN} or {Kind.SIGN}
    kind = kinds.pop() if len(kinds) == 1 else Kind.CODE
    return Span(ends[0], ends[-1], kind, line[ends[0] : ends[-1]], text, any(span.ordered for span in group))


def set_apart(line: str, span: Span) -> tuple[Span, str]:
    """The span with `joins_left` and `joins_right` set, and the text that replaces it in the model's input.

    That text is GAP, with a space on each side that touches a word, so that the word is tokenised as usual.
    """
    left = line[max(span.start - _MAX_TAGS_BETWEEN, 0) : span.start].rstrip(MARK)[-1:]
    right = line[span.end : span.end + 2]
    if left.isalpha():  # as in H<sub>2</sub>O
        right = line[span.end : span.end + _MAX_TAGS_BETWEEN].lstrip(MARK)[:2]
    # Add no space in scripts without case, which do not use spaces, or before the "s" of "1990s".
    is_left, is_right = (side.lower() != side.upper() for side in (left, right[:1]))
    is_right &= not (span.is_numeric and re.fullmatch(r"s\W?", right))
    joins_right = is_right and (is_left or not span.is_numeric)
    joined = span._replace(joins_left=is_left, joins_right=joins_right) if is_left or is_right else span
    return joined, " " * is_left + GAP + " " * is_right
