"""gettext PO files, whose header names the language of the translations."""

from collections.abc import Iterator
from pathlib import Path

from babel.messages.pofile import PoFileError, read_po

from nat_ctc.text.lines import raw_lines
from nat_ctc_data_prep.formats.languages import Pair, is_reversed


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """A plural gives two pairs. A fuzzy translation counts as none."""
    lines = list(raw_lines(path))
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
