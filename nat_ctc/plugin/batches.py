"""Between fairseq's datasets and samples and our models'."""

from difflib import SequenceMatcher
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from fairseq.data import BaseWrapperDataset, LanguagePairDataset, data_utils
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from nat_ctc.plugin.model import Cost
from nat_ctc.text.augmentation import training_pair
from nat_ctc.text.lexicon import Lexicon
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


class Augmentation(NamedTuple):
    """Placeholders for each pair, and hints from the `lexicon` for this share of the batches.

    Hints make a source longer. In a few pairs of every batch, they would add half as much padding again.
    """

    segmenter: Segmenter
    lexicon: Lexicon | None = None
    glossary_rate: float = 0.0

    @classmethod
    def of(cls, pairs: LanguagePairDataset, segmenter: Segmenter, glossary_rate: float) -> Augmentation:
        if not glossary_rate:
            return cls(segmenter)
        indices = range(0, len(pairs), -(-len(pairs) // _SURVEYED_PAIRS))
        texts = (
            [segmenter.subwords.decode(side[at][:-1].tolist()) for at in indices] for side in (pairs.src, pairs.tgt)
        )
        return cls(segmenter, Lexicon(*texts), glossary_rate)

    def __call__(self, source: list[int], target: list[int], rng: Random, draw: float) -> tuple[list[int], list[int]]:
        """`draw` is the batch's random number, from 0 to 1."""
        lexicon = self.lexicon if draw < self.glossary_rate else None
        decode = self.segmenter.subwords.decode
        return training_pair(self.segmenter, decode(source), decode(target), rng, lexicon)


class Batches(BaseWrapperDataset):
    """Batches that leave no sentence out.

    With a `cost`, that is what `--max-tokens` counts. With `origins`, each target token's source position, pairs
    come with fertilities. Unless `is_bounded`, no sentence is too long.
    """

    def __init__(
        self,
        pairs: LanguagePairDataset,
        cost: Cost | None,
        augment: Augmentation | None,
        origins: Any,
        is_bounded: bool,
    ) -> None:
        super().__init__(pairs)
        self.augment, self.origins, self.is_bounded, self.costs = augment, origins, is_bounded, None
        self.epoch = torch.zeros((), dtype=torch.int64)
        if cost is not None:
            targets = pairs.src_sizes if pairs.tgt_sizes is None else pairs.tgt_sizes
            self.costs = (pairs.src_sizes.astype(np.int64) + 1) * cost.source + targets.astype(np.int64) * cost.target

    def share_epoch(self) -> None:
        """Let worker processes see `set_epoch`. fairseq keeps them from one epoch to the next."""
        self.epoch.share_memory_()

    def set_epoch(self, epoch: int) -> None:
        self.epoch.fill_(epoch)

    def _completed(self, pair: dict[str, Any], draw: float) -> dict[str, Any]:
        index = int(pair["id"])
        source, target = stored = [pair[side][:-1].tolist() for side in _SIDES]
        if self.augment is not None:
            # Seeded by the pair, so that neither resuming nor the number of ranks and workers changes a batch.
            source, target = self.augment(source, target, Random(int(self.epoch) * len(self) + index), draw)
            pair = pair | {"source": torch.tensor([*source, EOS]), "target": torch.tensor([*target, EOS])}
        if self.origins is not None:
            moved = _counterparts([*stored[0], EOS], [*source, EOS])
            origins = moved[self.origins[index].numpy()[_counterparts(target, stored[1])]]
            pair = pair | {"fertilities": torch.from_numpy(np.bincount(origins + 1, minlength=len(source) + 2))}
        return pair

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        if samples and (self.augment is not None or self.origins is not None):
            draw = Random(f"{int(self.epoch)} {int(samples[0]['id'])}").random()
            samples = [self._completed(pair, draw) for pair in samples]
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
