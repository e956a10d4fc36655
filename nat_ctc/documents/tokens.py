"""Tags and text as a parser finds them, before tags are paired."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import groupby

from nat_ctc.documents.source import Edit, splice
from nat_ctc.text.markup import Marked, Role, Tag

_TAG_NAME = re.compile(r"<[^\s/>]+", re.ASCII)
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/=>]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""", re.ASCII)


@dataclass(eq=False, slots=True)
class Token:
    source: str
    role: Role | None  # None for text
    name: str = ""  # an OPEN token pairs with a CLOSE token of the same name
    text: str = ""  # unescaped
    attributes: dict[str, str] = field(default_factory=dict)
    protected_by: Token | None = None  # the start tag of the element that protects this token from translation


def _collapsed(tokens: Iterable[Token]) -> Iterator[Token]:
    """Merge the tokens of each untranslated element into one."""
    for keeper, group in groupby(tokens, lambda token: token.protected_by):
        if keeper is None:
            yield from group
            continue
        kept = list(group)
        roles = Counter(token.role for token in kept)
        role = Role.WORD if any(token.text.strip() or token.role is Role.WORD for token in kept) else Role.VOID
        is_whole = roles[Role.OPEN] == roles[Role.CLOSE]
        yield Token("".join(token.source for token in kept), role if is_whole else Role.BREAK)


def to_marked(tokens: Iterable[Token]) -> Marked:
    """Pair the tags. A tag without a partner becomes a BREAK, so that no text moves across it."""
    run: Marked = []
    opened: list[tuple[int, Token]] = []
    open_names: Counter[str] = Counter()
    for token in _collapsed(tokens):
        role = token.role
        if role is Role.OPEN:
            opened.append((len(run), token))
            open_names[token.name] += 1
            role = Role.BREAK  # until its partner is found
        elif role is Role.CLOSE and not open_names[token.name]:
            role = Role.BREAK
        elif role is Role.CLOSE:
            while opened[-1][1].name != token.name:
                open_names[opened.pop()[1].name] -= 1
            index, partner = opened.pop()
            open_names[token.name] -= 1
            run[index] = Tag(Role.OPEN, partner.source)
        run.append(Tag(role, token.source) if role else token.text)
    return run


def with_attributes(tag: str, values: dict[str, str]) -> str:
    """Set attributes in the source of an HTML or XML start tag. The rest of it stays as written."""
    if not values or not (name := _TAG_NAME.match(tag)):
        return tag
    missing = {key.lower(): key for key in values}
    edits, end = [], name.end()
    for match in _ATTRIBUTE.finditer(tag, end):
        end = match.end()
        if key := missing.pop(match[1].lower(), None):
            quote = "'" if (match[2] or "").startswith("'") else '"'
            start, equals = (match.start(2), "") if match[2] is not None else (end, "=")
            edits.append(Edit(start, end, equals + _quoted(values[key], quote)))
    edits += [Edit(end, end, f" {key}={_quoted(values[key], '"')}") for key in missing.values()]
    return splice(tag, edits)


def _quoted(value: str, quote: str) -> str:
    return quote + escape(value, quote=False).replace(quote, escape(quote)) + quote
