"""TMX, and XLIFF 1.2 and 2. Nothing outside the file is loaded, and libxml2 bounds entities and nesting."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from nat_ctc.text.lines import opened
from nat_ctc_data_prep.formats.languages import Pair, is_reversed, positions

_CODES = {"bpt", "ept", "it", "ph", "ut", "sub"}  # inline elements that hold the original's markup, not text
_UNTRANSLATED = {"new", "needs-translation"}
_STANDALONE = {"ph", "x", "ut"}  # such as a line break or a picture, which parts the words around it
_FIELD = re.compile(r"%\S+|\$?\{[^\\]*\}")  # a format field, which is part of the text
_CUT, _BREAK = "\0", "\1"  # where markup was; XML cannot hold them
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def _pieces(element: Any) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag is etree.Entity:
            raise ValueError(f"the entity {child.text} is not defined in the file itself.")
        name = etree.QName(child).localname
        if name == "cp":
            yield chr(int(child.get("hex", ""), 16)).encode().decode().replace(_CUT, "")
        else:
            code = child.get("equiv-text") or child.get("equiv") or (child.text or "") * (name in _CODES)
            yield code if _FIELD.fullmatch(code) else _BREAK if name in _STANDALONE else _CUT
            yield from () if name in _CODES else _pieces(child)
            yield _CUT
        yield child.tail or ""


def _text(element: Any) -> str:
    """Without inline markup, or the doubled space that it would leave."""
    text = "" if element is None else "".join(_pieces(element))
    text = re.sub(rf"(?<=[\w.,:;!?]){_CUT}*{_BREAK}[{_CUT}{_BREAK}]*(?=\w)", " ", text).replace(_BREAK, _CUT)
    return re.sub(f"(?<= ){_CUT}[ {_CUT}]*|{_CUT}", "", text)


def _read(path: Path, root: str, units: list[str], pairs_of: Callable[[Any], Iterator[Pair]]) -> Iterator[Pair]:
    with opened(path) as stream:
        parser = etree.iterparse(
            stream,
            tag=[f"{{*}}{unit}" for unit in units],
            resolve_entities="internal",
            remove_comments=True,
            remove_pis=True,
        )
        try:
            for _, unit in parser:
                try:
                    yield from pairs_of(unit)
                except ValueError as error:
                    raise ValueError(f"{path}, line {unit.sourceline}: {error}") from None
                unit.clear()
                while unit.getprevious() is not None:
                    del unit.getparent()[0]
        except etree.XMLSyntaxError as error:
            raise ValueError(
                f"{path}, line {error.lineno or 1}: cannot be read as XML: {' '.join(error.msg.split())}"
            ) from None
    if (found := etree.QName(parser.root).localname) != root:
        raise ValueError(f"{path}, line {parser.root.sourceline}: its root is <{found}>, not <{root}>.")


def read_tmx(path: Path, languages: Pair) -> Iterator[Pair]:
    """A unit that lacks one of the languages has an empty side."""
    seen, is_found = set[str](), False

    def pairs_of(unit: Any) -> Iterator[Pair]:
        nonlocal is_found
        variants = unit.findall("{*}tuv")
        labels = tuple(variant.get(_LANGUAGE) or variant.get("lang", "") for variant in variants)
        found = positions(labels, languages)
        seen.update(labels)
        is_found |= None not in found
        source, target = ("" if at is None else _text(variants[at].find("{*}seg")) for at in found)
        yield source, target

    yield from _read(path, "tmx", ["tu"], pairs_of)
    if seen and not is_found:
        raise ValueError(f"{path} has {', '.join(sorted(seen))}, and no unit in both {' and '.join(languages)}.")


def read_xliff(path: Path, languages: Pair) -> Iterator[Pair]:
    """Each segment is a pair. One that is not translated yet has an empty side."""

    def pairs_of(unit: Any) -> Iterator[Pair]:
        facts = {key: value for element in (*reversed([*unit.iterancestors()]), unit) for key, value in element.items()}
        declared = (
            facts.get("source-language", facts.get("srcLang")),
            facts.get("target-language", facts.get("trgLang")),
        )
        for segment in () if facts.get("translate") == "no" else unit.findall("{*}segment") or [unit]:
            sides = segment.find("{*}source"), segment.find("{*}target")
            first, second = (
                given if side is None else side.get(_LANGUAGE, given)
                for side, given in zip(sides, declared, strict=True)
            )
            source, target = map(_text, sides)
            if target and (
                sides[1].get("state") in _UNTRANSLATED or (segment.get("state"), target) == ("initial", source)
            ):
                target = ""
            yield (target, source) if is_reversed(first, second, languages) else (source, target)

    return _read(path, "xliff", ["trans-unit", "unit"], pairs_of)
