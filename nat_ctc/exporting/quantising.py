"""int8 with scales that are fixed at export, so that a sentence's result does not depend on its batch."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.avx2.steps import GROUP

Ranges = dict[Tensor, tuple[float, float]]  # for a weight, the least and the greatest of its inputs
# Without VNNI, x86 adds products of a byte and a weight in 16 bits: two at a time in ONNX Runtime, and eight in our
# kernels. They cannot overflow while the weights of one sign come to at most 128, and rounding adds up to 4.
_LARGEST_SUM = 124


@torch.no_grad()
def calibrate(model: CtcTranslator, sentences: Iterable[list[int]]) -> Ranges:
    """What each layer's matrices and the output's see in `sentences`, which have `<s>` and `</s>`."""
    ranges: Ranges = {}

    def observe(module: nn.Linear | nn.Embedding, inputs: tuple[Tensor]) -> None:
        low, high = ranges.get(module.weight, (0.0, 0.0))
        ranges[module.weight] = min(low, inputs[0].min().item()), max(high, inputs[0].max().item())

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
    return ranges


def quantise_inputs(low: float, high: float) -> tuple[np.float32, np.uint8]:
    """The scale and the zero point of unsigned bytes that span from `low` to `high`."""
    scale = max(high - low, 1e-6) / 255
    return np.float32(scale), np.uint8(round(-low / scale))


def quantise_weight(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A matrix (inputs, outputs) in int8, with a scale and a zero point for each output."""
    padded = np.pad(matrix, ((0, -len(matrix) % GROUP), (0, 0)))
    # Of each 16 inputs, 0, 1, 4, 5, 8, 9, 12 and 13 share a sum, and so do the others.
    groups = padded.reshape(-1, GROUP // 4, 2, 2, matrix.shape[1])
    sums = [(sign * groups).clip(min=0).sum((1, 3)).max((0, 1)) for sign in (1, -1)]
    scales = np.maximum(*sums).clip(min=1e-12) / _LARGEST_SUM
    return (matrix / scales).round().astype(np.int8), scales, np.zeros(len(scales), np.int8)
