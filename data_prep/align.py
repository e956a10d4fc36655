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
    """Give each unaligned token to its left neighbour's source, else its right one's, else the diagonal's."""
    known = [origin for origin in origins if origin != _UNALIGNED]
    if not known:
        return [at * source_length // len(origins) for at in range(len(origins))]
    last = known[0]
    return [last := last if origin == _UNALIGNED else origin for origin in origins]


def _chunks(data: Path, split: str, languages: tuple[str, str], subwords: Subwords) -> Iterator[list[Sentences]]:
    pairs = read_pairs(data / "text" / split, languages)
    while chunk := list(islice(pairs, _PAIRS_AT_ONCE)):
        yield list(zip(*map(subwords.encode, zip(*chunk, strict=True)), strict=True))


def _train(pairs: Iterable[Sentences]) -> Callable[[list[Sentences]], list[list[int]]]:
    """fast_align (Dyer et al., 2013), on subwords."""
    try:
        from thot.alignment import FastAlignModel
    except ModuleNotFoundError:
        raise ValueError(
            "Aligning needs sil-thot, which has no wheel for this platform. Build it with `pip install sil-thot`, "
            "or bring your own links."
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
    """A source word's subwords share those of the target words that are linked to it."""
    if not re.fullmatch(r"(\d+-\d+(\s+|$))*", line):
        raise ValueError(f"{where} is not a list of links such as 0-0 1-2.")
    source_words, target_words = (np.array(subwords.word_numbers(ids), int) for ids in pair)
    linked = np.full(len(target_words), _UNALIGNED)
    for source, target in sorted(((int(i), int(j)) for i, j in re.findall(r"(\d+)-(\d+)", line)), reverse=True):
        if source not in source_words or target not in target_words:
            raise ValueError(f"{where}: its pair has no words {source}-{target}. Align the data folder's own text.")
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
    """Write `data/alignments`, whole or not at all. `links` has the user's Pharaoh files, by split."""
    manifest, subwords = read_manifest(data, "data"), Subwords.load(data)
    languages, sizes, aligner = (manifest["source"], manifest["target"]), manifest["pairs"], None
    facts = {"source": languages[0], "target": languages[1], "pairs": sizes}
    with new_folder(data / ALIGNMENTS, ALIGNMENTS, facts, links.values()) as folder:
        for split in sorted(sizes, key=lambda split: split not in links):  # a bad file fails before any training
            chunks = _chunks(data, split, languages, subwords)
            if split in links:
                found = _read_links(links[split], chunks, subwords, sizes[split])
            else:
                everything = (pair for chunk in _chunks(data, "train", languages, subwords) for pair in chunk)
                aligner = aligner or _train(islice(everything, 0, None, -(-sizes["train"] // _TRAINING_PAIRS)))
                found = (each for chunk in chunks for each in zip(chunk, aligner(chunk), strict=True))
            write_dataset(folder / split, np.int32, _parts(found))
    return facts
