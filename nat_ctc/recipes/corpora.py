"""Find the splits and the languages of a corpus that a recipe is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from nat_ctc.folders import digest
from nat_ctc.progress import console
from nat_ctc.publishing import resumable_folder
from nat_ctc.recipes.commands import Word, show
from nat_ctc_data_prep import grammar, multi30k
from nat_ctc_data_prep.corpus import COMPRESSIONS, Pair, side

_PREFIXES = {"train": ["train"], "valid": ["valid", "val", "dev"], "test": ["test", "test_2016_flickr"]}


class Corpus(NamedTuple):
    """The file prefix of each split that exists, and the language pair."""

    splits: dict[str, Path]
    languages: Pair

    def prepare(self, data: Path, *flags: Word) -> None:
        """Make the data folder, unless it is there."""
        if not data.exists():
            splits = [word for split, prefix in self.splits.items() for word in (f"--{split}", prefix)]
            source, target = self.languages
            command = "nat-ctc", "prepare", "-s", source, "-t", target, *splits, *flags, "--out", data
            show(*command, log=data.with_name("prepare.log"))


def _languages(folder: Path, source: str | None, target: str | None) -> Pair:
    files = (path for path in folder.glob("train.*") if len(path.suffixes) == 1 + (path.suffix in COMPRESSIONS))
    others = sorted({path.suffixes[0][1:] for path in files} - {source, target})
    if source and target:
        return source, target
    if len(others) == 1 and (source or target):
        return source or others[0], target or others[0]
    if others == ["de", "en"] and not (source or target):
        return "en", "de"
    if len(others) == 2 and "en" in others and not (source or target):
        return others[1 - others.index("en")], "en"
    found = ", ".join(f"train.{language}" for language in others) or "no train.LANGUAGE files"
    raise ValueError(f"Cannot tell the language pair of {folder}, which has {found}. Name it with -s and -t.")


def _locate(folder: Path, source: str | None, target: str | None) -> Corpus:
    """The corpus in `folder`. Unless named, the pair is en-de, or another language into English."""
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Give a folder of line-aligned files, or multi30k.")
    languages, splits = _languages(folder, source, target), {}
    for split, names in _PREFIXES.items():
        if name := next((name for name in names if any(folder.glob(f"{name}.{languages[0]}*"))), None):
            splits[split] = folder / name
        elif split != "valid":
            raise FileNotFoundError(
                f"{folder} has no {split}.{languages[0]}. It needs a {split} set in both languages."
            )
    return Corpus(splits, languages)


@contextmanager
def obtain(
    name: str | None, out: Path, kind: str, source: str | None, target: str | None, **settings: object
) -> Iterator[Corpus]:
    """Lock `out` for a run, and yield its corpus. `name` is a folder, "multi30k", or None for the synthetic corpus."""
    if name and (name != "multi30k" or Path(name).is_dir()):
        corpus = _locate(Path(name), source, target)
        files = [side(prefix, language) for prefix in corpus.splits.values() for language in corpus.languages]
        with resumable_folder(out, kind, {"corpus": digest(files), **settings}, results="data"):
            yield corpus
        return
    with resumable_folder(out, kind, {"corpus": [name, source, target], **settings}, results="data"):
        if name:
            multi30k.download(out / "corpus")
        else:
            console.print("The corpus is synthetic, from a built-in grammar: its BLEU says nothing about real text.")
            grammar.write_corpus(out / "corpus")
        yield _locate(out / "corpus", source, target)
