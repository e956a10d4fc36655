"""Compare an export with the torch model before it is published."""

from collections.abc import Iterator
from random import Random

import numpy as np
import torch

from nat_ctc.exporting.graph import to_onnx
from nat_ctc.exporting.weights import weight_file
from nat_ctc.models.translator import CtcTranslator, Head
from nat_ctc.runtime import stored
from nat_ctc.runtime.cpu import Network
from nat_ctc.runtime.kernels import loading
from nat_ctc.runtime.kernels.program import Program
from nat_ctc.runtime.onnx import Graph
from nat_ctc.text.segments import MOST_TOKENS, Segmenter
from nat_ctc.text.subwords import BLANK, EOS

# The share of a frame's probability that may move, on average. Trained models have about 0.02 in int8.
_FP32_DISTANCE, _INT8_DISTANCE = 0.001, 0.15
_SENTENCES = (
    "Good morning.",
    "The train to the coast leaves at 7:45, and it is never late.",
    "If the file cannot be opened, check that you have saved it in the right folder and try again.",
)


def sample_sentences(segmenter: Segmenter) -> list[list[int]]:
    """For an export without a data folder: a few sentences, and the model's own pieces up to the greatest length."""
    rows = [segment.ids for line in segmenter.split(_SENTENCES) for segment in line]
    pieces = sorted(segmenter.subwords.lettered)
    rows += [Random(size).choices(pieces, k=size) for size in (1, 9, 40, MOST_TOKENS)]
    return [[BLANK, *ids, EOS] for ids in rows]


def _networks(model: CtcTranslator, files: dict[str, bytes], int8: bool) -> Iterator[tuple[str, Network, float]]:
    """Rounding could hide a small mistake, so an int8 export is also traced in fp32."""
    weights, symbols = files[stored.WEIGHTS], model.config.symbols
    if int8:
        graph = to_onnx(model, {}, stored.SHORTLIST in files).SerializeToString()
        yield "fp32", Graph(graph, weight_file(model, {}).content, 1), _FP32_DISTANCE
    yield stored.GRAPH, Graph(files[stored.GRAPH], weights, 1), _INT8_DISTANCE if int8 else _FP32_DISTANCE
    if stored.PROGRAM in files and loading.can_run() and (kernels := loading.load_kernels()):
        yield stored.PROGRAM, Program(kernels, files[stored.PROGRAM], weights, symbols, 1), _INT8_DISTANCE


@torch.no_grad()
def verify(model: CtcTranslator, files: dict[str, bytes], sentences: list[list[int]], int8: bool) -> None:
    """Raise unless each engine gives the model's posteriors for the `sentences`, which have `<s>` and `</s>`."""
    batches = [torch.tensor([ids, ids[::-1]]) for ids in sentences]  # a batch's rows must not mix
    heads = (Head(model(tokens, torch.full((2,), tokens.shape[1]))[0].states) for tokens in batches)
    expected = [model.logits(head).softmax(2) for head in heads]
    symbols = np.tile(np.arange(model.config.symbols, dtype=np.int32), (2, 1)) if stored.SHORTLIST in files else None
    for name, network, most in _networks(model, files, int8):
        try:
            found = (torch.from_numpy(network(tokens.numpy(), symbols, False)).softmax(2) for tokens in batches)
            gaps = torch.cat(
                [(ours - theirs).abs().sum(2).flatten() for ours, theirs in zip(found, expected, strict=True)]
            )
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise ValueError(f"The export ({name}) cannot run the model, so it was not written: {error}") from None
        if not (distance := gaps.mean().item() / 2) <= most:
            remedy = (
                "Export it with --precision fp32." if most == _INT8_DISTANCE else "One of its layers is traced wrongly."
            )
            raise ValueError(
                f"The export ({name}) differs from the model by {distance:.1%}, so it was not written. {remedy}"
            )
