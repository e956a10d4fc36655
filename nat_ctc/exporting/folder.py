"""`nat-ctc export`: write a model folder, whole or not at all."""

from dataclasses import asdict
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch

from nat_ctc.exporting.graph import to_onnx
from nat_ctc.exporting.program import to_program
from nat_ctc.exporting.quantising import calibrate
from nat_ctc.exporting.shortlist import rank_symbols, shorten
from nat_ctc.folders import new_folder, read_manifest
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime import stored
from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.search.decoder import Decoder
from nat_ctc.text.lines import read_lines
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import BLANK, EOS, FILE_NAME

_CALIBRATION, _VALIDATION, _TRAINING = 256, 1000, 500_000  # most sentences read of each
_BATCH = 32


def _sample(data: Path, split: str, language: str, most: int) -> list[str]:
    stride = -(-read_manifest(data, "data")["pairs"][split] // most)
    return list(islice(read_lines(data / "text" / f"{split}.{language}"), 0, None, stride))


def _sources(segmenter: Segmenter, data: Path, split: str, language: str, most: int) -> list[list[int]]:
    split_lines = segmenter.split(_sample(data, split, language, most))
    return [[BLANK, *segment.ids, EOS] for line in split_lines for segment in line]


def _learn_shortlist(model: CtcTranslator, segmenter: Segmenter, data: Path, languages: tuple[str, str]) -> Shortlist:
    read, written = (segmenter.subwords.encode(_sample(data, "train", language, _TRAINING)) for language in languages)
    ranked = rank_symbols(read, written, model.config.symbols)
    sources, decoder = _sources(segmenter, data, "valid", languages[0], _VALIDATION), Decoder(models=[model])
    sources.sort(key=len)
    found = []
    for length, group in groupby(sources, len):
        for tokens in torch.tensor(list(group)).split(_BATCH):
            found += [
                best.tokens for best, *_ in decoder(tokens, torch.full((len(tokens),), length), [None] * len(tokens))
            ]
    return shorten(ranked, sources, found)


def export(
    model: CtcTranslator,
    segmenter: Segmenter,
    data: Path,
    languages: tuple[str, str],
    out: Path,
    *,
    int8: bool = True,
    shortlist: bool = True,
) -> dict[str, Any]:
    """Write `out` and return its manifest's facts. `data` gives the text for the scales and the shortlist."""
    model = model.eval().float()
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ValueError("The checkpoint has weights that are not finite: its training diverged. Use an earlier one.")
    facts: dict[str, Any] = {
        "source": languages[0],
        "target": languages[1],
        "placeholders": segmenter.placeholders,
        "precision": "int8" if int8 else "fp32",
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "config": asdict(model.config),
    }
    with new_folder(out, stored.KIND, facts) as folder:
        ranges = calibrate(model, _sources(segmenter, data, "train", languages[0], _CALIBRATION)) if int8 else {}
        files = {
            FILE_NAME: segmenter.subwords.model,
            stored.GRAPH: to_onnx(model, ranges, shortlist).SerializeToString(),
            stored.WEIGHTS: safetensors.torch.save({name: value.half() for name, value in model.state_dict().items()}),
        }
        if int8 and shortlist and (program := to_program(model, ranges)):
            files[stored.PROGRAM] = safetensors.numpy.save(program)
        if shortlist:
            learnt = _learn_shortlist(model, segmenter, data, languages)
            files[stored.SHORTLIST] = safetensors.numpy.save(learnt._asdict())
            facts["shortlist"] = learnt.likely.shape[1]
        for name, content in files.items():
            (folder / name).write_bytes(content)
        facts["checksums"] = {name: stored.checksum(content) for name, content in files.items()}
        facts["checksum"] = stored.facts_checksum(facts)
    return facts
