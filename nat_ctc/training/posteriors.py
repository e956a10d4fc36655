"""Whole posteriors, for the objectives that need them, without ever holding all of (B, T, V) in float32."""

from collections.abc import Iterator

from torch import Tensor

from nat_ctc.ctc.operators import accumulator

_CPU_ELEMENTS = 1 << 19  # which stay in cache, and whose memory is used again: fresh pages cost more than a softmax


def posteriors(logits: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """A few sentences at a time, and the softmax of their `logits` (B, T, V), which carries no gradient."""
    size = max(_CPU_ELEMENTS // logits.shape[1:].numel() if logits.is_cpu else len(logits), 1)
    for start in range(0, len(logits), size):
        rows = slice(start, start + size)
        yield rows, logits.detach()[rows].softmax(2, dtype=accumulator(logits.dtype))
