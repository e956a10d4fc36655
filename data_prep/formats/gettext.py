"""gettext PO files, whose header names the language of the translations."""

import re
from collections.abc import Iterator
from pathlib import Path

from babel.messages.pofile import PoFileError, read_po

from nat_ctc.text.lines import raw_lines
from nat_ctc_data_prep.formats.languages import Pair, is_reversed

_LINE = re.compile(r'|#.*|(msg(ctxt|id|id_plural|str|str\[\d+\])[ \t]+)?"[^"\\]*(\\.[^"\\]*)*"')


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """A plural gives two pairs. A fuzzy translation counts as none."""
    lines = list(raw_lines(path))
    for number, line in enumerate(lines, 1):
        if not _LINE.fullmatch(line.strip()):  # Babel would take whatever is there for a quoted string
            raise ValueError(f"{path}, line {number}: not a valid PO entry: {line[:40]}")
    try:
        catalogue = read_po(lines, ignore_obsolete=True, abort_invalid=True)
        reverse = is_reversed(None, catalogue.locale_identifier, languages)
    except PoFileError as error:
        raise ValueError(f"{path}, line {error.lineno + 1}: not a valid PO entry: {error.line[:40]}") from None
    except ValueError as error:
        raise ValueError(f"{path}, line 1: {error}") from None
    for message in catalogue:
        sides = [[side] if isinstance(side, str) else side or [] for side in (message.id, message.string)]
        for source, target in zip(*sides, strict=False) if message.id else ():
            pair = source, "" if message.fuzzy else target
            yield pair[::-1] if reverse else pair
