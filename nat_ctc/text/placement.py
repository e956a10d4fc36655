"""Put each element around the words that translate its content. The result has the source's elements and nesting."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nat_ctc.text.markup import Role, Tag
from nat_ctc.text.restoring import Piece
from nat_ctc.text.words import Word, range_scores

_HARD_CONSTRAINT = 1000.0  # a score that outweighs any sum of word scores
_EDGE_PENALTIES = {" ": _HARD_CONSTRAINT, "-": 0.5}


@dataclass
class _Element:
    """An element over the source tokens from `start` to `end`.

    If it opens or closes in another segment, that tag is None, and `is_at_start` or `is_at_end` is set.
    """

    start: float
    end: float
    opening: Tag | None = None
    closing: Tag | None = None
    children: list[_Element] = field(default_factory=list)
    min_words: int = 0  # the number of words needed so that neither it nor a child is empty
    is_at_start: bool = False
    is_at_end: bool = False


def _tree(tags: Sequence[tuple[float, Tag]], size: int, slots: Sequence[float]) -> _Element:
    """Build the tree of elements from `tags`. `slots` are the positions of the WORD tags that became placeholders."""
    stack, sorted_slots = [_Element(0, size)], np.sort(slots)

    def close(element: _Element) -> None:
        own_slots = np.diff(np.searchsorted(sorted_slots, [element.start, element.end]))[0]
        has_text = element.end - element.start > 2 * own_slots  # each slot takes two tokens: a space and a placeholder
        element.min_words = max(sum(child.min_words for child in element.children), int(has_text))
        stack[-1].children.append(element)

    for position, tag in tags:
        if tag.role == Role.OPEN:
            stack.append(_Element(position, size, tag))
        elif tag.role != Role.CLOSE:
            stack[-1].children.append(_Element(position, position, tag))
        elif len(stack) > 1:
            stack[-1].end, stack[-1].closing = position, tag
            close(stack.pop())
        else:
            earlier, stack[0].children = stack[0].children, []
            close(_Element(0, position, None, tag, earlier, is_at_start=True))
    while len(stack) > 1:
        stack[-1].is_at_end = True
        close(stack.pop())
    stack[0].min_words = sum(child.min_words for child in stack[0].children)
    return stack[0]


class _Placer:
    """Chooses where each element starts and ends in the translation. Boundary n is the position before word n."""

    def __init__(self, words: list[Word], size: int) -> None:
        self.words, self.size = words, size
        self.slots = {w.pieces[0].text: at for at, w in enumerate(words) if isinstance(w.pieces[0].text, Tag)}
        # The number of non-space words before each boundary.
        self.words_before = np.cumsum([0, *(bool(word.text.strip()) for word in words)])
        # An element neither starts nor ends with a space. A hyphen is cheap, so without a penalty it would fill every
        # element whose words the model dropped.
        self.edge_penalties = np.array([_EDGE_PENALTIES.get(word.text, 0.0) for word in words])

    def scores(self, element: _Element) -> tuple[np.ndarray, np.ndarray]:
        """The score of each boundary as the element's start, and as its end."""
        boundaries, last = np.arange(len(self.words) + 1), len(self.words)
        if element.opening in self.slots:
            return -np.abs(boundaries - self.slots[element.opening] - 0.5) * _HARD_CONSTRAINT, np.zeros(last + 1)
        if element.start == element.end:  # an empty element goes after the translation of the words before it
            before = np.cumsum([0, *range_scores(self.words, 0, element.start)]) if last else np.zeros(1)
            edge = 0 if element.start == 0 else last if element.start == self.size else None
            return before if edge is None else -np.abs(boundaries - edge) * _HARD_CONSTRAINT, np.zeros(last + 1)
        sums = np.cumsum([0, *range_scores(self.words, element.start, element.end)])
        starts, ends = -sums - np.append(self.edge_penalties, 0), sums - np.append(0, self.edge_penalties)
        if element.start == 0 and element.end == self.size:
            starts[0], ends[-1] = _HARD_CONSTRAINT, _HARD_CONSTRAINT
        return starts, ends

    def arrange(self, elements: list[_Element], first: int, last: int) -> list[tuple[_Element, int, int]]:
        """Order the sibling `elements`, and place them without overlap between the boundaries `first` and `last`.

        This is dynamic programming over the boundaries. Returns each element with its start and end.
        """
        scored = [
            (element, starts[first : last + 1], ends[first : last + 1])
            for element, (starts, ends) in zip(elements, map(self.scores, elements), strict=True)
        ]

        def centre(item: tuple[_Element, np.ndarray, np.ndarray]) -> float:
            element, starts, ends = item
            if element.is_at_start or element.is_at_end:
                return -np.inf if element.is_at_start else np.inf
            if element.start == element.end:
                return float(starts.argmax())
            end = int((np.maximum.accumulate(starts)[:-1] + ends[1:]).argmax()) + 1 if last > first else 0
            return (end + int(starts[: max(end, 1)].argmax())) / 2

        scored.sort(key=centre)
        words_before, boundaries = self.words_before[first : last + 1], np.arange(last - first + 1)
        # `total[n]` is the best score of the siblings so far, if they end by boundary n.
        total, choices = np.zeros(len(boundaries)), []
        for element, starts, ends in scored:
            opened = np.where(boundaries == 0, 0, -np.inf) if element.is_at_start else total + starts
            # The latest start that leaves enough words before each end, and then the best start up to it.
            latest = np.minimum(
                np.searchsorted(words_before, words_before - element.min_words, "right") - 1, boundaries
            )
            is_point = element.start == element.end and not element.is_at_start
            start = boundaries if is_point and not element.is_at_end else _cumulative_argmax(opened)[latest]
            closed = np.where(latest >= 0, opened[start] + ends, -np.inf)
            if element.is_at_end:
                closed[:-1] = -np.inf
            end = _cumulative_argmax(closed)
            total = closed[end]
            choices.append((element, start, end))
        arranged, limit = [], len(boundaries) - 1
        for element, start, end in reversed(choices):
            arranged.append((element, first + int(start[end[limit]]), first + int(end[limit])))
            limit = arranged[-1][1] - first
        return arranged[::-1]


