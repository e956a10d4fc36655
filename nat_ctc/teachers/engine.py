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
    ". It needs the cuBLAS of CUDA 12, even with a torch for CUDA 13. Run `pip install nvidia-cublas-cu12`, and add "
    "that package's nvidia/cublas/lib to LD_LIBRARY_PATH."
)


def longest_translation(source_tokens: int) -> int:
    """The maximum length of a translation, which stops a teacher that repeats itself."""
    return 3 * source_tokens + 20


def convert(
    converter: Any, beam: int, int8: bool = False, first_token: str | None = None, positions: int = ANY_LENGTH
) -> Translate | None:
    """Convert a model. Returns a function from source pieces to target pieces, or None if CTranslate2 cannot run it.

    `first_token`, if given, is forced as the start of each translation. A translation that reaches the length limit
    without ending is returned empty.
    """
    # One single-threaded worker per core is several times as fast as one worker with a thread per core.
    device, workers = ("cuda", 1) if torch.cuda.is_available() else ("cpu", min(torch.get_num_threads(), cores()))
    with tempfile.TemporaryDirectory() as folder:
        try:
            converter.convert(folder, quantization="int8" if int8 else None, force=True)
            engine = ctranslate2.Translator(folder, device, inter_threads=workers, intra_threads=1)
            # CTranslate2 loads its CUDA libraries on the first translation.
            engine.translate_batch([["a"]], max_decoding_length=2)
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
            indices, max_length = list(group), min(longest_translation(length), positions - 1)
            results = engine.translate_batch(
                [sources[index] for index in indices], [[first_token]] * len(indices) if first_token else None,
                beam_size=beam, max_batch_size=BATCH_TOKENS, batch_type="tokens", max_input_length=0,
                max_decoding_length=max_length, asynchronous=True,
            )  # fmt: skip
            pending.update((index, (result, max_length)) for index, result in zip(indices, results, strict=True))
        found = ((result.result().hypotheses[0], max_length) for _, (result, max_length) in sorted(pending.items()))
        return [pieces if len(pieces) < max_length else [] for pieces, max_length in found]

    return translate
