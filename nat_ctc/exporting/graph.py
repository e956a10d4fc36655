"""Write down what a `CtcTranslator` does as an ONNX graph, which cuts the traced constants to each batch's length."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from onnx import ModelProto, NodeProto, StringStringEntryProto, TensorProto, helper, numpy_helper
from torch import Tensor

from nat_ctc.exporting.quantising import Ranges, quantise_inputs, quantise_weight
from nat_ctc.exporting.tracing import Tracer
from nat_ctc.exporting.weights import weight_file
from nat_ctc.models import fused
from nat_ctc.models.translator import CtcTranslator
from nat_ctc.runtime.engine import LONGEST
from nat_ctc.runtime.stored import WEIGHTS

_CONTRIBUTED = {"FusedMatMul", "MatMulIntegerToFloat"}


class _Value(NamedTuple):
    """A graph value (B, length, width), which a view in torch may show in another shape."""

    name: str
    length: int  # when traced
    width: int
    product: tuple[str, ...] = ()  # if it is an int8 product, perhaps with a ReLU: that node's inputs
    has_relu: bool = False


class _Recorder(Tracer):
    def __init__(self, model: CtcTranslator, ranges: Ranges, shortlist: bool) -> None:
        super().__init__(model)
        self.ranges, self.shortlist = ranges, shortlist
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, TensorProto] = {}
        self._starts = weight_file(model, ranges).starts
        self._names, self._known = map("v{}".format, count()), dict[Any, str]()

    def observe(self, name: str, result: Tensor, *args: Any, **kwargs: Any) -> _Value:
        value = super().observe(name, result, *args, **kwargs)
        return _Value(value, result.numel() // result.shape[-1], result.shape[-1]) if isinstance(value, str) else value

    def constant(self, values: Any, dtype: Any = None) -> str:
        if isinstance(values, Tensor) and values in self.values:
            raise NotImplementedError
        array = np.asarray(values.numpy(force=True) if isinstance(values, Tensor) else values, dtype)
        name = self._known.setdefault((array.shape, array.dtype, array.tobytes()), next(self._names))
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def matrix(self, weight: Tensor, transposed: bool = False) -> str:
        """A matrix that stays in the weights file, in int8 if it has a range. Loading the graph transposes it."""
        if weight not in self._starts:  # it was computed from parameters
            return self.constant(weight.T if transposed else weight)
        name, is_int8 = f"weight{self._starts[weight]}", weight in self.ranges
        place = {"location": WEIGHTS, "offset": self._starts[weight], "length": weight.numel() * (1 if is_int8 else 4)}
        self.constants[name] = TensorProto(
            name=name,
            dims=weight.shape,
            data_type=TensorProto.INT8 if is_int8 else TensorProto.FLOAT,
            data_location=TensorProto.EXTERNAL,
            external_data=[StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()],
        )
        return self.node("Transpose", name) if transposed else name

    def node(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, unless it is there already."""
        key = operator, inputs, str(attributes)
        names = [self._known.setdefault((key, output), next(self._names)) for output in range(outputs)]
        if not any(node.output[0] == names[0] for node in self.nodes):
            domain = "com.microsoft" if operator in _CONTRIBUTED else None
            self.nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names if outputs > 1 else names[0]

    def name(self, tensor: Tensor) -> str:
        value = self.values[tensor]
        if value.width == tensor.shape[-1]:
            return value.name
        return self.node("Reshape", value.name, self.constant([0, -1, tensor.shape[-1]]))

    def _cut(self, name: str, length: int, axes: list[int]) -> str:
        """A constant that has this `length` along `axes`, cut to the batch's."""
        size = self.node("Shape", "tokens", start=1)
        ends = self.node("Mul", size, self.constant([length // LONGEST] * len(axes)))
        return self.node("Slice", name, self.constant([0] * len(axes)), ends, self.constant(axes))

    def _int8_rows(self, weight: Tensor, indices: str, axis: int) -> tuple[str, str]:
        """Some of an embedding's rows, and their scales with a new `axis`."""
        _, scales, _ = quantise_weight(weight.numpy(force=True).T)
        rows, own = (self.node("Gather", name, indices) for name in (self.matrix(weight), self.constant(scales)))
        return rows, self.node("Unsqueeze", own, self.constant([axis]))

    def _on_embedding(self, tokens: Tensor, weight: Tensor, *_: Any, **__: Any) -> str:
        if weight not in self.ranges:
            return self.node("Gather", self.matrix(weight), "tokens")
        rows, scales = self._int8_rows(weight, "tokens", 2)
        return self.node("Mul", self.node("Cast", rows, to=TensorProto.FLOAT), scales)

    def _operand(self, term: Tensor | float) -> str:
        """A value, a number, a vector as wide as the states, or a constant for each position."""
        if isinstance(term, Tensor) and term in self.values:
            return self.name(term)
        name = self.constant(term, np.float32)
        return self._cut(name, term.shape[-2], [-2]) if isinstance(term, Tensor) and term.dim() > 1 else name

    def _on_mul(self, first: Tensor, second: Tensor | float) -> str:
        return self.node("Mul", self._operand(first), self._operand(second))

    def _on_add(self, first: Tensor, second: Tensor | float) -> str:
        return self.node("Add", self._operand(first), self._operand(second))

    def _on_repeat_interleave(self, states: Tensor, times: int, _: int) -> _Value:
        name = self.node("Concat", *[self.name(states)] * times, axis=2)
        return _Value(name, states.shape[1], times * states.shape[2])

    def _on_layer_norm(self, states: Tensor, _: Any, weight: Tensor, bias: Tensor, eps: float) -> str:
        return self.node(
            "LayerNormalization", self.name(states), self.constant(weight), self.constant(bias), epsilon=eps
        )

    def _on_relu(self, states: Tensor) -> _Value:
        return self.values[states]._replace(name=self.node("Relu", self.name(states)), has_relu=True)

    def _on_softmax(self, logits: Tensor, _: int) -> str:
        name = self.name(logits)
        if self.shortlist:  # a row of symbols is padded by repeating its last
            start, end, axis = (self.constant([index]) for index in (0, -1, 1))
            earlier = self.node("Slice", "symbols", start, end, axis)
            earlier = self.node("Pad", earlier, self.constant([0, 1, 0, 0]), self.constant(-1, np.int32))
            is_padding = self.node("Unsqueeze", self.node("Equal", "symbols", earlier), axis)
            name = self.node("Where", is_padding, self.constant(-np.inf, np.float32), name)
        return self.node("Softmax", name, axis=2)

    def _on_self_attention(self, packed: Tensor, by_distance: Tensor, _: Tensor) -> str:
        (heads, distances), length = by_distance.shape, packed.shape[1]
        # The file holds which bias each pair of positions takes, and loading it looks them all up.
        [which] = fused.distance_biases(torch.arange(distances)[None], length)
        indices = self.node("Cast", self.constant(which, np.uint8), to=TensorProto.INT64)
        biases = self._cut(self.node("Gather", self.constant(by_distance[None]), indices, axis=2), length, [2, 3])
        parts = self.node("Split", self.values[packed].name, outputs=3, axis=2, num_outputs=3)
        return self.node("Attention", *parts, biases, q_num_heads=heads, kv_num_heads=heads)

    def _on_attention(self, queries: Tensor, keys_values: Tensor, heads: int, _: Tensor) -> str:
        parts = self.node("Split", self.name(keys_values), outputs=2, axis=2, num_outputs=2)
        return self.node("Attention", self.name(queries), *parts, q_num_heads=heads, kv_num_heads=heads)

    def _on_linear(self, states: Tensor, weight: Tensor, bias: Tensor | None = None) -> _Value | str:
        is_listed = self.shortlist and weight is self.model.embedding.weight
        if is_listed and weight not in self.ranges:
            rows = self.node("Gather", self.matrix(weight), "symbols")
            return self.node("FusedMatMul", self.name(states), rows, transB=1)
        if self.shortlist and weight is getattr(self.model.conditioner, "weight", None):
            return self.node("MatMul", self.name(states), self.node("Gather", self.matrix(weight, True), "symbols"))
        if weight not in self.ranges:
            name = self.node("MatMul", self.name(states), self.matrix(weight, True))
            return name if bias is None else self.node("Add", name, self.constant(bias))
        scale, zero = map(self.constant, quantise_inputs(self.ranges[weight]))
        if (value := self.values[states]).product and value.has_relu:
            # The earlier product can write bytes itself, and their zero point of 0 applies the ReLU.
            inputs = self.node("QLinearMatMul", *value.product, scale, zero)
        else:
            inputs = self.node("QuantizeLinear", self.name(states), scale, zero)
        if is_listed:
            rows, scales = self._int8_rows(weight, "symbols", 1)
            matrix = self.node("Transpose", rows, perm=[0, 2, 1])
            return self.node("MatMulIntegerToFloat", inputs, matrix, scale, scales, zero)
        scales, zeros = map(self.constant, quantise_weight(weight.numpy(force=True).T)[1:])
        matrix = self.matrix(weight, transposed=True)
        biases = [] if bias is None else ["", self.constant(bias)]
        name = self.node("MatMulIntegerToFloat", inputs, matrix, scale, scales, zero, *biases)
        product = (inputs, scale, zero, matrix, scales, zeros) if bias is None else ()
        return _Value(name, self.values[states].length, len(weight), product)


def to_onnx(model: CtcTranslator, ranges: Ranges, shortlist: bool) -> ModelProto:
    """From `tokens` (B, S), and with a `shortlist` from its `symbols` (B, N), to `logits`. `ranges` mark int8."""
    recorder = _Recorder(model, ranges, shortlist)
    try:
        logits = recorder.trace(_Value("tokens", 1, LONGEST))
    except NotImplementedError as error:
        raise ValueError(str(error)) from None
    needed, nodes = {recorder.name(logits)}, list[NodeProto]()
    for node in reversed(recorder.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.insert(0, node)
    inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["B", "S"])]
    inputs += [helper.make_tensor_value_info("symbols", TensorProto.INT32, ["B", "N"])] * shortlist
    outputs = [helper.make_tensor_value_info(recorder.name(logits), TensorProto.FLOAT, ["B", "T", "N"])]
    constants = [constant for name, constant in recorder.constants.items() if name in needed]
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "nat-ctc", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=11)
