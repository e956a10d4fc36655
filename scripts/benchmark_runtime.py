"""An exported English-German model beside CTranslate2, raw text to raw text: a table, and a plot.

Each peer's precision, batch size, threading and matrix library are chosen on other text than is timed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from firefox_shape import write_stand_in
from matplotlib.figure import Figure
from timing import machine, print_row

from nat_ctc.machine import cores
from nat_ctc.runtime.kernels import loading
from nat_ctc.runtime.stored import DEMO, Stored
from nat_ctc.text.lines import write_lines
from nat_ctc.text.scores import Scorer, Scores
from nat_ctc.text.subwords import FILE_NAME
from nat_ctc_data_prep.corpus import read_pairs

type Options = dict[str, Any]


class System(NamedTuple):
    """Its options in bulk and for one line at a time. It is timed on every `stride`-th line."""

    name: str
    bulk: Options
    alone: Options
    stride: int = 1


class Result(NamedTuple):
    name: str
    scores: Scores | None
    rate: float


def measure(options: Options, lines: list[str], alone: bool, out: Path, seconds: float) -> dict[str, Any]:
    write_lines(text := out / "lines.txt", lines[:: 10 if alone else 1])
    options = options | {"text": str(text), "alone": alone, "seconds": seconds}
    environment = os.environ | options.pop("environment", {})
    command = [sys.executable, Path(__file__).with_name("engines.py"), json.dumps(options)]
    printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(printed.splitlines()[-1])


def tuned(options: Options, lines: list[str], alone: bool, out: Path) -> Options:
    """A peer's best settings, found one at a time."""
    if options["engine"] == "ours":
        return options
    choices: dict[str, list[Any]] = {"precision": ["float16", "int8_float16"], "batch": [2048, 8192, 32768]}
    if options["device"] == "cpu":
        libraries = [{"CT2_USE_MKL": mkl, "CT2_USE_EXPERIMENTAL_PACKED_GEMM": mkl} for mkl in "01"]
        choices = {"environment": libraries, "precision": ["int8", "float32"], "threads": [1, cores()]}
        choices["batch"] = [1024] if alone else [1024, 512, 2048]
    if options["engine"] == "firefox":
        choices["batch"] = [32]
    options, times = options | {"threads": 1} | {name: values[0] for name, values in choices.items()}, {}

    def seconds(trial: Options) -> float:
        if (key := json.dumps(trial)) not in times:
            times[key] = measure(trial, lines, alone, out, 0.5)["seconds"]
        return times[key]

    for name, values in choices.items():
        options = min((options | {name: value} for value in values), key=seconds)
    return options


def settings(options: Options) -> str:
    library = " in MKL" * (options.get("environment", {}).get("CT2_USE_MKL") == "1")
    return f"{options['precision']}{library}" if "precision" in options else "int8"


def compare(systems: list[System], arguments: argparse.Namespace) -> list[Result]:
    """Print the table. The systems take turns, and each counts with its best round."""
    out, tuning = arguments.out, [source for source, _ in read_pairs(arguments.tuning, ("en", "de"))]
    sources, references = map(list, zip(*read_pairs(arguments.timing, ("en", "de")), strict=True))
    best = {
        (number, alone): tuned(system[1 + alone], tuning[:: 5 * system.stride], alone, out)
        for (number, system), alone in product(enumerate(systems), (False, True))
    }
    runs = defaultdict(list)
    for turn, (number, alone) in product(range(3), best):
        if (stride := systems[number].stride) == 1 or not turn:
            runs[number, alone].append(measure(best[number, alone], sources[::stride], alone, out, 1))
    titles = "BLEU", "chrF", "Sentences a second", "ms, alone", "Peak MB", "MB on disk", "Arithmetic in bulk; alone"
    print_row("System", "Lines", *titles, header=True)
    results = []
    for number, system in enumerate(systems):
        bulk, single = (min(runs[number, alone], key=lambda run: run["seconds"]) for alone in (False, True))
        is_trained = system.bulk["engine"] != "firefox"
        scores = Scorer()(bulk["translations"], references[:: system.stride]) if is_trained else None
        size = sum(path.stat().st_size for path in Path(system.bulk["model"]).iterdir()) / 1e6
        print_row(
            system.name, f"{len(bulk['translations']):,}", *([f"{x:.1f}" for x in scores[:2]] if scores else ["", ""]),
            f"{1 / bulk['seconds']:,.1f}", f"{1000 * single['seconds']:.2f}", f"{bulk['megabytes']:.0f}", f"{size:.0f}",
            "; ".join(settings(best[number, alone]) for alone in (False, True)),
        )  # fmt: skip
        results.append(Result(system.name, scores, 1 / bulk["seconds"]))
    return results


def plot(results: list[Result], path: Path) -> None:
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, scores, rate in results:
        if scores is None:
            axes.axvline(rate, color="grey", linestyle="--", label=name)
        elif "ONNX" not in name:
            axes.plot(rate, scores.bleu, "o", label=name)
    axes.set(xlabel=f"Sentences a second on {cores()} core{'s' * (cores() > 1)}", ylabel="Cased BLEU", xscale="log")
    axes.margins(0.1, 0.2)
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers.utils import cached_file

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=DEMO)
    parser.add_argument("--tuning", type=Path, required=True, help="prefix of newstest2013")
    parser.add_argument("--timing", type=Path, required=True, help="prefix of newstest2014")
    parser.add_argument("--t5", nargs="*", default=["small", "base"], help="sizes of T5 to run")
    parser.add_argument("--t5-stride", type=int, default=1, help="give T5, which is slow, only every Nth line")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    (out := arguments.out).mkdir(parents=True, exist_ok=True)
    subwords, common = Path(cached_file("google-t5/t5-small", "spiece.model")), {"beam": 1, "device": arguments.device}
    variants: dict[str, Options] = {"nat-ctc": {}}
    if Stored(arguments.model).manifest["config"].get("label_context"):
        variants["nat-ctc, plain CTC"] = {"head": False}
    if arguments.device == "cpu" and loading.is_fastest():
        variants["nat-ctc in ONNX Runtime"] = {"onnx": True}
    ours = common | {"engine": "ours", "model": str(arguments.model)}
    systems = [System(name, ours | options, ours | options) for name, options in variants.items()]
    stand_ins = (write_stand_in(out / f"firefox-{outputs}", subwords, outputs) for outputs in (2000, 600))
    bulk, alone = (common | {"engine": "firefox", "model": str(folder)} for folder in stand_ins)
    systems.append(System("Firefox's shape, untrained", bulk, alone))
    for size in arguments.t5:
        if not (folder := out / f"t5-{size}").exists():
            TransformersConverter(f"google-t5/t5-{size}").convert(str(folder), quantization="int8")
            shutil.copyfile(subwords, folder / FILE_NAME)
        options = common | {"engine": "t5", "model": str(folder)}
        systems.append(System(f"t5-{size}", options, options, arguments.t5_stride))
    print(machine(torch.device(arguments.device)))
    plot(compare(systems, arguments), out / "speed.png")


if __name__ == "__main__":
    main()
