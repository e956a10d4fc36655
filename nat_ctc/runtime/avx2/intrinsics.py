"""What the kernels need of the processor. Addresses are integers."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nat_ctc.jit.lanes import LANES, Lanes
from nat_ctc.runtime.avx2.steps import GROUP, PANEL

ROWS = 3  # of a tile; with more, its sums would not fit in the 16 registers
_BYTE, _WORD, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BYTES, _HALVES, _WORDS = ir.VectorType(_BYTE, 32), ir.VectorType(ir.IntType(16), 16), ir.VectorType(_WORD, LANES)
_CELLS = list(product(range(ROWS), range(PANEL // LANES)))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load(builder: Any, kind: Any, address: Any, offset: Any) -> Any:
    place = builder.gep(builder.inttoptr(address, _BYTE.as_pointer()), [offset])
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


@intrinsic
def tile(_: Any, rows: Any, depth: Any, panel: Any, ahead: Any) -> Any:
    """The products of `ROWS` rows of `depth` unsigned bytes with a panel, as two float32 vectors for each row.

    Other engines widen each pair of products, which takes a second multiplication. Here four pairs are
    added up first: `quantise_weight` leaves room for that. It also prefetches a quarter of a panel from `ahead`.
    """
    kind = types.UniTuple(types.UniTuple(Lanes(types.float32), PANEL // LANES), ROWS)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows, depth, panel, ahead = arguments
        starts = [builder.add(rows, builder.mul(depth, _LONG(row))) for row in range(ROWS)]
        totals = {cell: cgutils.alloca_once_value(builder, _WORDS([0] * LANES)) for cell in _CELLS}
        with cgutils.for_range_slice(builder, _LONG(0), depth, _LONG(GROUP)) as (first, _):
            sums: dict[tuple[int, int], Any] = {}
            for offset in range(0, GROUP, 4):
                k = builder.add(first, _LONG(offset))
                places = (builder.add(builder.mul(k, _LONG(PANEL)), _LONG(at)) for at in range(0, 4 * PANEL, 32))
                weights = [_load(builder, _BYTES, panel, place) for place in places]
                for row, start in enumerate(starts):
                    four = builder.insert_element(_WORDS(ir.Undefined), _load(builder, _WORD, start, k), _WORD(0))
                    inputs = builder.bitcast(builder.shuffle_vector(four, four, _WORDS([0] * LANES)), _BYTES)
                    for half, weight in enumerate(weights):
                        pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", _HALVES, inputs, weight)
                        pairs = builder.add(sums[row, half], pairs) if offset else pairs
                        # An empty barrier. Without it LLVM reorders the sums until they spill out of the registers.
                        sums[row, half] = builder.asm(ir.FunctionType(_HALVES, [_HALVES]), "", "=x,0", [pairs], True)
            for cell, total in totals.items():
                widened = _call(builder, "llvm.x86.avx2.pmadd.wd", _WORDS, sums[cell], _HALVES([1] * 16))
                builder.store(builder.add(builder.load(total), widened), total)
            line = builder.inttoptr(builder.add(ahead, builder.mul(first, _LONG(PANEL // 4))), _BYTE.as_pointer())
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _WORD(0), _WORD(2), _WORD(1))
        floats = ir.VectorType(ir.FloatType(), LANES)
        vectors = [builder.sitofp(builder.load(total), floats) for total in totals.values()]
        by_row = [
            context.make_tuple(builder, kind.dtype, pair) for pair in zip(vectors[::2], vectors[1::2], strict=True)
        ]
        return context.make_tuple(builder, kind, by_row)

    return kind(types.intp, types.intp, types.intp, types.intp), emit


@intrinsic
def store_bytes(_: Any, address: Any, vector: Any) -> Any:
    """Round a float32 vector, and write it as unsigned bytes, which saturate."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        words = _call(builder, "llvm.x86.avx.cvt.ps2dq.256", _WORDS, arguments[1])
        parts = [builder.shuffle_vector(words, words, ir.VectorType(_WORD, 4)([*range(at, at + 4)])) for at in (0, 4)]
        halves = _call(builder, "llvm.x86.sse2.packssdw.128", ir.VectorType(ir.IntType(16), 8), *parts)
        twice = _call(builder, "llvm.x86.sse2.packuswb.128", ir.VectorType(_BYTE, 16), halves, halves)
        eight = builder.extract_element(builder.bitcast(twice, ir.VectorType(_LONG, 2)), _WORD(0))
        builder.store(eight, builder.inttoptr(arguments[0], _LONG.as_pointer()), align=1)

    return types.void(types.intp, vector), emit


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """For `numba.carray`."""
    return types.voidptr(types.intp), lambda _, builder, __, args: builder.inttoptr(args[0], cgutils.voidptr_t)


@intrinsic
def take_next(_: Any, counter: Any) -> Any:
    """Add 1 to an int64 that threads share, and return what it was."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(arguments[0], _LONG.as_pointer()), _LONG(1), "acq_rel")

    return types.int64(types.intp), emit


@intrinsic
def peek(_: Any, counter: Any) -> Any:
    """Read an int64 that threads share."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], _LONG.as_pointer()), "acquire", 8)

    return types.int64(types.intp), emit


give_way = types.ExternalFunction("sched_yield", types.int32())
