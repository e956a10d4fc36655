"""Turn the translations of a line's segments into translations of the line."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nat_ctc.text.alignment import Embedding, align
from nat_ctc.text.lines import one_line, visible
from nat_ctc.text.markup import Marked, Tag, merged
from nat_ctc.text.placement import place
from nat_ctc.text.restoring import INSERTED, RESERVED, Piece, has_words, is_wordless, restore
from nat_ctc.text.segments import Padding, Segment, Segmenter
from nat_ctc.text.subwords import HINT_MARKS
from nat_ctc.text.units import Unit
from nat_ctc.text.words import capitalise, enforce_terms, to_words


class Translation(NamedTuple):
    """One segment's translation. `confidences` has each token's log probability, and `sources` its source position."""

    tokens: Sequence[int]
    score: float
    confidences: Sequence[float]
    sources: Sequence[int] | None = None


class Token(NamedTuple):
    """A piece of a line's translation. `source` indexes the tokens of all segments, and is None for inserted text."""

    text: str | Tag
    confidence: float
    source: int | None


class Joined(NamedTuple):
    """A line's translation."""

    tokens: list[Token]
    score: float

    @property
    def marked(self) -> Marked:
        return merged(token.text for token in self.tokens)

    @property
    def text(self) -> str:
        return "".join([token.text if isinstance(token.text, str) else token.text.source for token in self.tokens])


def copy_of(segment: Segment) -> Translation:
    """A segment as its own translation, without its hints."""
    positions, is_hint = [], False
    for position, symbol in enumerate(segment.ids):
        is_hint = symbol == HINT_MARKS[1] or (is_hint and symbol != HINT_MARKS[2])
        if not is_hint:
            positions.append(position)
    return Translation([segment.ids[position] for position in positions], 0.0, [0.0] * len(positions), positions)


def is_plain(segmenter: Segmenter, segments: Sequence[Segment], tokens: Sequence[int]) -> bool:
    """Whether the line's translation is just the decoded `tokens`: it has one segment, and nothing to restore."""
    segment, subwords = segments[0], segmenter.subwords
    is_bare = len(segments) == 1 and not (segment.spans or segment.before or segment.needs_alignment)
    return is_bare and RESERVED.isdisjoint(tokens) and has_words(subwords, tokens) and has_words(subwords, segment.ids)


def join(
    segmenter: Segmenter,
    segments: Sequence[Segment],
    found: Sequence[Sequence[Translation]],
    vectors: Embedding | None = None,
    nbest: int = 1,
    length_penalty: float = 1.0,
    aligned: bool = False,
) -> list[Joined]:
    """The line's `nbest` translations, from each segment's translations in `found`, best first.

    Each alternative differs from the best in exactly one segment. A score is a log probability divided by `(tokens + 1)
    ** length_penalty`. A token's source is the position of its frame or, if `aligned`, of the token that it translates.
    """
    found = [_usable(segmenter, *each) for each in zip(segments, found, strict=True)]
    best = [options[0] for options in found]

    def total(translation: Translation) -> float:
        return translation.score * (len(translation.tokens) + 1) ** length_penalty

    changes = [(at, option) for at, options in enumerate(found) for option in options[1:]]
    if len(segments) > 1:
        changes.sort(key=lambda change: total(best[change[0]]) - total(change[1]))
    joined = []
    for parts in [best, *([*best[:at], option, *best[at + 1 :]] for at, option in changes[: nbest - 1])]:
        score = sum(map(total, parts)) / sum(len(part.tokens) + 1 for part in parts) ** length_penalty
        joined.append(Joined(_concatenate(segmenter, segments, parts, vectors, aligned), score))
    return [joined[0], *sorted(joined[1:], key=lambda translation: -translation.score)]


def _usable(segmenter: Segmenter, segment: Segment, options: Sequence[Translation]) -> Sequence[Translation]:
    """Drop the options that have no words although the source has some. If none is left, copy the source."""
    if is_wordless(segmenter, segment):
        return [copy_of(segment)]
    if has_words(subwords := segmenter.subwords, segment.ids):
        worded = [option for option in options if has_words(subwords, option.tokens)]
    else:  # a model without placeholders also reads numbers and signs
        worded = [option for option in options if subwords.decode(option.tokens)]
    return worded or [copy_of(segment)._replace(score=options[0].score)]


def _concatenate(
    segmenter: Segmenter,
    segments: Sequence[Segment],
    parts: list[Translation],
    vectors: Embedding | None,
    aligned: bool,
) -> list[Token]:
    tokens, offset = list[Token](), 0
    for segment, part in zip(segments, parts, strict=True):
        pieces, sources = _render(segmenter, segment, part, vectors, aligned)
        if segment.before is not None:
            tokens += [Token(item, 0.0, None) for item in segment.before]
        elif tokens and pieces:
            tokens.append(Token(" ", 0.0, None))
        for text, index, position in pieces:
            source = position if position is not None or index == INSERTED or sources is None else sources[index]
            confidence = 0.0 if index == INSERTED else part.confidences[index]
            for item in text.parts if isinstance(text, Unit) else [text]:
                tokens.append(Token(item, confidence, None if source is None else offset + source))
        offset += len(segment.ids)
    return _padded(tokens, segments[0].padding) if segments[0].padding else tokens


