"""Behind docs/multimodality.md."""

import itertools

import pytest
import torch

from nat_ctc.ctc.loss import ctc_loss
from nat_ctc.ctc.transducer import log_likelihood
from nat_ctc.models.fertility import FertilityConfig, FertilityTranslator
from nat_ctc.models.transducer import Transducer
from nat_ctc.models.translator import CtcTranslator, Head, TranslatorConfig
from nat_ctc_data_prep.grammar import judge

SHAPE = {"symbols": 8, "width": 16, "inner": 16, "heads": 1, "encoder_layers": 1, "decoder_layers": 1, "dropout": 0.0}
DANKE, SCHOEN, VIELEN, DANK = range(4, 8)
RIGHT = torch.tensor([[DANKE, SCHOEN], [VIELEN, DANK]])
BLENDS = torch.tensor([[DANKE, DANK], [VIELEN, SCHOEN]])
SOURCES, LENGTHS, SIZES = torch.tensor([[3, 3]] * 2), torch.tensor([2, 2]), torch.tensor([2, 2])


def fertility(model, targets):
    frames, _ = model.copy(SOURCES, LENGTHS, torch.ones(2, 2, dtype=torch.int64))
    logits = model.logits(model.decode(frames, model.encode(SOURCES, LENGTHS))[-1])
    return logits.log_softmax(2).gather(2, targets[..., None]).sum((1, 2))


def ctc(model, targets):
    frames, _ = model(SOURCES, LENGTHS)
    return -ctc_loss(model.logits(Head(frames.states)), targets, frames.lengths, SIZES, reduction="none")


def transducer(model, targets):
    frames, _ = model(SOURCES, LENGTHS)
    return log_likelihood(*model.lattice(frames, targets), frames.lengths, SIZES)


@pytest.mark.parametrize(
    ("build", "likelihood", "right", "blends"),
    [
        (lambda: FertilityTranslator(FertilityConfig(upsampling=1, **SHAPE)), fertility, 0.5, 0.5),
        (lambda: CtcTranslator(TranslatorConfig(upsampling=1, **SHAPE)), ctc, 0.5, 0.5),
        (lambda: Transducer(TranslatorConfig(upsampling=1, **SHAPE)), transducer, 1, 0),
    ],
)
def test_independent_positions_must_blend_two_right_translations(build, likelihood, right, blends):
    model = build()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        optimiser.zero_grad()
        (-likelihood(model, RIGHT).sum()).backward()
        optimiser.step()
    found = [likelihood(model, targets).exp().sum().item() for targets in (RIGHT, BLENDS)]
    assert found == pytest.approx([right, blends], abs=0.03)


def test_what_counts_as_a_blend():
    right = ["Der Arzt malt heute das Auto.", "Heute malt der Arzt das Auto.", "Der Arzt malt heute den Wagen."]
    for verdict, translations in {
        "right": right,
        "blend": ["Der Arzt malt heute den Auto.", "Heute Arzt malt heute das Auto."],
        "other mistake": ["Der Arzt malt das Auto.", "Der Hund malt heute das Auto.", ""],
    }.items():
        assert list(map(judge, translations, itertools.repeat(right))) == [verdict] * len(translations)
