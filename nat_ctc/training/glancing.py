"""Glancing (Qian et al., 2021; with CTC, Gu and Kong, 2021)."""

import torch
from torch import Tensor

from nat_ctc.ctc.alignment import best_columns
from nat_ctc.ctc.problem import Problem
from nat_ctc.models.layers import Encoded
from nat_ctc.models.translator import CtcTranslator


@torch.no_grad()
def _reveal(
    model: CtcTranslator, frames: Encoded, source: Encoded, problem: Problem, ratio: float
) -> tuple[Tensor, Tensor]:
    scores = model.column_scores(model.decode(frames, source)[-1].hidden, problem.columns)
    positions, aligned = best_columns(scores, True, problem)
    reference = problem.columns.gather(1, positions)
    wrong = (problem.columns.gather(1, scores.argmax(2)) != reference) & aligned
    chance = ratio * wrong.sum(1, keepdim=True) / frames.lengths[:, None]
    return reference, (torch.rand(aligned.shape, device=aligned.device) < chance) & aligned


def glance(model: CtcTranslator, frames: Encoded, source: Encoded, problem: Problem, ratio: float) -> Encoded:
    """Put the aligned reference into some frames: about `ratio` for each that a first pass gets wrong.

    A frame's guess is its best among the blank and the reference's own symbols, which spares the
    first pass the output layer.
    """
    reference, revealed = _reveal(model, frames, source, problem, ratio)
    torch.clear_autocast_cache()  # weights cast without gradients must not serve the second pass
    return Encoded(torch.where(revealed[..., None], model.embed(reference), frames.states), frames.lengths)
