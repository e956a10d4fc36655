"""Put each element around the words that translate its content. The result has the source's elements and nesting."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nat_ctc.text.markup import Role, Tag
from nat_ctc.text.restoring import Piece
from nat_ctc.text.words import Word, gains

_MUST = 1000.0  # a gain that outweighs any words'


@dataclass
class _Element:
    """The source's tokens from `start` to `end`. An element that another segment opens or closes lacks that tag."""

    start: float
    end: float
    opening: Tag | None = None
    closing: Tag | None = None
    children: list[_Element] = field(default_factory=list)
    need: int = 0  # how many words it takes for no element in it to be empty
    is_at_start: bool = False
    is_at_end: bool = False


def _tree(tags: Sequence[tuple[float, Tag]], size: int, slots: Sequence[float]) -> _Element:
    """`slots` are the positions of the WORD tags that the model saw as placeholders."""
    stack, sorted_slots = [_Element(0, size)], np.sort(slots)

    def close(element: _Element) -> None:
        own_slots = np.diff(np.searchsorted(sorted_slots, [element.start, element.end]))[0]
        has_text = element.end - element.start > 2 * own_slots  # each has a space and a placeholder
        element.need = max(sum(child.need for child in element.children), int(has_text))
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
    stack[0].need = sum(child.need for child in stack[0].children)
    return stack[0]


class _Placer:
    """Places lie between words: place n is before word n."""

    def __init__(self, words: list[Word], size: int) -> None:
        self.words, self.size = words, size
        self.slots = {w.pieces[0].text: at for at, w in enumerate(words) if isinstance(w.pieces[0].text, Tag)}
        self.solid = np.cumsum([0, *(bool(word.text.strip()) for word in words)])  # words with text before each place
        self.is_space = np.array([word.text == " " for word in words], bool)

    def scores(self, element: _Element) -> tuple[np.ndarray, np.ndarray]:
        """What each place is worth as the element's start, and as its end."""
        places, last = np.arange(len(self.words) + 1), len(self.words)
        if element.opening in self.slots:
            return -np.abs(places - self.slots[element.opening] - 0.5) * _MUST, np.zeros(last + 1)
        if element.start == element.end:  # it goes after the words that translate what came before it
            before = np.cumsum([0, *gains(self.words, 0, element.start)]) if last else np.zeros(1)
            edge = 0 if element.start == 0 else last if element.start == self.size else None
            return before if edge is None else -np.abs(places - edge) * _MUST, np.zeros(last + 1)
        sums = np.cumsum([0, *gains(self.words, element.start, element.end)])
        starts, ends = -sums - _MUST * np.append(self.is_space, 0), sums - _MUST * np.append(0, self.is_space)
        if element.start == 0 and element.end == self.size:
            starts[0], ends[-1] = _MUST, _MUST
        return starts, ends

    def arrange(self, elements: list[_Element], first: int, last: int) -> list[tuple[_Element, int, int]]:
        """Siblings in their best order, and each one's start and end between two places. None overlap."""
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
        solid, places = self.solid[first : last + 1], np.arange(last - first + 1)
        total, choices = np.zeros(len(places)), []  # the best for the siblings so far, if they end by each place
        for element, starts, ends in scored:
            opened = np.where(places == 0, 0, -np.inf) if element.is_at_start else total + starts
            # The latest start that leaves enough words before each end, and then the best start up to it.
            latest = np.minimum(np.searchsorted(solid, solid - element.need, "right") - 1, places)
            is_point = element.start == element.end and not element.is_at_start
            start = places if is_point and not element.is_at_end else _running_argmax(opened)[latest]
            closed = np.where(latest >= 0, opened[start] + ends, -np.inf)
            if element.is_at_end:
                closed[:-1] = -np.inf
            end = _running_argmax(closed)
            total = closed[end]
            choices.append((element, start, end))
        arranged, limit = [], len(places) - 1
        for element, start, end in reversed(choices):
            arranged.append((element, first + int(start[end[limit]]), first + int(end[limit])))
            limit = arranged[-1][1] - first
        return arranged[::-1]


def _running_argmax(values: np.ndarray) -> np.ndarray:
    """For each index, the last one up to it with the greatest value."""
    return np.maximum.accumulate(np.where(values == np.maximum.accumulate(values), np.arange(len(values)), 0))


def _split_for(words: list[Word], need: int) -> None:
    """Two elements may have become one word, as "file" and "name" do in German. Halve words until each has one."""
    for _ in range(need - sum(bool(word.text.strip()) for word in words)):
        at = max(range(len(words)), key=lambda at: len(words[at].text) - 1000 * words[at].is_span, default=None)
        if at is None or len(words[at].text) < 2:  # not even letters are left
            words.append(Word([Piece("…")], words[0].shares if words else np.zeros(1)))
            continue
        pieces, shares, text = words[at].pieces, words[at].shares, words[at].text
        if len(pieces) == 1:
            pieces = [pieces[0]._replace(text=half) for half in (text[: len(text) // 2], text[len(text) // 2 :])]
        words[at : at + 1] = Word(pieces[: len(pieces) // 2], shares), Word(pieces[len(pieces) // 2 :], shares)


def place(words: list[Word], tags: Sequence[tuple[float, Tag]], size: int) -> list[Piece]:
    """The words' pieces with the `tags` among them. `size` is the number of the source's tokens."""
    slots = {word.pieces[0].text: word.pieces[0] for word in words if isinstance(word.pieces[0].text, Tag)}
    # Tags are in order already, and one that opens or closes at a placeholder's position comes before it.
    seen = [((piece.position or 0) + 0.5, tag) for tag, piece in slots.items()]
    everything = sorted([*tags, *seen], key=lambda tag: tag[0])
    root = _tree(everything, size, [piece.position or 0 for piece in slots.values()])
    _split_for(words, root.need)
    placer, pieces, done = _Placer(words, size), list[Piece](), 0
    work: list[tuple[_Element | Tag | None, int, int]] = [(root, 0, len(words))]
    while work:  # no recursion, since elements nest to any depth
        item, start, end = work.pop()
        pieces += [piece for word in words[done:start] for piece in word.pieces if isinstance(piece.text, str)]
        done = start
        if isinstance(item, _Element):
            children = placer.arrange(item.children, start, end)[::-1] if item.children else []
            work += [(item.closing, end, end), *children, (item.opening, start, start)]
        elif item is not None:
            pieces.append(slots.get(item, Piece(item)))
    return pieces
