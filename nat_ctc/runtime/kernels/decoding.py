"""Call the kernels that come before and after the network: the shortlist and the label head."""

import struct

import numpy as np

from nat_ctc.runtime.kernels.jobs import Entry, HeadJob, Kernels, ShortlistJob, address_of, packed
from nat_ctc.runtime.kernels.steps import PANEL
from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.search.head import CHOICES


class CompiledShortlist:
    """Gives what a `Shortlist` gives. Its symbols must be within the vocabulary."""

    def __init__(self, kernels: Kernels, shortlist: Shortlist) -> None:
        self._kernels, self._likely = kernels, np.ascontiguousarray(shortlist.likely, np.int32)
        self._common = np.packbits(np.pad(shortlist.common, (0, -len(shortlist.common) % 64)), bitorder="little")
        self._common_count = int(np.count_nonzero(shortlist.common))

    def __call__(self, tokens: np.ndarray) -> tuple[np.ndarray, list[int]]:
        (batch, length), (vocabulary, per_token), words = tokens.shape, self._likely.shape, len(self._common) // 8
        tokens, most = np.ascontiguousarray(tokens, np.int32), self._common_count + length * per_token + PANEL
        memory = np.empty(batch * (2 * words + 1 + most), np.int32)
        start, sizes, symbols = address_of(memory), 2 * batch * words, batch * (2 * words + 1)
        job = ShortlistJob(
            tokens=address_of(tokens),
            common=address_of(self._common),
            likely=address_of(self._likely),
            bitmaps=start,
            sizes=start + 4 * sizes,
            symbols=start + 4 * symbols,
            batch=batch,
            length=length,
            vocabulary=vocabulary,
            per_token=per_token,
            words=words,
        )
        listed = self._kernels(Entry.SHORTLIST, packed(job), 0)
        return memory[symbols : symbols + batch * listed].reshape(batch, listed), memory[sizes:symbols].tolist()


def head_paths(
    kernels: Kernels, logits: np.ndarray, symbols: np.ndarray, tables: np.ndarray, blank_penalty: float = 0.0
) -> np.ndarray:
    """`best_paths` of `best_labels`, for contiguous arrays of 32 bits and symbols within the `tables`.

    The `blank_penalty` is first taken off the `logits`, in place.
    """
    (batch, frames, listed), (table_count, vocabulary, width) = logits.shape, tables.shape
    paths, scratch = (
        np.empty((batch, frames), np.int32),
        np.empty(width + table_count + frames * (CHOICES + 3), np.int32),
    )
    job = HeadJob(
        logits=address_of(logits),
        symbols=address_of(symbols),
        tables=address_of(tables),
        paths=address_of(paths),
        scratch=address_of(scratch),
        batch=batch,
        frames=frames,
        listed=listed,
        context=table_count - 1,
        vocabulary=vocabulary,
        width=width,
        blank_penalty=int.from_bytes(struct.pack("<f", blank_penalty), "little"),
    )
    kernels(Entry.HEAD, packed(job), 0)
    return paths
