"""Read a parallel corpus as a stream of normalised pairs."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

from nat_ctc.text.lines import read_lines

Pair = tuple[str, str]
COMPRESSIONS = ("", ".gz", ".xz", ".bz2", ".zst")


def side(prefix: Path, language: str) -> Path:
    """The one file named `prefix.language`, compressed or not."""
    found = [path for suffix in COMPRESSIONS if (path := Path(f"{prefix}.{language}{suffix}")).exists()]
    if not found:
        raise FileNotFoundError(
            f"There is no {prefix}.{language}, compressed or not. "
            "Name a corpus by the prefix of its two files: data/train for data/train.en and data/train.de."
        )
    if len(found) > 1:
        raise ValueError(f"Both {found[0]} and {found[1]} exist. Move one away.")
    return found[0]


def read_pairs(prefix: Path, languages: Pair) -> Iterator[Pair]:
    """The pairs of two line-aligned files. Empty lines past the end of the shorter one are ignored."""
    paths = [side(prefix, language) for language in languages]
    for source, target in zip_longest(*map(read_lines, paths)):
        if source is not None and target is not None:
            yield source, target
        elif source or target:
            first, second = (sum(1 for _ in read_lines(path)) for path in paths)
            raise ValueError(
                f"{paths[0]} has {first:,} lines but {paths[1]} has {second:,}. "
                "Line-aligned files must be equally long."
            )


def write_pairs(prefix: Path, languages: Pair, pairs: Iterable[Pair]) -> int:
    """Write two line-aligned files; return the number of pairs."""
    count = 0
    with (
        open(f"{prefix}.{languages[0]}", "w", encoding="utf-8", newline="\n") as sources,
        open(f"{prefix}.{languages[1]}", "w", encoding="utf-8", newline="\n") as targets,
    ):
        for source, target in pairs:
            sources.write(f"{source}\n")
            targets.write(f"{target}\n")
            count += 1
    return count
