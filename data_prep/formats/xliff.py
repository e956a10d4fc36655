"""XLIFF 1.2 and 2, and the dialects of Trados and memoQ."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nat_ctc_data_prep.formats.inline import plain_text
from nat_ctc_data_prep.formats.languages import Pair, is_reversed
from nat_ctc_data_prep.formats.xml import XML_LANG, local_name, read_units

_SUGGESTIONS = {"fuzzy-match", "mt-suggestion", "tm-suggestion", "leveraged-mt"}
_TRADOS_DRAFTS = {"Draft", "RejectedTranslation", "RejectedSignOff"}
_MEMOQ_DRAFTS = {
    "NotStarted",
    "PreTranslated",
    "PartiallyEdited",
    "AssembledFromFragments",
    "MachineTranslated",
    "Rejected",
}


def _is_draft(state: str, qualifier: str, *, approved: bool = False) -> bool:
    """Whether a translation is unfinished.

    A suggestion keeps its qualifier after approval, so that alone is no proof.
    """
    if state in ("new", "initial") or state.startswith("needs-") or qualifier.startswith(("needs-", "rejected-")):
        return True
    return qualifier in _SUGGESTIONS and not approved and state not in ("reviewed", "signed-off", "final")


def _marked_segments(element: Any) -> dict[str, str]:
    """The text of each <mrk mtype="seg">, by its mid, or by its position where it has none."""
    marks = [] if element is None else [mark for mark in element.iter("{*}mrk") if mark.get("mtype") == "seg"]
    parts: dict[str, list[str]] = {}
    for number, mark in enumerate(marks, 1):
        parts.setdefault(mark.get("mid", str(number)), []).append(plain_text(mark))
    return {mid: " ".join(map(str.strip, texts)) for mid, texts in parts.items()}


def _segments_v1(unit: Any) -> Iterator[Pair]:
    """The segments of a <trans-unit>. It is one segment unless both its source and its target are segmented."""
    source, segmented, target = unit.find("{*}source"), unit.find("{*}seg-source"), unit.find("{*}target")
    is_draft = target is not None and (
        _is_draft(target.get("state", ""), target.get("state-qualifier", ""), approved=unit.get("approved") == "yes")
        or unit.get("{MQXliff}status") in _MEMOQ_DRAFTS
    )
    sources, targets = _marked_segments(source if segmented is None else segmented), _marked_segments(target)
    whole_target = plain_text(target)
    if not sources or (not targets and whole_target.strip()):
        yield plain_text(source), "" if is_draft else whole_target
        return
    if unmatched := targets.keys() - sources.keys():
        raise ValueError(f"its target has a segment {min(unmatched)}, which its source lacks. Export the file again.")
    statuses = {segment.get("id"): segment.get("conf") for segment in unit.iterfind("{*}seg-defs/{*}seg")}
    for mid, text in sources.items():
        translation = targets.get(mid, "")
        status = statuses.get(mid.replace("_x0020_", " "), "")  # Trados escapes the space in a split segment's mid
        is_copy = status is None and translation == text
        yield text, "" if is_draft or is_copy or status in _TRADOS_DRAFTS else translation


def _original_data(unit: Any) -> dict[str, str]:
    return {data.get("id"): plain_text(data) for data in unit.iterfind("{*}originalData/{*}data")}


def _segment_v2(segment: Any, original_data: dict[str, str]) -> Pair:
    source, target = (plain_text(segment.find(side), original_data) for side in ("{*}source", "{*}target"))
    qualifier = segment.get("subState", "").rpartition(":")[2]
    return source, "" if _is_draft(segment.get("state", ""), qualifier) else target


def _is_reversed(parent: Any, inherited: dict[str, str], languages: Pair) -> bool:
    """`parent` holds a <source> and a <target>, whose own languages override the file's."""
    declared = []
    for name, key_1, key_2 in (("source", "source-language", "srcLang"), ("target", "target-language", "trgLang")):
        side, language = parent.find(f"{{*}}{name}"), inherited.get(key_1, inherited.get(key_2))
        declared.append(language if side is None else side.get(XML_LANG, language))
    return is_reversed(declared[0], declared[1], languages)


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """Each segment is a pair. One whose translation is missing or unfinished has an empty side."""

    def pairs_of(unit: Any) -> Iterator[Pair]:
        lineage = *reversed([*unit.iterancestors()]), unit
        inherited = {key: value for element in lineage for key, value in element.items()}
        if inherited.get("translate") == "no" or unit.get("restype") == "x-gettext-domain-header":
            return
        if local_name(unit) == "trans-unit":
            segments = [(unit, pair) for pair in _segments_v1(unit)]
        else:
            data = _original_data(unit)
            segments = [(segment, _segment_v2(segment, data)) for segment in unit.findall("{*}segment") or [unit]]
        for parent, (source, target) in segments:
            yield (target, source) if _is_reversed(parent, inherited, languages) else (source, target)

    return read_units(path, "xliff", {"trans-unit", "unit"}, pairs_of)
