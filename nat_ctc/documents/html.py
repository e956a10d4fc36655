"""HTML pages and fragments."""

import re
from collections.abc import Callable, Iterator
from html import escape, unescape
from itertools import groupby

import webencodings

from nat_ctc.documents import Translate
from nat_ctc.documents.html_tokens import BOUNDARIES, OpenElements, tokenize
from nat_ctc.documents.languages import Languages, bcp47, locale_of, same_language
from nat_ctc.documents.runs import TranslateRun, has_letters, in_one_batch, plain, written
from nat_ctc.documents.source import Edit, decode, splice, xml_encoding
from nat_ctc.documents.tokens import Token, to_marked, with_attributes
from nat_ctc.text.markup import Role

_TEXT_ATTRIBUTES = {"alt", "title", "placeholder"} | {
    f"aria-{name}" for name in ("label", "description", "placeholder", "roledescription", "valuetext")
}
_TEXT_META = re.compile(r"keywords|(og:|twitter:)?(description|title|image:alt)", re.IGNORECASE)
_CHARSET_BYTES = 1 << 14  # the standard asks for the declaration in the first 1,024 bytes, but browsers look further


def _text_attributes(token: Token) -> set[str]:
    get = token.attributes.get
    match token.name:
        case "input" if get("type", "").lower() in ("submit", "button", "reset"):
            return _TEXT_ATTRIBUTES | {"value"}
        case "meta" if _TEXT_META.fullmatch(get("name") or get("property", "")):
            return {"content"}
        case "option" | "optgroup" | "track":
            return _TEXT_ATTRIBUTES | {"label"}
        case "th":
            return _TEXT_ATTRIBUTES | {"abbr"}
        case "link" | "style":  # their titles name sets of style sheets
            return set()
    return _TEXT_ATTRIBUTES


def _language_attributes(token: Token, languages: Languages) -> dict[str, str]:
    source, target = languages
    is_page = token.name in ("html", "body")
    declared = [name for name in ("lang", "xml:lang") if token.attributes.get(name)]
    values = {name: bcp47(target) for name in declared if is_page or same_language(token.attributes[name], source)}
    if token.name == "html":
        values["lang"] = bcp47(target)
    if is_page and (locale := locale_of(target)):
        default = locale.text_direction if token.name == "body" else "ltr"
        if token.attributes.get("dir", default).lower() not in ("auto", locale.text_direction):
            values["dir"] = locale.text_direction
    return values


def translate_attributes(token: Token, translate: TranslateRun, languages: Languages) -> None:
    """Translate a start tag's text attributes and update its language attributes, by rewriting `token.source`."""
    names = _text_attributes(token)
    values = {name: plain(translate([value])) for name, value in token.attributes.items() if name in names}
    values |= _language_attributes(token, languages)
    changed = {name: value for name, value in values.items() if value != token.attributes.get(name)}
    token.source = with_attributes(token.source, changed)


def character_references(source: str) -> dict[str, str]:
    """Map each character that `source` writes as a reference, such as `&nbsp;`, to that reference."""
    found = {unescape(reference): reference for reference in re.findall(r"&#?\w{1,32};", source)}
    return {text: reference for text, reference in found.items() if re.fullmatch(r"[^\0- \w]|[^\0-\x7f]", text, re.A)}


def _escaper(run: list[Token]) -> Callable[[str], str]:
    references = character_references("".join(token.source for token in run if token.role is None))
    table = str.maketrans({character: escape(character) for character in "&<>"} | references)
    return lambda text: text.translate(table)


def _is_boundary(token: Token) -> bool:
    """Whether the token ends a sentence. Nothing inside an untranslated inline element, such as <svg>, does."""
    return token.name in BOUNDARIES and (token.protected_by is None or token.protected_by.name in BOUNDARIES)


def _is_menu(run: list[Token]) -> bool:
    """Whether all words are in links. Such links are labels, not parts of one sentence."""
    in_link = False
    for token in run:
        if token.name == "a":
            in_link = token.role is Role.OPEN
        elif not in_link and has_letters(token.text):
            return False
    return True


def _runs(tokens: list[Token]) -> Iterator[list[Token]]:
    """Split the tokens into runs, in order. Consecutive boundary tokens form their own run, which has no text."""
    for _, group in groupby(tokens, _is_boundary):
        run = list(group)
        if _is_menu(run):
            yield from (list(part) for _, part in groupby(run, lambda token: token.name == "a"))
        else:
            yield run


def html_edits(
    text: str, translate: TranslateRun, languages: Languages, elements: OpenElements, *, pin_first_tag: bool = False
) -> Iterator[Edit]:
    """The edits that translate `text`, which is inside the open `elements`.

    With `pin_first_tag`, translation does not move the first tag.
    """
    tokens = tokenize(text)
    lengths = {token: len(token.source) for token in tokens}
    for token in tokens:
        if elements.feed(token):
            translate_attributes(token, translate, languages)
    pinned = next((at + 1 for at, token in enumerate(tokens) if token.role), 0) if pin_first_tag else 0
    end, table, column = 0, 0, None
    for run in (tokens[:pinned], *_runs(tokens[pinned:])):
        start, end = end, end + sum(lengths[token] for token in run)
        for token in run:
            if token.name in ("table", "tr"):
                table, column = start if token.name == "table" else table, None
            elif token.name in ("td", "th") and not token.source.startswith("</"):
                column = (column or 0) + 1
        marked = to_marked(run)
        translation = translate(marked, column and (text, table, column))
        new = "".join(token.source for token in run) if translation is marked else written(translation, _escaper(run))
        if new != text[start:end]:
            yield Edit(start, end, new)


def _translated(text: str, translate: TranslateRun, languages: Languages) -> str:
    return splice(text, html_edits(text, translate, languages, OpenElements(languages[0])))


def translate_html(texts: list[str], translate: Translate, languages: Languages) -> list[str]:
    """Translate fragments or whole pages in one batch. No tag is added, so a fragment stays a fragment."""
    return in_one_batch(lambda translate_run: [_translated(t, translate_run, languages) for t in texts], translate)


def _declared_encoding(data: bytes) -> str | None:
    label = xml_encoding(data)
    for token in tokenize(data[:_CHARSET_BYTES].decode("latin-1")):
        if token.name == "meta" and not label:
            get = token.attributes.get
            match = re.search(r"""charset\s*=\s*["']?([\w.:-]+)""", get("content", ""), re.IGNORECASE)
            label = get("charset") or (match[1] if match and "http-equiv" in token.attributes else None)
    # As browsers do, read ISO-8859-1 as Windows-1252 and ignore unknown names. A declaration that could be read as
    # ASCII cannot be UTF-16, whatever it says.
    encoding = webencodings.lookup(label or "")
    return encoding.codec_info.name if encoding and not encoding.name.startswith("utf-") else None


def translate_file(data: bytes, translate: TranslateRun, languages: Languages) -> bytes:
    source = decode(data, _declared_encoding(data))
    return source.encode(_translated(source.text, translate, languages), "xmlcharrefreplace")
