"""Operations on many vectors at once, in pieces that fit the processor's registers.

AVX-512 has 32 registers of 16 lanes; AVX2 has 16 of 8. The pieces change no result.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dspur.kernels.simd import (
    LANES,
    Vector,
    address_of,
    call_llvm,
    emit_prefetch,
    emit_splat,
    instruction,
    nothing,
    shuffled,
)


def _register_lanes(context: Any) -> int:
    return LANES if "+avx512f" in context.codegen().magic_tuple()[2] else LANES // 2


@instruction(lambda _: types.int64)
def accumulators(context: Any, builder: Any, signature: Any, wanted: Any) -> Any:
    """How many of `wanted` running sums can stay in registers, as a constant."""
    return wanted if _register_lanes(context) == LANES else builder.ashr(wanted, wanted.type(1))


def _plus(builder: Any, offset: Any, stride: Any, count: int) -> Any:
    return builder.add(offset, builder.mul(stride, stride.type(count)))


@instruction(nothing)
def transpose(context: Any, builder: Any, signature: Any, square: Any, offset: Any) -> None:
    """Transpose, in place, the `LANES` vectors that start at `offset`."""
    lanes = _register_lanes(context)

    def places(top: int, left: int) -> list[Any]:
        starts = (offset.type(row * LANES + left) for row in range(top, top + lanes))
        where = context, builder, signature.args[0], square
        return [address_of(*where, builder.add(offset, start), lanes) for start in starts]

    for top in range(0, LANES, lanes):
        for left in range(top, LANES, lanes):
            corners = list(dict.fromkeys([(top, left), (left, top)]))
            blocks = [[builder.load(at, align=1) for at in places(*corner)] for corner in corners]
            for rows, corner in zip(blocks, reversed(corners), strict=True):
                for row, place in zip(_transposed(builder, rows), places(*corner), strict=True):
                    builder.store(row, place, align=1)


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Each round is one instruction a row: the first two stay within groups of four lanes."""
    lanes, rows = len(rows), list(rows)
    step = 1
    while step < lanes:
        low = [lane - step + lanes if lane & step else lane for lane in range(lanes)]
        high = [lane + step for lane in low]
        if step == 1:
            low = [lane & ~3 | lane >> 1 & 1 | lanes * (lane & 1) for lane in range(lanes)]
            high = [lane + 2 for lane in low]
        for row in range(lanes):
            if not row & step:
                a, b = rows[row], rows[row + step]
                rows[row], rows[row + step] = (shuffled(builder, a, b, m) for m in (low, high))
        step *= 2
    return [rows[row & ~3 | (row & 1) << 1 | row >> 1 & 1] for row in range(lanes)]


def _hadamard(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, stride: Any, radix: int
) -> tuple[list[Any], list[Any]]:
    """For one register's worth of lanes: the transformed rows, and where they belong."""
    lanes = _register_lanes(context)
    offsets = [_plus(builder, offset, stride, i) for i in range(radix)]
    places = [address_of(context, builder, array_type, array, at, lanes) for at in offsets]
    return _butterflies(builder, places), places


def _butterflies(builder: Any, places: list[Any]) -> list[Any]:
    if len(places) == 1:
        return [builder.load(places[0], align=1)]
    half = len(places) // 2
    low, high = _butterflies(builder, places[:half]), _butterflies(builder, places[half:])
    pairs = [(builder.fadd(a, b), builder.fsub(a, b)) for a, b in zip(low, high, strict=True)]
    return [pair[side] for side in (0, 1) for pair in pairs]


