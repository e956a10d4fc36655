"""gettext PO files, whose header names the encoding, the plural forms and the language of the translations."""

import re
from collections.abc import Iterator
from pathlib import Path

import polib

from nat_ctc.text.lines import check_length, normalise, opened
from nat_ctc_data_prep.formats.languages import Pair, is_reversed
from nat_ctc_data_prep.formats.plurals import singular_and_plural

_LINE = re.compile(r'|#.*|(msg(ctxt|id|id_plural|str|str\[\d+\])[ \t]+)?"[^"\\]*(\\.[^"\\]*)*"')
_HEADER = re.compile(rb'msgid[ \t]+""\s+msgstr((?:\s*"[^\r\n]*)+)')
_CHARSET = re.compile(rb"charset=(?!CHARSET)([\w.:-]+)")  # a template has charset=CHARSET


def _lines(path: Path) -> list[str]:
    """Decoded as the header declares. A file that declares nothing is UTF-8."""
    with opened(path) as stream:
        data = stream.read()
    declared = (header := _HEADER.search(data)) and _CHARSET.search(header[1])
    encoding = declared[1].decode() if declared else "UTF-8"
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"{path} declares the unknown charset {encoding}. Correct its Content-Type.") from None
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}, line {number}: not {encoding} ({error.reason}). Name the file's charset in its Content-Type."
        ) from None
    lines = [normalise(line) for line in re.split(r"\r*\n|\r", text)]
    for number, line in enumerate(lines, 1):
        check_length(len(line), f"{path}, line {number},")
        if not _LINE.fullmatch(line):  # polib would accept any text here as a quoted string
            raise ValueError(f"{path}, line {number}: not a valid PO entry: {line[:40]}")
    return lines


def _pairs(entry: polib.POEntry, plural_forms: str, language: str) -> list[Pair]:
    if not (forms := entry.msgstr_plural):
        return [(entry.msgid, entry.msgstr)]
    singular, plural = singular_and_plural(plural_forms, language, len(forms))
    sources = (entry.msgid, singular), (entry.msgid_plural, plural)
    return [(source, forms.get(index, "")) for source, index in sources if index is not None]


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """A fuzzy translation counts as empty."""
    text = "\n".join(_lines(path)) + "\n"
    try:
        entries = polib.pofile(text, encoding="utf-8")
        header = {key.casefold(): value for key, value in entries.metadata.items()}
        reverse = is_reversed(None, header.get("language"), languages)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    for entry in entries:
        try:
            pairs = [] if entry.obsolete else _pairs(entry, header.get("plural-forms", ""), languages[not reverse])
        except ValueError as error:
            raise ValueError(f"{path}, line {entry.linenum}: {error}") from None
        for source, translation in pairs:
            if source:
                target = "" if entry.fuzzy else translation
                yield (target, source) if reverse else (source, target)
