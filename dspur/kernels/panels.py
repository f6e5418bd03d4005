"""Turn a block into cache-sized panels of centred, projected, unit-length columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dspur.errors import InfiniteValueError
from dspur.kernels.blocks import Array, Block, select, unpack
from dspur.kernels.layout import Layout
from dspur.kernels.loading import Loader
from dspur.kernels.registers import transpose
from dspur.kernels.simd import (
    LANES,
    aligned,
    broadcast,
    cast,
    fma,
    helper,
    if_present,
    kernel,
    larger,
    load,
    padded,
    smaller,
    splat,
    store,
)

# What became of a column. All but the first are zero in the tiles.
STATUSES = ("used", "constant", "rare", "missing", "excluded")
USED, CONSTANT, RARE, MISSING, EXCLUDED, _DELICATE = range(6)

_PANEL_BYTES = 2**19
_RUN = 128  # rows summed in float32 before the sum moves to float64


@dataclass(frozen=True)
class Columns:
    """What standardising learned about each column of a block."""

    status: Array
    mean: Array
    present: Array
    length: Array  # of the residual, before scaling


class Panels:
    """Iterates over (first column, column count, tiles). Each panel overwrites the one before.

    `positions` are the block's columns in the whole design. `columns` fills as panels pass.
    """

    def __init__(self, block: Block, positions: Array, layout: Layout) -> None:
        self.block, self.positions, self.layout = block, positions, layout
        self.summary = np.zeros((5, len(positions)))  # those of `Columns`, then the extremes
        self.columns = Columns(np.zeros(len(positions), np.uint8), *self.summary[:3])
        filters = layout.filters
        limits = filters.min_mac, filters.min_maf, filters.max_missing, filters.min_info
        self.limits = np.array(limits, np.float64)
        if filters.excluded.size:
            self.columns.status[filters.excludes(positions)] = EXCLUDED

    def __iter__(self) -> Iterator[tuple[int, int, Array]]:
        layout = self.layout
        total = len(self.positions)
        if not total:
            return
        height = padded(layout.n) + 1  # the last row takes the samples that are not used
        loader = Loader(self.block, layout.rows, height - 1)
        # Row-major blocks are read a few cache lines at a time, however long the columns are.
        fewest = 4 if loader.steps[1] == 1 else 1
        count = min(max(_PANEL_BYTES // (height * LANES * 8) * 2, fewest), padded(total) // LANES)
        tiles = aligned((count, height, LANES), make=np.empty)
        tiles[:, layout.n :] = 0
        basis = np.zeros((padded(layout.basis.shape[1], 4), layout.n), np.float32)
        basis[: layout.basis.shape[1]] = layout.basis.T
        limits, status = self.limits, self.columns.status
        outputs = self.summary, np.empty((6, LANES)), np.empty(LANES, np.float32)
        for start in range(0, total, count * LANES):
            width = min(count * LANES, total - start)
            origin = loader.fill(tiles, start, width).astype(np.float64)
            if _standardise(
                tiles, start, width, origin, layout.groups, basis, limits, status, *outputs
            ):
                which = np.flatnonzero(status[start : start + width] == _DELICATE)
                unit = self.redo(start + which, select(self.block, start + which))
                tiles[which // LANES, : layout.n, which % LANES] = unit
            yield start, width, tiles
        if layout.filters.inspect:
            layout.filters.inspect(self.block, self.positions, self.summary[3:])

    def decide(self, sums: Array) -> Array:
        """Set statuses from sums taken elsewhere (see `_status`); returns the delicate columns."""
        _decide(sums, self.layout.n, self.limits, self.columns.status)
        return np.flatnonzero(self.columns.status == _DELICATE)

    def redo(self, delicate: Array, block: Block) -> Array:
        """Standardise in float64 the columns, in `block`, that float32 cannot be trusted with."""
        values = finite_columns(block, self.positions[delicate], self.layout)
        unit, lengths = self.layout.standardise(values)
        self.columns.length[delicate] = lengths
        self.columns.status[delicate] = np.where(lengths > 0, USED, CONSTANT)
        return unit


def finite_columns(block: Block, positions: Array, layout: Layout) -> Array:
    """The block's columns as rows of float64 in layout order; an infinity is an error."""
    values = unpack(block)
    if values.strides[0] > values.strides[1]:
        values = values[layout.rows].T.astype(np.float64, order="C")
    else:
        values = np.take(values.T, layout.rows, axis=1).astype(np.float64, copy=False)
    infinite = np.isinf(values).any(axis=1)
    if infinite.any():
        raise InfiniteValueError(int(positions[infinite.argmax()]))
    return values


def statuses_of(block: Block, positions: Array, layout: Layout) -> Array:
    panels = Panels(block, positions, layout)
    for _ in panels:
        pass
    return panels.columns.status


def unit_columns(block: Block, positions: Array, layout: Layout, out: Array) -> Columns:
    """Write the standardised columns to the rows of `out`."""
    panels = Panels(block, positions, layout)
    for start, width, tiles in panels:
        _untile(tiles, out[start : start + width])
    return panels.columns