def _butterfly(radix: int) -> Any:
    @instruction(nothing)
    def butterfly(
        context: Any, builder: Any, signature: Any, array: Any, offset: Any, stride: Any
    ) -> None:
        """Walsh–Hadamard transform, in registers, of `radix` vectors `stride` elements apart."""
        for lane in range(0, LANES, _register_lanes(context)):
            where = signature.args[0], array, builder.add(offset, offset.type(lane)), stride
            rows, places = _hadamard(context, builder, *where, radix)
            for i in sorted(range(radix), key=lambda i: i % (radix // 2)):
                builder.store(rows[i], places[i], align=1)

    return butterfly


butterfly2, butterfly4, butterfly8, butterfly16 = (_butterfly(radix) for radix in (2, 4, 8, 16))


@instruction(lambda *_: types.boolean)
def butterfly16_exceeds(
    context: Any,
    builder: Any,
    signature: Any,
    array: Any,
    offset: Any,
    apart: Any,
    floors: Any,
    first: Any,
) -> Any:
    """Whether `butterfly16` would put any result above its floor in magnitude. Writes nothing.

    The vectors are `apart` vectors from each other, and their floors `apart` numbers.
    """
    stride, lanes = builder.mul(apart, apart.type(LANES)), _register_lanes(context)
    data = context.make_array(signature.args[3])(context, builder, floors).data
    # A loop, because unrolled the pieces would be interleaved, and spill.
    found = cgutils.alloca_once_value(builder, ir.IntType(lanes)(0))
    with cgutils.for_range(builder, apart.type(LANES // lanes)) as loop:
        start = _plus(builder, offset, loop.index, lanes)
        rows, _ = _hadamard(context, builder, signature.args[0], array, start, stride, 16)
        hits = []
        for i in sorted(range(16), key=lambda i: i % 8):
            floor = builder.load(builder.gep(data, [_plus(builder, first, apart, i)]))
            size = call_llvm(builder, "llvm.fabs", rows[i])
            hits.append(builder.fcmp_ordered(">", size, emit_splat(builder, floor, lanes)))
        bits = builder.bitcast(functools.reduce(builder.or_, hits), ir.IntType(lanes))
        builder.store(builder.or_(builder.load(found), bits), found)
    return builder.icmp_unsigned("!=", builder.load(found), bits.type(0))


@instruction(nothing)
def products_8x2(
    context: Any,
    builder: Any,
    signature: Any,
    rows: Any,
    first: Any,
    pairs: Any,
    where: Any,
    out: Any,
) -> None:
    """Multiply rows first..first+8 of a matrix by a run of pairs of vectors, into 8 pairs in `out`.

    `where` is (n, start, step, gap): pair i of n is at start + i·step and `gap` beyond that.
    Meanwhile it fetches the next eight rows.
    """
    n, origin, step, gap = cgutils.unpack_tuple(builder, where)
    rows_type, _, pairs_type, _, out_type = signature.args
    matrix = context.make_array(rows_type)(context, builder, rows)
    width, index = builder.extract_value(matrix.shape, 1), first.type
    starts = [builder.mul(builder.add(first, index(i)), width) for i in range(8)]
    zero = ir.Constant(context.get_value_type(Vector(out_type.dtype)), None)
    # All sixteen sums fit in the registers of AVX-512; elsewhere they go up to six at a time.
    roomy = _register_lanes(context) == LANES
    thirds = [(range(6), [0]), (range(6), [1]), (range(6, 8), [0, 1])]
    for number, (which, halves) in enumerate([(range(8), [0, 1])] if roomy else thirds):
        sums = {
            (i, half): cgutils.alloca_once_value(builder, zero) for i in which for half in halves
        }
        with cgutils.for_range(builder, n) as loop:
            if number == 0:
                ahead = builder.add(
                    builder.add(starts[-1], width), builder.mul(loop.index, index(8))
                )
                emit_prefetch(builder, builder.gep(matrix.data, [ahead]), 3)
            low = builder.add(origin, builder.mul(loop.index, step))
            places = {half: builder.add(low, gap) if half else low for half in halves}
            pair = {
                half: builder.load(address_of(context, builder, pairs_type, pairs, at), align=1)
                for half, at in places.items()
            }
            for (i, half), place in sums.items():
                factor = builder.load(
                    builder.gep(matrix.data, [builder.add(starts[i], loop.index)])
                )
                terms = emit_splat(builder, factor), pair[half], builder.load(place)
                builder.store(call_llvm(builder, "llvm.fmuladd", *terms), place)
        for (i, half), place in sums.items():
            address = address_of(context, builder, out_type, out, index((2 * i + half) * LANES))
            builder.store(builder.load(place), address, align=1)
