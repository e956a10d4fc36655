"""Read a parallel corpus as a stream of normalised pairs."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from nat_ctc.text.lines import normalise, read_lines

Pair = tuple[str, str]
COMPRESSIONS = ("", ".gz", ".xz", ".bz2", ".zst")
_PAIRS_AT_ONCE = 1000


def side(prefix: Path, language: str) -> Path:
    """The path of `prefix.language`, with or without a compression suffix. Exactly one such file must exist."""
    found = [path for suffix in COMPRESSIONS if (path := Path(f"{prefix}.{language}{suffix}")).exists()]
    if not found:
        raise FileNotFoundError(
            f"There is no {prefix}.{language}, compressed or not. "
            "Give one corpus file, or the prefix of two files: data/train for data/train.en and data/train.de."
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


def files_of(path: Path, languages: Pair) -> list[Path]:
    """The files of a corpus: `path` itself, or the two that have it as their prefix."""
    is_prefix = any(Path(f"{path}.{languages[0]}{suffix}").exists() for suffix in COMPRESSIONS)
    return [path] if path.is_file() and not is_prefix else [side(path, language) for language in languages]


def read_corpus(path: Path, languages: Pair) -> Iterator[Pair]:
    """The pairs of one file, whose suffix gives its format, or of two line-aligned files with this prefix."""
    if files_of(path, languages) != [path]:
        return read_pairs(path, languages)
    from nat_ctc_data_prep.formats import READERS

    name = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    if (reader := READERS.get(name.suffix.lower())) is None:
        raise ValueError(
            f"{path} ends in none of {', '.join(READERS)}. For two line-aligned files, give their common prefix."
        )
    pairs = ((_one_line(source), _one_line(target)) for source, target in reader(path, languages))
    if (first := next(pairs, None)) is None:
        raise ValueError(f"{path} holds no pairs. Export it again, or leave it out.")
    return chain([first], pairs)


def _one_line(text: str) -> str:
    """Join a text that was wrapped and indented into one normalised line."""
    return normalise(" ".join(filter(None, map(str.strip, text.split("\n")))))


def write_pairs(prefix: Path, languages: Pair, pairs: Iterable[Pair]) -> int:
    """Write two line-aligned files; return the number of pairs."""
    count, stream = 0, iter(pairs)
    with (
        open(f"{prefix}.{languages[0]}", "w", encoding="utf-8", newline="\n") as sources,
        open(f"{prefix}.{languages[1]}", "w", encoding="utf-8", newline="\n") as targets,
    ):
        while chunk := list(islice(stream, _PAIRS_AT_ONCE)):
            for side_file, lines in zip((sources, targets), zip(*chunk, strict=True), strict=True):
                side_file.write("\n".join(lines) + "\n")
            count += len(chunk)
    return count
