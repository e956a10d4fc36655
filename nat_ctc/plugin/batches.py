"""Between fairseq's datasets and samples and our models'."""

from difflib import SequenceMatcher
from random import Random
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fairseq.data import BaseWrapperDataset, LanguagePairDataset, data_utils
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from nat_ctc.plugin.model import Cost
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import BLANK, EOS, PAD, UNK
from nat_ctc.training.objective import Batch
from nat_ctc.training.upsampling import Survey

_SURVEYED_PAIRS = 100_000
_SIDES = "source", "target"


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


def batch_of(sample: dict[str, Any]) -> Batch:
    """A training sample."""
    sources, targets = sources_of(sample["net_input"]["src_tokens"]), targets_of(sample["target"])
    return Batch(*sources, *targets, sample.get("is_dummy", False), sample.get("fertilities"))


def survey(pairs: LanguagePairDataset) -> Survey:
    """Of all pairs, or of an even sample of very many."""
    indices = np.arange(0, len(pairs), -(-len(pairs) // _SURVEYED_PAIRS))
    return Survey.of(pairs.src_sizes[indices] + 1, (pairs.tgt[index].numpy()[:-1] for index in indices.tolist()))


def _counterparts(ids: list[int], others: list[int]) -> np.ndarray:
    """For each of `ids`, the position of the same text in `others`, a slightly different spelling of it."""
    positions = np.arange(len(ids))
    if ids != others:
        for _, start, end, other_start, other_end in SequenceMatcher(None, ids, others, autojunk=False).get_opcodes():
            positions[start:end] = np.linspace(other_start, other_end, end - start, endpoint=False)
    return positions.clip(max=len(others) - 1)


class Batches(BaseWrapperDataset):
    """Batches that leave no sentence out.

    With a `cost`, that is what `--max-tokens` counts. With a `segmenter`, pairs come with placeholders. With
    `origins`, each target token's source position, they come with fertilities. Unless `is_bounded`, no
    sentence is too long.
    """

    def __init__(
        self, pairs: LanguagePairDataset, cost: Cost | None, segmenter: Segmenter | None, origins: Any, is_bounded: bool
    ) -> None:
        super().__init__(pairs)
        self.segmenter, self.origins, self.is_bounded, self.epoch, self.costs = segmenter, origins, is_bounded, 0, None
        if cost is not None:
            targets = pairs.src_sizes if pairs.tgt_sizes is None else pairs.tgt_sizes
            self.costs = (pairs.src_sizes.astype(np.int64) + 1) * cost.source + targets.astype(np.int64) * cost.target

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __getitem__(self, index: int) -> dict[str, Any]:
        pair = self.dataset[index]
        if self.segmenter is None and self.origins is None:
            return pair
        source, target = stored = [pair[side][:-1].tolist() for side in _SIDES]
        if self.segmenter is not None:
            # Seeded by the pair, so that neither resuming nor the number of ranks and workers changes a batch.
            rng, decode = Random(self.epoch * len(self) + int(index)), self.segmenter.subwords.decode
            source, target = self.segmenter.training_pair(decode(source), decode(target), rng)
            pair = pair | {"source": torch.tensor([*source, EOS]), "target": torch.tensor([*target, EOS])}
        if self.origins is not None:
            moved = _counterparts([*stored[0], EOS], [*source, EOS])
            origins = moved[self.origins[index].numpy()[_counterparts(target, stored[1])]]
            pair = pair | {"fertilities": torch.from_numpy(np.bincount(origins + 1, minlength=len(source) + 2))}
        return pair

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater(samples)
        if samples and self.origins is not None:
            by_id = {int(pair["id"]): pair["fertilities"] for pair in samples}
            batch["fertilities"] = pad_sequence([by_id[index] for index in batch["id"].tolist()], batch_first=True)
        return batch

    def ordered_indices(self) -> np.ndarray:
        if self.costs is None:
            return self.dataset.ordered_indices()
        # For CTC, not by target length too: a batch of only short or only long translations is a biased one.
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
