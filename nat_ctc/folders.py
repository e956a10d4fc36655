"""Folders that nat-ctc makes: marked with a kind and a format version, and never seen half-written."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MANIFEST = "nat-ctc.json"
FORMAT = 1
ALIGNMENTS = "alignments"  # a kind of folder, and its name inside a data folder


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
    if version > FORMAT:
        raise ValueError(f"{folder} has format {version}, and this nat-ctc reads up to {FORMAT}. Upgrade nat-ctc.")
    return manifest


def _write_manifest(folder: Path, kind: str, facts: dict[str, Any]) -> None:
    with new_file(folder / MANIFEST) as path:
        path.write_text(json.dumps({"kind": kind, "format": FORMAT, **facts}, indent=2) + "\n")


def _files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if not path.is_dir() and path != folder / MANIFEST)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _occupied(folder: Path) -> bool:
    return folder.is_file() or (folder.is_dir() and any(folder.iterdir()))


def _check_replaceable(folder: Path, kind: str) -> None:
    if not _occupied(folder):
        return
    try:
        foreign = sorted(set(_files(folder)) - set(read_manifest(folder, kind).get("files", [])))
    except ValueError as error:
        raise ValueError(f"{error} It will not be overwritten: choose another --out.") from None
    if foreign:
        raise ValueError(f"{folder} holds {foreign[0]}, which would be lost. Move it, or choose another --out.")


def refuse_existing(path: Path) -> None:
    """For a file that bears no mark of who made it."""
    if path.exists():
        raise FileExistsError(f"{path} exists. Delete it, or choose another --out.")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A temporary name that becomes `path` if the block succeeds."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(folder: Path, kind: str, facts: dict[str, Any]) -> Iterator[Path]:
    """An empty folder that becomes `folder`, with `facts` as they then stand, if the block succeeds.

    It replaces only an empty folder, or one of the same kind to which nothing has been added.
    """
    folder = folder.resolve()
    _check_replaceable(folder, kind)
    partial, replaced = (folder.with_name(f".{folder.name}.{state}") for state in ("partial", "replaced"))
    shutil.rmtree(partial, ignore_errors=True)  # what a killed run left
    partial.mkdir(parents=True)
    try:
        yield partial
        _write_manifest(partial, kind, {**facts, "files": _files(partial)})
        _check_replaceable(folder, kind)
        shutil.rmtree(replaced, ignore_errors=True)
        if folder.exists():
            folder.rename(replaced)
        partial.rename(folder)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def digest(files: Iterable[Path]) -> str:
    """A setting for `claim_folder` that changes with the files' contents, and not with their place."""
    state = hashlib.sha256()
    for path in files:
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                state.update(block)
    return state.hexdigest()


def claim_folder(folder: Path, kind: str, settings: dict[str, Any], results: str) -> None:
    """Start a resumable job in `folder`. Once files match the glob `results`, its `settings` cannot change."""
    try:
        earlier = read_manifest(folder, kind)["settings"] if _occupied(folder) else settings
    except ValueError as error:
        raise ValueError(f"{error} Choose another --out.") from None
    for name, value in settings.items():
        if earlier.get(name) != value and any(folder.glob(results)):
            raise ValueError(
                f"{folder} holds a run with another setting of {name}. Choose another --out, or delete it."
            )
    folder.mkdir(parents=True, exist_ok=True)
    _write_manifest(folder, kind, {"settings": settings})
