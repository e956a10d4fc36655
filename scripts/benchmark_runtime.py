"""The runtime beside CTranslate2, raw text to raw text: a table, and a plot of BLEU against speed.

The peer's precision, batch size, threading and matrix library are chosen on other text than is timed.
"""

import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
import timeit
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import numba
import numpy as np
import onnxruntime
import torch
from matplotlib.figure import Figure
from onnx import TensorProto, helper, numpy_helper
from sacrebleu import corpus_bleu
from timing import machine, print_row

from nat_ctc.exporting.folder import export
from nat_ctc.exporting.program import SPARSE
from nat_ctc.exporting.quantising import calibrate
from nat_ctc.folders import read_manifest
from nat_ctc.jit.functions import total
from nat_ctc.machine import cores
from nat_ctc.models.translator import SIZES, CtcTranslator, TranslatorConfig
from nat_ctc.plugin.pretrained import load_ctc, load_hub
from nat_ctc.runtime.avx2 import loading
from nat_ctc.runtime.avx2.steps import ALIGNMENT, PANEL
from nat_ctc.runtime.avx2.tiles import ROWS, tile
from nat_ctc.text.lines import read_lines, write_lines
from nat_ctc.text.segments import Segmenter
from nat_ctc.text.subwords import BLANK, EOS, FILE_NAME, Subwords

T5, T5_PROMPT = "google-t5/t5-small", "translate English to German: "
# Layers before and after the split, and the share of the rectifiers' outputs that are 0: untrained, or as if trained.
BASE_VARIANTS = (9, 3, 0.5), (9, 3, 0.87), (11, 1, 0.87), (12, 0, 0.87)


class System(NamedTuple):
    name: str
    parameters: int
    options: dict[str, Any]


class Texts(NamedTuple):
    """Files to tune the peers on and to time, each in bulk and one line at a time."""

    tuning: dict[bool, Path]
    timing: dict[bool, Path]
    references: list[str]

    @classmethod
    def of(cls, tuning: str, timing: str, out: Path, sizes: tuple[int, int, int, int]) -> Texts:
        """Even samples of about these `sizes`, from the files with these prefixes."""
        out.mkdir(exist_ok=True)

        def sample(prefix: str, language: str, size: int) -> list[str]:
            lines = list(read_lines(next(Path(prefix).parent.glob(f"{Path(prefix).name}.{language}*"))))
            return lines[:: max(round(len(lines) / size), 1)]

        paths = [out / f"{number}.txt" for number in range(4)]
        for path, prefix, size in zip(paths, (tuning, tuning, timing, timing), sizes, strict=True):
            write_lines(path, sample(prefix, "en", size))
        return cls({False: paths[0], True: paths[1]}, {False: paths[2], True: paths[3]}, sample(timing, "de", sizes[2]))


def measure(options: dict[str, Any], text: Path, alone: bool, seconds: float) -> dict[str, Any]:
    options = options | {"text": str(text), "alone": alone, "seconds": seconds}
    environment = os.environ | options.pop("environment", {})
    command = [sys.executable, Path(__file__).with_name("engines.py"), json.dumps(options)]
    return json.loads(
        subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
    )


def tuned(options: dict[str, Any], texts: Texts, alone: bool) -> dict[str, Any]:
    """The peer's best settings, found one at a time."""
    if options["engine"] != "ctranslate2":
        return options
    choices: dict[str, list[Any]] = {"precision": ["float16", "int8_float16"], "batch": [2048, 8192, 32768]}
    if options["device"] == "cpu":
        libraries = [{"CT2_USE_MKL": mkl, "CT2_USE_EXPERIMENTAL_PACKED_GEMM": mkl} for mkl in "01"]
        choices = {"environment": libraries, "precision": ["int8", "float32"], "threads": [1, cores()]}
        choices["batch"] = [512] if alone else [512, 256, 1024, 2048]
    options, times = options | {"threads": 1} | {name: values[0] for name, values in choices.items()}, {}

    def seconds(trial: dict[str, Any]) -> float:
        if (key := json.dumps(trial)) not in times:
            times[key] = measure(trial, texts.tuning[alone], alone, 0.5)["seconds"]
        return times[key]

    for name, values in choices.items():
        options = min((options | {name: value} for value in values), key=seconds)
    return options


def settings(options: dict[str, Any]) -> str:
    library = " MKL" * (options.get("environment", {}).get("CT2_USE_MKL") == "1")
    return (
        "{precision}{0}, {batch} tokens, {threads} a worker".format(library, **options) if "threads" in options else ""
    )