def _cumulative_argmax(values: np.ndarray) -> np.ndarray:
    """For each index i, the position of the maximum of `values[: i + 1]`. Ties go to the last."""
    return np.maximum.accumulate(np.where(values == np.maximum.accumulate(values), np.arange(len(values)), 0))


def _ensure_word_count(words: list[Word], min_words: int) -> None:
    """Split words in half until there are `min_words`, so that no element is empty.

    Two source words in different elements may have become one compound, as "file" and "name" do in German.
    """
    for _ in range(min_words - sum(bool(word.text.strip()) for word in words)):
        at = max(range(len(words)), key=lambda at: len(words[at].text) - 1000 * words[at].is_span, default=None)
        if at is None or len(words[at].text) < 2:  # nothing is left to split
            words.append(Word([Piece("…")], words[0].alignment if words else np.zeros(1)))
            continue
        pieces, alignment, text = words[at].pieces, words[at].alignment, words[at].text
        if len(pieces) == 1:
            pieces = [pieces[0]._replace(text=half) for half in (text[: len(text) // 2], text[len(text) // 2 :])]
        words[at : at + 1] = Word(pieces[: len(pieces) // 2], alignment), Word(pieces[len(pieces) // 2 :], alignment)


def place(words: list[Word], tags: Sequence[tuple[float, Tag]], size: int) -> list[Piece]:
    """The words' pieces with the `tags` among them. `size` is the number of the source's tokens."""
    slots = {word.pieces[0].text: word.pieces[0] for word in words if isinstance(word.pieces[0].text, Tag)}
    # Tags are in order already, and one that opens or closes at a placeholder's position comes before it.
    seen = [((piece.position or 0) + 0.5, tag) for tag, piece in slots.items()]
    everything = sorted([*tags, *seen], key=lambda tag: tag[0])
    root = _tree(everything, size, [piece.position or 0 for piece in slots.values()])
    _ensure_word_count(words, root.min_words)
    placer, pieces, done = _Placer(words, size), list[Piece](), 0
    work: list[tuple[_Element | Tag | None, int, int]] = [(root, 0, len(words))]
    while work:  # an explicit stack, because elements can nest deeper than Python's recursion limit
        item, start, end = work.pop()
        pieces += [piece for word in words[done:start] for piece in word.pieces if isinstance(piece.text, str)]
        done = start
        if isinstance(item, _Element):
            children = placer.arrange(item.children, start, end)[::-1] if item.children else []
            work += [(item.closing, end, end), *children, (item.opening, start, start)]
        elif item is not None:
            pieces.append(slots.get(item, Piece(item)))
    return pieces
