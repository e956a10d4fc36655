"""A stand-in for the students that Firefox ships, for timing in CTranslate2.

It has their width and depths, and as many outputs as their shortlists leave. It is untrained, and its decoder has
self-attention where theirs has a faster recurrent unit (SSRU).
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import TransformerSpec
from sentencepiece import SentencePieceProcessor

from nat_ctc.text.subwords import FILE_NAME

WIDTH, INNER, HEADS, LAYERS = 256, 1536, 8, (6, 2)


def write_stand_in(folder: Path, subwords: Path, outputs: int) -> Path:
    """A model that reads the pieces of the SentencePiece model `subwords`, and writes the first `outputs` of them."""
    rng, processor = np.random.default_rng(1), SentencePieceProcessor(str(subwords))
    pieces = ["<s>", *map(processor.id_to_piece, range(1, len(processor)))]

    def matrix(rows: int, columns: int = WIDTH) -> np.ndarray:
        return rng.normal(0, columns**-0.5, (rows, columns)).astype(np.float32)

    def fill(block: Any, *layers: tuple[Any, int, int]) -> None:
        block.layer_norm.gamma, block.layer_norm.beta = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)
        for linear, rows, columns in layers:
            linear.weight, linear.bias = matrix(rows, columns), np.zeros(rows, np.float32)

    def fill_attention(block: Any, *multiples: int) -> None:
        fill(block, *((linear, n * WIDTH, WIDTH) for linear, n in zip(block.linear, multiples, strict=True)))

    spec = TransformerSpec.from_config(LAYERS, HEADS, pre_norm=False)
    spec.encoder.embeddings[0].weight = matrix(len(pieces))
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = matrix(outputs)
    for layer in (*spec.encoder.layer, *spec.decoder.layer):
        fill_attention(layer.self_attention, 3, 1)
        fill(layer.ffn, (layer.ffn.linear_0, INNER, WIDTH), (layer.ffn.linear_1, WIDTH, INNER))
    for layer in spec.decoder.layer:
        fill_attention(layer.attention, 1, 2, 1)
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces[:outputs])
    spec.validate()
    spec.optimize("int8")
    folder.mkdir(exist_ok=True)
    spec.save(str(folder))
    shutil.copyfile(subwords, folder / FILE_NAME)
    return folder
