"""Run a converted model in CTranslate2, at its best settings for throughput."""

import logging
import tempfile
from collections.abc import Callable
from itertools import groupby
from typing import Any

import ctranslate2
import torch

from nat_ctc.machine import cores

type Pieces = list[list[str]]
type Translate = Callable[[Pieces], Pieces]
BATCH_TOKENS = 2048
ANY_LENGTH = 1 << 20
_CUBLAS = (
    ". It needs the cuBLAS of CUDA 12, even beside a torch for CUDA 13. Run `pip install nvidia-cublas-cu12`, and add "
    "that package's nvidia/cublas/lib to LD_LIBRARY_PATH."
)


def longest_translation(source_tokens: int) -> int:
    """Where to stop a teacher that repeats itself."""
    return 3 * source_tokens + 20


def convert(
    converter: Any, beam: int, int8: bool = False, first_token: str | None = None, positions: int = ANY_LENGTH
) -> Translate | None:
    """A function from pieces to pieces, or None if CTranslate2 cannot run the model here.

    A translation starts with the `first_token`, if there is one. One that does not end within its limit is empty.
    """
    # One thread a worker and a worker a core is several times as fast as the reverse.
    device, workers = ("cuda", 1) if torch.cuda.is_available() else ("cpu", min(torch.get_num_threads(), cores()))
    with tempfile.TemporaryDirectory() as folder:
        try:
            converter.convert(folder, quantization="int8" if int8 else None, force=True)
            engine = ctranslate2.Translator(folder, device, inter_threads=workers, intra_threads=1)
            engine.translate_batch([["a"]], max_decoding_length=2)  # it loads its own CUDA libraries only now
        except (ValueError, RuntimeError) as error:
            remedy = _CUBLAS if "libcublas" in str(error) else ""
            logging.getLogger(__name__).warning(
                "CTranslate2 cannot run this teacher, so it will be slower: %s%s", error, remedy
            )
            return None

    def translate(sources: Pieces) -> Pieces:
        pending: dict[int, Any] = {}
        by_length = sorted(range(len(sources)), key=lambda index: len(sources[index]))
        for length, group in groupby(by_length, lambda index: len(sources[index])):
            indices, most = list(group), min(longest_translation(length), positions - 1)
            results = engine.translate_batch(
                [sources[index] for index in indices], [[first_token]] * len(indices) if first_token else None,
                beam_size=beam, max_batch_size=BATCH_TOKENS, batch_type="tokens", max_input_length=0,
                max_decoding_length=most, asynchronous=True,
            )  # fmt: skip
            pending.update((index, (result, most)) for index, result in zip(indices, results, strict=True))
        found = ((result.result().hypotheses[0], most) for _, (result, most) in sorted(pending.items()))
        return [pieces if len(pieces) < most else [] for pieces, most in found]

    return translate
