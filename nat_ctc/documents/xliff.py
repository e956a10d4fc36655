"""XLIFF 1.2 and 2."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nat_ctc.documents.languages import Languages, bcp47, check_language
from nat_ctc.documents.messages import has_choices
from nat_ctc.documents.runs import TranslateRun
from nat_ctc.documents.source import DocumentError, decode, xml_encoding
from nat_ctc.documents.xliff_inline import translated_content
from nat_ctc.documents.xml_tree import Node, parse_xml

_TARGET_STATE = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}  # 1.2
_SEGMENT_STATE = {"state": "translated", "subState": "nat-ctc:mt-suggestion"}  # 2
_UNTRANSLATED_STATES = "new", "needs-translation", "initial"
_FINISHED_STATES = "final", "signed-off", "reviewed"
_CONTAINERS = "xliff", "file", "body", "group", "unit", "bin-unit"


def _content(node: Node) -> str:
    return "".join(child.source() for child in node.children).strip()


def _is_missing(target: Node | None, source: Node, state: str | None) -> bool:
    """Whether the target needs translating. Some programs fill a new target with a copy of its source."""
    if target is None or not any(child.name or (child.text or "").strip() for child in target.children):
        return True
    return state in _UNTRANSLATED_STATES and _content(target) == _content(source)


def _segments(node: Node) -> list[Node]:
    return [found for found, entering in node.walk() if entering and found.attributes.get("mtype") == "seg"]


@dataclass
class _Unit:
    """A <trans-unit> of XLIFF 1.2, or a <segment> of XLIFF 2."""

    node: Node
    preserves_space: bool

    def _target(self, source: Node) -> Node:
        """The unit's <target>. If there is none, insert one after `source`, with the same indentation."""
        if target := self.node.child("target"):
            return target
        children, name = self.node.children, source.name.removesuffix(source.kind) + "target"
        at = children.index(source)
        spaces = "".join(child.start for child in children[:at] if child.text is not None)
        indent = re.findall(r"\r?\n[ \t]*", spaces)[-1:]
        children[at + 1 : at + 1] = [Node(start="".join(indent)), target := Node(name, start=f"<{name}/>")]
        if "xml:space" in source.attributes:
            target.set({"xml:space": source.attributes["xml:space"]})
        return target

    def _translation(self, source: Node, translate: TranslateRun) -> list[Node]:
        return [Node(start=translated_content(source, translate, preserves_space=self.preserves_space))]

    def _fill_segments(self, source: Node, target: Node, translate: TranslateRun) -> bool:
        """Fill the target's empty <mrk mtype="seg">, and return whether there was one."""
        sources, is_filled = {segment.attributes.get("mid"): segment for segment in _segments(source)}, False
        for segment in _segments(target):
            if (found := sources.get(segment.attributes.get("mid"))) and _is_missing(segment, found, None):
                segment.set_content(self._translation(found, translate))
                is_filled = True
        return is_filled

    def fill(self, translate: TranslateRun) -> None:
        source, target = self.node.child("seg-source") or self.node.child("source"), self.node.child("target")
        if source is None:
            raise DocumentError(self.node.line, f"this <{self.node.name}> has no <source>.")
        is_version_2 = self.node.kind == "segment"
        state = (target if target and not is_version_2 else self.node).attributes.get("state")
        if not _content(source) or has_choices(_content(source)) or state in _FINISHED_STATES:
            return
        is_filled = _is_missing(target, source, state)
        target = self._target(source)
        is_segmented = source.kind == "seg-source" and _segments(source)
        if is_filled:
            target.set_content(_without_segments(source) if is_segmented else self._translation(source, translate))
        if (is_segmented and self._fill_segments(source, target, translate)) or is_filled:
            if is_version_2:
                self.node.set(_SEGMENT_STATE)
            else:
                target.set(_TARGET_STATE)


def _without_segments(source: Node) -> list[Node]:
    """A copy of the content, with its segments emptied."""
    copies = [Node()]
    for node, entering in source.walk():
        if entering:
            copies.append(Node(node.name, node.attributes, start=node.start, end=node.end))
        else:
            copy = copies.pop()
            if copy.attributes.get("mtype") == "seg":
                copy.children = []
            copies[-1].children.append(copy)
    return copies[0].children[0].children


def _set_languages(node: Node, names: tuple[str, str], languages: Languages) -> None:
    check_language(node.attributes.get(names[0]), languages[0], "source", node.line)
    check_language(node.attributes.get(names[1]), languages[1], "target", node.line)
    if not node.attributes.get(names[1]):
        node.set({names[1]: bcp47(languages[1])})


def _units(root: Node) -> Iterator[_Unit]:
    """The units to translate. Extension elements, such as suggested matches, are not searched."""
    prefix = root.name.removesuffix(root.kind)
    stack = [(root, "yes", "default")]
    while stack:
        node, translate, space = stack.pop()
        translate, space = node.attributes.get("translate", translate), node.attributes.get("xml:space", space)
        kind = node.name.removeprefix(prefix)
        if kind in _CONTAINERS:
            stack += [(child, translate, space) for child in reversed(node.children)]
        elif kind in ("trans-unit", "segment") and translate != "no" and node.attributes.get("approved") != "yes":
            space = (node.child("source") or node).attributes.get("xml:space", space)
            yield _Unit(node, preserves_space=space == "preserve")


def translate_file(data: bytes, translate: TranslateRun, languages: Languages) -> bytes:
    source = decode(data, xml_encoding(data))
    document = parse_xml(source.text)
    root = next(node for node in document.children if node.name)
    if root.kind != "xliff":
        raise DocumentError(root.line, f"not XLIFF: the root element is <{root.name}>, not <xliff>.")
    if root.attributes.get("version", "").startswith("2"):
        _set_languages(root, ("srcLang", "trgLang"), languages)
    else:
        for file in (child for child in root.children if child.kind == "file"):
            _set_languages(file, ("source-language", "target-language"), languages)
    for unit in _units(root):
        unit.fill(translate)
    return source.encode(document.source(), "xmlcharrefreplace")
