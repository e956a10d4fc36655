"""gettext PO files, whose header names the language of the translations."""

import re
from collections.abc import Iterator
from pathlib import Path

import polib

from nat_ctc.text.lines import read_lines
from nat_ctc_data_prep.formats.languages import Pair, is_reversed

_LINE = re.compile(r'|#.*|(msg(ctxt|id|id_plural|str|str\[\d+\])[ \t]+)?"[^"\\]*(\\.[^"\\]*)*"')


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """A plural gives two pairs. A fuzzy translation counts as none."""
    lines = list(read_lines(path))
    for number, line in enumerate(lines, 1):
        if not _LINE.fullmatch(line):  # polib would take whatever is there for a quoted string
            raise ValueError(f"{path}, line {number}: not a valid PO entry: {line[:40]}")
    try:
        entries = polib.pofile("\n".join(lines) + "\n", encoding="utf-8")
        reverse = is_reversed(None, entries.metadata.get("Language"), languages)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    for entry in entries:
        targets = [text for _, text in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
        for source, target in zip((entry.msgid, entry.msgid_plural), targets, strict=False):
            if source and not entry.obsolete:
                pair = source, "" if entry.fuzzy else target
                yield pair[::-1] if reverse else pair
