"""Give training pairs the placeholders and glossary hints that the model will see when it translates."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from random import Random

from nat_ctc.text.annotation import Edit, apply, ascii_punctuation, flatten, span_edits, term_edits
from nat_ctc.text.glossary import inflection_pattern
from nat_ctc.text.lexicon import WORD, Lexicon
from nat_ctc.text.markup import Role, Tag, parse
from nat_ctc.text.notation import digits
from nat_ctc.text.segments import SLOTS, Segmenter, placeholders_for, without_marks
from nat_ctc.text.spans import Span
from nat_ctc.text.subwords import GAP
from nat_ctc.text.verbatim import MAY_HAVE_SPAN, Kind

_NAME_PLACEHOLDER_RATE = 1 / 8  # the share of pairs in which names on both sides get placeholders too
# The share of hints that are swapped for another word, in the target too. This teaches the model to copy its hints.
_SUBSTITUTION_RATE = 1 / 3
_PHRASE_RATE = 1 / 3  # the share of hints that extend to the next word, where possible
_MAX_HINTS, _WORDS_PER_HINT = 3, 6


def _strip_tags(line: str) -> str:
    """Remove tags, which the model never sees. A tag that stands for a word becomes `{}`, and so gets a placeholder."""
    if not re.search(r"[<*_~`\[]", line):
        return flatten([line], False)[0]
    texts = {Role.WORD: "{}", Role.BREAK: " "}
    parts = (texts.get(item.role, "") if isinstance(item, Tag) else item for item in parse(line))
    return re.sub(" {2,}", " ", flatten(["".join(parts)], False)[0]).strip()


def _shared_spans(segmenter: Segmenter, source: str, target: str) -> dict[Span, Span]:
    """Map each span of the source that also occurs in the target to its span there."""
    find, places, shared = segmenter.annotator.find_spans, defaultdict[str, deque[Span]](deque), {}
    spans = find(source) if MAY_HAVE_SPAN.search(source) else []
    for other in find(target) if spans else ():
        places[digits(other.source) or other.source].append(other)
    taken = bytearray(len(target))
    for span in sorted(spans, key=lambda span: span.kind != Kind.DATE):  # match dates first, before the numbers in them
        text, others = str(span.text), places[digits(str(span.text)) or span.source]
        while others and any(taken[others[0].start : others[0].end]):
            others.popleft()
        found = None if others else re.search(rf"(?<![\w.,]){re.escape(text)}(?![.,]?\w)", target)
        place = others.popleft() if others else found and span._replace(start=found.start(), end=found.end())
        if place and not any(taken[place.start : place.end]):
            taken[place.start : place.end] = b"\1" * (place.end - place.start)
            shared[span] = place
    return shared


def _shared_names(source: str, target: str) -> dict[Span, Span]:
    """Names that occur on both sides. Few corpora have enough addresses or foreign words to learn placeholders from."""
    names = {found[0].lower(): found for found in WORD.finditer(target) if not found[0].islower()}
    pairs = ((found, names.pop(found[0].lower(), None)) for found in WORD.finditer(source))
    return {Span(*a.span(), Kind.NAME, a[0], a[0]): Span(*b.span(), Kind.NAME, b[0], b[0]) for a, b in pairs if b}


def _terms(lexicon: Lexicon, source: str, target: str, rng: Random) -> Iterator[tuple[int, int, int, int, str]]:
    """Yield aligned terms in a random order: (source start, source end, target start, target end, translation).

    As in a glossary, the translation need not be inflected as the sentence needs it (Dinu et al., 2019).
    """
    links = []
    for word in WORD.finditer(source):
        options = [
            (hint, [*inflection_pattern(hint).finditer(target)])
            for hint in lexicon.translations.get(word[0].lower(), ())
        ]
        if options := [(hint, found) for hint, found in options if len(found) == 1]:
            hint, [found] = rng.choice(options)
            links.append((*word.span(), *found.span(), hint))
    for at in rng.sample(range(len(links)), len(links)):
        start, end, first, last, hint = links[at]
        if at + 1 < len(links) and source[end : links[at + 1][0]] == " " and rng.random() < _PHRASE_RATE:
            first, last = min(first, links[at + 1][2]), max(last, links[at + 1][3])
            whole = (word for word in WORD.finditer(target) if word.end() > first and word.start() < last)
            if len(words := list(whole)) in (1, 2):
                first, last = words[0].start(), words[-1].end()
                yield start, links[at + 1][1], first, last, target[first:last]
        else:
            yield start, end, first, last, hint


def _with_hints(
    lexicon: Lexicon, source: str, target: str, shared: dict[Span, Span], rng: Random
) -> tuple[list[Edit], list[tuple[int, int, str]]]:
    """The edits that mark some terms in the source, and the words to replace in the target."""
    taken = [(a.start, a.end, b.start, b.end) for a, b in shared.items()]
    edits, replaced = list[Edit](), []
    wanted = rng.randint(1, min(_MAX_HINTS, 1 + source.count(" ") // _WORDS_PER_HINT))
    for start, end, first, last, hint in _terms(lexicon, source, target, rng):
        if any((start < b and a < end) or (first < d and c < last) for a, b, c, d in taken):
            continue
        is_content_word = not hint.islower() or len(hint) > 7
        if is_content_word and target.startswith(hint, first) and rng.random() < _SUBSTITUTION_RATE:
            last = first + len(hint)
            hint = lexicon.word_with_same_ending(hint, rng)
            if not any(first < d and c < last for _, _, c, d in taken):
                replaced.append((first, last, hint))
        taken.append((start, end, first, last))
        edits += term_edits(start, end, hint)
        if len(edits) == 2 * wanted:
            break
    return edits, replaced


def scoring_pair(segmenter: Segmenter, source: str, target: str) -> tuple[list[int], list[int]]:
    """Encode a pair for scoring, in the form that the model was trained on: with or without placeholders."""
    if segmenter.placeholders:
        return training_pair(segmenter, source, target, None)
    sources, targets = segmenter.subwords.encode([source, target])
    return sources, targets


def training_pair(
    segmenter: Segmenter, source: str, target: str, rng: Random | None, lexicon: Lexicon | None = None
) -> tuple[list[int], list[int]]:
    """Encode both sides, with a placeholder for each span that occurs in both. With a `lexicon`, add glossary hints.

    With `rng`, the first placeholder slot is random, so that all slots are trained equally.
    """
    source, target = _strip_tags(source), _strip_tags(target)
    shared = _shared_spans(segmenter, source, target)
    if rng and not shared and rng.random() < _NAME_PLACEHOLDER_RATE:
        shared = _shared_names(source, target)
    spans = sorted(shared, key=lambda span: span.start)
    symbols = placeholders_for(spans, rng.randrange(SLOTS) if rng else 0)
    edits, replaced = _with_hints(lexicon, source, target, shared, rng) if rng and lexicon else ([], [])
    annotated = apply(source, [*edits, *span_edits(spans)])
    sources, _ = segmenter.encode(*without_marks(ascii_punctuation(annotated.text), iter(annotated.marks)))
    # If spaces were added around a span in the source, add them in the target too. `restore` removes them again.
    for span, seen in zip(spans, annotated.spans, strict=True):
        other = shared[span]
        is_left = seen.joins_left and target[other.start - 1 : other.start].isalpha()
        is_right = seen.joins_right and target[other.end : other.end + 1].isalpha()
        replaced.append((other.start, other.end, " " * is_left + GAP + " " * is_right))
    for start, end, text in sorted(replaced, reverse=True):
        target = target[:start] + text + target[end:]
    reordered = sorted(zip(spans, symbols, strict=True), key=lambda pair: shared[pair[0]].start)
    [targets] = segmenter.subwords.encode([target])
    return segmenter.fill(sources, symbols), segmenter.fill(targets, [symbol for _, symbol in reordered])
