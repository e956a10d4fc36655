"""Remove from a line everything that the model should not read, and record where it was."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from nat_ctc.text import capitals
from nat_ctc.text.glossary import Glossary
from nat_ctc.text.lines import visible
from nat_ctc.text.markup import MARK, Marked, Role, Tag
from nat_ctc.text.spans import TYPOGRAPHY, Span, SpanFinder, set_apart
from nat_ctc.text.subwords import GAP, Subwords
from nat_ctc.text.units import Unit, fuse
from nat_ctc.text.verbatim import Kind

# In an annotated text, the character GAP stands for a span, MARK for a `Mark`, and BREAK for a sentence boundary. None
# of the three can occur in a normalised line.
BREAK = "\f"
_FANCY_PUNCTUATION = re.compile(f"[{''.join(TYPOGRAPHY)}]|[^\\S{GAP}{MARK}]{{2,}}|[^\\S{GAP}{MARK} ]")
_LIST_MARKER = re.compile(
    r"[ \t]*+(?:(?:[-*+•‣◦–]|#{1,6}|>+|//+|\[[ xX]\]|\(?\d{1,3}\)(?! +\d{3})|\d{1,3}\.(?= +[A-Z]))[ \t]++)++"
)
_FOOTNOTE_OR_BREAK = re.compile(
    rf"(?:(?<=[a-z]{{3}}[.!?])|(?<={GAP}[.!?])(?={MARK}))(?:{MARK}*+{GAP})++{MARK}*+(?=$|{BREAK}| [^a-z])|{BREAK}"
)
_TWO_CAPITALS = re.compile(r"[^\W\d_a-z]{2}")


class Edge(Enum):
    """The start or the end of an ALL-CAPS passage, or the start of a glossary term."""

    CAPITALS_START = auto()
    CAPITALS_END = auto()
    TERM_START = auto()


# A position that is tracked through translation. A string marks the end of a glossary term, and is its translation.
type Mark = Tag | Edge | str


class Edit(NamedTuple):
    """Replaces `line[start:end]` by a span or a mark. Edits with the same `start` are applied in order of `rank`."""

    start: int
    rank: int
    end: int
    value: Span | Mark


class Annotated(NamedTuple):
    """A text, and what each of its GAPs, MARKs and BREAKs stands for."""

    text: str
    spans: list[Span]
    marks: list[Mark]
    breaks: list[Tag | str]


def ascii_punctuation(text: str) -> str:
    """Replace curly quotes, dashes and unusual spaces by their ASCII forms, which the model has seen in training."""
    return _FANCY_PUNCTUATION.sub(lambda found: TYPOGRAPHY.get(found[0], " "), text)


def flatten(marked: Marked, has_placeholders: bool) -> tuple[str, list[Edit]]:
    """The text with one marker character in place of each tag, and an edit for each tag."""
    parts, edits, size = [], [], 0
    for item in marked:
        if isinstance(item, str):
            parts.append(visible(item))
        else:
            is_span = item.role == Role.WORD and has_placeholders
            parts.append(GAP if is_span else BREAK if item.role == Role.BREAK else MARK)
            kind = Kind.NUMBER if isinstance(item, Unit) and item.is_number else Kind.TAG
            edits.append(Edit(size, 2, size + 1, Span(size, size + 1, kind, item.source, item) if is_span else item))
        size += len(parts[-1])
    return "".join(parts), edits


def span_edits(spans: Iterable[Span]) -> Iterator[Edit]:
    """The edits that replace each span by a placeholder."""
    return (Edit(span.start, 5, span.end, span) for span in spans)


def term_edits(start: int, end: int, translation: str) -> list[Edit]:
    """Mark `line[start:end]` as a term."""
    return [Edit(start, 4, start, Edge.TERM_START), Edit(end, 0, end, translation)]


def apply(line: str, edits: Iterable[Edit]) -> Annotated:
    """Apply the edits, which must not overlap, and collect their spans, marks and breaks."""
    found, parts, done = Annotated("", [], [], []), [], 0
    for start, _, end, value in sorted(edits, key=lambda edit: edit[:2]):
        parts.append(line[done:start])
        if isinstance(value, Span):
            span, text = set_apart(line, value)
            found.spans.append(span)
        elif isinstance(value, Tag) and value.role == Role.BREAK:
            text = BREAK
            found.breaks.append(value)
        else:
            text = MARK
            found.marks.append(value)
        parts.append(text)
        done = end
    return found._replace(text="".join(parts) + line[done:])


class Annotator:
    """Finds a line's tags, list markers, spans, glossary terms and ALL-CAPS passages.

    See `Segmenter` for the options.
    """

    def __init__(self, subwords: Subwords, languages: tuple[str, str]) -> None:
        self._subwords, self._languages, self.find_spans = subwords, languages, SpanFinder(subwords, languages)
        self._has_numbered_lists = languages[0].split("_")[0] == "en"  # in German, "1. Mai" is a date

    def __call__(self, marked: Marked, placeholders: bool, hints: bool, glossary: Glossary | None) -> Annotated:
        line, edits = flatten(fuse(marked, self._languages) if placeholders and marked[1:] else marked, placeholders)
        prefix = _LIST_MARKER.match(line)
        if prefix and (self._has_numbered_lists or "." not in prefix[0]):
            line = BREAK + line[prefix.end() :]
            edits = [_shifted(edit, 1 - prefix.end()) for edit in edits]
        else:
            prefix = None
        spans = self.find_spans(line) if placeholders else []
        if glossary is not None:
            terms, spans = _resolve_overlaps(glossary.find(line), spans)
            if placeholders and not hints:
                whole = [term for term in terms if MARK not in line[term[0] : term[1]]]  # a span cannot hold a tag
                spans += [Span(start, end, Kind.TERM, line[start:end], target) for start, end, target in whole]
                terms = sorted(set(terms).difference(whole))
            edits += [edit for term in terms for edit in term_edits(*term)]
        if _TWO_CAPITALS.search(line):
            line = self._truecase(line, spans, edits, placeholders)
        found = apply(line, [*edits, *span_edits(spans)])
        found = found._replace(breaks=[prefix[0], *found.breaks]) if prefix else found
        return _split_off_footnotes(found) if found.spans else found

    def _truecase(self, line: str, spans: list[Span], edits: list[Edit], placeholders: bool) -> str:
        """Return the line with its ALL-CAPS words truecased.

        Appends acronyms to `spans`, and passage marks to `edits`.
        """
        hidden = list(line)
        for span in spans:
            hidden[span.start : span.end] = "0" * (span.end - span.start)
        words, passages, acronyms = capitals.truecase(self._subwords, "".join(hidden))
        if placeholders:
            spans += [Span(start, end, Kind.NAME, line[start:end], line[start:end]) for start, end in acronyms]
        for start, end in passages:
            edits += Edit(start, 3, start, Edge.CAPITALS_START), Edit(end, 1, end, Edge.CAPITALS_END)
        letters = list(line)
        for start, word in words:
            letters[start : start + len(word)] = word
        return "".join(letters)


def _split_off_footnotes(annotated: Annotated) -> Annotated:
    """Put breaks around a footnote marker after a full stop, as in "It works.[1] Try it". It is in neither sentence."""
    old, breaks = iter(annotated.breaks), list[Tag | str]()

    def replace(found: re.Match[str]) -> str:
        breaks.extend([next(old)] if found[0] == BREAK else ["", ""])
        return BREAK if found[0] == BREAK else BREAK + found[0] + BREAK

    return annotated._replace(text=_FOOTNOTE_OR_BREAK.sub(replace, annotated.text), breaks=breaks)


def _shifted(edit: Edit, by: int) -> Edit:
    start, rank, end, value = edit
    moved = value._replace(start=start + by, end=end + by) if isinstance(value, Span) else value
    return Edit(start + by, rank, end + by, moved)


def _resolve_overlaps(
    terms: Sequence[tuple[int, int, str]], spans: Sequence[Span]
) -> tuple[list[tuple[int, int, str]], list[Span]]:
    """Drop the spans inside a term, such as the 11 of "Windows 11", and the terms inside a span, such as a URL."""
    inside = {at for span in spans for at in range(span.start + 1, span.end)}
    kept = [term for term in terms if term[0] not in inside and term[1] not in inside]
    covered = {at for start, end, _ in kept for at in range(start, end)}
    return kept, [span for span in spans if span.start not in covered]
