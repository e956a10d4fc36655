"""Our decoders, as `fairseq-generate` expects a generator to behave."""

from dataclasses import fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor

from nat_ctc.models.fertility import FertilityTranslator
from nat_ctc.plugin import teacher
from nat_ctc.plugin.batches import sources_of, targets_of
from nat_ctc.plugin.inference import hypothesis
from nat_ctc.search.decoder import Decoder
from nat_ctc.search.fertility import FertilityDecoder
from nat_ctc.search.fusion import load_fusion
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.ranking import Search
from nat_ctc.text.subwords import EOS
from nat_ctc.text.translations import Translation

_HONOURED = ("beam", "nbest", "lenpen", "unnormalized", "temperature", "score_reference", "print_alignment")
_NO_EFFECT_ON_OUTPUT = ("_name", "no_seed_provided", "no_beamable_mm", "sacrebleu")
FUSION_FLAGS = ("arpa", "arpa_weight", "length_bonus", "graph")
DECODING_FLAGS = (*FUSION_FLAGS, "rescore_with", "rescore_weight", "fertility_rule")  # of the task
_RESCORE_WEIGHT = 0.75


def refuse(flags: list[str], what: str) -> None:
    """Name the first of `flags`, if there is one."""
    if flags:
        raise ValueError(f"--{flags[0].replace('_', '-')} does not apply to {what}. Leave it out.")


def given(cfg: Any, names: tuple[str, ...]) -> list[str]:
    """Those of the task's flags that are set."""
    return [name for name in names if getattr(cfg, name) is not None]


def _options(args: Any) -> GenerationConfig:
    """The generation flags, after refusing those that only make sense token by token."""
    options = GenerationConfig()
    for option in fields(options):
        value = getattr(args, option.name, option.default)
        if value != option.default and option.name not in _HONOURED + _NO_EFFECT_ON_OUTPUT:
            refuse([option.name], "a nat_* model")
        setattr(options, option.name, value)
    if not 1 <= options.nbest <= options.beam:
        raise ValueError(f"--nbest must be from 1 to --beam, which is {options.beam}, not {options.nbest}.")
    if not options.temperature > 0:
        raise ValueError(f"--temperature must be positive, not {options.temperature}.")
    if options.print_alignment == "soft":
        raise ValueError("--print-alignment soft does not apply to a nat_* model. Use --print-alignment hard.")
    return options


class Generator:
    """An empty source has the empty translation."""

    eos = EOS

    def __init__(self, models: list[Any], args: Any, task: Any) -> None:
        self.options, cfg = _options(args), task.cfg
        translators = [model.translator for model in models]
        self.search = self._search(task)
        self.teacher = teacher.load(Path(cfg.rescore_with), task) if cfg.rescore_with else None
        self.teacher_weight = _RESCORE_WEIGHT if cfg.rescore_weight is None else cfg.rescore_weight
        if not 0 <= self.teacher_weight <= 1:
            raise ValueError(f"--rescore-weight must be from 0 to 1, not {self.teacher_weight}.")
        if self.teacher is None:
            refuse(given(cfg, ("rescore_weight",)), "decoding without --rescore-with")
        proposing = self.search if self.teacher is None else replace(self.search, nbest=self.search.beam)
        self.decoder = models[0].decoder_for(translators, proposing, self.options.temperature)
        if isinstance(self.decoder, Decoder):
            self.decoder = replace(self.decoder, with_heads=not cfg.no_head)
        else:
            refuse(given(cfg, FUSION_FLAGS) + ["temperature"] * (self.options.temperature != 1), "a model without CTC")
        if isinstance(self.decoder, FertilityDecoder) and self.options.score_reference:
            refuse(["score_reference"], "a fertility model without CTC, which cannot sum over its fertilities")
        for translator in translators:
            if isinstance(translator, FertilityTranslator):
                translator.rule = "mean" if str(cfg.fertility_rule) == "mean" else "argmax"
            else:
                refuse(given(cfg, ("fertility_rule",)), "a model without fertilities")

    def _search(self, task: Any) -> Search:
        options, fusion = self.options, None
        if given(task.cfg, FUSION_FLAGS):
            if task.segmenter is None:
                refuse(given(task.cfg, FUSION_FLAGS), "a data folder that nat-ctc prepare did not make")
            refuse(["lenpen"] * (options.lenpen != 1), "a search that has --length-bonus in its place")
            fusion = load_fusion(task.segmenter.subwords, *(getattr(task.cfg, name) for name in FUSION_FLAGS))
        length_penalty = 0.0 if options.unnormalized or fusion else options.lenpen
        return Search(beam=options.beam, nbest=options.nbest, length_penalty=length_penalty, fusion=fusion)

    def generate(self, models: Any, sample: dict[str, Any], **_: Any) -> list[list[dict[str, Any]]]:
        tokens, lengths = sources_of(sample["net_input"]["src_tokens"])
        forced: list[Hypothesis | None] = [None if length > 2 else () for length in lengths.tolist()]
        if self.options.score_reference:
            if sample.get("target") is None:
                raise ValueError("--score-reference needs references: use fairseq-generate on a split that has them.")
            targets, sizes = targets_of(sample["target"])
            forced = [tuple(row[:size]) for row, size in zip(targets.tolist(), sizes.tolist(), strict=True)]
        found = self.decoder(tokens, lengths, forced)
        return [list(map(hypothesis, best)) for best in (self._rescored(tokens, found) if self.teacher else found)]

    def _rescored(self, tokens: Tensor, found: list[list[Translation]]) -> list[list[Translation]]:
        rows = [b for b, options in enumerate(found) for _ in options]
        flat = [option for options in found for option in options]
        totals = teacher.score(self.teacher, tokens[rows], [option.tokens for option in flat])

        def mixed(option: Translation, total: float) -> Translation:
            theirs = total / (len(option.tokens) + 1) ** self.search.length_penalty
            return option._replace(score=option.score + self.teacher_weight * (theirs - option.score))

        scored = map(mixed, flat, totals, strict=False)
        ranked = (sorted(islice(scored, len(options)), key=lambda option: -option.score) for options in found)
        return [options[: self.search.nbest] for options in ranked]
