"""Time one engine on raw text, in a process of its own so that its memory is its own. Prints JSON."""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from itertools import batched
from pathlib import Path
from typing import Any

from nat_ctc.machine import cores
from nat_ctc.text.lines import read_lines

Translate = Callable[[list[str]], list[str]]
T5_PROMPT = "translate English to German: "


def ours(model: str, beam: int, device: str, onnx: bool = False, head: bool = True) -> Translate:
    from nat_ctc import Translator

    if onnx:
        from nat_ctc.runtime.kernels import loading

        loading.is_fastest = lambda: False

    return Translator(model, beam=beam, device=device, head=head).translate


def _open(model: str, device: str, precision: str, threads: int) -> tuple[Any, Any]:
    """A model in CTranslate2, and the SentencePiece model beside its weights."""
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # its converters would import them
    import ctranslate2
    import sentencepiece

    workers = cores() // threads if device == "cpu" else 1
    engine = ctranslate2.Translator(model, device, compute_type=precision, inter_threads=workers, intra_threads=threads)
    return engine, sentencepiece.SentencePieceProcessor(f"{model}/subwords.model")


def t5(model: str, beam: int, device: str, precision: str, batch: int, threads: int) -> Translate:
    """In batches of so many tokens."""
    engine, pieces = _open(model, device, precision, threads)

    def translate(lines: list[str]) -> list[str]:
        sources = [[*pieces.encode(T5_PROMPT + line, out_type=str), "</s>"] for line in lines]
        found = engine.translate_batch(sources, beam_size=beam, max_batch_size=batch, batch_type="tokens")
        return [pieces.decode(result.hypotheses[0]) for result in found]

    return translate


def firefox(model: str, beam: int, device: str, precision: str, batch: int, threads: int) -> Translate:
    """An untrained model that must write as many pieces as it reads, in batches of so many sentences."""
    engine, pieces = _open(model, device, precision, threads)

    def translate(lines: list[str]) -> list[str]:
        sources, found = [pieces.encode(line, out_type=str) for line in lines], [""] * len(lines)
        pending = []
        for indices in batched(sorted(range(len(lines)), key=lambda at: len(sources[at])), batch, strict=False):
            length = max(round(statistics.fmean(len(sources[at]) for at in indices)), 1)
            options = {"min_decoding_length": length, "max_decoding_length": length, "asynchronous": len(lines) > 1}
            results = engine.translate_batch([sources[at] for at in indices], beam_size=beam, **options)
            pending += zip(indices, results, strict=True)
        for at, result in pending:
            found[at] = pieces.decode((result.result() if len(lines) > 1 else result).hypotheses[0])
        return found

    return translate


def measure(engine: str, text: str, seconds: float, alone: bool, **options: Any) -> dict[str, Any]:
    """All lines at once, or each `alone`, again and again for at least `seconds`."""
    translate, lines = globals()[engine](**options), list(read_lines(Path(text)))

    def one_pass() -> list[str]:
        return [translate([line])[0] for line in lines] if alone else translate(lines)

    translate(lines[:1])
    translate(lines[:16])
    if options["device"] != "cpu":  # a GPU's first batch of each shape captures a graph or chooses kernels
        one_pass()
    times, deadline = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        found = one_pass()
        times.append(time.perf_counter() - start)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if (status := Path("/proc/self/status")).exists():  # on Linux, that figure starts from the parent's
        megabytes = int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return {"seconds": statistics.median(times) / len(lines), "megabytes": megabytes, "translations": found}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
