"""The source text of a document: its encoding, its lines, and edits to it."""

import codecs
import re
from collections.abc import Iterable
from typing import NamedTuple

_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class DocumentError(ValueError):
    """An error in a document. The caller adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class Decoded(NamedTuple):
    text: str
    encoding: str
    byte_order_mark: bytes

    def encode(self, text: str, errors: str = "strict") -> bytes:
        """Encode `text` as the source was encoded."""
        return self.byte_order_mark + text.encode(self.encoding, errors)


def decode(data: bytes, declared: str | None = None) -> Decoded:
    """A byte-order mark overrides the declared encoding. Without either, the file is UTF-8."""
    mark = next((mark for mark in _BYTE_ORDER_MARKS if data.startswith(mark)), b"")
    encoding = _BYTE_ORDER_MARKS.get(mark) or declared or "utf-8"
    data = data.removeprefix(mark)
    try:
        return Decoded(data.decode(encoding), encoding, mark)
    except LookupError:
        line = data.count(b"\n", 0, data.find(encoding.encode())) + 1
        raise DocumentError(line, f"unknown encoding {encoding}. Save and declare the file as UTF-8.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DocumentError(line, f"not {encoding.upper()} ({error.reason}). Save the file as UTF-8.") from None


def xml_encoding(data: bytes) -> str | None:
    """The encoding that an XML declaration names."""
    match = re.match(rb"""<\?xml[^>]*?\sencoding\s*=\s*["']([\w.:-]+)""", data)
    return match[1].decode() if match else None


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, this does not split at form feeds or Unicode separators."""
    return re.findall(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+", text)


def line_end(text: str) -> str:
    """The line end that `text` uses first."""
    match = re.search(r"\r\n?|\n", text)
    return match[0] if match else "\n"


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def splice(source: str, edits: Iterable[Edit]) -> str:
    """Apply edits that are in order and do not overlap."""
    parts, position = [], 0
    for start, end, text in edits:
        parts += [source[position:start], text]
        position = end
    return "".join(parts) + source[position:]
