"""Split HTML into tokens whose sources concatenate to the original, and track which elements are open."""

from collections import defaultdict
from html.parser import HTMLParser
from typing import NamedTuple, override

from nat_ctc.documents.languages import same_language
from nat_ctc.documents.tokens import Token
from nat_ctc.text.markup import Role


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_BLOCKS = _names(
    "address article aside blockquote body caption center col colgroup dd details dialog dir div dl dt fieldset "
    "figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li listing main "
    "menu nav ol p plaintext pre search section summary table tbody td tfoot th thead tr ul xmp"
)
# These end a sentence. Unknown elements are inline, as in a browser.
BOUNDARIES = _BLOCKS | _names(
    "audio base button canvas datalist iframe label link meta noembed noframes noscript object optgroup option rp rt "
    "script select style template textarea title video"
)
_VOID = _names("area base br col embed frame hr img input link meta param source track wbr")
_CODE = _names("code iframe kbd listing math noembed noframes plaintext pre samp script style svg textarea tt var xmp")
# For end tags that may be omitted: each start tag closes the listed elements, unless one of the listed containers was
# opened inside them.
_IMPLIED_ENDS = {
    start: (ended.split(), containers.split())
    for starts, ended, containers in [
        ("li", "li", "ul ol menu"),
        ("dt dd", "dt dd", "dl"),
        ("td th", "td th caption colgroup", "table"),
        ("tr", "tr td th caption colgroup", "table"),
        ("thead tbody tfoot", "thead tbody tfoot tr td th caption colgroup", "table"),
        ("option", "option", "select datalist"),
        ("optgroup", "optgroup option", "select"),
        ("rt rp", "rt rp", "ruby"),
        ("body", "head", ""),
    ]
    for start in starts.split()
}


class _Tokenizer(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.tokens: list[Token] = []
        self._token = Token("", Role.VOID)

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_startendtag(tag, attrs)
        if tag not in _VOID:
            self._token.role = Role.OPEN

    @override
    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # If an attribute is repeated, the first one counts.
        attributes = {name: value or "" for name, value in reversed(attrs)}
        self._token = Token("", Role.BREAK if tag == "br" else Role.VOID, tag, attributes=attributes)

    @override
    def handle_endtag(self, tag: str) -> None:
        self._token = Token("", Role.CLOSE, tag)

    @override
    def handle_data(self, data: str) -> None:
        self._token = Token("", None, text=data)

    @override
    def updatepos(self, i: int, j: int) -> int:
        # The parser calls this after each piece of the source, even one that it reports to no handler.
        if i < j:
            self._token.source = self.rawdata[i:j]
            self.tokens.append(self._token)
            self._token = Token("", Role.VOID)
        return j


def tokenize(text: str) -> list[Token]:
    """Comments, declarations and broken tags are VOID tokens without a name."""
    tokenizer = _Tokenizer()
    tokenizer.feed(text)
    tokenizer.close()
    return tokenizer.tokens


class _Element(NamedTuple):
    name: str
    protected_by: Token | None


class OpenElements:
    """The stack of open elements. It tracks whether the current position is protected from translation."""

    def __init__(self, source_language: str) -> None:
        self._language = source_language
        self._stack = [_Element("", None)]
        self._depths: defaultdict[str, list[int]] = defaultdict(list)  # by name, to avoid searching the stack

    @property
    def protected_by(self) -> Token | None:
        return self._stack[-1].protected_by

    def _depth(self, name: str) -> int:
        return self._depths[name][-1] if self._depths[name] else 0

    def _close(self, depth: int) -> None:
        while 0 < depth < len(self._stack):
            self._depths[self._stack.pop().name].pop()

    def _close_implied(self, name: str) -> None:
        if name in _BLOCKS:
            self._close(self._depth("p"))
        ended, containers = _IMPLIED_ENDS.get(name, ([], []))
        for other in ended:
            if self._depth(other) > max(map(self._depth, containers), default=0):
                self._close(self._depth(other))

    def _protector(self, token: Token) -> Token | None:
        """The start tag that protects `token` from translation, if any."""
        if self.protected_by and any(map(self._depth, _CODE)):
            return self.protected_by
        translate = token.attributes.get("translate", "inherit").lower()
        if translate in ("yes", ""):
            return None
        # The `lang` of <html> or <body> is often just a template's default, so only that of inner elements is trusted.
        language = token.name not in ("html", "body") and token.attributes.get("lang")
        is_foreign = language and not same_language(language, self._language)
        is_kept = translate == "no" or is_foreign or "notranslate" in token.attributes.get("class", "").split()
        return self.protected_by or (token if is_kept else None)

    def feed(self, token: Token) -> bool:
        """Process the next token and set its `protected_by`.

        Returns whether it is a start tag with translatable attributes.
        """
        token.protected_by = self.protected_by
        if token.role is Role.CLOSE:
            if depth := self._depth(token.name):
                token.protected_by = self._stack[depth].protected_by
                self._close(depth)
            return False
        if not token.name:
            return False
        self._close_implied(token.name)
        protector = self._protector(token)
        token.protected_by = protector or (token if token.name in _CODE else None)
        if token.role is Role.OPEN:
            self._depths[token.name].append(len(self._stack))
            self._stack.append(_Element(token.name, token.protected_by))
        return protector is None
