"""TMX translation memories."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from nat_ctc_data_prep.formats.inline import plain_text
from nat_ctc_data_prep.formats.labels import positions
from nat_ctc_data_prep.formats.languages import Pair, parse_code
from nat_ctc_data_prep.formats.xml import XML_LANG, read_units


def _segments_by_language(unit: Any) -> dict[str, list[Any]]:
    """The unit's <seg> elements by language code. Spellings of one code, such as de-DE and DE-de, are merged."""
    spellings: dict[object, str] = {}
    segments: dict[str, list[Any]] = {}
    for variant in unit.iterchildren("{*}tuv"):
        code = variant.get(XML_LANG) or variant.get("lang", "")
        code = spellings.setdefault(parse_code(code) or code, code)
        segments.setdefault(code, []).append(variant.find("{*}seg"))
    return segments


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """A unit yields every combination of its sources and targets. If it lacks a language, that side is empty."""
    seen, is_found = set[str](), False

    def pairs_of(unit: Any) -> Iterator[Pair]:
        nonlocal is_found
        segments = _segments_by_language(unit)
        codes = tuple(segments)
        found = positions(codes, languages)
        seen.update(codes)
        is_found |= None not in found
        sources, targets = ([""] if at is None else map(plain_text, segments[codes[at]]) for at in found)
        return product(dict.fromkeys(sources), dict.fromkeys(targets))

    yield from read_units(path, "tmx", {"tu"}, pairs_of)
    if seen and not is_found:
        raise ValueError(f"{path} has {', '.join(sorted(seen))}, and no unit in both {' and '.join(languages)}.")
