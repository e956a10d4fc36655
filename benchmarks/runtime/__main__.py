"""An exported English-German model beside CTranslate2, raw text to raw text: a table, and a plot."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from typer import Argument, Option

from benchmarks.harness import (
    ENGLISH_GERMAN,
    Device,
    Model,
    Seconds,
    command,
    in_new_process,
    print_header,
    print_machine,
    print_row,
)
from benchmarks.runtime.engines import T5, Engine, FirefoxShape, Measurement, Ours, Peer, measure
from nat_ctc.folders import read_manifest
from nat_ctc.machine import cores
from nat_ctc.runtime.stored import DEMO
from nat_ctc.text.scores import Scorer
from nat_ctc.text.subwords import FILE_NAME
from nat_ctc_data_prep.corpus import Pair, read_pairs

ALONE_STRIDE, TUNING_STRIDE = 10, 5  # every Nth line is translated by itself, and every Nth is used for tuning


class System(NamedTuple):
    """Its engine for a whole text and for one sentence at a time. It is timed on every `stride`-th line."""

    name: str
    bulk: Engine
    alone: Engine
    stride: int = 1


class Result(NamedTuple):
    """An untrained system has no BLEU."""

    system: System
    bleu: float | None
    sentences_a_second: float


def run(engine: Engine, lines: list[str], alone: bool, seconds: float) -> Measurement:
    return in_new_process(partial(measure, engine, lines[:: ALONE_STRIDE if alone else 1], alone, seconds))


def our_systems(model: Path, device: str) -> Iterator[System]:
    engines = {"nat-ctc": Ours(model=model, device=device)}
    if read_manifest(model, "model")["config"].get("label_context"):
        engines["nat-ctc, without its label head"] = Ours(model=model, device=device, head=False)
    if device == "cpu":
        engines["nat-ctc-slim"] = Ours(model=model, device=device, slim=True)
    return (System(name, engine, engine) for name, engine in engines.items())


def peers(out: Path, device: str, t5_sizes: list[str], t5_stride: int) -> Iterator[System]:
    """Their models are made in `out`, unless they are there."""
    if not (subwords := out / FILE_NAME).exists():
        from transformers.utils import cached_file

        shutil.copyfile(cached_file("google-t5/t5-small", "spiece.model"), subwords)
    # A shortlist leaves about so many outputs for a batch, and for one sentence.
    folders = {outputs: out / f"firefox-{outputs}" for outputs in (2000, 600)}
    for outputs, folder in folders.items():
        if not (folder / FILE_NAME).exists():
            from benchmarks.runtime.firefox_shape import write_stand_in

            write_stand_in(folder, subwords, outputs)
    bulk, alone = (FirefoxShape(model=folder, device=device) for folder in folders.values())
    yield System("Firefox's shape, untrained", bulk, alone)
    for size in t5_sizes:
        if not ((folder := out / f"t5-{size}") / FILE_NAME).exists():
            from ctranslate2.converters import TransformersConverter

            TransformersConverter(f"google-t5/t5-{size}").convert(str(folder), quantization="int8", force=True)
            shutil.copyfile(subwords, folder / FILE_NAME)
        engine = T5(model=folder, device=device)
        yield System(f"t5-{size}", engine, engine, t5_stride)


def tuned(engine: Engine, lines: list[str], alone: bool, seconds: float) -> Engine:
    """A peer with its fastest settings, which are chosen one after another."""
    if not isinstance(engine, Peer):
        return engine
    milliseconds = cache(lambda trial: run(trial, lines, alone, seconds).milliseconds)
    for name, values in engine.choices(alone).items():
        engine = min([engine.with_setting(name, value) for value in values], key=milliseconds)
    return engine


def settings(engine: Engine, measurement: Measurement) -> str:
    if isinstance(engine, Peer):
        return engine.describe()
    if engine.device != "cpu":
        return "float16"
    precision = read_manifest(engine.model, "model")["precision"]
    return f"{precision} in {'ONNX Runtime' if measurement.used_onnx_runtime else 'our kernels'}"


def compare(systems: list[System], pairs: list[Pair], rounds: int, seconds: float) -> list[Result]:
    """Print the table. The systems take turns, and each counts with its best round. One with a stride runs once."""
    sources, references = map(list, zip(*pairs, strict=True))
    runs = defaultdict[tuple[System, bool], list[Measurement]](list)
    for turn, system in product(range(rounds), systems):
        if system.stride == 1 or turn == 0:
            print(f"Round {turn + 1}: {system.name}", file=sys.stderr)
            for alone, engine in (False, system.bulk), (True, system.alone):
                runs[system, alone].append(run(engine, sources[:: system.stride], alone, seconds))
    speed = "Sentences a second", "ms for one sentence"
    print_header(
        "System", "Lines", "BLEU", "chrF", *speed, "Peak MB", "MB on disk", "Settings in bulk; for one sentence"
    )
    results = []
    for system in systems:
        bulk, single = (min(runs[system, alone], key=lambda each: each.milliseconds) for alone in (False, True))
        is_trained = not isinstance(system.bulk, FirefoxShape)
        scores = Scorer()(bulk.translations, references[:: system.stride]) if is_trained else None
        print_row(
            system.name,
            f"{len(bulk.translations):,}",
            *((f"{scores.bleu:.1f}", f"{scores.chrf:.1f}") if scores else ("", "")),
            f"{1000 / bulk.milliseconds:,.1f}",
            f"{single.milliseconds:.2f}",
            f"{bulk.megabytes:.0f}",
            f"{sum(path.stat().st_size for path in system.bulk.model.iterdir()) / 1e6:.0f}",
            "; ".join(dict.fromkeys([settings(system.bulk, bulk), settings(system.alone, single)])),
        )
        results.append(Result(system, scores.bleu if scores else None, 1000 / bulk.milliseconds))
    return results


def plot(results: list[Result], hardware: str, path: Path) -> None:
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for system, bleu, rate in results:
        if bleu is None:
            axes.axvline(rate, color="grey", linestyle="--", label=system.name)
        elif not (isinstance(system.bulk, Ours) and system.bulk.slim):
            axes.plot(rate, bleu, "o", label=system.name)
    axes.set(xlabel=f"Sentences a second on {hardware}", ylabel="Cased BLEU", xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.1, 0.2)
    axes.set_ylim(bottom=0)
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main(
    test: Annotated[Path, Argument(help="The prefix of the English-German pairs to time and score.")],
    out: Annotated[Path, Option(help="The folder for speed.png and the peers' models, which later runs reuse.")],
    model: Model = None,
    tuning: Annotated[
        Path | None, Option(help="The prefix of other pairs, to choose the peers' settings on. That takes minutes.")
    ] = None,
    t5: Annotated[str, Option(help='The sizes of T5 to run, with commas between them. "" runs none.')] = "small,base",
    t5_stride: Annotated[int, Option(min=1, help="Give T5, which is slow, only every Nth line.")] = 1,
    rounds: Annotated[int, Option(min=1, help="Each system counts with its best round.")] = 3,
    seconds: Seconds = 1,
    device: Device = "cpu",
) -> None:
    """Time and score an exported model beside T5 and a model of Firefox's shape, both in CTranslate2."""
    pairs = list(read_pairs(test, ENGLISH_GERMAN))
    out.mkdir(parents=True, exist_ok=True)
    print_machine("onnxruntime", "numba", "ctranslate2", device=device)
    systems = [*our_systems(model or DEMO, device), *peers(out, device, t5.replace(",", " ").split(), t5_stride)]
    if tuning:
        sources = [source for source, _ in read_pairs(tuning, ENGLISH_GERMAN)]
        for index, (name, bulk, alone, stride) in enumerate(systems):
            lines = sources[:: TUNING_STRIDE * stride]
            systems[index] = System(
                name, tuned(bulk, lines, False, seconds), tuned(alone, lines, True, seconds), stride
            )
    hardware = f"{cores()} core{'s' * (cores() > 1)}" if device == "cpu" else "one GPU"
    plot(compare(systems, pairs, rounds, seconds), hardware, out / "speed.png")


app = command(main)
if __name__ == "__main__":
    app()
