"""A fairseq checkpoint, or an ensemble of them, as a teacher."""

from functools import cache, partial
from itertools import islice
from pathlib import Path

import torch
from ctranslate2.converters import FairseqConverter
from fairseq.hub_utils import GeneratorHubInterface

from nat_ctc.plugin.inference import vectors_of
from nat_ctc.plugin.model import NatCtcModel
from nat_ctc.plugin.pretrained import dictionary_folder, load_hub
from nat_ctc.teachers import Teacher, engine
from nat_ctc.text.restoring import is_wordless
from nat_ctc.text.translations import Translation, join


def load_checkpoints(paths: list[Path], data: Path | None, languages: tuple[str, str]) -> GeneratorHubInterface:
    """Load a teacher or an ensemble. Only checkpoints that do not store their subwords need their `data` folder."""
    hub = load_hub(paths, data, max_tokens=engine.BATCH_TOKENS, batch_size=None)
    if (trained := (hub.task.cfg.source_lang, hub.task.cfg.target_lang)) != languages:
        raise ValueError(f"The teacher translates {'-'.join(trained)}, but the data is {'-'.join(languages)}.")
    if any(isinstance(model, NatCtcModel) for model in hub.models):
        raise ValueError("The teacher is itself a CTC model. Distil from an autoregressive one.")
    return hub


def checkpoint_teacher(
    paths: list[Path], data: Path | None, languages: tuple[str, str], beam: int, int8: bool
) -> Teacher:
    """A teacher that translates by beam search, in CTranslate2 if it converts and otherwise in fairseq."""
    hub = load_checkpoints(paths, data, languages)
    with dictionary_folder(paths[0], data) as folder:
        converter = FairseqConverter(str(paths[0]), str(folder), *languages)
        converted = engine.convert(converter, beam, int8, positions=hub.max_positions[1]) if len(paths) == 1 else None
    if converted is None:
        hub.to("cuda" if torch.cuda.is_available() else "cpu")
        least = engine.longest_translation(0)
        return Teacher(
            partial(hub.translate, beam=beam, max_len_a=engine.longest_translation(1) - least, max_len_b=least)
        )
    segmenter, dictionary, vectors = hub.task.segmenter, hub.tgt_dict, cache(partial(vectors_of, hub.models[0]))

    def translate(lines: list[str]) -> list[str]:
        split = segmenter.split(lines)
        results = converted([[dictionary[symbol] for symbol in segment.ids] for line in split for segment in line])
        found = ([Translation([*map(dictionary.index, pieces)], 0.0, [0.0] * len(pieces))] for pieces in results)
        texts = []
        for line in split:
            options = list(islice(found, len(line)))
            has_failed = any(
                not (best.tokens or is_wordless(segmenter, part)) for part, [best] in zip(line, options, strict=True)
            )
            texts.append("" if has_failed else join(segmenter, line, options, vectors)[0].text)
        return texts

    return Teacher(translate)
