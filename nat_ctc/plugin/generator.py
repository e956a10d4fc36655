"""The CTC decoder, as `fairseq-generate` expects a generator to behave."""

from dataclasses import fields
from typing import Any

from fairseq.dataclass.configs import GenerationConfig

from nat_ctc.plugin.batches import sources_of, targets_of
from nat_ctc.plugin.inference import hypothesis
from nat_ctc.search.decoder import Decoder
from nat_ctc.search.greedy import Hypothesis
from nat_ctc.search.ranking import Search
from nat_ctc.text.subwords import EOS

_HONOURED = ("beam", "nbest", "lenpen", "unnormalized", "temperature", "score_reference", "print_alignment")
_NO_EFFECT_ON_OUTPUT = ("_name", "no_seed_provided", "no_beamable_mm", "sacrebleu")


def _options(args: Any) -> GenerationConfig:
    """The generation flags, after refusing those that only make sense token by token."""
    options = GenerationConfig()
    for option in fields(options):
        value = getattr(args, option.name, option.default)
        if value != option.default and option.name not in _HONOURED + _NO_EFFECT_ON_OUTPUT:
            raise ValueError(f"--{option.name.replace('_', '-')} does not apply to a CTC model. Leave it out.")
        setattr(options, option.name, value)
    if not 1 <= options.nbest <= options.beam:
        raise ValueError(f"--nbest must be from 1 to --beam, which is {options.beam}, not {options.nbest}.")
    if not options.temperature > 0:
        raise ValueError(f"--temperature must be positive, not {options.temperature}.")
    if options.print_alignment == "soft":
        raise ValueError("--print-alignment soft does not apply to a CTC model. Use --print-alignment hard.")
    return options


class CtcGenerator:
    """An empty source has the empty translation."""

    eos = EOS

    def __init__(self, models: list[Any], args: Any) -> None:
        self.options = options = _options(args)
        self.decoder = Decoder(
            models=[model.translator for model in models],
            search=Search(
                beam=options.beam, nbest=options.nbest, length_penalty=0.0 if options.unnormalized else options.lenpen
            ),
            temperature=options.temperature,
        )

    def generate(self, models: Any, sample: dict[str, Any], **_: Any) -> list[list[dict[str, Any]]]:
        tokens, lengths = sources_of(sample["net_input"]["src_tokens"])
        forced: list[Hypothesis | None] = [None if length > 2 else () for length in lengths.tolist()]
        if self.options.score_reference:
            if sample.get("target") is None:
                raise ValueError("--score-reference needs references: use fairseq-generate on a split that has them.")
            targets, sizes = targets_of(sample["target"])
            forced = [tuple(row[:size]) for row, size in zip(targets.tolist(), sizes.tolist(), strict=True)]
        return [list(map(hypothesis, best)) for best in self.decoder(tokens, lengths, forced)]
