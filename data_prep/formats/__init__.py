"""Readers of single-file corpora. Each yields raw pairs, and its errors name the file and the line."""

from collections.abc import Callable, Iterator
from pathlib import Path

from nat_ctc_data_prep.formats import gettext, json_lines, tables, tmx, xliff
from nat_ctc_data_prep.formats.languages import Pair

READERS: dict[str, Callable[[Path, Pair], Iterator[Pair]]] = {
    **dict.fromkeys((".tsv", ".tab", ".txt", ".csv"), tables.read),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), json_lines.read),
    ".tmx": tmx.read,
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff"), xliff.read),
    ".po": gettext.read,
}
