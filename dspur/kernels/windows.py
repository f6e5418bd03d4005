"""A block of columns, standardised once and then scanned in any number of overlapping windows."""

from collections.abc import Iterable, Iterator

import numpy as np

from dspur.kernels.blocks import Array, Block, Packed, select
from dspur.kernels.families import GROUP, Batch
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, Panels
from dspur.kernels.scan import Scanner
from dspur.kernels.scoring import tile_products, transform_tiles
from dspur.kernels.simd import LANES, aligned, kernel, padded

_GROWTH = 6  # of the tiles scanned, between one raising of the floor and the next


class Standardised:
    """Tiles with one lane for each distinct column that the layout's filters pass.

    Neighbouring variants are often identical, and a copy cannot change a maximum.

    Attributes
    ----------
    lane
        Where each of the block's columns is in the tiles, or −1 if it is not tested.
    mean, present, length
        For each lane, as in `panels.Columns`.
    """

    def __init__(self, block: Block, positions: Array, layout: Layout) -> None:
        allowed = np.flatnonzero(~layout.filters.excludes(positions))
        firsts, copy_of = _distinct(select(block, allowed))
        firsts = allowed[firsts]
        panels = Panels(select(block, firsts), positions[firsts], layout)
        tiles = aligned((padded(len(firsts)) // LANES, padded(layout.n) + 1, LANES))
        filled = 0
        for start, width, panel in panels:
            lanes = np.flatnonzero(panels.columns.status[start : start + width] == USED)
            _copy_lanes(panel, lanes, tiles, filled)
            filled += len(lanes)

        used = panels.columns.status == USED
        self.lane = np.full(len(positions), -1)
        self.lane[allowed] = np.where(used, np.cumsum(used) - 1, -1)[copy_of]
        self.mean = panels.columns.mean[used]
        self.present = panels.columns.present[used]
        self.length = panels.columns.length[used]
        self._tiles = tiles[: padded(filled) // LANES]
        self._by_widths = {b"": self._tiles}

    @property
    def nbytes(self) -> int:
        """With the transformed copy that permutations need."""
        return 2 * self._tiles.nbytes

    def correlations(self, response: Array, lanes: Array) -> Array:
        """Of some lanes with a unit residual vector, in float32."""
        vector = np.zeros(padded(len(response)), np.float32)
        vector[: len(response)] = response
        first = lanes.min() // LANES
        width = lanes.max() + 1 - first * LANES
        products = np.empty(padded(width), np.float32)
        tile_products(self._tiles[first:], width, vector, products)
        return products[lanes - first * LANES]

    def covering(self, lanes: Array, widths: Array) -> Iterator[Array]:
        """Runs of tiles that hold these lanes and no others, transformed in blocks of `widths`."""
        tiles = self._transformed(widths)
        wanted = np.zeros((len(tiles), LANES), bool)
        wanted.flat[lanes] = True
        wanted.flat[len(self.length) :] = True  # zeros, which do no harm
        whole = wanted.sum(axis=1) == LANES
        edges = np.flatnonzero(np.diff(whole, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            yield tiles[start:stop]
        rest = np.unique(lanes[~whole[lanes // LANES]])
        if rest.size:
            gathered = aligned((padded(len(rest)) // LANES, *tiles.shape[1:]))
            _copy_lanes(tiles, rest, gathered, 0)
            yield gathered

    def _transformed(self, widths: Array) -> Array:
        key = widths.tobytes()
        if key not in self._by_widths:
            tiles = aligned(self._tiles.shape, make=np.empty)
            tiles[:] = self._tiles
            transform_tiles(tiles, len(self.length), widths)
            self._by_widths[key] = tiles
        return self._by_widths[key]


class Maxima:
    """The largest |r| of the `wanted` replicates of some batches, wherever it matters.

    It matters if it reaches `observed`, or would join `tail`, the largest of earlier replicates.
    Other `values` may be too low: the scan is quickest when it has few records to keep.
    """

    def __init__(self, wanted: slice, observed: float, tail: Array) -> None:
        self.values = np.zeros(wanted.stop - wanted.start)
        self._wanted = wanted
        self._observed = observed
        self._tail = tail

    def scan(self, batch: Batch, runs: Iterable[Array]) -> None:
        """Take in the batch's correlations with some runs of tiles."""
        scanner = Scanner(batch, 1)
        buckets = aligned((GROUP * (batch.scheme.family_size + 1) * LANES,), make=np.empty)
        done = 0
        next_raise = 1
        for tiles in runs:
            while len(tiles):
                count = min(len(tiles), next_raise - done)
                scanner.add(tiles[:count], 0, count * LANES, buckets)
                tiles = tiles[count:]
                done += count
                if done == next_raise:
                    self._raise_floor(scanner)
                    next_raise *= _GROWTH
        self._update(scanner)

    def _update(self, scanner: Scanner) -> None:
        np.maximum(self.values, scanner.top().correlations[self._wanted, 0], out=self.values)

    def _raise_floor(self, scanner: Scanner) -> None:
        self._update(scanner)
        joining = np.partition(np.append(self.values, self._tail), len(self.values))
        if level := min(self._observed, joining[len(self.values)]):
            floor = level * (1 - 1e-6) * scanner.batch.lengths
            np.maximum(scanner.floor, floor, out=scanner.floor)


def _distinct(block: Block) -> tuple[Array, Array]:
    """The first of each set of identical columns, and for every column the number of its set."""
    rows = block.codes if isinstance(block, Packed) else np.ascontiguousarray(block.T)
    numbers: dict[bytes, int] = {}
    copy_of = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows], np.int64)
    return np.unique(copy_of, return_index=True)[1], copy_of


@kernel
def _copy_lanes(tiles: Array, lanes: Array, out: Array, start: int) -> None:
    """Copy some columns of `tiles` to `out`, side by side from its column `start`."""
    for j in range(len(lanes)):
        source, lane = divmod(np.uint64(lanes[j]), np.uint64(LANES))
        target, place = divmod(np.uint64(start + j), np.uint64(LANES))
        for i in range(tiles.shape[1]):
            out[target, i, place] = tiles[source, i, lane]
