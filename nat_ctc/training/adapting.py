"""Fine-tune a trained model on a few pairs, until held-out ones stop gaining. It needs no fairseq."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice
from random import Random
from typing import cast

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.nn.utils.rnn import pad_sequence
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from nat_ctc.models.layers import FeedForward, Layer
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.text.augmentation import scoring_pair, training_pair
from nat_ctc.text.lexicon import Lexicon
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import BLANK, EOS, PAD
from nat_ctc.training.muon import Muon, mark_hidden_matrices
from nat_ctc.training.objective import Batch, Objective
from nat_ctc.training.precision import autocast
from nat_ctc.training.prior import LabelPrior

type Pair = tuple[str, str]
RATE, DROPOUT = 0.001, 0.1
_VALIDATION = Objective(head_weight=0.7)
_TRAINING = Objective(head_weight=0.7, intermediate_weight=0.3, sampled_labels=1000)
_BATCH_CHARACTERS = 4000
_WARM_UP, _FEWEST_UPDATES, _MOST_UPDATES = 10, 20, 200  # the last two are for a round
_PATIENCE, _LEAST_GAIN = 2, 0.005  # rounds, and the share by which one must lower the loss
_HINTED = 0.15  # the share of batches that keep a model in practice with glossaries


def to_batch(rows: Sequence[tuple[list[int], list[int]]], device: torch.device) -> Batch:
    """Of each pair's source and target ids."""
    sides = [[BLANK, *source, EOS] for source, _ in rows], [target for _, target in rows]

    def padded(side: list[list[int]]) -> tuple[Tensor, Tensor]:
        tensors = [torch.tensor(ids, dtype=torch.int64) for ids in side]
        return pad_sequence(tensors, True, PAD).to(device), torch.tensor(list(map(len, side)), device=device)

    return Batch(*padded(sides[0]), *padded(sides[1]))


def by_length(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Groups of pairs that make a batch each."""
    groups: list[list[Pair]] = []
    for pair in sorted(pairs, key=lambda pair: len(pair[0])):
        if not groups or len(groups[-1]) * (len(pair[0]) + 8) > _BATCH_CHARACTERS:
            groups.append([])
        groups[-1].append(pair)
    return groups


@torch.no_grad()
def totals(model: CtcTranslator, segmenter: Segmenter, pairs: Sequence[Pair], objective: Objective) -> dict[str, float]:
    """What the `objective` logs, summed over the `pairs`."""
    device, prior = model.embedding.weight.device, LabelPrior(model.config.symbols)
    batches = (to_batch([scoring_pair(segmenter, *pair) for pair in group], device) for group in by_length(pairs))
    sums = [objective(model.eval(), prior, batch)[1] for batch in batches]
    return {name: sum(each[name].item() for each in sums) for name in sums[0]}


def _batches(segmenter: Segmenter, groups: list[list[Pair]], device: torch.device) -> Iterator[Batch]:
    rng = Random(1)
    sample = list(islice(chain.from_iterable(rng.sample(groups, len(groups))), 100_000))
    lexicon = Lexicon(*zip(*sample, strict=True)) if segmenter.hints else None
    while True:
        for group in rng.sample(groups, len(groups)):
            hints = lexicon if rng.random() < _HINTED else None
            rows = (
                training_pair(segmenter, *pair, rng, hints)
                if segmenter.placeholders
                else scoring_pair(segmenter, *pair)
                for pair in group
            )
            yield to_batch(list(rows), device)


def adapt(
    start: CtcTranslator,
    segmenter: Segmenter,
    train: Sequence[Pair],
    valid: Sequence[Pair],
    strength: float,
    deadline: float,
    report: Callable[[int, float], None],
) -> CtcTranslator:
    """A model that is this share of the way from `start` to the trained weights; or `start`, if that is no worse.

    Stopping short guards against forgetting (Wortsman et al., 2022). Translations go on improving for a while after
    the loss on `valid` has stopped falling, so the last weights are taken, and not those with the lowest loss.
    After each round, `report` gets the updates so far and the loss in bits a token. `deadline` is by `time.monotonic`.
    """
    torch.manual_seed(1)
    device, groups, model = start.embedding.weight.device, by_length(train), copy.deepcopy(start).train()
    for module in model.modules():
        if isinstance(module, Layer | FeedForward):
            module.dropout = DROPOUT
    mark_hidden_matrices(model)
    optimizer, prior = Muon(model.parameters(), RATE), LabelPrior(model.config.symbols)
    size, batches = min(max(len(groups), _FEWEST_UPDATES), _MOST_UPDATES), _batches(segmenter, groups, device)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / size))

    def loss_of(candidate: CtcTranslator) -> float:
        sums = totals(candidate, segmenter, valid, _VALIDATION)
        return sums["loss"] / max(sums["aligned_tokens"], 1) / math.log(2)

    first = lowest = loss_of(start)
    waited = 0
    for update in count(1):
        optimizer.param_groups[0]["lr"] = RATE * min(update / _WARM_UP, 1)
        with autocast("auto", device):
            loss, sums = _TRAINING(model, prior, next(batches))
        optimizer.zero_grad()
        (loss / sums["aligned_tokens"].clamp(min=1)).backward()
        clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        average.update_parameters(model)
        if (is_late := time.monotonic() > deadline) or update % size == 0:
            candidate = cast(CtcTranslator, copy.deepcopy(average.module))
            for parameter, original in zip(candidate.parameters(), start.parameters(), strict=True):
                parameter.data.lerp_(original.data, 1 - strength)
            report(update, bits := loss_of(candidate))
            waited, lowest = 0 if bits < lowest * (1 - _LEAST_GAIN) else waited + 1, min(bits, lowest)
            if is_late or waited == _PATIENCE:
                break
    return candidate if bits < first * (1 - _LEAST_GAIN) else start
