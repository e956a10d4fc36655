"""TSV and CSV, as scripts and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from nat_ctc.text.lines import MAX_LINE_BYTES, raw_lines
from nat_ctc_data_prep.formats.headers import could_be_header
from nat_ctc_data_prep.formats.labels import declares_languages, is_record_reversed, positions
from nat_ctc_data_prep.formats.languages import Pair

Row = tuple[int, list[str]]  # a line number, and cells
_SAMPLE_ROWS = 200  # the delimiter is detected from this many rows
_HEADER_ROWS = 10  # a header must be among this many first rows
_MAX_LABEL_CHARACTERS, _MAX_SAMPLED_CHARACTERS = 100, 1000
_QUOTED_ROW = re.compile(r'(?:(?:"[^"]*(?:""[^"]*)*"|[^"\t]*)(?:\t|\Z))+')


def _parse(lines: Iterable[str], delimiter: str, path: Path, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_BYTES)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, strict=strict, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if strict and reader.line_num > start and _is_several_rows(cells, delimiter):
                raise csv.Error("a quote seems to join several rows")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f'{path}, line {start}: {error}. A quote inside a quoted cell is written as "".') from None


def _is_several_rows(cells: list[str], delimiter: str) -> bool:
    """Whether every line of a multi-line row has a full set of cells, which suggests a stray quote joined them.

    A comma that is followed by a space, or is between digits, is prose and does not count as a delimiter.
    """
    escaped = re.escape(delimiter)
    between_cells = re.compile(rf"(?<!\d){escaped}(?=\S)|{escaped}(?=[^\s\d])")
    lines = "\0".join(between_cells.sub("\0", cell) for cell in cells).split("\n")
    return len(cells) > 1 and {line.count("\0") for line in lines} == {len(cells) - 1}


def _delimiter(path: Path, languages: Pair) -> str:
    """The delimiter that yields a header, or else the one that gives the most rows the same number of cells."""
    lines, row_counts = list(islice(filter(str.strip, raw_lines(path)), _SAMPLE_ROWS)), {}
    for delimiter in "\t,;|":
        rows = [*_parse(lines, delimiter, path, strict=False)] if delimiter != "\t" else [*_split(lines)]
        if _header(rows, languages, path):
            return delimiter
        row_counts[delimiter] = max(Counter(len(cells) for _, cells in rows if len(cells) > 1).values(), default=0)
    if row_counts["\t"] > len(lines) // 2 or not lines or (row_counts["\t"] and ".csv" not in path.name.lower()):
        return "\t"
    first, second, *_ = sorted(row_counts, key=lambda delimiter: -row_counts[delimiter])
    if row_counts[first] == row_counts[second] or ".txt" in path.name.lower():
        raise ValueError(f"{path}, line 1: cannot tell what separates its columns. {_header_advice(languages)}")
    return first


def _header_advice(languages: Pair) -> str:
    return f"Begin the file with a header row, with the columns {languages[0]} and {languages[1]}."


def _split(lines: Iterable[str]) -> Iterator[Row]:
    return enumerate((line.split("\t") for line in lines), 1)


def _has_quoted_cells(path: Path) -> bool:
    """Whether a TSV file uses CSV quoting, as spreadsheets write it.

    In a TSV from a script, quotes are ordinary text.
    """
    record, needs_quoting, all_quoted, commas_quoted = "", False, True, True
    for line in raw_lines(path):
        if not record and '"' not in line:
            all_quoted, commas_quoted = all_quoted and not line.strip(), commas_quoted and "," not in line
        elif (record := f"{record}\n{line}" if record else line).count('"') % 2 == 0:
            if not _QUOTED_ROW.fullmatch(record := record.rstrip(" ")):
                return False
            quoted, bare = re.findall(r'"([^"]*(?:""[^"]*)*)"', record), re.sub(r'"[^"]*"', "", record)
            if any("\t" in cell and "\n" in cell for cell in quoted):  # two stray quotes, lines apart
                return False
            needs_quoting |= any(re.search(r'["\t\n]', cell) for cell in quoted)
            all_quoted &= bool(re.fullmatch(r"([\d\s.,-]|NA|TRUE|FALSE)*", bare))
            commas_quoted &= "," not in bare and all("," in cell for cell in quoted)
            record = ""
        elif len(record) > MAX_LINE_BYTES // 64:
            return False
    return not record and (needs_quoting or all_quoted or commas_quoted)


def _labels(cells: list[str]) -> tuple[str, ...]:
    """The cells as possible column names. Long cells become "": they are no names, and would be slow to match."""
    return tuple(cell.strip().strip('"') if len(cell) <= _MAX_LABEL_CHARACTERS else "" for cell in cells)


def _header(rows: Iterable[Row], languages: Pair, path: Path) -> tuple[int, int, int] | None:
    """The header's index among `rows`, and the columns of the source and the target."""
    for index, (number, cells) in enumerate(islice(rows, _HEADER_ROWS)):
        labels = _labels(cells)
        try:
            source, target = positions(labels, languages)
        except ValueError as error:
            if len(labels) > 2:  # in a row of two cells, it is just a pair, such as "English" and "English"
                raise ValueError(f"{path}, line {number}: {error}") from None
        else:
            if source is not None and target is not None:
                return index, source, target
    return None


