"""Time one engine on raw text, in a process of its own so that its memory is its own. Prints JSON."""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nat_ctc.machine import cores
from nat_ctc.text.lines import read_lines

Translate = Callable[[list[str]], list[str]]


def ours(model: str, beam: int, device: str, onnx: bool = False) -> Translate:
    from nat_ctc import Translator

    if onnx:
        from nat_ctc.runtime.avx2 import loading

        loading.is_fastest = lambda: False

    return Translator(model, beam=beam, device=device).translate


def ctranslate2(model: str, beam: int, device: str, precision: str, batch: int, threads: int, prompt: str) -> Translate:
    """`model` has the SentencePiece model beside the weights. A `prompt` marks it as T5."""
    sys.modules["torch"] = sys.modules["transformers"] = None  # its converters would import them, and count as memory
    import ctranslate2
    import sentencepiece

    workers = cores() // threads if device == "cpu" else 1
    engine = ctranslate2.Translator(model, device, compute_type=precision, inter_threads=workers, intra_threads=threads)
    pieces, end = sentencepiece.SentencePieceProcessor(f"{model}/subwords.model"), ["</s>"] * bool(prompt)

    def translate(lines: list[str]) -> list[str]:
        sources = [pieces.encode(prompt + line, out_type=str) + end for line in lines]
        found = engine.translate_batch(sources, beam_size=beam, max_batch_size=batch, batch_type="tokens")
        return [pieces.decode(result.hypotheses[0]) for result in found]

    return translate


def fairseq(model: str, beam: int, device: str, data: str, batch: int) -> Translate:
    """The autoregressive decoder for a GPU on which CTranslate2 does not run."""
    from nat_ctc.plugin.pretrained import load_hub

    hub = load_hub([Path(model)], Path(data), max_tokens=batch, batch_size=None).to(device)
    return lambda lines: (hub.half() if device != "cpu" else hub).translate(lines, beam)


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
