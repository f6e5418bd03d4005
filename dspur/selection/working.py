"""A working set: the few columns that a solver holds, and the passes that find more."""

from typing import Any

import numpy as np

from dspur.engine import plan, searching
from dspur.engine.shards import Shards
from dspur.engine.tasks import Blocks, Node, call, gather, hold, map_blocks
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.kernels.scan import correlate

_SMALL = 2**18  # cells of a design that is simply held whole
_BATCH = 200  # columns that one vector nominates
_MARGIN = 1e-4  # float32 only nominates, so a column this near the limit is brought in


class WorkingSet:
    """Unit residual columns in float64, one a row, of the design's columns `positions`.

    A coefficient θ of a unit column is θ / `scales` on the scale that is penalised: that of a
    column with standard deviation 1 if `standardise`, and otherwise the column's own.
    """

    def __init__(self, shards: Shards, layout: Layout, standardise: bool) -> None:
        self.shards, self.layout, self.standardise = shards, layout, standardise
        self.positions, self.lengths = np.empty(0, np.int64), np.empty(0)
        self._columns = np.empty((0, layout.n))
        self._resident: Node | None = None
        filters = layout.filters
        filtered = (
            filters.excluded.size or filters.min_mac or filters.min_maf or filters.max_missing < 1
        )
        self.whole = shards.p * layout.n <= _SMALL and not filtered
        if self.whole:
            self.add(np.arange(shards.p))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def columns(self) -> Array:
        return self._columns[: len(self)]

    @property
    def scales(self) -> Array:
        root = np.full(len(self), np.sqrt(self.layout.n))
        return root if self.standardise else np.where(self.lengths > 0, self.lengths, root)

    def pad(self, values: Array, fill: float = 0) -> Array:
        """Values of an earlier, smaller working set, extended to this one."""
        return np.concatenate([values, np.full(len(self) - len(values), fill)])

    def add(self, positions: Array) -> int:
        new = np.setdiff1d(positions, self.positions)
        if len(new):
            unit, lengths = self.layout.standardise(gather(self.shards, self.layout, new))
            if len(self) + len(new) > len(self._columns):
                room = np.empty((len(self) // 2 + len(new), self.layout.n))
                self._columns = np.concatenate([self.columns, room])
            self._columns[len(self) : len(self) + len(new)] = unit
            self.positions, self.lengths = (
                np.append(self.positions, new),
                np.append(self.lengths, lengths),
            )
        return len(new)

    def screen(self, vectors: Array, limits: Array) -> Array:
        """Which vectors' gradients stay under their limits at every column outside the set.

        The gradient of v at column x is |x·v|/n, on the penalised scale. One pass checks all the
        vectors, and brings in the strongest columns of the first that fails and of the last.
        """
        if self.whole:
            return np.ones(len(vectors), bool)
        shared = vectors.astype(np.float32), np.sort(self.positions), self.standardise, self.layout
        runner = self.shards.runner
        if plan.fits_in_memory(self.layout, self.shards.p):
            if self._resident is None:
                self._resident = hold(runner, searching.resident, self.layout, *self.shards.nodes)
            parts = [call(runner, _in_memory, self._resident, *shared)]
        else:
            parts = list(map_blocks(self.shards, "Screening", _on_disk, *shared))
        positions, gradients = _merged(parts)
        passed = gradients.max(axis=1) <= limits * (1 - _MARGIN)
        rows = np.unique([*np.flatnonzero(~passed)[[0] * (not passed.all())], len(vectors) - 1])
        near = gradients >= limits[:, None] * 0.97
        near[np.flatnonzero(~passed)[4:]] = False  # those solutions are too far off to go by
        near[rows] = True
        self.add(positions[near & (gradients > 0)])
        return passed


def _in_memory(held: searching.Resident, vectors: Array, *rest: Any) -> tuple[Array, Array]:
    p, step = len(held.lengths), 2**13
    parts = [
        _leaders(
            vectors @ held.columns[low : min(low + step, p), : vectors.shape[1]].T,
            low,
            held.lengths[low : low + step],
            *rest,
        )
        for low in range(0, p, step)
    ]
    return _merged(parts)


def _on_disk(
    blocks: Blocks, vectors: Array, inside: Array, standardise: bool, layout: Layout
) -> tuple[Array, Array]:
    parts = []
    for first, block in blocks:
        products, columns = correlate(block, first + np.arange(block.shape[1]), layout, vectors)
        lengths = np.where(columns.fate, 0, columns.length)
        parts.append(_leaders(products, first, lengths, inside, standardise, layout))
    return _merged(parts)


def _leaders(
    products: Array, first: int, lengths: Array, inside: Array, standardise: bool, layout: Layout
) -> tuple[Array, Array]:
    positions = first + np.arange(len(lengths))
    scales = np.full(len(lengths), np.sqrt(layout.n)) if standardise else lengths.copy()
    scales[
        inside[np.searchsorted(inside, first) : np.searchsorted(inside, positions[-1] + 1)] - first
    ] = 0
    gradients = np.abs(products) * (scales / layout.n).astype(np.float32)
    return _strongest(np.broadcast_to(positions, gradients.shape), gradients)


def _merged(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    return _strongest(*(np.hstack(side) for side in zip(*parts, strict=True)))


def _strongest(positions: Array, gradients: Array) -> tuple[Array, Array]:
    count = min(_BATCH, gradients.shape[1])
    # Dropping the last bits makes copies of a column tie, and ties go to the lower column.
    keys = (gradients.view(np.int32) >> 8).astype(np.int64)
    keys <<= 32
    keys -= positions
    best = np.argpartition(keys, -count, axis=1)[:, -count:]
    return np.take_along_axis(positions, best, 1), np.take_along_axis(gradients, best, 1)