@kernel
def _untile(tiles: Array, out: Array) -> None:
    height, (count, n) = tiles.shape[1], out.shape
    for j in range(0, count, LANES):
        for i in range(0, n, LANES):
            at = (j // LANES * height + i) * LANES
            transpose(tiles, at)
            for lane in range(min(LANES, count - j)):
                store(out, (j + lane) * n + i, load(tiles, at + lane * LANES))
        # Transposing moved data into the rows that pad the tile.
        for i in range(n - LANES, n):
            store(tiles, (j // LANES * height + i) * LANES, splat(np.float32(0)))


@helper
def _status(
    alleles: float, called: float, before: float, after: float, n: int, limits: Array
) -> int:
    """From a column's total, its count, and its squares before and after the projection."""
    minor = min(alleles, 2 * called - alleles) + 1e-9
    if n - called > limits[2] * n + 1e-9:
        return MISSING
    if limits[0] + limits[1] > 0 and minor < max(limits[0], 2 * called * limits[1]):
        return RARE
    if limits[3] > 0 and 2 * called * before < limits[3] * alleles * (2 * called - alleles):
        return EXCLUDED
    return USED if 1e-24 < after < 1e30 and after > 1e-2 * before else _DELICATE


@kernel
def _decide(sums: Array, n: int, limits: Array, status: Array) -> None:
    for j in range(len(status)):
        if status[j] == USED:
            status[j] = _status(sums[0, j], sums[1, j], sums[2, j], sums[3, j], n, limits)


@kernel
def _standardise(
    tiles: Array,
    start: int,
    count: int,
    origin: Array,
    groups: Array,
    basis: Array,
    limits: Array,
    status: Array,
    summary: Array,
    sums: Array,
    scale: Array,
) -> int:
    """Impute, centre, project and scale in place; returns how many columns need float64."""
    n, height, delicate = groups[-1], tiles.shape[1], 0
    zero, one, wide_zero = splat(np.float32(0)), splat(np.float32(1)), splat(0.0)
    for t in range((count + LANES - 1) // LANES):
        top = t * height * LANES
        # Rows go two at a time, to hide the latency of the sums. An odd n borrows a missing row.
        even, edge = n + n % 2, load(tiles, top + n * LANES)
        store(tiles, top + n * LANES, splat(np.float32(np.nan)))
        total = before = wide_zero
        present = below = above = zero
        for low in range(0, even, _RUN):
            a = b = c = d = zero
            for i in range(low, min(low + _RUN, even), 2):
                x, y = load(tiles, top + i * LANES), load(tiles, top + (i + 1) * LANES)
                a, b = a + if_present(x, x), b + if_present(y, y)
                c, d = c + if_present(x, one), d + if_present(y, one)
            total, present = total + cast(a + b, total), present + c + d
        mean = cast(total / cast(present, total), tiles)
        for low in range(0, even, _RUN):
            a = b = zero
            for i in range(low, min(low + _RUN, even), 2):
                x, y = load(tiles, top + i * LANES), load(tiles, top + (i + 1) * LANES)
                x, y = if_present(x, x - mean), if_present(y, y - mean)
                store(tiles, top + i * LANES, x)
                store(tiles, top + (i + 1) * LANES, y)
                a, b = fma(x, x, a), fma(y, y, b)
                below, above = smaller(smaller(x, y), below), larger(larger(x, y), above)
            before = before + cast(a + b, before)
        store(tiles, top + n * LANES, edge)
        after = before
        if len(groups) > 2 or len(basis):
            for g in range(len(groups) - 1 if len(groups) > 2 else 0):
                wide = wide_zero
                for i in range(groups[g], groups[g + 1]):
                    wide = wide + cast(load(tiles, top + i * LANES), wide)
                level = cast(wide * splat(1 / (groups[g + 1] - groups[g])), tiles)
                for i in range(groups[g], groups[g + 1]):
                    store(tiles, top + i * LANES, load(tiles, top + i * LANES) - level)
            for k in range(0, len(basis), 4):
                a = b = c = d = zero
                for i in range(n):
                    x = load(tiles, top + i * LANES)
                    a = fma(x, broadcast(basis, k * n + i), a)
                    b = fma(x, broadcast(basis, (k + 1) * n + i), b)
                    c = fma(x, broadcast(basis, (k + 2) * n + i), c)
                    d = fma(x, broadcast(basis, (k + 3) * n + i), d)
                a, b, c, d = zero - a, zero - b, zero - c, zero - d
                for i in range(n):
                    x = fma(a, broadcast(basis, k * n + i), load(tiles, top + i * LANES))
                    x = fma(b, broadcast(basis, (k + 1) * n + i), x)
                    x = fma(c, broadcast(basis, (k + 2) * n + i), x)
                    store(tiles, top + i * LANES, fma(d, broadcast(basis, (k + 3) * n + i), x))
            after = wide_zero
            for i in range(n):
                wide = cast(load(tiles, top + i * LANES), after)
                after = fma(wide, wide, after)
        store(sums, 0, total)
        store(sums, LANES, cast(present, total))
        store(sums, 2 * LANES, before)
        store(sums, 3 * LANES, after)
        store(sums, 4 * LANES, cast(below, total))
        store(sums, 5 * LANES, cast(above, total))
        for lane in range(LANES):
            scale[lane] = np.nan
            j = start + t * LANES + lane
            if j >= start + count or status[j] != USED:
                continue
            called, squares = sums[1, lane], sums[3, lane]
            alleles = sums[0, lane] + called * origin[j - start]
            summary[0, j], summary[1, j], summary[2, j] = alleles / called, called, np.sqrt(squares)
            summary[3, j] = summary[0, j] + sums[4, lane]
            summary[4, j] = summary[0, j] + sums[5, lane]
            status[j] = _status(alleles, called, sums[2, lane], squares, n, limits)
            delicate += status[j] == _DELICATE
            if status[j] == USED:
                scale[lane] = 1 / summary[2, j]
        factor = load(scale, 0)
        for i in range(n):
            x = load(tiles, top + i * LANES) * factor
            store(tiles, top + i * LANES, if_present(factor, x))
    return delicate
