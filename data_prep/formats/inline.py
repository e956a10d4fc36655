"""The text of a TMX or XLIFF segment. Format fields, such as %s, are kept, and other inline codes are removed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lxml import etree

from nat_ctc_data_prep.formats.xml import MAX_DEPTH, TOO_DEEP, local_name

_CODES = {"bpt", "ept", "it", "ph", "ut", "sub"}  # these hold the original's markup, not text
_STANDALONE = {"ph", "x", "ut"}  # a format field, or else something like a line break, which separates words
_MARKUP_TYPES = {"lb", "pb", "image", "link", "fnote", "enote", "index"}
_FIELD = re.compile(r"%\S+|\$?\{[^\\]*\}|\$\w+\$?")
_CUT, _BREAK = "\0", "\1"  # mark where markup was removed; XML cannot contain these characters


def _field(code: Any, original_data: Mapping[str, str]) -> str | None:
    """The format field that a standalone code stands for, if it stands for one."""
    if code.get("ctype", code.get("type")) in _MARKUP_TYPES:
        return None
    spellings = original_data.get(code.get("dataRef")), code.text, *map(code.get, ("equiv-text", "equiv", "disp"))
    return next((text for text in spellings if text and _FIELD.fullmatch(text.strip())), None)


def _pieces(element: Any, original_data: Mapping[str, str], depth: int = 1) -> Iterator[str]:
    if depth > MAX_DEPTH:  # the parser reports no events for the elements that an entity repeats
        raise ValueError(TOO_DEEP)
    yield element.text or ""
    for child in element:
        if child.tag is etree.Entity:
            raise ValueError(f"the entity {child.text} is not defined in the file itself.")
        name = local_name(child)
        if name == "cp":
            yield chr(int(child.get("hex", ""), 16)).encode().decode().replace(_CUT, "")
        else:
            yield (_field(child, original_data) or _BREAK) if name in _STANDALONE else _CUT
            if name not in _CODES and child.get("mtype") != "x-sdl-deleted":  # a tracked deletion in Trados
                yield from _pieces(child, original_data, depth + 1)
            yield _CUT
        yield child.tail or ""


def plain_text(element: Any, original_data: Mapping[str, str] | None = None) -> str:
    """The element's text, without inline markup or the double spaces that removing it would leave.

    `original_data` holds the content of XLIFF 2's inline codes, by id.
    """
    text = "" if element is None else "".join(_pieces(element, original_data or {}))
    text = re.sub(rf"(?<=[\w.,:;!?]){_CUT}*{_BREAK}[{_CUT}{_BREAK}]*(?=\w)", " ", text).replace(_BREAK, _CUT)
    return re.sub(f"(?<= ){_CUT}[ {_CUT}]*|{_CUT}", "", text)
