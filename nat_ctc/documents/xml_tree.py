"""An XML tree that keeps the source of every tag and text, so that it can be written back unchanged."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from nat_ctc.documents.source import DocumentError
from nat_ctc.documents.tokens import with_attributes


@dataclass(eq=False, slots=True)
class Node:
    """An element. A node without a name is a piece of text or a comment."""

    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    line: int = 0
    start: str = ""  # the source up to the children
    end: str = ""
    text: str | None = None
    children: list[Node] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """The name without its namespace prefix."""
        return self.name.rpartition(":")[2]

    def walk(self) -> Iterator[tuple[Node, bool]]:
        """Each node in document order: with True before its children, and with False after them."""
        stack = [(self, True)]
        while stack:
            node, entering = stack.pop()
            yield node, entering
            if entering:
                stack += [(node, False), *((child, True) for child in reversed(node.children))]

    def source(self) -> str:
        return "".join(node.start if entering else node.end for node, entering in self.walk())

    def child(self, kind: str) -> Node | None:
        return next((child for child in self.children if child.kind == kind), None)

    def set(self, values: dict[str, str]) -> None:
        self.start = with_attributes(self.start, values)
        self.attributes |= values

    def set_content(self, children: list[Node]) -> None:
        if not self.end:
            self.start, self.end = self.start.removesuffix("/>").rstrip() + ">", f"</{self.name}>"
        self.children = children


def parse_xml(text: str) -> Node:
    """The document. Nothing outside it is loaded, and references to its own entities stay unexpanded."""
    data, document = text.encode(), Node()
    parser, stack = expat.ParserCreate("utf-8"), [document]
    events: list[tuple[int, Node, str]] = []  # each piece's start offset, its node, and the field that stores it

    def add(node: Node) -> Node:
        stack[-1].children.append(node)
        events.append((parser.CurrentByteIndex, node, "start"))
        return node

    parser.StartElementHandler = lambda name, values: stack.append(add(Node(name, values, parser.CurrentLineNumber)))
    parser.EndElementHandler = lambda _: events.append((parser.CurrentByteIndex, stack.pop(), "end"))
    parser.CharacterDataHandler = lambda text: add(Node(text=text))
    parser.StartCdataSectionHandler = parser.EndCdataSectionHandler = lambda: add(Node(text=""))
    parser.DefaultHandler = lambda _: add(Node())
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise DocumentError(error.lineno, f"not valid XML: {expat.ErrorString(error.code)}.") from None
    ends = [*(start for start, _, _ in events[1:]), len(data)]
    for (start, node, name), end in zip(events, ends, strict=True):
        setattr(node, name, data[start:end].decode())
    return document
