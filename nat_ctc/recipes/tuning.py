"""`nat-ctc tune`: the language model's weight and the length bonus with the best validation BLEU."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from sacrebleu import BLEU

from nat_ctc.plugin.pretrained import LineTranslator, load_hub
from nat_ctc.progress import console
from nat_ctc.search.fusion import ARPA_WEIGHT, LENGTH_BONUS
from nat_ctc.text.scores import tokenizer_for
from nat_ctc_data_prep.corpus import read_pairs

_WEIGHT_STEP, _BONUS_STEP = 0.1, 0.5
# A heavier model makes every token cost more, so the best bonus rises with it.
_MOVES = (0, 1), (1, 1), (1, 0), (0, -1), (-1, -1), (-1, 0)


def climb(merit: Callable[[float, float], float]) -> tuple[float, float]:
    """A weight and a bonus on the grid that no neighbour beats."""
    best, last = (ARPA_WEIGHT, LENGTH_BONUS), None
    while best != last:
        last = best
        moved = ((round(best[0] + i * _WEIGHT_STEP, 2), best[1] + j * _BONUS_STEP) for i, j in _MOVES)
        best = max([best, *(point for point in moved if point[0] >= 0)], key=lambda point: merit(*point))
    return best


def tune(checkpoint: Path, data: Path, arpa: Path, beam: int) -> tuple[float, float, float]:
    """The weight, the bonus and their BLEU."""
    hub = load_hub([checkpoint], data, max_tokens=4000, batch_size=None, arpa=str(arpa))
    translate, languages = (
        LineTranslator(hub, hub.tgt_dict.subwords, beam=beam),
        (hub.task.cfg.source_lang, hub.task.cfg.target_lang),
    )
    sources, references = zip(*read_pairs(data / "text" / "valid", languages), strict=True)
    bleu, generator = BLEU(tokenize=tokenizer_for(languages[1]), references=[references]), translate.generator

    @cache
    def merit(weight: float, bonus: float) -> float:
        search = replace(generator.search, fusion=generator.search.fusion._replace(weight=weight, length_bonus=bonus))
        generator.decoder = replace(generator.decoder, search=search)
        score = bleu.corpus_score(translate(list(sources)), None).score
        console.print(f"weight {weight}, bonus {bonus}: BLEU {score:.2f}")
        return score

    best = climb(merit)
    return *best, merit(*best)
