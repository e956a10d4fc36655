"""Take out of a line all that the model should not read, and note where it was."""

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
from nat_ctc.text.verbatim import Kind

# In an annotated text, GAP stands for a span, MARK for a `Mark`, and BREAK for what parts two sentences.
# No normalised line holds any of the three.
BREAK = "\f"
_FOLDED = re.compile(f"[{''.join(TYPOGRAPHY)}]|[^\\S{GAP}{MARK}]{{2,}}|[^\\S{GAP}{MARK} ]")
_LIST_MARKER = re.compile(
    r"[ \t]*+(?:(?:[-*+•‣◦–]|#{1,6}|>+|//+|\[[ xX]\]|\(?\d{1,3}\)(?! +\d{3})|\d{1,3}\.(?= +[A-Z]))[ \t]++)++"
)
_NOTE_OR_BREAK = re.compile(rf"(?<=[a-z]{{3}}[.!?])(?:{MARK}*+{GAP})++{MARK}*+(?=$|{BREAK}| [^a-z])|{BREAK}")
_TWO_CAPITALS = re.compile(r"[^\W\d_a-z]{2}")


class Edge(Enum):
    """Where a passage in capitals starts or ends, or where a term starts. A term's end is its translation."""

    CAPITALS_START = auto()
    CAPITALS_END = auto()
    TERM_START = auto()


type Mark = Tag | Edge | str


class Edit(NamedTuple):
    """Replaces `line[start:end]` by a span, or puts a mark there. At one place, a lower `rank` comes first."""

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


def typewriter(text: str) -> str:
    """With the quotes, dashes and spaces of a typewriter, so that a model need not have seen the others."""
    return _FOLDED.sub(lambda found: TYPOGRAPHY.get(found[0], " "), text)


def flatten(marked: Marked, has_placeholders: bool) -> tuple[str, list[Edit]]:
    """The text with one character for each tag, and the edits that stand for the tags."""
    parts, edits, size = [], [], 0
    for item in marked:
        if isinstance(item, str):
            parts.append(visible(item))
        else:
            is_span = item.role == Role.WORD and has_placeholders
            parts.append(GAP if is_span else BREAK if item.role == Role.BREAK else MARK)
            edits.append(
                Edit(size, 2, size + 1, Span(size, size + 1, Kind.TAG, item.source, item) if is_span else item)
            )
        size += len(parts[-1])
    return "".join(parts), edits


def span_edits(spans: Iterable[Span]) -> Iterator[Edit]:
    """Put a placeholder for each."""
    return (Edit(span.start, 5, span.end, span) for span in spans)


def term_edits(start: int, end: int, translation: str) -> list[Edit]:
    """Mark `line[start:end]` as a term."""
    return [Edit(start, 4, start, Edge.TERM_START), Edit(end, 0, end, translation)]


def apply(line: str, edits: Iterable[Edit]) -> Annotated:
    """The edits must not overlap."""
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
    """Finds tags, list markers, spans, terms and capitals. `Segmenter` explains the arguments."""

    def __init__(self, subwords: Subwords, languages: tuple[str, str]) -> None:
        self._subwords, self.find_spans = subwords, SpanFinder(subwords, languages)
        self._has_numbered_lists = languages[0].split("_")[0] == "en"  # in German, "1. Mai" is a date

    def __call__(self, marked: Marked, placeholders: bool, hints: bool, glossary: Glossary | None) -> Annotated:
        line, edits = flatten(marked, placeholders)
        prefix = _LIST_MARKER.match(line)
        if prefix and (self._has_numbered_lists or "." not in prefix[0]):
            line = BREAK + line[prefix.end() :]
            edits = [_shifted(edit, 1 - prefix.end()) for edit in edits]
        else:
            prefix = None
        spans = self.find_spans(line) if placeholders else []
        if glossary is not None:
            terms, spans = _settle(glossary.find(line), spans)
            if placeholders and not hints:
                whole = [term for term in terms if MARK not in line[term[0] : term[1]]]  # a span cannot hold a tag
                spans += [Span(start, end, Kind.TERM, line[start:end], target) for start, end, target in whole]
                terms = sorted(set(terms).difference(whole))
            edits += [edit for term in terms for edit in term_edits(*term)]
        if _TWO_CAPITALS.search(line):
            line = self._fold_capitals(line, spans, edits, placeholders)
        found = apply(line, [*edits, *span_edits(spans)])
        found = found._replace(breaks=[prefix[0], *found.breaks]) if prefix else found
        return _with_notes_apart(found) if found.spans else found

    def _fold_capitals(self, line: str, spans: list[Span], edits: list[Edit], placeholders: bool) -> str:
        """Adds to `spans` and `edits`."""
        hidden = list(line)
        for span in spans:
            hidden[span.start : span.end] = "0" * (span.end - span.start)
        words, passages, acronyms = capitals.fold(self._subwords, "".join(hidden))
        if placeholders:
            spans += [Span(start, end, Kind.NAME, line[start:end], line[start:end]) for start, end in acronyms]
        for start, end in passages:
            edits += Edit(start, 3, start, Edge.CAPITALS_START), Edit(end, 1, end, Edge.CAPITALS_END)
        letters = list(line)
        for start, word in words:
            letters[start : start + len(word)] = word
        return "".join(letters)


def _with_notes_apart(annotated: Annotated) -> Annotated:
    """A footnote's mark after a stop, as in "It works.[1] Try it", belongs to neither sentence."""
    old, breaks = iter(annotated.breaks), list[Tag | str]()

    def replace(found: re.Match[str]) -> str:
        breaks.extend([next(old)] if found[0] == BREAK else ["", ""])
        return BREAK if found[0] == BREAK else BREAK + found[0] + BREAK

    return annotated._replace(text=_NOTE_OR_BREAK.sub(replace, annotated.text), breaks=breaks)


def _shifted(edit: Edit, by: int) -> Edit:
    start, rank, end, value = edit
    moved = value._replace(start=start + by, end=end + by) if isinstance(value, Span) else value
    return Edit(start + by, rank, end + by, moved)


def _settle(
    terms: Sequence[tuple[int, int, str]], spans: Sequence[Span]
) -> tuple[list[tuple[int, int, str]], list[Span]]:
    """A term takes the place of the spans inside it, as "Windows 11" does. Inside a span, such as a URL, it is none."""
    inside = {at for span in spans for at in range(span.start + 1, span.end)}
    kept = [term for term in terms if term[0] not in inside and term[1] not in inside]
    covered = {at for start, end, _ in kept for at in range(start, end)}
    return kept, [span for span in spans if span.start not in covered]
