"""int8 with scales that are fixed at export, so that a sentence's result does not depend on its batch."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.kernels.steps import GROUP

# Without VNNI, x86 adds products of a byte and a weight in 16 bits: any two, and in our dense kernel certain eight.
# They cannot overflow while the weights of one sign come to at most 128. Rounding adds up to 4 to the eight.
_LARGEST_WEIGHT, _LARGEST_SUM = 64, 124


class Range(NamedTuple):
    """Of a matrix's inputs: the least, the greatest, and the share that are 0."""

    low: float
    high: float
    zeros: float


Ranges = dict[Tensor, Range]  # by weight


@torch.no_grad()
def calibrate(model: CtcTranslator, sentences: Iterable[list[int]]) -> Ranges:
    """What each layer's matrices and the output's see in `sentences`, which have `<s>` and `</s>`."""
    seen = defaultdict[Tensor, list[tuple[float, float, float]]](list)

    def observe(module: nn.Linear | nn.Embedding, inputs: tuple[Tensor]) -> None:
        [states] = inputs
        seen[module.weight].append((states.min().item(), states.max().item(), (states == 0).float().mean().item()))

    # Posteriors are mostly far below one 255th, so the conditioner stays in fp32.
    matrices = [
        module for module in model.modules() if isinstance(module, nn.Linear) and module is not model.conditioner
    ]
    hooks = [module.register_forward_pre_hook(observe) for module in matrices]
    hooks.append(model.output_norm.register_forward_hook(lambda _, __, hidden: observe(model.embedding, (hidden,))))
    for ids in sentences:
        model(torch.tensor([ids]), torch.tensor([len(ids)]))
    for hook in hooks:
        hook.remove()
    columns = {weight: np.array(rows).T for weight, rows in seen.items()}
    return {weight: Range(min(0, *low), max(0, *high), zeros.mean()) for weight, (low, high, zeros) in columns.items()}


def quantise_inputs(inputs: Range) -> tuple[np.float32, np.uint8]:
    """The scale and the zero point of unsigned bytes that span the `inputs`."""
    scale = max(inputs.high - inputs.low, 1e-6) / 255
    return np.float32(scale), np.uint8(round(-inputs.low / scale))


def quantise_weight(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A matrix (inputs, outputs) in int8, with a scale and a zero point for each output."""
    padded = np.pad(matrix, ((0, -len(matrix) % GROUP), (0, 0)))
    # Of each 16 inputs, 0, 1, 4, 5, 8, 9, 12 and 13 share a sum, and so do the others.
    groups = padded.reshape(-1, GROUP // 4, 2, 2, matrix.shape[1])
    sums = [(sign * groups).clip(min=0).sum((1, 3)).max((0, 1)) for sign in (1, -1)]
    scales = np.maximum(np.maximum(*sums) / _LARGEST_SUM, np.abs(matrix).max(0) / _LARGEST_WEIGHT).clip(min=1e-14)
    return (matrix / scales).round().astype(np.int8), scales, np.zeros(len(scales), np.int8)
