"""The CTC decoder, as `fairseq-generate` expects a generator to behave."""

from dataclasses import fields
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.dataclass.configs import GenerationConfig

from nat_ctc.plugin.batches import sources_of, targets_of
from nat_ctc.plugin.dictionary import word_numbers
from nat_ctc.search.decoder import Decoder, Translation
from nat_ctc.search.prefixes import Hypothesis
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

    def __init__(
        self, models: list[Any], args: Any, source_dictionary: Dictionary, target_dictionary: Dictionary
    ) -> None:
        self.options = options = _options(args)
        self.source_dictionary, self.target_dictionary = source_dictionary, target_dictionary
        self.decoder = Decoder(
            models=[model.translator for model in models],
            beam=options.beam,
            nbest=options.nbest,
            length_penalty=0.0 if options.unnormalized else options.lenpen,
            temperature=options.temperature,
        )

    def generate(self, models: Any, sample: dict[str, Any], **_: Any) -> list[list[dict[str, Any]]]:
        tokens, lengths = sources_of(sample["net_input"]["src_tokens"])
        sources = [row[1 : length - 1] for row, length in zip(tokens.tolist(), lengths.tolist(), strict=True)]
        forced: list[Hypothesis | None] = [None if source else () for source in sources]
        if self.options.score_reference:
            if sample.get("target") is None:
                raise ValueError("--score-reference needs references: use fairseq-generate on a split that has them.")
            targets, sizes = targets_of(sample["target"])
            forced = [tuple(row[:size]) for row, size in zip(targets.tolist(), sizes.tolist(), strict=True)]
        found = zip(sources, self.decoder(tokens, lengths, forced), strict=True)
        return [[self._hypothesis(source, translation) for translation in best] for source, best in found]

    def _hypothesis(self, source: list[int], translation: Translation) -> dict[str, Any]:
        return {
            "tokens": torch.from_numpy(np.array([*translation.tokens, EOS])),
            "score": torch.tensor(translation.score),
            # A fresh tensor, since fairseq divides it in place. No frame emits </s>: it is certain.
            "positional_scores": torch.from_numpy(np.append(translation.confidences, np.float32(0))),
            "attention": None,
            "alignment": self._links(source, translation) if self.options.print_alignment else None,
        }

    def _links(self, source: list[int], translation: Translation) -> list[tuple[int, int]]:
        """Pairs of a source and a target word. The frames of <s> and </s> go to the word beside them."""
        if not source:
            return []
        source_words = word_numbers(self.source_dictionary, source)
        positions = (translation.sources - 1).clip(0, len(source) - 1).tolist()
        target_words = word_numbers(self.target_dictionary, list(translation.tokens))
        return sorted({(source_words[position], word) for position, word in zip(positions, target_words, strict=True)})
