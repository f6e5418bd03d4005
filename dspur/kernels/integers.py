"""Products of vectors of bytes, which x86 processors take four times as fast as those of float32.

The sums are 16-bit integers, which wrap. That is harmless as long as the whole product fits, and
it is exact, so every processor gets the same numbers.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from dspur.kernels.simd import address_of, emit_splat, instruction, nothing

TILE = 64  # columns, and
GANG = 8  # vectors, whose products are taken together
_I8 = ir.IntType(8)
_I16 = ir.IntType(16)
_MULTIPLY_PAIRS = {32: "llvm.x86.avx512.pmaddubs.w.512", 16: "llvm.x86.avx2.pmadd.ub.sw"}


def _register_lanes(context: Any) -> int:
    """How many 16-bit numbers a register holds."""
    _, processor, features = context.codegen().magic_tuple()
    if "+avx512bw" in features:
        return 32
    return 16 if "+avx2" in features or processor == "haswell" else 8


def _multiply_pairs(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Each lane holds two bytes; returns low × low + high × high."""
    lanes = unsigned.type.count
    if lanes in _MULTIPLY_PAIRS:
        octets = ir.VectorType(_I8, 2 * lanes)
        signature = ir.FunctionType(unsigned.type, [octets, octets])
        function = cgutils.get_or_insert_function(builder.module, signature, _MULTIPLY_PAIRS[lanes])
        return builder.call(function, [builder.bitcast(x, octets) for x in (unsigned, signed)])
    eight = emit_splat(builder, _I16(8), lanes)
    lows = (
        builder.lshr(builder.shl(unsigned, eight), eight),
        builder.ashr(builder.shl(signed, eight), eight),
    )
    highs = builder.lshr(unsigned, eight), builder.ashr(signed, eight)
    return builder.add(builder.mul(*lows), builder.mul(*highs))


@instruction(nothing)
def byte_products(
    context: Any,
    builder: Any,
    signature: Any,
    tiles: Any,
    tile: Any,
    pairs: Any,
    vectors: Any,
    out: Any,
) -> None:
    """Multiply the columns of one tile by a gang of vectors, into `out` (GANG × TILE, int16).

    `tiles` (tiles × `pairs` × TILE, uint16) has two unsigned bytes of a column in each number.
    `vectors` (1 + `pairs` × GANG, uint32) has what each sum starts from, and then two signed bytes
    of a vector in each number. Both halves of those numbers are the same, since a processor
    spreads 32 bits over a register at no cost.
    """
    tiles_type, _, _, vectors_type, out_type = signature.args
    lanes, index = _register_lanes(context), tile.type
    words = context.make_array(vectors_type)(context, builder, vectors).data
    origin = builder.mul(builder.mul(tile, pairs), index(TILE))

    def spread(row: Any, member: int) -> Any:
        at = builder.add(builder.mul(row, index(GANG)), index(member))
        word = emit_splat(builder, builder.load(builder.gep(words, [at])), lanes // 2)
        return builder.bitcast(word, ir.VectorType(_I16, lanes))

    # Sixteen sums fit in the registers of AVX-512, and eight elsewhere.
    together = GANG if lanes == 32 else GANG // 2
    for left in range(0, TILE, 2 * lanes):
        for top in range(0, GANG, together):
            members, starts = range(top, top + together), (left, left + lanes)
            sums = {
                (member, start): cgutils.alloca_once_value(builder, spread(index(0), member))
                for member in members
                for start in starts
            }
            with cgutils.for_range(builder, pairs) as loop:
                row = builder.add(origin, builder.mul(loop.index, index(TILE)))
                columns = {}
                for start in starts:
                    at = builder.add(row, index(start))
                    address = address_of(context, builder, tiles_type, tiles, at, lanes)
                    columns[start] = builder.load(address, align=1)
                for (member, start), place in sums.items():
                    factors = spread(builder.add(loop.index, index(1)), member)
                    terms = _multiply_pairs(builder, columns[start], factors)
                    builder.store(builder.add(builder.load(place), terms), place)
            for (member, start), place in sums.items():
                at = index(member * TILE + start)
                address = address_of(context, builder, out_type, out, at, lanes)
                builder.store(builder.load(place), address, align=1)
