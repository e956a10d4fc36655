"""`nat-ctc tune`: the decoding settings with the best validation BLEU, among those that do not lower chrF."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from nat_ctc.plugin.checkpoints import model_flags, read_checkpoint, write_checkpoint
from nat_ctc.plugin.model import NatCtcModel
from nat_ctc.plugin.pretrained import LineTranslator, load_hub
from nat_ctc.progress import console
from nat_ctc.search.fusion import ARPA_WEIGHT, LENGTH_BONUS
from nat_ctc.text.scores import Scorer, Scores, tokenizer_for
from nat_ctc_data_prep.corpus import read_pairs

_WEIGHT_STEP, _BONUS_STEP = 0.1, 0.5
# Steps of (weight, bonus). A higher language model weight makes each token cost more, so the best bonus rises with it.
_MOVES = (0, 1), (1, 1), (1, 0), (0, -1), (-1, -1), (-1, 0)
_PENALTY_STEPS = -0.25, 0.25, -0.5, 0.5


_LENGTH_SLACK = 0.03  # the translations' length may differ from the references' by this fraction


def hill_climb[P](
    measure: Callable[[P], Scores], start: P, neighbours: Callable[[P], Iterable[P]], min_chrf: float | None = None
) -> tuple[P, Scores]:
    """Hill-climb from `start` until no neighbour is better. Returns that point and its scores.

    Points are compared by three goals, in order. chrF must reach `min_chrf`, by default that of `start`. The length
    ratio must be within `_LENGTH_SLACK` of 1. BLEU should be as high as possible.
    """
    measure, best, last = cache(measure), start, None
    chrf_floor = measure(start).chrf if min_chrf is None else min_chrf

    def ranking_key(point: P) -> tuple[float, float, float]:
        bleu, chrf, ratio = measure(point)
        return min(chrf, chrf_floor), min(_LENGTH_SLACK - abs(ratio - 1), 0), bleu

    while best != last:
        last = best
        best = max([last, *neighbours(last)], key=ranking_key)
    return best, measure(best)


def _validation(
    checkpoint: Path, data: Path, beam: int, **flags: Any
) -> tuple[LineTranslator, Callable[[str], Scores]]:
    """A translator, and a function that prints and returns its validation scores with its current settings."""
    hub = load_hub([checkpoint], data, max_tokens=4000, batch_size=None, **flags)
    if not isinstance(hub.models[0], NatCtcModel):
        raise ValueError(f"{checkpoint} is a {hub.cfg.model._name} model, and only the nat_* kinds can be tuned.")
    translate = LineTranslator(hub, hub.tgt_dict.subwords, beam=beam)
    languages = hub.task.cfg.source_lang, hub.task.cfg.target_lang
    sources, references = zip(*read_pairs(data / "text" / "valid", languages), strict=True)
    scorer = Scorer(tokenizer_for(languages[1]))

    def measure(settings: str) -> Scores:
        scores = scorer(translate(list(sources)), references)
        console.print(f"{settings}: {scores}")
        return scores

    return translate, measure


def tune_fusion(checkpoint: Path, data: Path, arpa: Path, beam: int) -> tuple[tuple[float, float], Scores]:
    """The best language model weight and length bonus, and their scores."""
    without_lm = _validation(checkpoint, data, beam)[1]("no language model")
    translate, measure = _validation(checkpoint, data, beam, arpa=str(arpa))
    generator = translate.generator

    def evaluate(point: tuple[float, float]) -> Scores:
        fusion = generator.search.fusion._replace(weight=point[0], length_bonus=point[1])
        generator.decoder = replace(generator.decoder, search=replace(generator.search, fusion=fusion))
        return measure("weight {}, bonus {}".format(*point))

    def neighbours(point: tuple[float, float]) -> list[tuple[float, float]]:
        moved = ((round(point[0] + i * _WEIGHT_STEP, 2), point[1] + j * _BONUS_STEP) for i, j in _MOVES)
        return [other for other in moved if other[0] >= 0]

    best, scores = hill_climb(evaluate, (ARPA_WEIGHT, LENGTH_BONUS), neighbours, without_lm.chrf)
    if not scores.improves_on(without_lm):
        console.print("No setting of this language model raises BLEU without lowering chrF. Translate without it.")
    return best, scores


def tune_penalty(checkpoint: Path, data: Path, beam: int) -> tuple[float, Scores]:
    """The best blank penalty, and its scores."""
    translate, measure = _validation(checkpoint, data, beam)
    model = translate.hub.models[0].translator

    def evaluate(penalty: float) -> Scores:
        model.config = replace(model.config, blank_penalty=penalty)
        return measure(f"blank penalty {penalty}")

    return hill_climb(
        evaluate, float(model.config.blank_penalty), lambda penalty: [penalty + step for step in _PENALTY_STEPS]
    )


def save_with_penalty(checkpoint: Path, penalty: float, out: Path) -> None:
    """Write a copy of the checkpoint that decodes and exports with this blank penalty."""
    state = read_checkpoint(checkpoint)
    model_flags(state)["blank_penalty"] = penalty
    write_checkpoint(state, out)
