"""`nat-ctc align`: the source position of each target subword, from which fertilities are counted."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from nat_ctc.folders import ALIGNMENTS, read_manifest
from nat_ctc.publishing import new_folder
from nat_ctc.text.lines import read_lines
from nat_ctc.text.subwords import Subwords
from nat_ctc_data_prep.binarise import write_dataset
from nat_ctc_data_prep.corpus import read_pairs

Sentences = tuple[list[int], list[int]]
_TRAINING_PAIRS, _PAIRS_AT_ONCE, _ITERATIONS = 1_000_000, 10_000, 5
_UNALIGNED = -1


def fill(origins: list[int], source_length: int) -> list[int]:
    """Assign each unaligned target token the source position of its left neighbour, or else of its right neighbour.

    If no token is aligned, the alignment is the diagonal.
    """
    known = [origin for origin in origins if origin != _UNALIGNED]
    if not known:
        return [at * source_length // len(origins) for at in range(len(origins))]
    filled, last = [], known[0]
    for origin in origins:
        if origin != _UNALIGNED:
            last = origin
        filled.append(last)
    return filled


def _chunks(data: Path, split: str, languages: tuple[str, str], subwords: Subwords) -> Iterator[list[Sentences]]:
    pairs = read_pairs(data / "text" / split, languages)
    while chunk := list(islice(pairs, _PAIRS_AT_ONCE)):
        yield list(zip(*map(subwords.encode, zip(*chunk, strict=True)), strict=True))


def _train(pairs: Iterable[Sentences]) -> Callable[[list[Sentences]], list[list[int]]]:
    """Train fast_align (Dyer et al., 2013) on subwords, and return a function that aligns a chunk of pairs."""
    try:
        from thot.alignment import FastAlignModel
    except ModuleNotFoundError:
        raise ValueError(
            "Aligning needs sil-thot, which has no wheel for this platform. Build it with `pip install sil-thot`, "
            "or give your own alignments as --train-links and --valid-links."
        ) from None

    model = FastAlignModel()
    for source, target in pairs:
        model.add_sentence_pair([*map(str, source)], [*map(str, target)])
    model.start_training()
    for _ in range(_ITERATIONS):
        model.train()
    model.end_training()

    def align(chunk: list[Sentences]) -> list[list[int]]:
        found = [[_UNALIGNED] * len(target) for _, target in chunk]
        rows = [row for row, pair in enumerate(chunk) if all(0 < len(ids) <= model.max_sentence_length for ids in pair)]
        sides = ([[*map(str, chunk[row][side])] for row in rows] for side in (0, 1))
        for row, (_, matrix) in zip(rows, model.get_best_alignments(*sides) if rows else (), strict=True):
            links = matrix.to_numpy()
            found[row] = np.where(links.any(0), links.argmax(0), _UNALIGNED).tolist()
        return found

    return align


def _from_words(line: str, pair: Sentences, subwords: Subwords, where: str) -> list[int]:
    """Convert one line of word-level links to a source position for each target subword.

    The target subwords that are linked to one source word are spread evenly over that word's subwords.
    """
    if not re.fullmatch(r"(\d+-\d+(\s+|$))*", line):
        raise ValueError(f"{where} is not a list of links such as 0-0 1-2.")
    source_words, target_words = (np.array(subwords.word_numbers(ids), int) for ids in pair)
    linked = np.full(len(target_words), _UNALIGNED)
    for source, target in sorted(((int(i), int(j)) for i, j in re.findall(r"(\d+)-(\d+)", line)), reverse=True):
        if source not in source_words or target not in target_words:
            raise ValueError(
                f"{where}: the link {source}-{target} is outside its pair. Align the data folder's own text."
            )
        linked[target_words == target] = source
    origins = linked.copy()
    for word in set(linked.tolist()) - {_UNALIGNED}:
        positions, count = np.flatnonzero(source_words == word), np.count_nonzero(linked == word)
        origins[linked == word] = positions[np.arange(count) * len(positions) // count]
    return origins.tolist()


def _read_links(
    path: Path, chunks: Iterator[list[Sentences]], subwords: Subwords, count: int
) -> Iterator[tuple[Sentences, list[int]]]:
    if (lines := sum(1 for _ in read_lines(path))) != count:
        raise ValueError(f"{path} has {lines:,} lines for {count:,} pairs. Align the data folder's own, cleaned text.")
    for number, (pair, line) in enumerate(
        zip_longest((pair for chunk in chunks for pair in chunk), read_lines(path)), 1
    ):
        yield pair, _from_words(line, pair, subwords, f"{path}, line {number}")


def _parts(found: Iterator[tuple[Sentences, list[int]]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    while rows := [fill(origins, len(source)) for (source, _), origins in islice(found, _PAIRS_AT_ONCE)]:
        yield np.fromiter(chain.from_iterable(rows), np.int32), np.array([len(row) for row in rows])


def align(data: Path, links: dict[str, Path]) -> dict[str, Any]:
    """Write `data/alignments` atomically. `links` maps splits to the user's Pharaoh files; the rest use fast_align."""
    manifest, subwords = read_manifest(data, "data"), Subwords.load(data)
    languages, sizes, aligner = (manifest["source"], manifest["target"]), manifest["pairs"], None
    new_manifest = {"source": languages[0], "target": languages[1], "pairs": sizes}
    with new_folder(data / ALIGNMENTS, ALIGNMENTS, new_manifest, links.values()) as folder:
        # Splits with a file go first, so that a bad file fails before any training.
        for split in sorted(sizes, key=lambda split: split not in links):
            chunks = _chunks(data, split, languages, subwords)
            if split in links:
                found = _read_links(links[split], chunks, subwords, sizes[split])
            else:
                training_pairs = (pair for chunk in _chunks(data, "train", languages, subwords) for pair in chunk)
                aligner = aligner or _train(islice(training_pairs, 0, None, -(-sizes["train"] // _TRAINING_PAIRS)))
                found = (each for chunk in chunks for each in zip(chunk, aligner(chunk), strict=True))
            write_dataset(folder / split, np.int32, _parts(found))
    return new_manifest
