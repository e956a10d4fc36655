"""Translate a document and keep its format, by splicing the translations into the original file's text."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from nat_ctc.documents.runs import in_one_batch
from nat_ctc.documents.source import DocumentError
from nat_ctc.text.lines import opened
from nat_ctc.text.markup import Marked

type Translate = Callable[[list[Marked]], list[Marked]]

# Each of these modules has `translate_file(data: bytes, translate: TranslateRun, languages) -> bytes`.
_FORMATS = {
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".po": "po",
    ".pot": "po",
    ".xlf": "xliff",
    ".xliff": "xliff",
    ".srt": "srt",
}
_COMPRESSED = ".gz", ".bz2", ".xz", ".zst"


def _format(path: Path) -> str | None:
    name = Path(path.name.lower())
    return _FORMATS.get(Path(name.stem).suffix if name.suffix in _COMPRESSED else name.suffix)


def is_document(path: Path) -> bool:
    """Whether the suffix, before any compression suffix, is that of a known format."""
    return _format(path) is not None


def translate_document(path: Path, translate: Translate, languages: tuple[str, str]) -> bytes:
    """The translated file, uncompressed. `translate` is called at most once, after the whole file has been parsed."""
    if not (name := _format(path)):
        raise ValueError(f"{path} is not a document. Its name must end in one of {', '.join(_FORMATS)}.")
    module = import_module(f"{__name__}.{name}")
    with opened(path) as stream:
        data = stream.read()
    try:
        return in_one_batch(lambda translate_run: module.translate_file(data, translate_run, languages), translate)
    except DocumentError as error:
        raise ValueError(f"{path}, {error}") from None
