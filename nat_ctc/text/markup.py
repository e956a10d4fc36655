"""Text with inline markup: the form in which documents pass text to a translator and get it back."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from html import unescape
from itertools import groupby

MARK = "\v"  # holds a tag's place while a line is searched for spans and terms


class Role(Enum):
    """What a tag means for translation."""

    OPEN = auto()  # starts an element, whose content is translated with the words around it
    CLOSE = auto()  # ends the innermost open element
    VOID = auto()  # has no content and is not a word, such as a comment or an image
    BREAK = auto()  # ends a sentence, as <br> does
    WORD = auto()  # stands for an untranslated word, such as <code>ls</code> or a placeholder


@dataclass(frozen=True, eq=False, slots=True)
class Tag:
    """A piece of markup. Translation only moves it, and never reads its `source`."""

    role: Role
    source: str


# Plain text and tags, in order. OPEN and CLOSE tags are balanced. A translation holds the same `Tag` objects, each
# once and with the same nesting.
type Marked = list[str | Tag]

# HTML's elements, by what they mean for a sentence. Any other name is an inline element, as in XML.
BLOCKS = frozenset(
    """address article aside blockquote body br caption dd details dialog div dl dt fieldset figcaption figure footer
    form h1 h2 h3 h4 h5 h6 head header hr html legend li main nav ol optgroup option p pre section summary table
    tbody td tfoot th thead title tr ul""".split()
)
_CONTROLS = frozenset({"button", "select", "textarea"})  # they end a sentence, unless they stand alone as a word
UNTRANSLATED = frozenset({"code", "kbd", "math", "pre", "samp", "script", "style", "svg", "tt", "var"})
_STYLES = frozenset({"a", "b", "em", "font", "i", "mark", "s", "small", "span", "strong", "sub", "sup", "u", "wbr"})
_BOOLEAN_ATTRIBUTES = "checked|controls|disabled|download|hidden|multiple|open|readonly|required|selected"
_ATTRIBUTE = r"[\w:@.()\[\]-]++"  # template languages have names such as @click and [value]
_TOKEN = re.compile(
    rf"""(?P<comment> <!--(?:(?!-->|<!--).){{0,1000}}+--> | <[!?][A-Za-z][^<>]{{0,300}}+> )
    | < (?P<end>/)? (?P<name> (?!PRI[douxX])[A-Za-z][\w:.-]{{0,40}}+ | \d{{1,2}}(?=/?>) )
      (?: (?:\s++{_ATTRIBUTE})*? \s++{_ATTRIBUTE}\s*+= (?: "[^"<]*+" | '[^'<]*+' | [^<>] )*+
        | (?:\s++(?:{_BOOLEAN_ATTRIBUTES}))*+ \s*+ /? | (?P<words> (?:\s++[a-z-]++){{1,8}}+ ) ) >
    | (?P<layout> <!\[CDATA\[ | \]\]> | (?<=\S)[ ]*+\t\s*+ ) | (?P<pipe> (?<!\\)\| )
    | (?P<code> ``(?!`) .{{1,300}}? `` | `[^`]{{1,300}}+` )
    | (?P<link> !?\[ (?=[^\[\]]{{1,300}}+\]\() | (?<![\w\]])\[ (?=[^\W\d][^\[\]]{{1,300}}+\]\[) )
    | (?P<address> \]\( (?:[^()\s]|\([^()\s]*+\))++ (?:\s"[^"]*+")? \) | \]\[ [^\[\]]{{0,80}}+ \] )
    | (?P<emphasis> \*{{1,3}} | _{{1,3}} | ~~ )""",
    re.VERBOSE | re.DOTALL,
)
_SPECIAL_NAME = re.compile(r"__[a-z\d]++(?:_[a-z\d]++)*+__")
_NOT_FOR_TRANSLATION = re.compile(r"""\stranslate\s*=\s*["']?no\b|\sclass\s*=\s*["'][^"']*\bnotranslate\b""")


def _pairs(text: str, tokens: list[re.Match[str]]) -> dict[int, int]:
    """For each token that opens an element, the index of the one that closes it. Elements never overlap."""
    pairs, stack, waiting = {}, list[tuple[str, int]](), Counter[str]()
    for index, token in enumerate(tokens):
        before, after = text[token.start() - 1 : token.start()] or " ", text[token.end() : token.end() + 1] or " "
        if token["emphasis"]:
            name = token[0]
            opens = not (before.isalnum() or before in "*_/\\" or after.isspace() or after in "*_.,;:)/")
            closes = not (after.isalnum() or after in "*_" or before.isspace())
        elif token["name"]:
            name, opens, closes = token["name"].lower(), not (token["end"] or token[0][-2] == "/"), bool(token["end"])
        else:
            name, opens, closes = "[", bool(token["link"]), bool(token["address"])
        if closes and waiting[name]:
            other = None
            while other != name:
                other, start = stack.pop()
                waiting[other] -= 1
            pairs[start] = index
        elif opens:
            stack.append((name, index))
            waiting[name] += 1
    return pairs


def _lone_role(text: str, token: re.Match[str]) -> Role | None:
    """The role of a token that has no partner, or None if it is text."""
    if token["words"]:  # <video autoplay> is a tag only if it has an end tag; compare "if a<b and c>d"
        return None
    is_spaced = text[token.start() - 1 : token.end() + 1] == " | "
    if token["layout"] or (token["pipe"] and (is_spaced or text[0] == text[-1] == "|")):  # between cells or menu items
        return Role.BREAK
    if token["comment"] or (token["name"] or "").lower() in _STYLES:
        return Role.VOID
    if token["name"]:  # between spaces, as in "Replace <file> with", the tag acts as a word
        touches = (text[token.start() - 1 : token.start()] + text[token.end() : token.end() + 1]).strip(" .,;:!?()\"'")
        return Role.VOID if touches else Role.WORD
    return Role.WORD if token["code"] else None


def parse(text: str) -> Marked:
    """Find HTML, XML and Markdown's inline markup in any text. The strings and the tags' sources join to `text`."""
    tokens = list(_TOKEN.finditer(text))
    pairs = _pairs(text, tokens)
    closing, marked, done = set(pairs.values()), list[str | Tag](), 0
    for index, token in enumerate(tokens):
        (start, end), name = token.span(), (token["name"] or "").lower()
        if start < done:
            continue
        role: Role | None
        if index in pairs and (name in UNTRANSLATED or _NOT_FOR_TRANSLATION.search(token[0])):
            role, end = Role.BREAK if name in BLOCKS else Role.WORD, tokens[pairs[index]].end()
        elif (name in BLOCKS and (index in pairs or not token["words"])) or (
            name in _CONTROLS and (index in pairs or index in closing)
        ):
            role = Role.BREAK
        elif index in pairs and token["emphasis"] == "__" and _SPECIAL_NAME.match(text, start):
            role, end = Role.WORD, tokens[pairs[index]].end()  # __init__
        else:
            role = Role.OPEN if index in pairs else Role.CLOSE if index in closing else _lone_role(text, token)
        if role is not None:
            marked += filter(None, (text[done:start], Tag(role, text[start:end])))
            done = end
    return [*marked, text[done:]] if done < len(text) else marked


def unescape_in_words(text: str) -> str:
    """Decode the character references that are part of a word, as in `caf&eacute;` and `don&#39;t`."""

    def replace(found: re.Match[str]) -> str:
        character, (start, end) = unescape(found[0]), found.span()
        touches = text[start - 1 : start].isalpha() + text[end : end + 1].isalpha()
        is_in_word = touches == 2 if character in ("'", "’") else touches and character.isalpha()
        return character if is_in_word else found[0]

    return re.sub(r"&#?\w{2,10};", replace, text)


def merged(pieces: Iterable[str | Tag]) -> Marked:
    """Join neighbouring strings, and drop empty ones."""
    runs = groupby(filter(None, pieces), lambda piece: isinstance(piece, str))
    return [item for is_text, run in runs for item in (["".join(run)] if is_text else run)]  # type: ignore[arg-type]


def unparse(marked: Marked) -> str:
    """The text that `parse` would read as `marked`."""
    return "".join([item if isinstance(item, str) else item.source for item in marked])
