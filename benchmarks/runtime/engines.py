"""Time one engine on raw text. Each measurement needs a process of its own, since it changes what can be imported."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchmarks.harness import peak_megabytes, timed
from nat_ctc.machine import cores

type Translate = Callable[[list[str]], list[str]]
T5_PROMPT = "translate English to German: "


def _hide(*modules: str) -> None:
    """Make this process behave as if these were not installed."""
    hidden: dict[str, Any] = dict.fromkeys(modules)
    sys.modules.update(hidden)


@dataclass(frozen=True, kw_only=True)
class Ours:
    """`slim` runs it as nat-ctc-slim does: without Numba, and therefore in ONNX Runtime."""

    model: Path
    device: str
    head: bool = True
    slim: bool = False

    def open(self) -> Translate:
        if self.slim:
            _hide("numba")
        from nat_ctc import Translator

        return Translator(self.model, device=self.device, head=self.head).translate


@dataclass(frozen=True, kw_only=True)
class Peer:
    """A CTranslate2 model with `subwords.model` beside its weights, decoded greedily. `threads` is per worker."""

    model: Path
    device: str
    batch: int
    precision: str = "int8"
    threads: int = 1
    mkl: bool = False  # its matrix products in MKL with packed weights, and not in oneDNN

    def choices(self, alone: bool) -> dict[str, list[Any]]:
        """The values to try for each setting. `alone` is for one sentence at a time."""
        if self.device != "cpu":
            return {"precision": ["float16", "int8_float16"]}
        return {"mkl": [False, True], "precision": ["int8", "float32"], "threads": [1, cores()]}

    def with_setting(self, name: str, value: Any) -> Self:
        return replace(self, **{name: value})

    def describe(self) -> str:
        if self.device != "cpu":
            return self.precision
        return f"{self.precision}{' in MKL' * self.mkl}, {self.threads} thread{'s' * (self.threads > 1)} per worker"

    def open(self) -> Translate:
        raise NotImplementedError

    def _load(self) -> tuple[Any, Any]:
        os.environ.update(dict.fromkeys(["CT2_USE_MKL", "CT2_USE_EXPERIMENTAL_PACKED_GEMM"], str(int(self.mkl))))
        _hide("torch", "transformers")  # its converters would import them, and their memory would count
        import ctranslate2
        import sentencepiece

        device, _, index = self.device.partition(":")
        threads = {"inter_threads": cores() // self.threads if device == "cpu" else 1, "intra_threads": self.threads}
        engine = ctranslate2.Translator(
            str(self.model), device, device_index=int(index or 0), compute_type=self.precision, **threads
        )
        return engine, sentencepiece.SentencePieceProcessor(str(self.model / "subwords.model"))


@dataclass(frozen=True, kw_only=True)
class T5(Peer):
    """`batch` counts tokens."""

    batch: int = 1024

    def choices(self, alone: bool) -> dict[str, list[Any]]:
        batches = [512, 1024, 2048, 4096] if self.device == "cpu" else [2048, 8192, 32768]
        return super().choices(alone) | ({} if alone else {"batch": batches})

    def open(self) -> Translate:
        engine, pieces = self._load()

        def translate(lines: list[str]) -> list[str]:
            sources = [[*pieces.encode(T5_PROMPT + line, out_type=str), "</s>"] for line in lines]
            found = engine.translate_batch(sources, beam_size=1, max_batch_size=self.batch, batch_type="tokens")
            return [pieces.decode(result.hypotheses[0]) for result in found]

        return translate


@dataclass(frozen=True, kw_only=True)
class FirefoxShape(Peer):
    """An untrained model that is made to write as many pieces as it reads. `batch` counts sentences."""

    batch: int = 32

    def open(self) -> Translate:
        engine, pieces = self._load()

        def translate(lines: list[str]) -> list[str]:
            sources, found = [pieces.encode(line, out_type=str) for line in lines], [""] * len(lines)
            by_length, in_bulk = sorted(range(len(lines)), key=lambda at: len(sources[at])), len(lines) > 1
            pending: list[tuple[int, Any]] = []
            for indices in batched(by_length, self.batch, strict=False):
                length = max(round(statistics.fmean(len(sources[at]) for at in indices)), 1)
                options = {"min_decoding_length": length, "max_decoding_length": length, "asynchronous": in_bulk}
                results = engine.translate_batch([sources[at] for at in indices], beam_size=1, **options)
                pending += zip(indices, results, strict=True)
            for at, result in pending:
                found[at] = pieces.decode((result.result() if in_bulk else result).hypotheses[0])
            return found

        return translate


type Engine = Ours | Peer


class Measurement(NamedTuple):
    """`milliseconds` is for one sentence."""

    milliseconds: float
    megabytes: float
    translations: list[str]
    used_onnx_runtime: bool


def measure(engine: Engine, lines: list[str], alone: bool, seconds: float) -> Measurement:
    """Translate all lines at once, or each `alone`, again and again for at least `seconds`."""
    translate = engine.open()

    def one_pass() -> list[str]:
        return [translate([line])[0] for line in lines] if alone else translate(lines)

    translate(lines[:1])
    if not alone:
        translate(lines[:4])
    if engine.device != "cpu":  # a GPU's first batch of each shape captures a graph or chooses kernels
        one_pass()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        found, milliseconds = timed(one_pass)
        times.append(milliseconds)
    return Measurement(statistics.median(times) / len(lines), peak_megabytes(), found, "onnxruntime" in sys.modules)
