"""Write a data folder's text as fairseq's dictionaries and memory-mapped datasets."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nat_ctc.text.lines import text_blocks
from nat_ctc.text.subwords import EOS, Subwords
from nat_ctc_data_prep.corpus import Pair
from nat_ctc_data_prep.parallel import in_parallel

_MAX_CACHED_WORDS, _MAX_CACHED_BYTES = 400_000, 1 << 25  # limits of each worker's cache of encoded words
_TYPE_CODES = {np.int32: 4, np.uint16: 8}  # in fairseq's index


def write_dataset(prefix: Path, dtype: Any, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Write fairseq's `MMapIndexedDataset`. Each part is the concatenated ids of some rows, and those rows' lengths.

    Importing fairseq's own writer would take longer than encoding most corpora.
    """
    sizes = [np.empty(0, np.int32)]
    with open(f"{prefix}.bin", "wb") as data:
        for flat, lengths in parts:
            data.write(flat.astype(dtype).tobytes())
            sizes.append(lengths.astype(np.int32))
    lengths = np.concatenate(sizes)
    offsets = (lengths.cumsum(dtype=np.int64) - lengths) * np.dtype(dtype).itemsize
    header = struct.pack("<9sQBQ", b"MMIDIDX", 1, _TYPE_CODES[dtype], len(lengths))
    Path(f"{prefix}.idx").write_bytes(header + lengths.tobytes() + offsets.tobytes())


class BlockEncoder:
    """`Subwords.encode` for a block of lines, with `</s>` after each.

    No piece spans a space, so each distinct word is encoded once and cached.
    """

    def __init__(self, subwords: Subwords) -> None:
        self.subwords, self.words, self.size = subwords, dict[str, bytes](), _MAX_CACHED_BYTES

    def __call__(self, block: str) -> tuple[np.ndarray, np.ndarray]:
        if len(self.words) >= _MAX_CACHED_WORDS or self.size >= _MAX_CACHED_BYTES:
            self.words, self.size = {"\n": np.int32(EOS).tobytes(), "": np.int32(self.subwords.space).tobytes()}, 0
        words = " ".join([f"{line} \n" if line else "\n" for line in block.split("\n")]).split(" ")
        new = list(set(words).difference(self.words))
        for word, ids in zip(new, self.subwords.encode(new, threads=1), strict=True):
            self.words[word] = struct.pack(f"{len(ids)}i", *ids)
            self.size += len(word) + 4 * len(ids)
        flat = np.frombuffer(b"".join(map(self.words.__getitem__, words)), np.int32)
        return flat, np.diff(np.flatnonzero(flat == EOS), prepend=-1)


def binarise(folder: Path, languages: Pair, splits: Iterable[str], subwords: Subwords) -> None:
    """Write fairseq's dictionaries and binary datasets into a `folder` that has text/{split}.{language}."""
    counts, dtype = np.zeros(len(subwords), np.int64), np.uint16 if len(subwords) < 1 << 16 else np.int32

    def counted(part: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        np.add(counts, np.bincount(part[0], minlength=len(counts)), out=counts)
        return part

    for split in splits:
        for language in languages:
            parts = in_parallel(BlockEncoder(subwords), text_blocks(folder / "text" / f"{split}.{language}"))
            prefix = folder / f"{split}.{'-'.join(languages)}.{language}"
            write_dataset(prefix, dtype, map(counted, parts) if split == "train" else parts)
    subwords.save(folder, languages, counts.tolist())
