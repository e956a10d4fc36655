"""What the runtime needs from a device. A batch is (B, S) tokens with `<s>` and `</s>`, and no padding.

A batch that is `alone` may use all cores.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from nat_ctc.text.segments import MOST_TOKENS

LONGEST = MOST_TOKENS + 2  # the greatest S


class Engine(Protocol):
    batch_tokens: int  # the size of batch at which it is fastest
    workers: int  # how many batches it can work on at once

    def best_paths(self, tokens: np.ndarray, alone: bool) -> np.ndarray:
        """Each frame's best symbol after the blank penalty, (B, T)."""

    def logits(
        self, tokens: np.ndarray, everything: bool, alone: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each sentence, sorted symbols (N,) and their logits (T, N); all symbols if `everything`."""
