"""Between fairseq's datasets and samples and the CTC model's."""

from random import Random
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fairseq.data import BaseWrapperDataset, LanguagePairDataset, data_utils
from torch import Tensor

from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import BLANK, EOS, PAD, UNK
from nat_ctc.training.upsampling import Survey

_SURVEYED_PAIRS = 100_000


def _right_padded(tokens: Tensor) -> tuple[Tensor, Tensor]:
    padding = tokens == PAD
    return tokens.gather(1, padding.byte().argsort(dim=1, stable=True)).long(), (~padding).sum(1)


def sources_of(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Sources padded on either side, as `<s> ... </s>` padded on the right, and their lengths."""
    tokens, lengths = _right_padded(tokens)
    return F.pad(tokens, (1, 0), value=BLANK), lengths + 1


def targets_of(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Targets padded on the right, and their lengths without `</s>`."""
    tokens, lengths = _right_padded(tokens)
    # fairseq-preprocess reads a literal <s> as symbol 0, which here is the blank.
    return tokens.masked_fill(tokens == BLANK, UNK), lengths - 1


def survey(pairs: LanguagePairDataset) -> Survey:
    """Of all pairs, or of an even sample of very many."""
    indices = np.arange(0, len(pairs), -(-len(pairs) // _SURVEYED_PAIRS))
    return Survey.of(pairs.src_sizes[indices] + 1, (pairs.tgt[index].numpy()[:-1] for index in indices.tolist()))


class Batches(BaseWrapperDataset):
    """Batches that leave no sentence out.

    With a `cost`, `--max-tokens` counts that much for each source position, and nothing for targets.
    With a `segmenter`, pairs come with placeholders. Unless `is_bounded`, no sentence is too long.
    """

    def __init__(
        self, pairs: LanguagePairDataset, cost: int | None, segmenter: Segmenter | None, is_bounded: bool
    ) -> None:
        super().__init__(pairs)
        self.segmenter, self.is_bounded, self.epoch = segmenter, is_bounded, 0
        self.costs = None if cost is None else (pairs.src_sizes.astype(np.int64) + 1) * cost

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __getitem__(self, index: int) -> dict[str, Any]:
        pair = self.dataset[index]
        if self.segmenter is None:
            return pair
        source, target = (self.segmenter.subwords.decode(pair[side].tolist()) for side in ("source", "target"))
        # Seeded by the pair, so that neither resuming nor the number of ranks and workers changes a batch.
        covered = self.segmenter.training_pair(source, target, Random(self.epoch * len(self) + int(index)))
        return pair | {side: torch.tensor([*ids, EOS]) for side, ids in zip(("source", "target"), covered, strict=True)}

    def ordered_indices(self) -> np.ndarray:
        if self.costs is None:
            return self.dataset.ordered_indices()
        # Not by target length too: a batch of only short or only long translations is a biased one.
        indices = np.random.permutation(len(self)) if self.dataset.shuffle else np.arange(len(self))
        return indices[np.argsort(self.costs[indices], kind="stable")]

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> Any:
        return self.dataset.filter_indices_by_size(indices, max_sizes) if self.is_bounded else (indices, [])

    def batch_by_size(self, indices: np.ndarray, max_tokens: int | None = None, **options: Any) -> list[np.ndarray]:
        costs = self.dataset.num_tokens_vec(indices) if self.costs is None else self.costs[indices]
        costs = costs.astype(np.int64).clip(0, max_tokens)  # a sentence over the budget goes alone
        batches = data_utils.batch_by_size(indices, None, costs, max_tokens=max_tokens, **options)
        # After 0.12.2, fairseq silently drops a last batch whose size is not the required multiple.
        rest = indices[sum(map(len, batches)) :]
        return [*batches, rest] if len(rest) else batches