def _padded(tokens: list[Token], padding: Mapping[Tag, Padding]) -> list[Token]:
    """Restore the spaces around tags without text, as in "dog[^1] is". `place` puts such tags just before a word."""
    result, at = list[Token](), 0
    while at < len(tokens):
        size, before, after = padding.get(tokens[at].text, (1, False, False))  # type: ignore[arg-type]
        row, following = tokens[at : at + size], tokens[at + size : at + size + 1]
        is_whole = row[0].text in padding and all(isinstance(token.text, Tag) for token in row)
        if not is_whole:
            row = row[:1]
        elif result and result[-1].text == " " and following and not str(following[0].text).isspace():
            if not before:
                row.append(result.pop())
            elif after:
                row.append(Token(" ", 0.0, None))
        result += row
        at += size if is_whole else 1
    return result


def _render(
    segmenter: Segmenter, segment: Segment, part: Translation, vectors: Embedding | None, aligned: bool
) -> tuple[list[Piece], Sequence[int] | None]:
    """The pieces of one segment's translation, and the source of each of the model's tokens."""
    subwords, sources = segmenter.subwords, part.sources
    pieces = _trimmed(restore(subwords, segment, part.tokens))
    is_marked = segment.needs_alignment or any(isinstance(span.text, Tag) for span in segment.spans)
    if not (is_marked or (aligned and pieces)):
        return pieces, sources
    alignment = align(segment.ids, part.tokens, sources, pieces, vectors)
    if aligned:
        by_token = dict(zip((piece.token for piece in pieces), alignment.argmax(1).tolist(), strict=True))
        sources = [by_token.get(index, 0) for index in range(len(part.tokens))]
    if is_marked:
        words = to_words(pieces, alignment)
        if words:
            enforce_terms(words, segment.terms)
            capitalise(words, segment, [symbol in subwords.lettered for symbol in segment.ids])
        pieces = place(words, segment.tags, len(segment.ids))
    return pieces, sources


def _trimmed(pieces: list[Piece]) -> list[Piece]:
    """Strip white space from both ends, and replace line-breaking characters by spaces."""
    if not "".join([piece.text for piece in pieces if isinstance(piece.text, str)]).isprintable():
        pieces = [p._replace(text=one_line(p.text)) if isinstance(p.text, str) else p for p in pieces]
    for end, strip in (0, str.lstrip), (-1, str.rstrip):
        while pieces and isinstance(text := pieces[end].text, str):
            if strip(text):
                pieces[end] = Piece(strip(text), *pieces[end][1:])
                break
            del pieces[end]
    return pieces


def word_links(segmenter: Segmenter, line: str, segments: Sequence[Segment], joined: Joined) -> list[tuple[int, int]]:
    """Word alignment links (source word, target word), as indices into the space-separated words of each side."""
    source_words, links, number, last = _source_words(segmenter, line, segments), set[tuple[int, int]](), -1, " "
    for token in joined.tokens:
        text = token.text if isinstance(token.text, str) else token.text.source
        started = len(f"{last}{text}".split()) - (not last.isspace())
        if token.source is not None and text.strip():
            own = range(number + (last.isspace() or text[0].isspace()), number + started + 1)
            links.update((source_words[min(token.source, len(source_words) - 1)], word) for word in own)
        number, last = number + started, text[-1:] or last
    return sorted(links)


def _source_words(segmenter: Segmenter, line: str, segments: Sequence[Segment]) -> list[int]:
    """For each token of the segments, the index of its word in `line`, found by searching from left to right."""
    line, numbers, offset, number = visible(line).strip(), [], 0, 0

    def skip(text: str | Tag) -> int:
        nonlocal offset, number
        wanted = (text if isinstance(text, str) else text.source).strip().lower()
        if not wanted or (at := line[offset : offset + len(wanted) + 8].lower().find(wanted)) < 0:
            return number
        first = number = number + len(f"x{line[offset : offset + at + 1]}".split()) - 1
        number += len(wanted.split()) - 1
        offset += at + len(wanted)
        return first

    for segment in segments:
        spans, tags, own = iter(segment.spans), list(segment.tags)[::-1], set(copy_of(segment).sources or ())
        for item in segment.before or ():
            skip(item)
        for position, (symbol, text) in enumerate(zip(segment.ids, segmenter.subwords.spell(segment.ids), strict=True)):
            while tags and tags[-1][0] <= position:
                skip(tags.pop()[1])
            if symbol in RESERVED and symbol not in HINT_MARKS:
                text = next(spans).source
            numbers.append(skip(text if position in own else ""))
        for _, tag in reversed(tags):
            skip(tag)
    return numbers
