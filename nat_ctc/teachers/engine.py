"""Run a converted model in CTranslate2, at its best settings for throughput."""

import logging
import tempfile
from collections.abc import Callable
from itertools import groupby
from typing import Any

import ctranslate2
import torch

Pieces = list[list[str]]
BATCH_TOKENS = 2048


def longest_translation(source_tokens: int) -> int:
    """Where to stop a teacher that repeats itself."""
    return 3 * source_tokens + 20


def convert(converter: Any, beam: int) -> Callable[[Pieces], Pieces] | None:
    """A function from pieces to pieces, or None if CTranslate2 cannot run the model here."""
    # One thread a worker and a worker a core is several times as fast as the reverse.
    # No int8: on a small teacher it saves a fifth of the time and loses BLEU.
    device, workers = ("cuda", 1) if torch.cuda.is_available() else ("cpu", torch.get_num_threads())
    with tempfile.TemporaryDirectory() as folder:
        try:
            converter.convert(folder, force=True)
            engine = ctranslate2.Translator(folder, device, inter_threads=workers, intra_threads=1)
            engine.translate_batch([["a"]], max_decoding_length=2)  # it loads its own CUDA libraries only now
        except (ValueError, RuntimeError) as error:
            logging.getLogger(__name__).warning("CTranslate2 cannot run this teacher, so it will be slower: %s", error)
            return None

    def translate(sources: Pieces) -> Pieces:
        pending: dict[int, Any] = {}
        by_length = sorted(range(len(sources)), key=lambda index: len(sources[index]))
        for length, group in groupby(by_length, lambda index: len(sources[index])):
            indices = list(group)
            results = engine.translate_batch(
                [sources[index] for index in indices], beam_size=beam, max_batch_size=BATCH_TOKENS, batch_type="tokens",
                max_input_length=0, max_decoding_length=longest_translation(length), asynchronous=True,
            )  # fmt: skip
            pending.update(zip(indices, results, strict=True))
        return [pending[index].result().hypotheses[0] for index in range(len(sources))]

    return translate
