"""Write the file of `nat_ctc.runtime.weights`. The engines' own files only point into it."""

import json
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from torch import Tensor

from nat_ctc.exporting.quantising import Ranges, quantise_weight
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.weights import SCALES


class WeightFile(NamedTuple):
    """The file, and the byte at which each parameter begins in it."""

    content: bytes
    starts: dict[Tensor, int]


def weight_file(model: CtcTranslator, ranges: Ranges) -> WeightFile:
    """The matrices in `ranges` are in int8."""
    tensors, named = {}, model.state_dict(keep_vars=True)
    for name, weight in named.items():
        tensors[name] = weight.numpy(force=True)
        if weight in ranges:
            matrix, tensors[SCALES.format(name)], _ = quantise_weight(tensors[name].T)
            tensors[name] = matrix.T
    content = safetensors.numpy.save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})
    start = 8 + int.from_bytes(content[:8], "little")  # of the tensors, after a header that lists them
    header = json.loads(content[8:start])
    return WeightFile(content, {weight: start + header[name]["data_offsets"][0] for name, weight in named.items()})
