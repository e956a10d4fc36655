"""`nat-ctc distill`: a data folder whose training targets are a teacher's translations."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from nat_ctc.folders import read_manifest
from nat_ctc.publishing import new_file, new_folder
from nat_ctc.text.lines import normalise, read_lines, write_lines
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep.binarise import binarise
from nat_ctc_data_prep.cleaning import MAX_BYTES, REASONS, clean
from nat_ctc_data_prep.corpus import Pair, read_pairs, write_pairs
from nat_ctc_data_prep.repair import Repair

SHARD_LINES = 5000
_BEYOND_REPAIR = "unknown pieces or spans not restored"


def translated(
    lines: Iterable[str], translate: Callable[[list[str]], list[str]], shards: Path, size: int
) -> Iterator[Pair]:
    """Yield each line with the teacher's raw translation. Translations are cached in `shards`, `size` lines per file.

    A shard is written atomically and named by the hash of its source lines. A resumed run therefore never reads a
    partial shard, or the translations of other lines.
    """
    stream = iter(lines)
    while sources := list(islice(stream, size)):
        shard = shards / hashlib.sha256("\n".join(sources).encode()).hexdigest()
        if not shard.exists():
            # Cleaning will drop an empty or overlong line anyway, so it is copied instead of translated.
            wanted = [line for line in dict.fromkeys(sources) if 0 < len(line.encode()) <= MAX_BYTES]
            found = dict(zip(wanted, translate(wanted), strict=True)) if wanted else {}
            with new_file(shard) as path:
                write_lines(path, (normalise(found.get(line, line)) for line in sources))
        yield from zip(sources, read_lines(shard), strict=True)


def repaired(pairs: Iterable[Pair], repair: Repair, dropped: dict[str, int]) -> Iterator[Pair]:
    """Yield the teacher's raw pairs after `repair`. Those that cannot be repaired are counted in `dropped`."""
    dropped[_BEYOND_REPAIR] = 0
    for source, raw in pairs:
        if (target := repair(source, raw) if raw else raw) is None:
            dropped[_BEYOND_REPAIR] += 1
        else:
            yield source, target


def distill(
    data: Path,
    out: Path,
    shards: Path,
    translate: Callable[[list[str]], list[str]],
    mono: list[Path],
    with_references: bool,
    track: Callable[..., Iterable[Pair]] = lambda pairs, total: pairs,
    can_write: Callable[[str], bool] | None = None,
    real_text: Sequence[Path] = (),
    inputs: Sequence[Path] = (),
) -> dict[str, Any]:
    """Write the data folder `out`, with the subwords and held-out sets of `data`. Returns its manifest's entries.

    `shards` must hold only this teacher's translations. Characters that the teacher cannot write are restored with the
    help of the references and of `real_text`.
    """
    manifest = read_manifest(data, "data")
    languages, sizes, dropped = (manifest["source"], manifest["target"]), manifest["pairs"], dict.fromkeys(REASONS, 0)
    new_manifest = {key: manifest[key] for key in ("source", "target", "pairs", "vocabulary")} | {"dropped": dropped}
    files = [data / "text" / f"train.{languages[0]}", *mono]
    total = sum(1 for path in files for _ in read_lines(path))  # this also finds a bad line before any translation
    with new_folder(out, "data", new_manifest, [data, shards, *mono, *real_text, *inputs]) as folder:
        text = shutil.copytree(data / "text", folder / "text", ignore=shutil.ignore_patterns("train.*"))
        held_out = {line for path in text.glob(f"*.{languages[0]}") for line in read_lines(path)}
        pairs = track(
            chain.from_iterable(translated(read_lines(path), translate, shards, SHARD_LINES) for path in files),
            total=total,
        )
        if can_write is not None:
            texts = [data / "text" / f"train.{languages[1]}", *real_text]
            pairs = repaired(pairs, Repair(can_write, lambda: chain.from_iterable(map(read_lines, texts))), dropped)
        references = read_pairs(data / "text" / "train", languages) if with_references else ()
        sizes["train"] = write_pairs(text / "train", languages, clean(chain(references, pairs), held_out, dropped))
        if not sizes["train"]:
            raise ValueError("The teacher gave no usable translation. Check it with fairseq-generate.")
        binarise(folder, languages, sizes, Subwords.load(data))
    return new_manifest
