"""The innermost loops of the int8 products, as LLVM IR for the chosen instruction set.

Inputs are unsigned bytes, and weights are signed. A register's 32-bit lane holds four weights of one output.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nat_ctc.runtime.kernels.intrinsics import (
    BYTE,
    BYTES,
    FLOATS,
    LONG,
    SHORT,
    SHORTS,
    TARGET,
    WIDE,
    WORD,
    WORDS,
    broadcast,
    call,
    emit_prefetch,
    emit_write,
    load,
    shuffle,
    store,
)
from nat_ctc.runtime.kernels.steps import GROUP, PANEL, STRIP

# A dense tile is as large as the registers allow: there are 16 of 256 bits, or 32 of 512. Without VNNI, each
# sum takes two.
TILE_ROWS = 6 if TARGET.has_vnni else 3
TILE_PANELS = 4 if WIDE == 16 else 1
LIST_CHUNK = 32  # bytes that `compress_nonzero` takes at a time
_BITS = 32 * WIDE
_MULTIPLY_PAIRS = {256: "llvm.x86.avx2.pmadd.ub.sw", 512: "llvm.x86.avx512.pmaddubs.w.512"}[_BITS]
_WIDEN_PAIRS = {256: "llvm.x86.avx2.pmadd.wd", 512: "llvm.x86.avx512.pmaddw.d.512"}[_BITS]


def _four_inputs(builder: Any, address: Any, offset: Any) -> Any:
    return builder.bitcast(broadcast(builder, WORDS, load(builder, WORD, address, offset)), BYTES)


class _Accumulator:
    """A register of 32-bit sums of products.

    Without VNNI, other engines widen each pair of products, which takes a second multiplication. Here up to four
    pairs are added in 16 bits before `widen`: `quantise_weight` leaves room for that.
    """

    def __init__(self, builder: Any) -> None:
        self._builder, self._pending = builder, None
        self._total = cgutils.alloca_once_value(builder, WORDS([0] * WIDE))

    def add_products(self, inputs: Any, weights: Any) -> None:
        builder = self._builder
        if TARGET.has_vnni:
            name, total = f"llvm.x86.avx512.vpdpbusd.{_BITS}", builder.load(self._total)
            builder.store(call(builder, name, WORDS, total, inputs, weights), self._total)
            return
        pairs = call(builder, _MULTIPLY_PAIRS, SHORTS, inputs, weights)
        pairs = pairs if self._pending is None else builder.add(self._pending, pairs)
        # An empty barrier. Without it LLVM reorders the sums until they spill out of the registers.
        self._pending = builder.asm(ir.FunctionType(SHORTS, [SHORTS]), "", "=v,0", [pairs], True)

    def widen(self) -> None:
        if self._pending is not None:
            widened = call(self._builder, _WIDEN_PAIRS, WORDS, self._pending, SHORTS([1] * SHORTS.count))
            self._builder.store(self._builder.add(self._builder.load(self._total), widened), self._total)
            self._pending = None

    def as_floats(self) -> Any:
        return self._builder.sitofp(self._builder.load(self._total), FLOATS)


def _write_scaled(builder: Any, rows: list[list[Any]], scales: Any, offsets: Any, sink: Any, stride: Any) -> None:
    """Write each row of vectors, times its columns' `scales` plus their `offsets`. Rows lie `stride` values apart."""
    results = []
    for column, vectors in zip(range(0, WIDE * len(rows[0]), WIDE), zip(*rows, strict=True), strict=True):
        scale, offset = (load(builder, FLOATS, address, LONG(4 * column)) for address in (scales, offsets))
        for row, sums in enumerate(vectors):
            scaled = builder.fadd(builder.fmul(sums, scale, flags=["contract"]), offset, flags=["contract"])
            results.append((builder.add(builder.mul(stride, LONG(row)), LONG(column)), scaled))
    emit_write(builder, sink, results)


