"""The kernel that lists each sentence's symbols. `nat_ctc.runtime.shortlist` defines the result."""

import numpy as np
from numba import carray
from numba.cpython.unsafe.numbers import trailing_zeros

from nat_ctc.runtime.kernels.intrinsics import count_bits, pointer, prefetch
from nat_ctc.runtime.kernels.jobs import ShortlistJob, record_type
from nat_ctc.runtime.kernels.operands import symbol_at
from nat_ctc.runtime.kernels.steps import ALIGNMENT, PANEL

_JOB = record_type(ShortlistJob)


def select(address: int) -> int:
    """Do the `ShortlistJob` at `address`. Returns N: the longest list's size, rounded up to whole panels."""
    job = carray(pointer(address), 1, _JOB)[0]
    common = carray(pointer(job.common), job.words, np.int64)
    likely = carray(pointer(job.likely), (job.vocabulary, job.per_token), np.int32)
    bitmaps = carray(pointer(job.bitmaps), (job.batch, job.words), np.int64)
    sizes, listed = carray(pointer(job.sizes), job.batch, np.int32), 0
    for at in range(job.batch * job.length):
        for line in range(0, 4 * job.per_token + 1, ALIGNMENT):
            prefetch(job.likely + 4 * job.per_token * symbol_at(job, job.tokens, at) + line)
    for b in range(job.batch):
        for word in range(job.words):
            bitmaps[b, word] = common[word]
        for at in range(b * job.length, (b + 1) * job.length):
            token = symbol_at(job, job.tokens, at)
            for rank in range(job.per_token):
                bitmaps[b, likely[token, rank] >> 6] |= 1 << (likely[token, rank] & 63)
        size = 0
        for word in range(job.words):
            size += count_bits(bitmaps[b, word])
        sizes[b], listed = size, max(listed, (size + PANEL - 1) // PANEL * PANEL)
    symbols = carray(pointer(job.symbols), (job.batch, listed), np.int32)
    for b in range(job.batch):
        column, symbol = 0, 0
        for word in range(job.words):
            bits = bitmaps[b, word]
            while bits:
                symbols[b, column] = symbol = 64 * word + trailing_zeros(bits)
                bits &= bits - 1
                column += 1
        for padding in range(column, listed):
            symbols[b, padding] = symbol
    return listed
