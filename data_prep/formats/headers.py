"""Detect a first row that might be a header, although it does not say which column is the source."""

import re
from collections.abc import Sequence

from nat_ctc_data_prep.formats.labels import FILLERS, ROLE_WORDS, language_match
from nat_ctc_data_prep.formats.languages import Pair, parse_code, parse_label, words

_COLUMN_WORDS = ROLE_WORDS | FILLERS | set(words("language lang sprache langue idioma column col spalte unnamed"))
# Column names that could also be entries of a word list. They count only if both cells are such words.
_VAGUE_WORDS = frozenset(
    words("from to von nach in out left right before after key value question answer prompt completion response")
    + words("reference hypothesis ref hyp mt pe front back term definition foreign native word meaning")
)
_COMMON_LANGUAGES = tuple(words("de fr es it pt nl pl cs sv tr ru uk ar zh ja ko"))
_SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W*$")
_MAX_LABEL_WORDS, _MAX_LABEL_CHARACTERS = 3, 30
_MIN_ROWS_BELOW, _MIN_SENTENCE_SHARE = 5, 0.9  # for `_stands_out`


def _is_short(cell: str) -> bool:
    return len(cell) <= _MAX_LABEL_CHARACTERS and len(cell.split()) <= _MAX_LABEL_WORDS


def _looks_like_labels(row: Pair) -> bool:
    return all(_is_short(cell) and not _SENTENCE_END.search(cell) for cell in row)


def _is_made_of(cell: str, vocabulary: frozenset[str]) -> bool:
    found = set(words(re.sub(r"\d", " ", cell)))
    return bool(found) and found <= vocabulary


def _is_language(cell: str) -> bool:
    """Whether the cell is a language's name or code. Bare three-letter codes do not count: too many words are one."""
    if re.fullmatch(r"[a-z]{2}([-_@]\w+)*|[a-z]{3}_[a-z]{4}", cell.lower()):
        return parse_code(cell) is not None
    return len(words(cell)) > 0 and not parse_code(words(cell)[0]) and parse_label(cell, _COMMON_LANGUAGES) is not None


def _stands_out(row: Pair, below: Sequence[Pair]) -> bool:
    """Whether a short row stands out from the rows below it, as a header does.

    Those must be mostly sentences. None may contain the words of both cells, which would suggest that the cells
    translate each other.
    """
    if len(below) < _MIN_ROWS_BELOW or row[0] == row[1]:
        return False
    if sum(not _looks_like_labels(pair) for pair in below) < _MIN_SENTENCE_SHARE * len(below):
        return False
    return not any(
        all(set(words(cell)) <= set(words(text)) for cell, text in zip(row, pair, strict=True)) for pair in below
    )


def could_be_header(row: Pair, below: Sequence[Pair], languages: Pair) -> bool:
    """Whether `row` might be a header instead of a pair. `below` is a sample of the rows that follow."""
    if any(language_match(cell, language, languages) for cell in row for language in languages):
        return True
    if not _looks_like_labels(row):
        return False
    is_numbered = row[0] != row[1] and re.sub(r"\d$", "", row[0]) == re.sub(r"\d$", "", row[1])  # L1 and L2
    return (
        is_numbered
        or any(_is_made_of(cell, _COLUMN_WORDS) for cell in row)
        or (row[0] != row[1] and all(_is_made_of(cell, _VAGUE_WORDS | _COLUMN_WORDS) for cell in row))
        or _stands_out(row, below)
        or all(map(_is_language, row))
    )
