"""Write files and folders atomically, under a lock, without overwriting anything that the user would lose."""

import filecmp
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nat_ctc.folders import MANIFEST, checksum, format_of, read_manifest


class Replace(Enum):
    """Which existing file a new one may overwrite. An input is never overwritten."""

    NOTHING = auto()
    THE_SAME = auto()  # a file with the same content, or an empty one
    ANYTHING = auto()  # for a file that only nat-ctc writes


def _hidden_sibling(path: Path, state: str) -> Path:
    """A hidden name next to `path`. It keeps the suffix, from which writers choose their format."""
    return path.with_name(f".{state}.{path.name}")


@contextmanager
def _write_lock(path: Path, inputs: Iterable[Path]) -> Iterator[None]:
    """Lock the resolved `path` for writing. If the process is killed, the operating system releases the lock."""
    for source in inputs:
        if source.resolve().is_relative_to(path):
            raise ValueError(f"Writing {path} would replace {source}, which is an input. Choose another --out.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    lock = FileLock(_hidden_sibling(path, "lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(f"Another command is writing {path}. Wait for it, or choose another --out.") from None
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename is None:  # an error from write() does not name the file
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # Windows cannot remove an open file; there filelock removes it on release
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def new_file(path: Path, inputs: Iterable[Path] = (), replace: Replace = Replace.NOTHING) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds."""
    path = path.resolve()
    partial = _hidden_sibling(path, "partial")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device. Name a file as --out.")
    with _write_lock(path, inputs):
        if replace == Replace.NOTHING and path.exists():
            raise FileExistsError(f"{path} exists. Delete it, or choose another --out.")
        try:
            yield partial
            is_lossy = replace != Replace.ANYTHING and path.exists() and path.stat().st_size
            if is_lossy and not filecmp.cmp(partial, path, shallow=False):
                raise FileExistsError(f"{path} already holds different content. Add --force, or choose another --out.")
            if path.exists():
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _manifest_text(kind: str, entries: dict[str, Any]) -> str:
    return json.dumps({"kind": kind, "format": format_of(kind), **entries}, indent=2) + "\n"


def _files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if not path.is_dir() and path != folder / MANIFEST)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _is_occupied(folder: Path) -> bool:
    return folder.is_file() or (folder.is_dir() and any(folder.iterdir()))


def _check_replaceable(folder: Path, kind: str) -> None:
    if not _is_occupied(folder):
        return
    try:
        recorded = read_manifest(folder, kind).get("checksums")
    except ValueError as error:
        raise ValueError(f"{error} It will not be overwritten: choose another --out.") from None
    if recorded is None:
        raise ValueError(
            f"{folder} is from nat-ctc 0.5 or earlier. It may have been edited, and the checkpoints that were trained "
            "on it need its subwords. Delete it, or choose another --out."
        )
    for name in _files(folder):
        if name not in recorded:
            raise ValueError(f"{folder} holds {name}, which would be lost. Move it, or choose another --out.")
        if checksum(folder / name) != recorded[name]:
            raise ValueError(f"{folder / name} was edited, and would be lost. Move it, or choose another --out.")


def check_folder(folder: Path, kind: str, inputs: Iterable[Path]) -> None:
    """Raise now the errors that `new_folder` would otherwise raise only after a long job."""
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with _write_lock(folder.resolve(), inputs):
        _check_replaceable(folder.resolve(), kind)


@contextmanager
def new_folder(folder: Path, kind: str, manifest: dict[str, Any], inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty temporary folder, which is renamed to `folder` if the block succeeds.

    `manifest` is written after the block, so the block may still change it. An existing `folder` is replaced only if it
    is empty, or is of the same kind and has no added or edited files.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial, replaced = _hidden_sibling(folder, "partial"), _hidden_sibling(folder, "replaced")
    with _write_lock(folder, inputs):
        if replaced.exists() and not folder.exists():  # an earlier run was killed between the two renames below
            replaced.rename(folder)
        _check_replaceable(folder, kind)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            checksums = {name: checksum(partial / name) for name in _files(partial)}
            (partial / MANIFEST).write_text(_manifest_text(kind, manifest | {"checksums": checksums}))
            _check_replaceable(folder, kind)
            shutil.rmtree(replaced, ignore_errors=True)
            if folder.exists():
                folder.rename(replaced)
            partial.rename(folder)
            shutil.rmtree(replaced, ignore_errors=True)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def resumable_folder(folder: Path, kind: str, settings: dict[str, Any], results: str) -> Iterator[None]:
    """Lock `folder` for a resumable job. Once any file matches the glob `results`, changed `settings` are an error."""
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with _write_lock(folder.resolve(), ()):
        try:
            earlier = read_manifest(folder, kind)["settings"] if _is_occupied(folder) else settings
        except ValueError as error:
            raise ValueError(f"{error} Choose another --out.") from None
        for name, value in settings.items():
            if earlier.get(name) != value and any(folder.glob(results)):
                raise ValueError(
                    f"{folder} holds a run with another setting of {name}. Choose another --out, or delete it."
                )
        folder.mkdir(exist_ok=True)
        with new_file(folder / MANIFEST, replace=Replace.ANYTHING) as path:
            path.write_text(_manifest_text(kind, {"settings": settings}))
        yield