def _emit_dense_tile(builder: Any, rows: int, panels: int, arguments: Any) -> None:
    source, depth, weights, scales, offsets, sink, stride, ahead, pace = arguments
    streams = cgutils.unpack_tuple(builder, ahead)
    row_starts = [builder.add(source, builder.mul(depth, LONG(row))) for row in range(rows)]
    panel_offsets = [builder.mul(depth, LONG(PANEL * panel)) for panel in range(panels)]
    columns = [
        builder.add(builder.add(weights, at), LONG(4 * n)) for at in panel_offsets for n in range(0, PANEL, WIDE)
    ]
    sums = [[_Accumulator(builder) for _ in columns] for _ in row_starts]
    with cgutils.for_range_slice(builder, LONG(0), depth, LONG(GROUP)) as (first, _):
        for k in [builder.add(first, LONG(offset)) for offset in range(0, GROUP, 4)]:
            loaded = [load(builder, BYTES, column, builder.mul(k, LONG(PANEL))) for column in columns]
            for start, row in zip(row_starts, sums, strict=True):
                inputs = _four_inputs(builder, start, k)
                for accumulator, vector in zip(row, loaded, strict=True):
                    accumulator.add_products(inputs, vector)
        for row in sums:
            for accumulator in row:
                accumulator.widen()
        for stream, at in product(streams, panel_offsets):
            emit_prefetch(builder, builder.add(builder.add(stream, at), builder.mul(first, pace)))
    _write_scaled(builder, [[each.as_floats() for each in row] for row in sums], scales, offsets, sink, stride)


@intrinsic
def dense_tile(
    _: Any,
    rows: Any,
    panels: Any,
    source: Any,
    depth: Any,
    weights: Any,
    scales: Any,
    offsets: Any,
    sink: Any,
    stride: Any,
    ahead: Any,
    pace: Any,
) -> Any:
    """Multiply 1 to `TILE_ROWS` rows of `depth` bytes by 1 or `TILE_PANELS` panels, and write the scaled results.

    Meanwhile it prefetches `pace * depth` bytes of as many panels, from each address in the tuple `ahead`.
    """

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(arguments[1], LONG(TILE_ROWS)), arguments[0]), done)
        for panels, rows in product({1, TILE_PANELS}, range(1, TILE_ROWS + 1)):
            switch.add_case(LONG(panels * TILE_ROWS + rows), block := builder.append_basic_block())
            builder.position_at_end(block)
            _emit_dense_tile(builder, rows, panels, arguments[2:])
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(*[types.intp] * 7, sink, types.intp, ahead, types.intp), emit


def _interleave(builder: Any, kind: Any, first: Any, second: Any) -> list[Any]:
    """Two vectors' elements in turn. As the instructions do, it treats each 128 bits by themselves."""
    size, operands = kind.count, (builder.bitcast(first, kind), builder.bitcast(second, kind))
    half = size * 64 // _BITS
    low = [start + n + which for start in range(0, size, 2 * half) for n in range(half) for which in (0, size)]
    high = [n + half for n in low]
    return [builder.bitcast(shuffle(builder, *operands, order), BYTES) for order in (low, high)]


