"""Lay a model's matrices out as its steps read them. The layouts are the same for every instruction set."""

import numpy as np

from nat_ctc.runtime.kernels.steps import ALIGNMENT, PANEL, STRIP, Kind

WITH_MATRIX = Kind.EMBED, Kind.PRODUCT, Kind.SCORE, Kind.SPARSE, Kind.CONDITION


def _packed(step: np.record, weights: bytes, vocabulary: int) -> np.ndarray:
    def read(rows: int, columns: int, dtype: type = np.int8) -> np.ndarray:
        return np.frombuffer(weights, dtype, int(rows) * int(columns), step.matrix).reshape(rows, columns)

    if step.kind == Kind.PRODUCT:  # four bytes move as one word
        return read(step.outputs, step.inputs // 4, np.int32).reshape(-1, PANEL, step.inputs // 4).transpose(0, 2, 1)
    if step.kind == Kind.SPARSE:
        return (
            read(step.outputs, step.inputs).reshape(-1, STRIP // 32, 4, 2, 4, step.inputs).transpose(0, 5, 1, 3, 2, 4)
        )
    if step.kind == Kind.CONDITION:
        return read(step.outputs, vocabulary, np.float32).T
    return read(vocabulary, step.inputs or step.outputs)


def with_matrices(steps: np.ndarray, constants: np.ndarray, weights: bytes, vocabulary: int) -> np.ndarray:
    """`constants` with the matrices appended. Each step's `matrix` is moved from the `weights` file to there."""
    parts, starts = [constants.tobytes()], dict[tuple[int, int], int]()
    for step in steps:
        if step.kind in WITH_MATRIX:
            key = step.matrix, Kind.EMBED if step.kind == Kind.SCORE else step.kind  # those two share the embedding
            if key not in starts:
                parts.append(bytes(-sum(map(len, parts)) % ALIGNMENT))
                starts[key] = sum(map(len, parts))
                parts.append(_packed(step, weights, vocabulary).tobytes())
            step.matrix = starts[key]
    return np.frombuffer(b"".join(parts), np.uint8)
