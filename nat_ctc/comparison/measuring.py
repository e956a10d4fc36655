"""Measure checkpoints and exported models on one split."""

import time
from collections.abc import Callable, Sequence
from math import log
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, cast

import torch
from sacrebleu import BLEU
from sacrebleu.significance import PairedTest

from nat_ctc.folders import read_manifest
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.stored import Stored
from nat_ctc.runtime.torch_model import checked_device, load_model
from nat_ctc.runtime.translator import Translator
from nat_ctc.text.scores import Scorer, repeated_words, tokenizer_for
from nat_ctc.text.segments import Segmenter
from nat_ctc.training.adapting import Pair, totals
from nat_ctc.training.objective import Objective
from nat_ctc_data_prep.corpus import read_pairs

_LATENCY_LINES, _ALIGNED_PAIRS = 100, 200  # the sizes of two evenly spaced samples


class Row(NamedTuple):
    """One model's results. `interval` is half the width of BLEU's 95% interval. `p` is tested against the first row."""

    name: str
    parameters: int
    bleu: float
    interval: float
    chrf: float
    p: float | None
    length_ratio: float
    repeated_words: float
    blank_share: float | None
    path_entropy: float | None
    sentences_a_second: float
    milliseconds_alone: float


class _System(NamedTuple):
    """A loaded model. `ctc` is its torch model if it is an upsampling CTC model, for alignment statistics."""

    translate: Callable[[list[str]], list[str]]
    parameters: int
    segmenter: Segmenter
    ctc: CtcTranslator | None


def _open(path: Path, data: Path, beam: int, threads: int, device: str) -> _System:
    if path.is_dir():
        stored = Stored(path)
        model = load_model(stored) if stored.manifest.get("is_stock", True) else None
        translator = Translator(path, beam=beam, threads=threads, device=device)
        return _System(translator.translate, stored.manifest["parameters"], stored.segmenter(), model)
    from nat_ctc.plugin.pretrained import LineTranslator, load_hub  # fairseq takes seconds to import

    hub = load_hub([path], data, max_tokens=4000, batch_size=None)
    if hub.task.segmenter is None:
        raise ValueError(f"{path} was not trained on a folder from nat-ctc prepare, so it cannot read raw text.")
    [model], limits = hub.models, {} if hasattr(hub.models[0], "translator") else {"max_len_a": 2, "max_len_b": 20}
    translate = LineTranslator(hub.eval(), hub.task.segmenter.subwords, device, beam=beam, **limits)
    ctc = model.translator if getattr(model, "is_upsampling_ctc", False) else None
    return _System(translate, sum(map(torch.numel, model.parameters())), hub.task.segmenter, ctc)


def _sample[T](items: Sequence[T], size: int) -> Sequence[T]:
    return items[:: -(-len(items) // size)]


def _timed(translate: Callable[[list[str]], list[str]], lines: list[str]) -> tuple[list[str], float]:
    start = time.perf_counter()
    return translate(lines), time.perf_counter() - start


def _alignments(system: _System, pairs: Sequence[Pair]) -> tuple[float | None, float | None]:
    """The blank share and the path entropy of the references' alignments, defined as in the training log."""
    if system.ctc is None:
        return None, None
    sums = totals(system.ctc, system.segmenter, _sample(pairs, _ALIGNED_PAIRS), Objective())
    frames, tokens = max(sums["aligned_frames"], 1), max(sums["aligned_tokens"], 1)
    return sums["blank_frames"] / frames, sums["entropy"] / tokens / log(2)


def measure(paths: list[Path], data: Path, split: str, beam: int, threads: int, device: str) -> tuple[list[Row], str]:
    """A row for each model, and BLEU's signature."""
    checked_device(device)
    manifest = read_manifest(data, "data")
    if split not in manifest["pairs"]:
        raise ValueError(f"{data} has no {split} split. Choose --split from {', '.join(manifest['pairs'])}.")
    languages = manifest["source"], manifest["target"]
    pairs, systems = list(read_pairs(data / "text" / split, languages)), []
    sources, references = map(list, zip(*pairs, strict=True))
    torch.set_num_threads(threads)
    for path in paths:
        systems.append(system := _open(path, data, beam, threads, device))
        if (found := system.segmenter.languages) != languages:
            raise ValueError(f"{path} translates {'-'.join(found)}, but {data} is {'-'.join(languages)}.")
    outputs, speeds = [], []
    for system in systems:
        system.translate(sources[:16])  # warm up, which compiles the kernels
        if device != "cpu":  # a GPU's first batch of each shape captures a graph or chooses kernels
            for warm_up in sources, *([line] for line in _sample(sources, _LATENCY_LINES)):
                system.translate(warm_up)
        lines, seconds = _timed(system.translate, sources)
        latency = median(_timed(system.translate, [line])[1] for line in _sample(sources, _LATENCY_LINES))
        outputs.append(lines)
        speeds.append((len(sources) / seconds, 1000 * latency))
    bleu = BLEU(tokenize=tokenizer_for(languages[1]), references=[references], force=True)
    # The paired test needs two systems, so a single model is compared with itself.
    named: list[tuple[str, Sequence[str]]] = [
        (str(number), lines) for number, lines in enumerate([*outputs, outputs[0]][: max(len(outputs), 2)])
    ]
    signatures, results = PairedTest(named, {"BLEU": bleu}, references=None, test_type="bs")()
    rows, scorer = [], Scorer(tokenizer_for(languages[1]))
    tests = cast(list[Any], results["BLEU"])
    for path, system, lines, speed, test in zip(paths, systems, outputs, speeds, tests, strict=False):
        scores = scorer(lines, references)
        # sacreBLEU's bootstrap finds two equal outputs significantly different.
        p = 1.0 if test.p_value is not None and lines == outputs[0] else test.p_value
        quality = scores.bleu, test.ci, scores.chrf, p, scores.length_ratio, repeated_words(lines)
        rows.append(Row(str(path), system.parameters, *quality, *_alignments(system, pairs), *speed))
    return rows, str(signatures["BLEU"])