@intrinsic
def sparse_tile(_: Any, values: Any, indices: Any, count: Any, strip: Any, scales: Any, offsets: Any, sink: Any) -> Any:
    """Multiply one row by a strip, and write the scaled results. The row is `count` bytes and their uint16 `indices`.

    It takes four at a time, and interleaves their weights as a panel has them. Of each 32 outputs,
    number `8 j + 4 h + i` must therefore be stored at `16 h + 4 j + i`.
    """

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        values, indices, count, strip, scales, offsets, sink = arguments
        sums = [_Accumulator(builder) for _ in range(STRIP // WIDE)]
        with cgutils.for_range_slice(builder, LONG(0), count, LONG(4)) as (first, _):
            inputs, listed = _four_inputs(builder, values, first), builder.add(indices, builder.add(first, first))
            numbers = (builder.zext(load(builder, SHORT, listed, LONG(2 * n)), LONG) for n in range(4))
            rows = [builder.add(strip, builder.mul(number, LONG(STRIP))) for number in numbers]
            waiting = iter(sums)
            for at in range(0, STRIP, BYTES.count):
                weights = [load(builder, BYTES, row, LONG(at)) for row in rows]
                twos = _interleave(builder, BYTES, *weights[:2]), _interleave(builder, BYTES, *weights[2:])
                for pair in zip(*twos, strict=True):
                    for fours, accumulator in zip(_interleave(builder, SHORTS, *pair), waiting, strict=False):
                        accumulator.add_products(inputs, fours)
                        accumulator.widen()
        vectors = [each.as_floats() for each in sums]
        if WIDE == 16:  # sum j has outputs 8 j to 8 j + 7 in its low half, and those 32 further in its high half
            halves = [[*range(at, at + 8), *range(at + 16, at + 24)] for at in (0, 8)]
            vectors = [shuffle(builder, vectors[j], vectors[j + 1], half) for half in halves for j in (0, 2)]
        _write_scaled(builder, [vectors], scales, offsets, sink, LONG(0))

    return types.void(*[types.intp] * 6, sink), emit


def _compress_by_instruction(builder: Any, source: Any, first: Any, values: Any, indices: Any) -> Any:
    chunk, numbers = ir.VectorType(BYTE, LIST_CHUNK), ir.VectorType(SHORT, LIST_CHUNK)
    found = load(builder, chunk, source, first)
    mask = builder.icmp_unsigned("!=", found, chunk(None))
    counted = builder.add(broadcast(builder, numbers, builder.trunc(first, SHORT)), numbers(list(range(LIST_CHUNK))))
    for vector, address in (found, values), (counted, indices):
        name = f"llvm.x86.avx512.mask.compress.v{LIST_CHUNK}{vector.type.element}"
        # Merging into the vector itself: with zeros for the rest, AMD's cores wait for the register's last value.
        store(builder, call(builder, name, vector.type, vector, vector, mask), address)
    return builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(LIST_CHUNK))), LONG)


def _compress_by_table(builder: Any, source: Any, first: Any, values: Any, indices: Any) -> Any:
    eight, sixteen, numbers = ir.VectorType(BYTE, 8), ir.VectorType(BYTE, 16), ir.VectorType(SHORT, 8)
    orders = [eight(sorted(range(8), key=lambda n: not bits >> n & 1)) for bits in range(256)]
    table = cgutils.global_constant(builder, "orders", ir.ArrayType(eight, 256)(orders))
    chunks, count = [], LONG(0)
    for start in [builder.add(first, LONG(at)) for at in range(0, LIST_CHUNK, 8)]:
        found = load(builder, eight, source, start)
        bits = builder.zext(builder.bitcast(builder.icmp_unsigned("!=", found, eight(None)), BYTE), LONG)
        chunks.append((start, found, bits, builder.load(builder.gep(table, [LONG(0), bits]))))
    # All loads came first, so that none waits for a store whose address is not yet known.
    for start, found, bits, order in chunks:
        operands = (shuffle(builder, vector, vector, range(16)) for vector in (found, order))
        kept = call(builder, "llvm.x86.ssse3.pshuf.b.128", sixteen, *operands)
        store(builder, shuffle(builder, kept, kept, range(8)), builder.add(values, count))
        counted = builder.add(builder.zext(order, numbers), broadcast(builder, numbers, builder.trunc(start, SHORT)))
        store(builder, counted, builder.add(indices, builder.add(count, count)))
        count = builder.add(count, builder.ctpop(bits))
    return count


@intrinsic
def compress_nonzero(_: Any, source: Any, first: Any, values: Any, indices: Any) -> Any:
    """Of `LIST_CHUNK` bytes from number `first`, write those that are not 0, and their indices. Returns how many.

    It may write a whole chunk of each, so that nothing branches on the data.
    """
    emit = _compress_by_instruction if "+avx512vbmi2" in TARGET.features() else _compress_by_table
    return types.int64(*[types.intp] * 4), lambda _, builder, __, arguments: emit(builder, *arguments)
