"""Folders that nat-ctc makes, each marked with a kind and a format version. `nat_ctc.publishing` writes them."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

MANIFEST = "nat-ctc.json"
_FORMATS = {"model": 2}  # the others are at 1
ALIGNMENTS = "alignments"  # a kind of folder, and its name inside a data folder


def format_of(kind: str) -> int:
    """The format version that this nat-ctc writes for `kind`, which is also the newest that it can read."""
    return _FORMATS.get(kind, 1)


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    """The manifest of a folder of `kind`."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        found, version = manifest["kind"], int(manifest["format"])
    except FileNotFoundError, NotADirectoryError:
        raise ValueError(f"{folder} is not a {kind} folder made by nat-ctc: it has no {MANIFEST}.") from None
    except ValueError, KeyError, TypeError:
        raise ValueError(f"{path} is damaged. Restore it, or make the folder again.") from None
    if found != kind:
        raise ValueError(f"{folder} is a {found} folder, not a {kind} folder.")
    if version > (newest := format_of(kind)):
        raise ValueError(f"{folder} has format {version}, and this nat-ctc reads up to {newest}. Upgrade nat-ctc.")
    return manifest


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            yield block


def checksum(content: bytes | Path) -> str:
    """CRC-32. It detects accidental damage, and is fast enough to check every time a model is loaded."""
    state = 0
    for block in [content] if isinstance(content, bytes) else _blocks(content):
        state = zlib.crc32(block, state)
    return f"{state:08x}"


def digest(files: Iterable[Path]) -> str:
    """A hash of the files' contents, but not their paths. Resumable jobs use it to notice changed inputs."""
    state = hashlib.sha256()
    for path in files:
        for block in _blocks(path):
            state.update(block)
    return state.hexdigest()
