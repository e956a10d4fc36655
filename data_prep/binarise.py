"""Write a data folder's text as fairseq's dictionaries and memory-mapped datasets."""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

import numpy as np
from fairseq.data.indexed_dataset import MMapIndexedDataset, best_fitting_int_dtype

from nat_ctc.text.lines import read_lines, write_lines
from nat_ctc.text.subwords import EOS, FILE_NAME, UNK, Subwords
from nat_ctc_data_prep.corpus import Pair

_LINES_AT_ONCE = 50_000


def _write_dataset(prefix: Path, lines: Iterable[str], subwords: Subwords) -> np.ndarray:
    """Returns how often each symbol occurs."""
    dtype, stream = best_fitting_int_dtype(len(subwords)), iter(lines)
    sizes: list[int] = []
    counts = np.zeros(len(subwords), np.int64)
    with open(f"{prefix}.bin", "wb") as data:
        while batch := list(islice(stream, _LINES_AT_ONCE)):
            encoded = subwords.encode(batch)
            for ids in encoded:
                ids.append(EOS)
            sizes += map(len, encoded)
            flat = np.fromiter(chain.from_iterable(encoded), dtype)
            counts += np.bincount(flat, minlength=len(counts))
            data.write(flat.tobytes())
    with MMapIndexedDataset.Index.writer(f"{prefix}.idx", dtype) as index:
        index.write(sizes)
    return counts


def binarise(folder: Path, languages: Pair, splits: Iterable[str], subwords: Subwords) -> None:
    """Add everything that fairseq reads to a `folder` that has text/{split}.{language}."""
    (folder / FILE_NAME).write_bytes(subwords.model)
    counts = np.zeros(len(subwords), np.int64)
    for split in splits:
        for language in languages:
            prefix = folder / f"{split}.{'-'.join(languages)}.{language}"
            found = _write_dataset(prefix, read_lines(folder / "text" / f"{split}.{language}"), subwords)
            counts += found * (split == "train")
    for language in languages:
        entries = (f"{subwords.piece(symbol)} {counts[symbol]}" for symbol in range(UNK + 1, len(subwords)))
        write_lines(folder / f"dict.{language}.txt", entries)