def compare(systems: list[System], texts: Texts, is_trained: bool, rounds: int) -> list[tuple[str, float, float]]:
    """Print the table. Returns each row's name, sentences a second and BLEU."""
    titles = "System", "Parameters", "Beam", "BLEU", "Sentences a second", "ms a sentence, alone", "Peak MB"
    print_row(*titles, "Settings in bulk; alone", header=True)
    best = [[tuned(options | {"beam": 1}, texts, alone) for alone in (False, True)] for *_, options in systems]
    rows = [(system, choices, beam) for system, choices in zip(systems, best, strict=True) for beam in (1, 4)]
    runs: dict[tuple[int, bool], list[dict[str, Any]]] = defaultdict(list)
    for turn in range(rounds):  # the systems take turns, and each counts with its best
        for (number, (_, choices, beam)), alone in product(enumerate(rows), (False, True)):
            if beam == 1 or not turn:
                runs[number, alone].append(measure(choices[alone] | {"beam": beam}, texts.timing[alone], alone, 1.5))
    points = []
    for number, ((name, parameters, options), choices, beam) in enumerate(rows):
        bulk, single = (min(runs[number, alone], key=lambda run: run["seconds"]) for alone in (False, True))
        bleu = corpus_bleu(bulk["translations"], [texts.references]).score
        score = f"{bleu:.2f}" if is_trained or options["engine"] != "ours" else "untrained"
        rates = f"{1 / bulk['seconds']:,.0f}", f"{1000 * single['seconds']:.2f}", f"{bulk['megabytes']:.0f}"
        print_row(
            name, f"{parameters / 1e6:.2f}M", beam, score, *rates, "; ".join(filter(None, map(settings, choices)))
        )
        points.append((name, 1 / bulk["seconds"], bleu))
    return points


@numba.njit
def repeat_tile(address: int, depth: int, times: int) -> float:
    result = 0.0
    for _ in range(times):
        for low, high in tile(address, depth, address, address, 0):
            result += total(low + high)
    return result


def int8_peak() -> float:
    """Multiplications a second on all cores: in our innermost loop, or else in one large product of ONNX Runtime's."""
    if loading.is_fastest():
        memory, depth, times = np.ones(1 << 15, np.uint8), 1024, 10_000
        start = memory.ctypes.data + -memory.ctypes.data % ALIGNMENT
        seconds = min(timeit.repeat(lambda: repeat_tile(start, depth, times), number=1, repeat=8))
        return ROWS * PANEL * depth * times / seconds * cores()
    size = 2048
    weight = numpy_helper.from_array(np.ones((size, size), np.int8), "b")
    values = [
        helper.make_tensor_value_info(*each, None) for each in (("a", TensorProto.UINT8), ("c", TensorProto.INT32))
    ]
    graph = helper.make_graph([helper.make_node("MatMulInteger", "ab", "c")], "peak", values[:1], values[1:], [weight])
    model, options = (
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10),
        onnxruntime.SessionOptions(),
    )
    options.intra_op_num_threads = 1
    session, inputs = onnxruntime.InferenceSession(model.SerializeToString(), options), np.ones((size, size), np.uint8)
    return size**3 / min(timeit.repeat(lambda: session.run(None, {"a": inputs}), number=1, repeat=8)) * cores()


def print_share_of_peak(name: str, model: CtcTranslator, segmenter: Segmenter, texts: Texts, rate: float) -> None:
    """Only the layers' own matrices count as work: not attention, the output layer, or zeros that are skipped."""
    lines = list(read_lines(texts.timing[False]))
    sentences = [[BLANK, *segment.ids, EOS] for line in segmenter.split(lines) for segment in line]
    ranges, tokens, cost = calibrate(model.eval(), sentences[::8]), sum(map(len, sentences)) / len(lines), 0.0
    for place, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            zeros = ranges[module.weight].zeros
            share = 1 - zeros if zeros > SPARSE and loading.is_fastest() else 1
            cost += share * module.weight.numel() * model.config.upsampling ** place.startswith("decoder")
    zeros = np.mean([ranges[layer.feed_forward.output.weight].zeros for layer in (*model.encoder, *model.decoder)])
    work, peak = cost * tokens * rate, int8_peak()
    print(
        f"\n{name}: {tokens:.1f} tokens a sentence; {zeros:.1%} of the rectifiers' outputs are 0; "
        f"{work / 1e9:.0f} of a peak {peak / 1e9:.0f} G multiplications a second: {work / peak:.0%}"
    )


@torch.no_grad()
def silence(model: CtcTranslator, zeros: float) -> None:
    """Shift an untrained model's rectifiers until about this share of their outputs is 0, as training does."""
    for block in (layer.feed_forward for layer in (*model.encoder, *model.decoder)):
        weight, block.norm.bias[:] = block.expand.weight, 1
        weight -= weight.mean(1, keepdim=True)
        weight -= NormalDist().inv_cdf(zeros) * weight.norm(dim=1, keepdim=True) / weight.shape[1]


