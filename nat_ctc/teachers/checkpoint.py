"""A fairseq checkpoint, or an ensemble of them, as a teacher."""

from itertools import islice
from pathlib import Path

import torch
from ctranslate2.converters import FairseqConverter
from fairseq.hub_utils import GeneratorHubInterface

from nat_ctc.plugin.model import NatCtcModel
from nat_ctc.plugin.pretrained import load_hub
from nat_ctc.teachers import Translate, engine
from nat_ctc.text.translations import Translation, join


def load_checkpoints(paths: list[Path], data: Path, languages: tuple[str, str]) -> GeneratorHubInterface:
    """`data` is the folder that the checkpoints were trained on."""
    hub = load_hub(paths, data, max_tokens=engine.BATCH_TOKENS, batch_size=None)
    if (trained := (hub.task.cfg.source_lang, hub.task.cfg.target_lang)) != languages:
        raise ValueError(f"The teacher translates {'-'.join(trained)}, but the data is {'-'.join(languages)}.")
    if any(isinstance(model, NatCtcModel) for model in hub.models):
        raise ValueError("The teacher is itself a CTC model. Distil from an autoregressive one.")
    return hub


def checkpoint_teacher(paths: list[Path], data: Path, languages: tuple[str, str], beam: int) -> Translate:
    """Its own beam search."""
    hub = load_checkpoints(paths, data, languages)
    converted = engine.convert(FairseqConverter(str(paths[0]), str(data)), beam) if len(paths) == 1 else None
    if converted is None:
        hub.to("cuda" if torch.cuda.is_available() else "cpu")
        least = engine.longest_translation(0)
        return lambda lines: hub.translate(
            lines, beam, max_len_a=engine.longest_translation(1) - least, max_len_b=least
        )
    segmenter, dictionary = hub.task.segmenter, hub.tgt_dict

    def translate(lines: list[str]) -> list[str]:
        split = segmenter.split(lines)
        results = converted([[dictionary[symbol] for symbol in segment.ids] for line in split for segment in line])
        found = ([Translation([*map(dictionary.index, pieces)], 0.0, [0.0] * len(pieces))] for pieces in results)
        joined = (join(segmenter, line, list(islice(found, len(line))))[0] for line in split)
        return [segmenter.subwords.decode(translation.tokens) for translation in joined]

    return translate
