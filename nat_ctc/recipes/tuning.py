"""`nat-ctc tune`: the decoding settings with the best validation BLEU."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from sacrebleu import BLEU

from nat_ctc.folders import new_file
from nat_ctc.plugin.checkpoints import read_checkpoint
from nat_ctc.plugin.model import NatCtcModel
from nat_ctc.plugin.pretrained import LineTranslator, load_hub
from nat_ctc.progress import console
from nat_ctc.search.fusion import ARPA_WEIGHT, LENGTH_BONUS
from nat_ctc.text.scores import tokenizer_for
from nat_ctc_data_prep.corpus import read_pairs

_WEIGHT_STEP, _BONUS_STEP = 0.1, 0.5
# A heavier model makes every token cost more, so the best bonus rises with it.
_MOVES = (0, 1), (1, 1), (1, 0), (0, -1), (-1, -1), (-1, 0)
_PENALTY_STEPS = -0.25, 0.25, -0.5, 0.5


def climb[P](merit: Callable[[P], float], start: P, neighbours: Callable[[P], Iterable[P]]) -> tuple[P, float]:
    """A point that no neighbour beats, and its merit."""
    merit, best, last = cache(merit), start, None
    while best != last:
        last, best = best, max([best, *neighbours(best)], key=merit)
    return best, merit(best)


def _validation(checkpoint: Path, data: Path, beam: int, **flags: Any) -> tuple[LineTranslator, Callable[[str], float]]:
    """A translator, and a function that shows and returns its BLEU as it then stands."""
    hub = load_hub([checkpoint], data, max_tokens=4000, batch_size=None, **flags)
    if not isinstance(hub.models[0], NatCtcModel):
        raise ValueError(f"{checkpoint} is a {hub.cfg.model._name} model, and only the nat_* kinds can be tuned.")
    translate = LineTranslator(hub, hub.tgt_dict.subwords, beam=beam)
    languages = hub.task.cfg.source_lang, hub.task.cfg.target_lang
    sources, references = zip(*read_pairs(data / "text" / "valid", languages), strict=True)
    bleu = BLEU(tokenize=tokenizer_for(languages[1]), references=[references])

    def measure(settings: str) -> float:
        score = bleu.corpus_score(translate(list(sources)), None).score
        console.print(f"{settings}: BLEU {score:.2f}")
        return score

    return translate, measure


def tune_fusion(checkpoint: Path, data: Path, arpa: Path, beam: int) -> tuple[tuple[float, float], float]:
    """A language model's weight and the length bonus, and their BLEU."""
    translate, measure = _validation(checkpoint, data, beam, arpa=str(arpa))
    generator = translate.generator

    def merit(point: tuple[float, float]) -> float:
        fusion = generator.search.fusion._replace(weight=point[0], length_bonus=point[1])
        generator.decoder = replace(generator.decoder, search=replace(generator.search, fusion=fusion))
        return measure("weight {}, bonus {}".format(*point))

    def neighbours(point: tuple[float, float]) -> list[tuple[float, float]]:
        moved = ((round(point[0] + i * _WEIGHT_STEP, 2), point[1] + j * _BONUS_STEP) for i, j in _MOVES)
        return [other for other in moved if other[0] >= 0]

    return climb(merit, (ARPA_WEIGHT, LENGTH_BONUS), neighbours)


def tune_penalty(checkpoint: Path, data: Path, beam: int) -> tuple[float, float]:
    """The blank penalty, and its BLEU."""
    translate, measure = _validation(checkpoint, data, beam)
    model = translate.hub.models[0].translator

    def merit(penalty: float) -> float:
        model.config = replace(model.config, blank_penalty=penalty)
        return measure(f"blank penalty {penalty}")

    return climb(merit, float(model.config.blank_penalty), lambda penalty: [penalty + step for step in _PENALTY_STEPS])


def save_with_penalty(checkpoint: Path, penalty: float, out: Path) -> None:
    """A copy that decodes and exports with this blank penalty."""
    state = read_checkpoint(checkpoint)
    state["cfg"]["model"].blank_penalty = penalty
    with new_file(out) as path:
        torch.save(state, path)
