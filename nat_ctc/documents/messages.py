"""A program's messages, as in PO and XLIFF files. Their text may contain markup."""

import re

from nat_ctc.documents.runs import TranslateRun, map_text, plain, tag_matches
from nat_ctc.text.markup import Marked, Role, Tag, parse

# Layout that must be preserved: line breaks, tabs, runs of spaces between columns, and the pipe that Symfony and others
# put between plural forms.
_LAYOUT = r"(?<! ) *+[\x00-\x1f\x85\u2028\u2029|][\x00-\x20]*+|(?<![.!?: ]) {2,}+"
_TAG_START = re.compile(r"<(?=[A-Za-z/!?])")
_ICU_CHOICE = re.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,")


def has_choices(text: str) -> bool:
    """Whether the text is an ICU plural or select message. Translating it as a sentence would break its syntax."""
    return bool(_ICU_CHOICE.search(text))


def read_message(text: str) -> Marked:
    return tag_matches(parse(text), _LAYOUT, Role.BREAK)


def without_new_tags(translation: Marked, source: Marked, replacement: str) -> Marked:
    """If the translation's text has more tag starts than the source's, replace the `<` of each by `replacement`."""
    if len(_TAG_START.findall(plain(translation))) <= len(_TAG_START.findall(plain(source))):
        return translation
    return map_text(translation, lambda text: _TAG_START.sub(replacement, text))


def holds_html(run: Marked) -> bool:
    return any(isinstance(piece, Tag) and piece.source.startswith("</") for piece in run)


def translate_message(text: str, translate: TranslateRun) -> Marked:
    source = read_message(text)
    translation = translate(source)
    return without_new_tags(translation, source, "&lt;") if holds_html(source) else translation
