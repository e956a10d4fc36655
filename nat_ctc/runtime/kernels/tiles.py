"""The innermost loops of the int8 products."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nat_ctc.jit.lanes import LANES, Lanes
from nat_ctc.runtime.kernels.intrinsics import BYTE, BYTES, HALVES, LONG, WORD, WORDS, call, fetch, load, shuffle, store
from nat_ctc.runtime.kernels.steps import GROUP, PANEL, STRIP

ROWS = 3  # of a tile; with more, its sums would not fit in the 16 registers
LISTED = 32  # bytes at a time
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_CELLS = list(product(range(ROWS), range(PANEL // LANES)))


def _repeat(builder: Any, kind: Any, value: Any) -> Any:
    one = builder.insert_element(kind(ir.Undefined), value, WORD(0))
    return shuffle(builder, one, one, [0] * kind.count)


def _four_inputs(builder: Any, address: Any, offset: Any) -> Any:
    return builder.bitcast(_repeat(builder, WORDS, load(builder, WORD, address, offset)), BYTES)


def _pairs(builder: Any, inputs: Any, weights: Any) -> Any:
    """The sums of two neighbouring products, in 16 bits."""
    return call(builder, "llvm.x86.avx2.pmadd.ub.sw", HALVES, inputs, weights)


def _add_widened(builder: Any, total: Any, sums: Any) -> None:
    widened = call(builder, "llvm.x86.avx2.pmadd.wd", WORDS, sums, HALVES([1] * 16))
    builder.store(builder.add(builder.load(total), widened), total)


def _interleave(builder: Any, kind: Any, first: Any, second: Any) -> list[Any]:
    """Two vectors' elements in turn. As the instructions do, it treats each 128 bits by themselves."""
    size, operands = kind.count, (builder.bitcast(first, kind), builder.bitcast(second, kind))
    low = [lane + n + which for lane in (0, size // 2) for n in range(size // 4) for which in (0, size)]
    high = [n + size // 4 for n in low]
    return [builder.bitcast(shuffle(builder, *operands, order), BYTES) for order in (low, high)]


@intrinsic
def tile(_: Any, rows: Any, depth: Any, panel: Any, ahead: Any, pace: Any) -> Any:
    """The products of `ROWS` rows of `depth` unsigned bytes with a panel, as two float32 vectors for each row.

    Other engines widen each pair of products, which takes a second multiplication. Here four pairs are
    added up first: `quantise_weight` leaves room for that. It also prefetches `pace * depth` bytes from `ahead`.
    """
    kind = types.UniTuple(types.UniTuple(Lanes(types.float32), PANEL // LANES), ROWS)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows, depth, panel, ahead, pace = arguments
        starts = [builder.add(rows, builder.mul(depth, LONG(row))) for row in range(ROWS)]
        totals = {cell: cgutils.alloca_once_value(builder, WORDS([0] * LANES)) for cell in _CELLS}
        with cgutils.for_range_slice(builder, LONG(0), depth, LONG(GROUP)) as (first, _):
            sums: dict[tuple[int, int], Any] = {}
            for offset in range(0, GROUP, 4):
                k = builder.add(first, LONG(offset))
                places = (builder.add(builder.mul(k, LONG(PANEL)), LONG(at)) for at in range(0, 4 * PANEL, 32))
                weights = [load(builder, BYTES, panel, place) for place in places]
                for row, start in enumerate(starts):
                    inputs = _four_inputs(builder, start, k)
                    for half, weight in enumerate(weights):
                        pairs = _pairs(builder, inputs, weight)
                        pairs = builder.add(sums[row, half], pairs) if offset else pairs
                        # An empty barrier. Without it LLVM reorders the sums until they spill out of the registers.
                        sums[row, half] = builder.asm(ir.FunctionType(HALVES, [HALVES]), "", "=x,0", [pairs], True)
            for cell, total in totals.items():
                _add_widened(builder, total, sums[cell])
            fetch(builder, builder.add(ahead, builder.mul(first, pace)))
        vectors = [builder.sitofp(builder.load(total), _FLOATS) for total in totals.values()]
        by_row = [
            context.make_tuple(builder, kind.dtype, pair) for pair in zip(vectors[::2], vectors[1::2], strict=True)
        ]
        return context.make_tuple(builder, kind, by_row)

    return kind(types.intp, types.intp, types.intp, types.intp, types.intp), emit


@intrinsic
def sparse_tile(_: Any, values: Any, places: Any, count: Any, strip: Any) -> Any:
    """The products of one row with a strip, as float32 vectors. The row is `count` bytes and their uint16 `places`.

    It takes four at a time, and interleaves their weights as a panel has them. Of each 32 outputs,
    number `8 j + 4 h + i` must therefore be stored at `16 h + 4 j + i`.
    """
    kind = types.UniTuple(Lanes(types.float32), STRIP // LANES)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values, places, count, strip = arguments
        totals = [cgutils.alloca_once_value(builder, WORDS([0] * LANES)) for _ in range(kind.count)]
        with cgutils.for_range_slice(builder, LONG(0), count, LONG(4)) as (first, _):
            inputs, listed = _four_inputs(builder, values, first), builder.add(places, builder.add(first, first))
            numbers = (builder.zext(load(builder, ir.IntType(16), listed, LONG(2 * n)), LONG) for n in range(4))
            rows = [builder.add(strip, builder.mul(number, LONG(STRIP))) for number in numbers]
            waiting = iter(totals)
            for at in range(0, STRIP, 32):
                weights = [load(builder, BYTES, row, LONG(at)) for row in rows]
                twos = _interleave(builder, BYTES, *weights[:2]), _interleave(builder, BYTES, *weights[2:])
                for pair in zip(*twos, strict=True):
                    for fours in _interleave(builder, HALVES, *pair):
                        _add_widened(builder, next(waiting), _pairs(builder, inputs, fours))
        return context.make_tuple(builder, kind, [builder.sitofp(builder.load(total), _FLOATS) for total in totals])

    return kind(types.intp, types.intp, types.intp, types.intp), emit


@intrinsic
def keep_nonzero(_: Any, source: Any, first: Any, values: Any, places: Any) -> Any:
    """Of `LISTED` bytes from number `first`, write those that are not 0, and their numbers. Returns how many.

    It may write up to eight more of each, so that nothing branches on the data.
    """

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        source, first, values, places = arguments
        eight, sixteen, numbers = ir.VectorType(BYTE, 8), ir.VectorType(BYTE, 16), ir.VectorType(ir.IntType(16), 8)
        orders = [eight(sorted(range(8), key=lambda n: not bits >> n & 1)) for bits in range(256)]
        table = cgutils.global_constant(builder, "orders", ir.ArrayType(eight, 256)(orders))
        chunks, count = [], LONG(0)
        for start in [builder.add(first, LONG(at)) for at in range(0, LISTED, 8)]:
            found = load(builder, eight, source, start)
            bits = builder.zext(builder.bitcast(builder.icmp_unsigned("!=", found, eight(None)), BYTE), LONG)
            chunks.append((start, found, bits, builder.load(builder.gep(table, [LONG(0), bits]))))
        # All loads came first, so that none waits for a store whose address is not yet known.
        for start, found, bits, order in chunks:
            operands = (shuffle(builder, vector, vector, range(16)) for vector in (found, order))
            kept = call(builder, "llvm.x86.ssse3.pshuf.b.128", sixteen, *operands)
            store(builder, shuffle(builder, kept, kept, range(8)), builder.add(values, count))
            starts = _repeat(builder, numbers, builder.trunc(start, numbers.element))
            store(
                builder,
                builder.add(builder.zext(order, numbers), starts),
                builder.add(places, builder.add(count, count)),
            )
            count = builder.add(count, builder.ctpop(bits))
        return count

    return types.int64(types.intp, types.intp, types.intp, types.intp), emit