def _nonempty_columns(cells: list[str]) -> list[int]:
    return [at for at, cell in enumerate(cells) if cell.strip()]


def _columns(top: list[Row], languages: Pair, path: Path) -> tuple[int, int, int, tuple[str, ...]]:
    """The index of the first pair among `top`, the columns of the source and the target, and the header, if any."""
    if header := _header(top, languages, path):
        index, source, target = header
        number, cells = top[index]
        is_code = re.fullmatch(r"[A-Za-z]{2,3}|.*[-_@].*", cells[source].strip())
        if not is_code and any(
            len(_nonempty_columns(above)) == len(_nonempty_columns(cells)) for _, above in top[:index]
        ):
            raise ValueError(
                f"{path}, line {number}: is this a header or a pair? It has {_quoted(cells)}. "
                f"{_header_advice(languages)}"
            )
        return index + 1, source, target, _labels(cells)
    index = next((at for at, (_, cells) in enumerate(top[:_HEADER_ROWS]) if len(_nonempty_columns(cells)) > 1), -1)
    if index < 0:
        raise ValueError(f"{path}, line {top[0][0]}: it has one column, and a pair needs two.")
    number, cells = top[index]  # single-cell rows above it are a title
    source, target, *more = _nonempty_columns(cells)
    first, *below = (
        (row[source].strip()[:_MAX_SAMPLED_CHARACTERS], row[target].strip()[:_MAX_SAMPLED_CHARACTERS])
        for _, row in top[index:]
        if len(row) > target
    )
    if more or could_be_header(first, below, languages):
        raise ValueError(
            f"{path}, line {number}: cannot tell which columns are the pair from {_quoted(cells)}. "
            f"If that is a header, rename the two columns {languages[0]} and {languages[1]}. "
            "If it is not, put such a header above it."
        )
    return index, source, target, ()


def _quoted(cells: list[str]) -> str:
    return ", ".join(repr(cells[at].strip()[:40]) for at in _nonempty_columns(cells)[:8])


def read(path: Path, languages: Pair) -> Iterator[Pair]:
    """With a header, any columns in any order. Without one, the source and then the target."""
    delimiter, lines = _delimiter(path, languages), raw_lines(path)
    rows = _parse(lines, delimiter, path) if delimiter != "\t" or _has_quoted_cells(path) else _split(lines)
    rows = (row for row in rows if "".join(row[1]).strip())
    if not (top := list(islice(rows, _SAMPLE_ROWS))):
        return
    start, source, target, header = _columns(top, languages, path)
    width, has_languages = len(header) or target + 1, declares_languages(header)
    names = (header[source], header[target]) if header else None
    for number, cells in chain(top[start:], rows):
        if len(cells) <= max(source, target) or "".join(cells[width:]).strip():
            raise ValueError(
                f"{path}, line {number}: {len(cells)} cells where there should be {width}. "
                f"Look for a missing or an unquoted {delimiter!r}."
            )
        pair = cells[source].strip(), cells[target].strip()
        if pair == names:  # concatenated tables repeat their header
            continue
        try:
            if pair[::-1] == names:
                raise ValueError(f"the header comes again in another order, as {_quoted(cells)}. Split the file here.")
            record = dict(zip(header, cells, strict=False)) if has_languages else None
            reverse = record and is_record_reversed(record, header[source], languages)
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
        yield (pair[1], pair[0]) if reverse else pair
