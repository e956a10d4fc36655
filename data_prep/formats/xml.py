"""Stream the units of an XML file. Nothing outside the file is loaded, and entities and nesting are bounded."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from nat_ctc.text.lines import opened
from nat_ctc_data_prep.formats.languages import Pair

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
MAX_DEPTH = 256
TOO_DEEP = f"cannot be read as XML: its elements are nested to a depth of over {MAX_DEPTH}."
# huge_tree allows text nodes of over 10 MB, such as an embedded document. Before libxml2 2.11 it also disabled the
# limit on entity expansion. It still raises the limit on nesting, so this module checks the depth itself.
_HUGE_TREE_IS_SAFE = etree.LIBXML_VERSION >= (2, 11)


def local_name(element: Any) -> str:
    """An element's name without its namespace."""
    return element.tag.rpartition("}")[2]


def _release(unit: Any) -> None:
    """Free a unit and all that came before it. Its ancestors keep their attributes."""
    unit.clear()
    for element in (unit, *unit.iterancestors()):
        while element.getprevious() is not None:
            del element.getparent()[0]


def _units(stream: Any, path: Path, root: str, names: Collection[str]) -> Iterator[Any]:
    depth = 0
    for event, element in etree.iterparse(
        stream,
        events=("start", "end"),
        resolve_entities="internal",
        huge_tree=_HUGE_TREE_IS_SAFE,
        remove_comments=True,
        remove_pis=True,
    ):
        if event == "end":
            depth -= 1
            if local_name(element) in names:
                yield element
                _release(element)
        elif (depth := depth + 1) > MAX_DEPTH:
            raise ValueError(f"{path}, line {element.sourceline}: {TOO_DEEP}")
        elif depth == 1 and local_name(element) != root:
            raise ValueError(f"{path}, line {element.sourceline}: its root is <{local_name(element)}>, not <{root}>.")


def read_units(
    path: Path, root: str, names: Collection[str], pairs_of: Callable[[Any], Iterator[Pair]]
) -> Iterator[Pair]:
    """The pairs of each element that has one of these names. An error in `pairs_of` gets the element's line."""
    with opened(path) as stream:
        try:
            for unit in _units(stream, path, root, names):
                try:
                    yield from pairs_of(unit)
                except ValueError as error:
                    raise ValueError(f"{path}, line {unit.sourceline}: {error}") from None
        except etree.XMLSyntaxError as error:
            raise ValueError(
                f"{path}, line {error.lineno or 1}: cannot be read as XML: {' '.join(error.msg.split())}"
            ) from None
