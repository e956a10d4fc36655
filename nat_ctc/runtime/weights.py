"""The one file of a model folder that holds weights. Its tensors have their names and shapes in torch.

An int8 matrix comes with a scale for each row. Other tensors are fp32 or, in format 1, fp16.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from safetensors.numpy import load

SCALES = "{}.scales"


class Weights(Mapping[str, np.ndarray]):
    """Each tensor of the file, in fp32."""

    def __init__(self, content: bytes) -> None:
        self._tensors = load(content)

    def __getitem__(self, name: str) -> np.ndarray:
        tensor = self._tensors[name]
        if tensor.dtype == np.int8:
            return tensor * self._tensors[SCALES.format(name)][:, None]
        return tensor.astype(np.float32)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._tensors if not name.endswith(SCALES.format("")))

    def __len__(self) -> int:
        return sum(1 for _ in self)