def plot(points: list[tuple[str, float, float]], path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for greedy, searched in zip(points[::2], points[1::2], strict=True):
        axes.plot(*zip(greedy[1:], searched[1:], strict=True), "o-", label=greedy[0])
        for text, point in (("greedy", greedy), ("beam 4", searched)):
            axes.annotate(text, point[1:], (0, 6), textcoords="offset points", ha="center", fontsize=8)
    axes.set(
        xlabel=f"Sentences a second on {cores()} cores",
        ylabel="Cased BLEU",
        title="Multi30k test2016, English to German",
    )
    axes.margins(0.1, 0.5)
    axes.set_xlim(left=0)
    axes.legend(loc="lower right")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def trained(arguments: argparse.Namespace) -> None:
    from ctranslate2.converters import FairseqConverter

    out, data, device = arguments.out, arguments.data, arguments.device
    model, task = load_ctc(arguments.student, data, "the benchmark")
    size = export(model, task.segmenter, data, ("en", "de"), out / "student")["parameters"]
    systems = [System("nat-ctc", size, {"engine": "ours", "model": str(out / "student"), "device": device})]
    if device == "cpu" and loading.is_fastest():
        systems.append(System("nat-ctc in ONNX Runtime", size, systems[0].options | {"onnx": True}))
    for number, checkpoint in enumerate(arguments.peer):
        hub, folder = load_hub([checkpoint], arguments.peer_data), out / f"peer-{number}"
        FairseqConverter(str(checkpoint), str(arguments.peer_data)).convert(str(folder), force=True)
        shutil.copy(arguments.peer_data / FILE_NAME, folder)
        layers, size = (
            f"{hub.cfg.model.encoder_layers}+{hub.cfg.model.decoder_layers}",
            sum(map(torch.numel, hub.parameters())),
        )
        options = {"engine": "ctranslate2", "model": str(folder), "prompt": ""}
        if arguments.fairseq:
            options = {"engine": "fairseq", "model": str(checkpoint), "data": str(arguments.peer_data), "batch": 32768}
        systems.append(
            System(
                f"{'fairseq' if arguments.fairseq else 'CTranslate2'}, {layers} layers",
                size,
                options | {"device": device},
            )
        )
    texts = Texts.of(f"{data}/text/valid", f"{data}/text/test", out / "texts", (1000, 200, 1000, 500))
    points = compare(systems, texts, is_trained=True, rounds=3)
    if device == "cpu":
        print_share_of_peak("nat-ctc", model, task.segmenter, texts, points[0][1])
    plot(points, out / "speed.png")


def base(arguments: argparse.Namespace) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoModelForSeq2SeqLM
    from transformers.utils import cached_file

    out, data, device = arguments.out, arguments.data, arguments.device
    segmenter, systems = Segmenter(Subwords.load(data), "en", placeholders=True), []
    models, symbols = {}, read_manifest(data, "data")["vocabulary"]
    for encoder, decoder, zeros in BASE_VARIANTS:
        torch.manual_seed(1)
        shape = SIZES["base"] | {"encoder_layers": encoder, "decoder_layers": decoder}
        model = CtcTranslator(TranslatorConfig(symbols=symbols, upsampling=2, **shape))
        silence(model, zeros)
        models[f"nat_ctc_base, {encoder}+{decoder} layers, {zeros:.0%} zeros"] = model
    for number, (name, model) in enumerate(models.items()):
        size = export(model, segmenter, data, ("en", "de"), out / f"base-{number}")["parameters"]
        systems.append(System(name, size, {"engine": "ours", "model": str(out / f"base-{number}"), "device": device}))
    TransformersConverter(T5).convert(str(out / "t5"), force=True)
    shutil.copyfile(cached_file(T5, "spiece.model"), out / "t5" / FILE_NAME)
    options = {"engine": "ctranslate2", "model": str(out / "t5"), "device": device, "prompt": T5_PROMPT}
    systems.append(System("CTranslate2, t5-small", AutoModelForSeq2SeqLM.from_pretrained(T5).num_parameters(), options))
    texts = Texts.of(arguments.tuning, arguments.timing, out / "news", (100, 6, arguments.lines, arguments.lines // 12))
    points = compare(systems, texts, is_trained=False, rounds=2)
    if device == "cpu":
        for (name, model), (_, rate, _) in zip(models.items(), points[::2], strict=False):
            print_share_of_peak(name, model, segmenter, texts, rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    pairs = parser.add_subparsers(required=True)
    first = pairs.add_parser("trained", help="a student beside stock Transformers, on its own test set")
    first.add_argument("student", type=Path)
    first.add_argument("--peer", type=Path, action="append", required=True)
    first.add_argument("--peer-data", type=Path, required=True)
    first.add_argument("--fairseq", action="store_true", help="run the peers in fairseq, where CTranslate2 cannot")
    second = pairs.add_parser("base", help="an untrained nat_ctc_base, with the subwords of --data, beside t5-small")
    second.add_argument("--tuning", required=True, help="prefix of newstest2013")
    second.add_argument("--timing", required=True, help="prefix of newstest2014")
    second.add_argument("--lines", type=int, default=3003, help="time an even sample of so many")
    for pair, run in ((first, trained), (second, base)):
        pair.add_argument("--data", type=Path, required=True)
        pair.add_argument("--out", type=Path, required=True)
        pair.add_argument("--device", default="cpu")
        pair.set_defaults(run=run)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(f"{machine(torch.device(arguments.device))}, ONNX Runtime {onnxruntime.__version__}")
    arguments.run(arguments)


if __name__ == "__main__":
    main()
