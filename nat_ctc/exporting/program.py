"""Write down what a `CtcTranslator` does as the steps of `nat_ctc.runtime.kernels`."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from nat_ctc.exporting.quantising import Ranges, quantise_inputs, quantise_weight
from nat_ctc.exporting.tracing import Tracer
from nat_ctc.exporting.weights import weight_file
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.engine import LONGEST
from nat_ctc.runtime.kernels.packing import with_matrices
from nat_ctc.runtime.kernels.steps import ALIGNMENT, CONSTANTS, GROUP, PANEL, STEP, STRIP, Kind, are_sound, bias_reach

SPARSE = 0.7  # the share of zeros from which skipping them pays; about 0.9 of trained ReLU activations are zero


class _Value(NamedTuple):
    """A step's result, and what the step that reads it must still do."""

    step: int
    repeats: int = 1
    has_relu: bool = False
    is_posterior: bool = False


class _Recorder(Tracer):
    """A step's `source` and `other` are earlier steps, its `matrix` is a parameter, and other constants are arrays."""

    def __init__(self, model: CtcTranslator, ranges: Ranges) -> None:
        super().__init__(model)
        self.ranges, self.steps = ranges, list[dict[str, Any]]()

    def _step(self, kind: Kind, states: Tensor, source: int | None, **fields: Any) -> _Value:
        width = states.shape[-1]
        shape = {"rate": states.numel() // width // LONGEST, "inputs": width, "outputs": width}
        self.steps.append({"kind": kind, "source": source} | shape | fields)
        return _Value(len(self.steps) - 1)

    def _finished(self, states: Tensor) -> int:
        if (value := self.values[states]) != _Value(value.step):
            raise NotImplementedError
        return value.step

    def _on_embedding(self, tokens: Tensor, weight: Tensor, *_: Any, **__: Any) -> _Value:
        if weight not in self.ranges:
            raise NotImplementedError
        matrix, scales = quantise_weight(weight.numpy(force=True).T)[:2]
        return self._step(
            Kind.EMBED, tokens[..., None], None, inputs=0, outputs=len(matrix), matrix=weight, scales=scales
        )

    def _on_mul(self, states: Tensor, factor: float) -> _Value:
        if (step := self.steps[self._finished(states)])["kind"] != Kind.EMBED or isinstance(factor, Tensor):
            raise NotImplementedError
        step["scales"] = step["scales"] * np.float32(factor)
        return self.values[states]

    def _on_repeat_interleave(self, states: Tensor, times: int, _: int) -> _Value:
        return _Value(self._finished(states), repeats=times)

    def _on_relu(self, states: Tensor) -> _Value:
        return _Value(self._finished(states), has_relu=True)

    def _on_add(self, *terms: Tensor) -> _Value:
        states, term = sorted(terms, key=lambda term: term not in self.values)
        if term not in self.values:
            if term.shape[-2:] != states.shape[-2:]:
                raise NotImplementedError
            return self._step(Kind.POSITIONS, states, self._finished(states), offsets=term.numpy(force=True))
        other, repeats, *pending = self.values[term]
        if any(pending):
            raise NotImplementedError
        return self._step(Kind.ADD, states, self._finished(states), other=other, count=repeats)

    def _on_layer_norm(self, states: Tensor, _: Any, weight: Tensor, bias: Tensor, eps: float) -> _Value:
        scales, offsets = weight.numpy(force=True), np.append(bias.numpy(force=True), np.float32(eps))
        return self._step(Kind.NORM, states, self._finished(states), scales=scales, offsets=offsets)

    def _on_self_attention(self, packed: Tensor, by_distance: Tensor, _: Tensor) -> _Value:
        heads, distances = by_distance.shape
        further = bias_reach(packed.shape[1] // LONGEST) - distances // 2
        biases = np.pad(by_distance.numpy(force=True), ((0, 0), (further, further - 1)), "edge")
        fields = {"outputs": heads * packed.shape[-1], "count": heads, "offsets": biases}
        return self._step(Kind.ATTEND, packed.flatten(2), self._finished(packed), **fields)

    def _on_softmax(self, logits: Tensor, _: int) -> _Value:
        if self.steps[source := self._finished(logits)]["kind"] != Kind.SCORE:
            raise NotImplementedError
        return _Value(source, is_posterior=True)

    def _on_linear(self, states: Tensor, weight: Tensor, bias: Tensor | None = None) -> _Value:
        source, repeats, _, is_posterior = self.values[states]  # a zero point of 0 applies the ReLU
        if is_posterior != (self.steps[source]["kind"] == Kind.SCORE) or is_posterior == (weight in self.ranges):
            raise NotImplementedError
        if is_posterior:
            return self._step(Kind.CONDITION, states, source, inputs=0, outputs=len(weight), matrix=weight)
        is_last = weight is self.model.embedding.weight
        is_whole = states.shape[-1] % GROUP == 0 and (is_last or len(weight) % PANEL == 0)
        if repeats != 1 or self.steps[source]["kind"] in (Kind.EMBED, Kind.CONDITION) or not is_whole:
            raise NotImplementedError
        scale, zero = quantise_inputs(self.ranges[weight])
        # The step that made the states runs again, to write bytes. Its first run is dropped unless another reads it.
        self.steps.append(self.steps[source] | {"quantiser": np.array([1 / scale, zero], np.float32)})
        source = len(self.steps) - 1
        matrix, scales, _ = quantise_weight(weight.numpy(force=True).T)
        offsets = -matrix.sum(0, np.float32) * zero * scales * scale + (0 if bias is None else bias.numpy(force=True))
        fields = {"scales": scales * scale, "offsets": offsets}
        if is_last:
            return self._step(Kind.SCORE, states, source, outputs=0, matrix=weight, **fields)
        if self.ranges[weight].zeros > SPARSE and not zero and len(matrix) % STRIP == len(weight) % STRIP == 0:
            lists = self._step(Kind.LIST, states, source).step
            return self._step(Kind.SPARSE, states, lists, outputs=len(weight), matrix=weight, **fields)
        return self._step(Kind.PRODUCT, states, source, outputs=len(weight), matrix=weight, **fields)


def _place(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The steps that the last needs. Each result has a slot until it is last read."""
    slots, placed = {len(steps) - 1: 0}, []
    for index, step in reversed(list(enumerate(steps))):
        if index in slots:
            sources = {field: step[field] for field in ("source", "other") if step.get(field) is not None}
            for source in sources.values():
                slots.setdefault(source, next(slot for slot in count() if slot not in slots.values()))
            placed.append(step | {"source": 0, "out": slots.pop(index)} | {f: slots[s] for f, s in sources.items()})
    return placed[::-1]


def to_program(model: CtcTranslator, ranges: Ranges) -> dict[str, np.ndarray] | None:
    """The `steps` and their `constants`; or None, if the model has an operation or a width that the kernels lack."""
    recorder = _Recorder(model, ranges)
    try:
        recorder.trace(None)
    except NotImplementedError:
        return None
    steps, constants, starts = _place(recorder.steps), bytearray(ALIGNMENT), dict[bytes, int]()
    weights = weight_file(model, ranges)
    for step in steps:
        for field in filter(step.__contains__, CONSTANTS):
            if field == "matrix":
                step[field] = weights.starts[step[field]]
                continue
            if (data := step[field].tobytes()) not in starts:
                starts[data] = len(constants)
                constants += data + bytes(-len(data) % ALIGNMENT)
            step[field] = starts[data]
    table = np.array([[step.get(field, 0) for field in STEP.names or ()] for step in steps], np.int64)
    tensors: dict[str, np.ndarray] = {"steps": table, "constants": np.frombuffer(constants, np.uint8)}
    loaded, symbols = table.copy().view(STEP).ravel().view(np.recarray), model.config.symbols
    size = with_matrices(loaded, tensors["constants"], weights.content, symbols).nbytes
    return tensors if are_sound(loaded, size, symbols) else None
