"""A SIMD vector for Numba kernels.

LLVM's auto-vectoriser gives up on short loops over many arrays, which is what a CTC lattice and the
attention of a short sentence are. Kernels therefore work on explicit vectors of `LANES` values,
which LLVM lowers to whatever the processor has. `loader` gives vectors of another length.

Vectors take the usual operators, with each other and with scalars. Arrays must be C-contiguous and
are indexed flat, without bounds checks. An int16 array holds bfloat16 values, which NumPy has no
type for: they load as float32 and are rounded to even on the way back.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_INDEX = ir.IntType(32)
_WORDS = ir.VectorType(_INDEX, LANES)


class Lanes(types.Type):
    """The Numba type of `length` values of one scalar type."""

    def __init__(self, dtype: types.Type, length: int = LANES) -> None:
        self.dtype, self.length = dtype, length
        super().__init__(f"Lanes({dtype}, {length})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.length))


def _length(kind: types.Type) -> int:
    return kind.length if isinstance(kind, Lanes) else LANES


def _loaded(dtype: types.Type) -> types.Type:
    return types.float32 if dtype == types.int16 else dtype


def _common(*kinds: types.Type) -> Lanes:
    """Scalars adopt the vectors' type; of two vectors the wider one wins."""
    return max((kind for kind in kinds if isinstance(kind, Lanes)), key=lambda kind: kind.dtype.bitwidth)


def _convert(context: Any, builder: Any, value: Any, source: types.Type, target: Lanes) -> Any:
    vector = context.get_value_type(target)
    if not isinstance(source, Lanes):
        scalar = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(vector(ir.Undefined), scalar, _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, target.length)(None))
    if source == target:
        return value
    wider = target.dtype.bitwidth > source.dtype.bitwidth
    return builder.fpext(value, vector) if wider else builder.fptrunc(value, vector)


def _operator(function: Callable[..., Any], real: str, integer: str) -> None:
    """Register `function` as an LLVM instruction or a comparison, for floats and for integers."""
    compares = not real.isalpha()

    @type_callable(function)
    def typing(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if isinstance(left, Lanes) or isinstance(right, Lanes):
                return Lanes(types.boolean, _common(left, right).length) if compares else _common(left, right)
            return None

        return typer

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    @lower_builtin(function, types.Number, Lanes)
    def lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _common(*signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_convert(context, builder, value, source, kind) for value, source in pairs]
        floating = isinstance(kind.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if floating else builder.icmp_unsigned)(real, *operands)
        if floating:
            return getattr(builder, real)(*operands, flags=("contract",))
        return getattr(builder, integer)(*operands)


for _function, _real, _integer in [
    (operator.add, "fadd", "add"),
    (operator.iadd, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", "udiv"),
    (operator.xor, "xor", "xor"),
    (operator.rshift, "lshr", "lshr"),
    (operator.lt, "<", "<"),
    (operator.gt, ">", ">"),
    (operator.ge, ">=", ">="),
    (operator.eq, "==", "=="),
]:
    _operator(_function, _real, _integer)


@intrinsic
def like(_: Any, value: Any, model: Any) -> Any:
    """A scalar or vector `value`, as a vector of the type that `model` is or loads as."""
    kind = Lanes(_loaded(model.dtype), _length(model))

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _convert(context, builder, arguments[0], value, kind)

    return kind(value, model), emit


@intrinsic
def count(_: Any) -> Any:
    """The unsigned 32-bit vector 0, 1, 2, ..."""
    return Lanes(types.uint32)(), lambda *_: _WORDS(list(range(LANES)))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, else `other`. One of them may be a scalar."""
    kind = _common(chosen, other)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.select(
            arguments[0],
            _convert(context, builder, arguments[1], chosen, kind),
            _convert(context, builder, arguments[2], other, kind),
        )

    return kind(mask, chosen, other), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One value of a vector."""
    return vector.dtype(vector, index), lambda _, b, __, args: b.extract_element(*args)


@intrinsic
def transpose(_: Any, vectors: Any) -> Any:
    """The columns of the square whose rows are this tuple of `LANES` vectors."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, arguments[0])
        for bit in (1, 2, 4):  # each round swaps one bit of the row's number with that of the lane's
            masks = [_WORDS([n & ~bit | half | LANES * bool(n & bit) for n in range(LANES)]) for half in (0, bit)]
            rows = [builder.shuffle_vector(rows[r & ~bit], rows[r | bit], masks[bool(r & bit)]) for r in range(LANES)]
        return context.make_tuple(builder, vectors, rows)

    return vectors(vectors), emit


@intrinsic
def shift_into_exponent(_: Any, vector: Any) -> Any:
    """Move the low bits of each float32 into its exponent."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        words = ir.VectorType(_INDEX, vector.length)
        shifted = builder.shl(builder.bitcast(arguments[0], words), words([23] * vector.length))
        return builder.bitcast(shifted, arguments[0].type)

    return vector(vector), emit


def double_precision(name: str) -> Any:
    """LLVM's own function `name` on float64 vectors: exact, and no faster than a scalar loop."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, arguments)

    return intrinsic(lambda _, vector: (vector(vector), emit))


def _address(context: Any, builder: Any, array: Any, arguments: Any, length: int | None) -> Any:
    assert array.layout == "C", "vector loads and stores need C-contiguous arrays"
    address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
    element = context.get_data_type(array.dtype)
    return builder.bitcast(address, ir.VectorType(element, length).as_pointer()) if length else address


def _widen(builder: Any, raw: Any, dtype: types.Type) -> Any:
    if dtype != types.int16:
        return raw
    if isinstance(raw.type, ir.VectorType):
        words = builder.shl(builder.zext(raw, _WORDS), _WORDS([16] * LANES))
        return builder.bitcast(words, ir.VectorType(ir.FloatType(), LANES))
    return builder.bitcast(builder.shl(builder.zext(raw, _INDEX), _INDEX(16)), ir.FloatType())


def _narrow(builder: Any, value: Any, dtype: types.Type) -> Any:
    if dtype != types.int16:
        return value
    words, half = builder.bitcast(value, _WORDS), _WORDS([16] * LANES)
    odd = builder.and_(builder.lshr(words, half), _WORDS([1] * LANES))
    rounded = builder.add(words, builder.add(odd, _WORDS([0x7FFF] * LANES)))
    return builder.trunc(builder.lshr(rounded, half), ir.VectorType(ir.IntType(16), LANES))


@intrinsic
def read(_: Any, array: Any, index: Any) -> Any:
    """The scalar at a flat index."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments, length=None)
        return _widen(builder, builder.load(address), array.dtype)

    return _loaded(array.dtype)(array, types.intp), emit


def loader(length: int) -> Any:
    """`load` for vectors of `length` values. Only those of `LANES` values can be bfloat16."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """The vector that starts at a flat index."""

        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            raw = builder.load(_address(context, builder, array, arguments, length), align=1)
            return _widen(builder, raw, array.dtype)

        return Lanes(_loaded(array.dtype), length)(array, types.intp), emit

    return load


load = loader(LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a scalar to every lane, from a flat index on."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = _convert(context, builder, arguments[2], value, Lanes(_loaded(array.dtype), _length(value)))
        address = _address(context, builder, array, arguments, _length(value))
        builder.store(_narrow(builder, vector, array.dtype), address, align=1)

    return types.void(array, types.intp, value), emit
