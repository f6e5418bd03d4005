"""A working set: the few columns that a solver holds, and the passes that find more."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dspur.engine.shards import Shards
from dspur.engine.subsets import plan
from dspur.engine.subsets.columns import Resident, resident
from dspur.engine.tasks import Blocks, Node, call, gather, hold, map_blocks, read_block
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, statuses_of
from dspur.kernels.scan import correlate

_SMALL = 2**18  # cells of a design that is simply held whole
_BATCH = 200  # columns that one vector nominates
_MARGIN = 1e-4  # float32 only nominates, so a column this near the limit is brought in
_NEAR = 0.97  # of the limit: a column that is likely to be needed soon
_GUIDES = 4  # failed solutions that are still near enough to the truth to nominate columns


class WorkingSet:
    """Unit residual columns in float64, one a row, of the design's columns `positions`.

    A coefficient θ of a unit column is θ / `scales` on the scale that is penalised: that of a
    column with standard deviation 1 if `standardise`, and otherwise the column's own.

    It starts with the columns that `response` nominates. `usable_lengths` are the lengths of all
    the design's columns that vary and pass the filters.
    """

    def __init__(self, shards: Shards, layout: Layout, standardise: bool, response: Array) -> None:
        self.shards = shards
        self.layout = layout
        self.standardise = standardise
        self.positions = np.empty(0, np.int64)
        self.lengths = np.empty(0)
        self._columns = np.empty((0, layout.n))
        self._resident: Node | None = None
        self._whole = shards.p * layout.n <= _SMALL
        if self._whole:
            every = np.arange(shards.p)
            self._add(every[statuses_of(read_block(shards, every), every, layout) == USED])
            self.usable_lengths = self.lengths[self.lengths > 0]
        else:
            nominees = self._nominate(response[None])
            self._add(nominees.positions[nominees.gradients > 0])
            self.usable_lengths = nominees.usable_lengths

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

    def screen(self, vectors: Array, limits: Array) -> Array:
        """Which vectors' gradients stay under their limits at every column outside the set.

        The gradient of v at column x is |x·v|/n, on the penalised scale. One pass checks all the
        vectors, and brings in the strongest columns of the first that fails and of the last.
        """
        if self._whole:
            return np.ones(len(vectors), bool)
        nominees = self._nominate(vectors)
        passed = nominees.gradients.max(axis=1) <= limits * (1 - _MARGIN)
        failed = np.flatnonzero(~passed)
        wanted = nominees.gradients >= limits[:, None] * _NEAR
        wanted[failed[_GUIDES:]] = False
        wanted[failed[:1]] = wanted[-1] = True
        self._add(nominees.positions[wanted & (nominees.gradients > 0)])
        return passed

    def _add(self, positions: Array) -> None:
        new = np.setdiff1d(positions, self.positions)
        if not len(new):
            return
        unit, lengths = self.layout.standardise(gather(self.shards, self.layout, new))
        if len(self) + len(new) > len(self._columns):
            room = np.empty((len(self) // 2 + len(new), self.layout.n))
            self._columns = np.concatenate([self.columns, room])
        self._columns[len(self) : len(self) + len(new)] = unit
        self.positions = np.append(self.positions, new)
        self.lengths = np.append(self.lengths, lengths)

    def _nominate(self, vectors: Array) -> "_Nominees":
        inside = np.sort(self.positions)
        screen = _Screen(vectors.astype(np.float32), inside, self.standardise, self.layout)
        if not plan.fits_in_memory(self.layout, self.shards.p):
            return _Nominees.merged(map_blocks(self.shards, "Screening", _on_disk, screen))
        runner = self.shards.runner
        if self._resident is None:
            self._resident = hold(runner, resident, self.layout, *self.shards.nodes)
        return call(runner, _in_memory, self._resident, screen)


@dataclass(frozen=True)
class _Nominees:
    """For each vector, the columns with the largest gradients."""

    positions: Array
    gradients: Array
    usable_lengths: Array  # only from the first pass

    @classmethod
    def strongest(cls, positions: Array, gradients: Array, usable_lengths: Array) -> "_Nominees":
        count = min(_BATCH, gradients.shape[1])
        # Dropping the last bits makes copies of a column tie, and ties go to the lower column.
        keys = (gradients.view(np.int32) >> 8).astype(np.int64)
        keys <<= 32
        keys -= positions
        best = np.argpartition(keys, -count, axis=1)[:, -count:]
        kept = np.take_along_axis(positions, best, axis=1)
        return cls(kept, np.take_along_axis(gradients, best, axis=1), usable_lengths)

    @classmethod
    def merged(cls, parts: Iterable["_Nominees"]) -> "_Nominees":
        parts = list(parts)
        return cls.strongest(
            np.hstack([part.positions for part in parts]),
            np.hstack([part.gradients for part in parts]),
            np.hstack([part.usable_lengths for part in parts]),
        )


@dataclass(frozen=True)
class _Screen:
    """What a pass needs. `inside` are the sorted positions that the working set already has."""

    vectors: Array
    inside: Array
    standardise: bool
    layout: Layout

    def nominees(self, products: Array, first: int, lengths: Array) -> _Nominees:
        """From the vectors' products with unit columns that start at `first`."""
        n = self.layout.n
        positions = first + np.arange(len(lengths))
        scales = np.full(len(lengths), np.sqrt(n)) if self.standardise else lengths.copy()
        low, high = np.searchsorted(self.inside, [first, first + len(lengths)])
        scales[self.inside[low:high] - first] = 0
        gradients = np.abs(products) * (scales / n).astype(np.float32)
        usable = np.empty(0) if len(self.inside) else lengths[lengths > 0]
        return _Nominees.strongest(np.broadcast_to(positions, gradients.shape), gradients, usable)


def _in_memory(held: Resident, screen: _Screen) -> _Nominees:
    step = 2**13
    parts = []
    for first in range(0, len(held.lengths), step):
        lengths = held.lengths[first : first + step]
        columns = held.columns[first : first + len(lengths), : screen.layout.n]
        parts.append(screen.nominees(screen.vectors @ columns.T, first, lengths))
    return _Nominees.merged(parts)


def _on_disk(blocks: Blocks, screen: _Screen) -> _Nominees:
    parts = []
    for first, block in blocks:
        positions = first + np.arange(block.shape[1])
        products, columns = correlate(block, positions, screen.layout, screen.vectors)
        parts.append(screen.nominees(products, first, np.where(columns.status, 0, columns.length)))
    return _Nominees.merged(parts)
