"""Read and normalise lines of text. Only a line feed ends a line."""

import lzma
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

MAX_LINE_BYTES = 1 << 22
_BLOCK_BYTES = 1 << 18
# Characters that some programs treat as line ends, and the byte-order mark.
_BREAKS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029\ufeff"
_ANY_BREAK = re.compile(f"[\n{_BREAKS}]")
# Colour codes, controls, soft hyphens, zero-width spaces and direction marks. Joiners stay: they shape emoji and words.
_INVISIBLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\0-\x08\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069]"
)


def one_line(text: str) -> str:
    """Compose accents and turn line breaks into spaces."""
    return unicodedata.normalize("NFC", _ANY_BREAK.sub(" ", text))


def normalise(text: str) -> str:
    """Compose accents, turn line breaks into spaces and strip the ends. All else stays as written."""
    return one_line(text).strip()


def visible(text: str) -> str:
    """Like `one_line`, but also remove invisible characters."""
    if text.isprintable():
        return unicodedata.normalize("NFC", text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", _ANY_BREAK.sub(" ", text.replace("\ufeff", ""))))


def indented_lines(text: str) -> list[str]:
    """Split into lines and `normalise` each, but keep indentation. It is several times as fast as a call per line."""
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    for mark in _BREAKS:
        text = text.replace(mark, " ")
    return [unicodedata.normalize("NFC", line).rstrip() for line in text.split("\n")]


def check_length(size: int, where: str) -> None:
    """Reject a line of `size` bytes if it is over the limit."""
    if size > MAX_LINE_BYTES:
        raise ValueError(f"{where} is longer than {MAX_LINE_BYTES:,} bytes. Break it into paragraphs.")


def _decoded(data: bytes, name: object, lines_before: int) -> str:
    """UTF-8, or an error that names the line."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        number = lines_before + data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{name}, line {number}: not UTF-8 ({error.reason}). Save the file as UTF-8.") from None


def stream_blocks(stream: Any, name: object) -> Iterator[str]:
    """Yield blocks of complete lines as soon as they arrive. A block has no final line feed."""
    number, pending = 0, bytearray()
    while data := stream.read1(_BLOCK_BYTES):
        if not number and b"\0\n\0" in data:
            raise ValueError(f"{name}, line 1: not UTF-8 but UTF-16. Save the file as UTF-8.")
        whole, line_feed, rest = data.rpartition(b"\n")
        check_length(len(pending) + (data.index(b"\n") if line_feed else len(data)), f"{name}, line {number + 1},")
        if line_feed:
            yield _decoded(bytes(pending + whole), name, number)
            number, pending = number + whole.count(b"\n") + 1, bytearray()
        pending += rest
    if not number and pending.count(b"\r") > 1:
        raise ValueError(f"{name} has carriage returns but no line feed. Save it with LF or CRLF line ends.")
    if pending:
        yield _decoded(bytes(pending), name, number)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Open a file, which may be compressed, as bytes. An `OSError` in the block is reported as damage to this file."""
    from xopen import xopen  # slow to import, and standard input does not need it

    with xopen(path, "rb", threads=0) as stream:
        try:
            yield stream
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} cannot be read to its end: {error}. Get a complete copy.") from None


def text_blocks(path: Path) -> Iterator[str]:
    """Yield blocks of complete lines from a UTF-8 file. A block has no final line feed."""
    with opened(path) as stream:
        yield from stream_blocks(stream, path)


def raw_lines(path: Path) -> Iterator[str]:
    """Lines without byte-order marks and carriage returns, but not stripped or normalised, for formats such as CSV."""
    for block in text_blocks(path):
        yield from block.replace("\ufeff", "").replace("\r\n", "\n").removesuffix("\r").replace("\r", " ").split("\n")


def file_blocks(path: Path) -> Iterator[list[str]]:
    """The normalised lines of a UTF-8 file, many at a time."""
    return (list(map(str.lstrip, indented_lines(block))) for block in text_blocks(path))


def read_lines(path: Path) -> Iterator[str]:
    """The normalised lines of a UTF-8 file."""
    return chain.from_iterable(file_blocks(path))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write UTF-8 with line feeds."""
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(f"{line}\n" for line in lines)
