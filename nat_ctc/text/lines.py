"""Lines of text, as people save them. Only a line feed ends a line."""

import lzma
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from xopen import xopen

# What some reader or other would take for the end of a line, and the byte-order mark.
_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029\ufeff]")


def normalise(text: str) -> str:
    """Compose accents, turn line breaks into spaces and strip the ends. All else stays as written."""
    return unicodedata.normalize("NFC", _BREAKS.sub(" ", text)).strip()


def read_lines(path: Path) -> Iterator[str]:
    """The normalised lines of a UTF-8 file, which may be compressed."""
    number = 0
    with xopen(path, "rb", threads=0) as stream:
        try:
            for number, line in enumerate(stream, 1):
                if number == 1 and not line.endswith(b"\n") and line.count(b"\r") > 1:
                    raise ValueError(
                        f"{path} has carriage returns but no line feed. Save it with LF or CRLF line ends."
                    )
                yield normalise(line.decode())
        except UnicodeDecodeError as error:
            raise ValueError(f"{path}, line {number}: not UTF-8 ({error.reason}). Save the file as UTF-8.") from None
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{path} cannot be read past line {number}: {error}. Get a whole copy.") from None


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write UTF-8 with line feeds."""
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(f"{line}\n" for line in lines)
