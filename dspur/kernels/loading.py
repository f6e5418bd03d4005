"""Copy columns of a block into tiles: `LANES` columns wide, float32, rows in layout order.

Each column loses its first present value before it is narrowed, so a large mean costs no
precision, and the same numbers give the same bits whatever type they were stored in.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dspur.kernels.blocks import Array, Block, Packed
from dspur.kernels.registers import transpose
from dspur.kernels.simd import (
    LANES,
    aligned,
    allele_counts,
    broadcast,
    cast,
    claim,
    kernel,
    load,
    prefetch,
    store,
)

_AHEAD = 8  # rows; the processor does not guess strides as long as a design's


class Loader:
    """Fills tiles from one block. `places[i]` is the tile row of design row i."""

    def __init__(self, block: Block, rows: Array, spare_row: int) -> None:
        self.rows = rows
        self.places = np.full(block.shape[0], spare_row, np.int64)
        self.places[rows] = np.arange(len(rows))
        self.packed = isinstance(block, Packed)
        values = readable(block.codes.T if isinstance(block, Packed) else block)
        self.steps = values.strides[0] // values.itemsize, values.strides[1] // values.itemsize
        span = sum((size - 1) * step for size, step in zip(values.shape, self.steps, strict=True))
        # One flat read-only view serves every memory order, so a kernel compiles once per type.
        self.flat = as_strided(values, (span + 1,), (values.itemsize,), writeable=False)
        self.square = aligned((LANES * LANES,), np.uint32 if self.packed else np.float32)
        self.origin_type = np.result_type(values.dtype, np.float32)

    def fill(self, tiles: Array, start: int, count: int) -> Array:
        """Load columns start..start+count; returns the value taken from each."""
        origin = np.zeros(len(tiles) * LANES, self.origin_type)
        fill = _fill_packed if self.packed else _fill
        fill(
            self.flat, *self.steps, start, count, self.rows, self.places, self.square, tiles, origin
        )
        return origin


def readable(values: Array) -> Array:
    """The values in a type and an order that kernels take."""
    if values.dtype == bool:
        values = values.view(np.uint8)
    if values.dtype.char in "eg" or not (values.dtype.isnative and values.flags.aligned):
        values = values.astype(np.float64)
    if min(values.strides) < 0 or values.itemsize not in values.strides:
        values = values.copy(order="K")
    return values


@kernel
def _fill(
    flat: Array,
    row_step: int,
    column_step: int,
    start: int,
    count: int,
    rows: Array,
    places: Array,
    square: Array,
    tiles: Array,
    origin: Array,
) -> None:
    n, height = len(places), tiles.shape[1]
    for j in range(count):
        for row in rows:
            value = flat[row * row_step + (start + j) * column_step]
            if value == value:
                origin[j] = value
                break
    whole = count // LANES if n >= LANES else 0
    if column_step == 1:
        for i in range(n):
            for t in range(whole):
                at = i * row_step + start + t * LANES
                claim(tiles, (t * height + places[np.uint64(min(i + 4, n - 1))]) * LANES)
                prefetch(flat, at + _AHEAD * row_step)
                prefetch(flat, at + _AHEAD * row_step + LANES // 2)
                x = cast(load(flat, at), origin) - load(origin, t * LANES)
                store(tiles, (t * height + places[i]) * LANES, cast(x, tiles))
    else:
        for t in range(whole):
            for low in range(0, n, LANES):
                i = low if low + LANES <= n else n - LANES
                # The next tile's columns, in the order of memory if they are adjacent.
                ahead = (start + (t + 1) * LANES) * column_step + low * LANES
                for lane in range(LANES):
                    j = t * LANES + lane
                    at = (start + j) * column_step + i
                    claim(tiles, (t * height + places[np.uint64(i + lane)]) * LANES)
                    prefetch(flat, ahead + lane * LANES)
                    prefetch(flat, ahead + lane * LANES + LANES // 2)
                    x = cast(load(flat, at), origin) - broadcast(origin, j)
                    store(square, lane * LANES, cast(x, tiles))
                transpose(square, 0)
                for k in range(LANES):
                    store(tiles, (t * height + places[i + k]) * LANES, load(square, k * LANES))
    for i in range(n):
        for j in range(whole * LANES, count):
            value = flat[i * row_step + (start + j) * column_step]
            tiles[j // LANES, places[i], j % LANES] = value - origin[j]


@kernel
def _fill_packed(
    flat: Array,
    byte_step: int,
    column_step: int,
    start: int,
    count: int,
    rows: Array,
    places: Array,
    square: Array,
    tiles: Array,
    origin: Array,
) -> None:
    n, height = len(places), tiles.shape[1]
    width = (n + 3) // 4
    octets = square.view(np.uint8)
    for t in range((count + LANES - 1) // LANES):
        lanes = min(LANES, count - t * LANES)
        for lane in range(lanes):
            for row in rows:
                octet = flat[(start + t * LANES + lane) * column_step + row // 4]
                code = (octet >> (2 * (row % 4))) & 3
                if code != 1:
                    origin[t * LANES + lane] = 2 if code == 0 else 3 - code
                    break
        first = load(origin, t * LANES)
        for low in range(0, width, 4 * LANES):
            for lane in range(lanes):
                at = (start + t * LANES + lane) * column_step + low
                if low + 4 * LANES <= width:
                    for k in range(0, 4 * LANES, LANES):
                        store(octets, 4 * LANES * lane + k, load(flat, at + k))
                else:
                    for k in range(width - low):
                        octets[4 * LANES * lane + k] = flat[at + k]
            transpose(square, 0)
            for word in range(min(LANES, (n - 4 * low + 15) // 16)):
                words, top = load(square, word * LANES), 4 * low + 16 * word
                if top + 32 <= n:  # a loop of a fixed length is unrolled
                    for call in range(16):
                        claim(tiles, (t * height + places[np.uint64(top + call + 16)]) * LANES)
                        at = (t * height + places[np.uint64(top + call)]) * LANES
                        store(tiles, at, allele_counts(words, call) - first)
                    continue
                for call in range(min(16, n - top)):
                    at = (t * height + places[top + call]) * LANES
                    store(tiles, at, allele_counts(words, call) - first)
