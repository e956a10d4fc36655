"""`nat-ctc export`: write a model folder, whole or not at all."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch

from nat_ctc.exporting.graph import to_onnx
from nat_ctc.exporting.program import to_program
from nat_ctc.exporting.quantising import calibrate
from nat_ctc.exporting.shortlist import extend, rank_symbols, shorten
from nat_ctc.exporting.verifying import sample_sentences, verify
from nat_ctc.exporting.weights import weight_file
from nat_ctc.folders import checksum, read_manifest
from nat_ctc.models.head import LabelHead
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.publishing import new_folder
from nat_ctc.runtime import stored
from nat_ctc.runtime.shortlist import Shortlist
from nat_ctc.search.decoder import Decoder
from nat_ctc.text.lines import read_lines
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import BLANK, EOS, FILE_NAME

_VERIFIED, _CALIBRATION, _VALIDATION, _TRAINING = 16, 256, 1000, 500_000  # most sentences read of each
_BATCH = 32


def _sample(data: Path, split: str, language: str, most: int) -> list[str]:
    manifest = read_manifest(data, "data")
    if language not in (manifest["source"], manifest["target"]):
        raise ValueError(
            f"{data} is {manifest['source']}-{manifest['target']}, and has none of the model's {language}."
        )
    stride = -(-manifest["pairs"][split] // most)
    return list(islice(read_lines(data / "text" / f"{split}.{language}"), 0, None, stride))


def _sources(segmenter: Segmenter, data: Path, split: str, language: str, most: int) -> list[list[int]]:
    split_lines = segmenter.split(_sample(data, split, language, most))
    return [[BLANK, *segment.ids, EOS] for line in split_lines for segment in line if segment.ids]


def _learn_shortlist(model: CtcTranslator, segmenter: Segmenter, data: Path, earlier: Shortlist | None) -> Shortlist:
    languages = segmenter.languages
    read, written = (segmenter.subwords.encode(_sample(data, "train", language, _TRAINING)) for language in languages)
    ranked = rank_symbols(read, written, model.config.symbols)
    if earlier is not None:
        ranked = extend(earlier, ranked)
    sources, decoder = _sources(segmenter, data, "valid", languages[0], _VALIDATION), Decoder(models=[model])
    sources.sort(key=len)
    found = []
    for length, group in groupby(sources, len):
        for tokens in torch.tensor(list(group)).split(_BATCH):
            found += [
                best.tokens for best, *_ in decoder(tokens, torch.full((len(tokens),), length), [None] * len(tokens))
            ]
    return shorten(ranked, sources, found, earlier)


def _is_stock(model: CtcTranslator) -> bool:
    """Whether the model's shape is enough to build it again, as the GPU engine does."""
    with torch.device("meta"):
        stock = CtcTranslator(model.config)
    return [*map(type, model.modules())] == [*map(type, stock.modules())]


def export(
    model: CtcTranslator,
    segmenter: Segmenter,
    data: Path | None,
    out: Path,
    *,
    int8: bool = True,
    shortlist: bool = True,
    earlier: Shortlist | None = None,
    inputs: Sequence[Path] = (),
) -> dict[str, Any]:
    """Write `out` and return its manifest. int8 and the shortlist need the text of a `data` folder.

    A fine-tuned model keeps all of its `earlier` shortlist.
    """
    languages = segmenter.languages
    model = model.eval().float()
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ValueError("The checkpoint has weights that are not finite: its training diverged. Use an earlier one.")
    if type(model.label_head) not in (LabelHead, type(None)):
        raise ValueError("The runtime knows only the stock LabelHead, so this model cannot be exported.")
    manifest: dict[str, Any] = {
        "source": languages[0],
        "target": languages[1],
        "placeholders": segmenter.placeholders,
        "hints": segmenter.hints,
        "precision": "int8" if int8 else "fp32",
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "config": asdict(model.config),
    }
    with new_folder(out, stored.KIND, manifest, [*inputs, *filter(None, [data])]) as folder:
        ranges = (
            calibrate(model, _sources(segmenter, data, "train", languages[0], _CALIBRATION)) if data and int8 else {}
        )
        files = {
            FILE_NAME: segmenter.subwords.model,
            stored.GRAPH: to_onnx(model, ranges, shortlist).SerializeToString(),
            stored.WEIGHTS: weight_file(model, ranges).content,
        }
        if int8 and shortlist and (program := to_program(model, ranges)):
            files[stored.PROGRAM] = safetensors.numpy.save(program)
        if data and shortlist:
            learnt = _learn_shortlist(model, segmenter, data, earlier)
            files[stored.SHORTLIST] = safetensors.numpy.save(learnt._asdict())
            manifest["shortlist"] = learnt.likely.shape[1]
        sentences = _sources(segmenter, data, "valid", languages[0], _VERIFIED) if data else sample_sentences(segmenter)
        verify(model, files, sentences, int8)
        manifest["is_stock"] = _is_stock(model)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        manifest["checksums"] = {name: checksum(content) for name, content in files.items()}
        manifest["checksum"] = stored.manifest_checksum(manifest)
    return manifest
