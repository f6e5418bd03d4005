"""One pass over blocks of columns, for any number of batches of replicates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dspur.kernels.blocks import Array, Block
from dspur.kernels.families import GROUP, Batch
from dspur.kernels.layout import Layout
from dspur.kernels.panels import STATUSES, USED, Columns, Panels
from dspur.kernels.scoring import (
    LAST_COLUMN,
    keep_best,
    scan_dense,
    scan_tiles,
    tile_products,
    transform_tiles,
)
from dspur.kernels.simd import LANES, aligned, padded

PEAKS = 4096  # ranges of columns whose largest correlation a profile records
LEVELS = 4096  # bins, even in √|r|, of a profile's histogram


@dataclass(frozen=True)
class Top:
    """The best candidates of each replicate, in no order."""

    keys: Array
    lengths: Array  # of the replicates
    status_counts: Array  # a count of the columns by status
    peaks: Array  # of a profile; otherwise empty, like the next
    histogram: Array

    def __sizeof__(self) -> int:
        return sum(values.nbytes for values in vars(self).values())

    @property
    def columns(self) -> Array:
        return positions(self.keys)

    @property
    def correlations(self) -> Array:
        return np.minimum(scores(self.keys) / self.lengths[:, None], 1)


def positions(keys: Array) -> Array:
    """The column of each candidate, or −1 where there is none."""
    return np.where(keys > LAST_COLUMN, LAST_COLUMN - (keys & LAST_COLUMN), -1).astype(np.int32)


def scores(keys: Array) -> Array:
    return (keys >> 32).astype(np.int32).view(np.float32).astype(np.float64)


def merge(tops: Sequence[Top]) -> Top:
    """Combine the results of the same replicates on different columns."""
    return Top(
        _largest(np.hstack([top.keys for top in tops]), tops[0].keys.shape[1]),
        tops[0].lengths,
        np.sum([top.status_counts for top in tops], axis=0),
        np.max([top.peaks for top in tops], axis=0),
        np.sum([top.histogram for top in tops], axis=0),
    )


def stack(tops: Sequence[Top]) -> Top:
    """Combine the results of different replicates on the same columns."""
    if len(tops) == 1:
        return tops[0]
    keys = np.concatenate([top.keys for top in tops])
    lengths = np.concatenate([top.lengths for top in tops])
    return Top(keys, lengths, tops[0].status_counts, tops[0].peaks, tops[0].histogram)


def _largest(keys: Array, keep: int) -> Array:
    if keep == 1:
        return keys.max(axis=1, keepdims=True)
    return np.ascontiguousarray(np.partition(keys, -keep, axis=1)[:, -keep:])


class Scanner:
    """Keeps the `keep` best columns of each replicate of a batch. Columns must come in order."""

    def __init__(self, batch: Batch, keep: int) -> None:
        self.batch, self.keep = batch, keep
        count = len(batch.lengths)
        self.keys = np.zeros((count, 1 if keep == 1 else 2 * keep), np.int64)
        self.filled = np.zeros(count, np.int64)
        self.floor = np.zeros(count, np.float32)  # that a score must beat
        self.status_counts = np.zeros(len(STATUSES), np.int64)
        self.peaks = self.histogram = np.zeros(0, np.int64)

    def add(self, tiles: Array, first: int, width: int, buckets: Array) -> None:
        scheme, weights = self.batch.scheme, self.batch.weights
        state = self.keys, self.filled, self.floor
        used = tiles[: padded(width) // LANES, : self.batch.layout.n]
        if self.batch.kind == "families":
            families = scheme.members, scheme.starts, scheme.family_size, weights
            scan_tiles(tiles, first, width, *families, buckets, *state)
        elif self.batch.kind == "dense" and len(weights) == 1:  # the response, with no padding
            products = np.empty(padded(width), np.float32)
            tile_products(tiles, width, _vector(weights[0]), products)
            keep_best(products, first, *state)
        elif self.batch.kind == "dense":
            scan_dense(tiles, first, width, weights, buckets, *state)
        elif self.batch.kind == "rotations":
            keep_best(weights.products(used).ravel(), first, *state)
        else:
            for t in range(0, len(used), 16):
                partial = partial_correlations(weights, _side_by_side(used[t : t + 16]))
                by_tile = partial.reshape(len(weights), -1, LANES).transpose(1, 0, 2)
                keep_best(by_tile.ravel(), first + t * LANES, *state)

    def end_block(self, first: int, status: Array) -> None:
        self.status_counts += np.bincount(status, minlength=len(STATUSES))

    def top(self) -> Top:
        self.keys[np.arange(self.keys.shape[1]) >= np.maximum(self.filled, 1)[:, None]] = 0
        keys = _largest(self.keys, self.keep)
        return Top(keys, self.batch.lengths, self.status_counts, self.peaks, self.histogram)


def partial_correlations(vectors: Array, columns: Array) -> Array:
    """Replicates × columns, for the vectors of `Partials` and unit columns (n × columns)."""
    count, depth, n = vectors.shape
    products = (vectors.reshape(-1, n) @ columns).reshape(count, depth, -1)
    left = 1 - np.einsum("rkj,rkj->rj", products[:, 1:], products[:, 1:])
    # Float32 cannot tell what is left of a column below this; the search rescores the rest.
    return products[:, 0] / np.sqrt(np.where(left > 2e-6, left, np.float32(np.inf)))


def _side_by_side(tiles: Array) -> Array:
    return tiles.transpose(1, 0, 2).reshape(tiles.shape[1], -1)


class Profiler(Scanner):
    """A scanner of one vector that also sums up all `total` correlations, for plots."""

    def __init__(self, batch: Batch, keep: int, total: int) -> None:
        super().__init__(batch, keep)
        self.total = total
        self.found: list[Array] = []  # the products of the block so far
        self.vector = _vector(batch.weights[0])
        self.peaks = np.zeros(PEAKS, np.int64)
        self.histogram = np.zeros(LEVELS, np.int64)
        self.keys = np.zeros((1, keep), np.int64)
        self.filled[:] = keep

    def add(self, tiles: Array, first: int, width: int, buckets: Array) -> None:
        self.found.append(np.empty(padded(width), np.float32))
        tile_products(tiles, width, self.vector, self.found[-1])

    def end_block(self, first: int, status: Array) -> None:
        super().end_block(first, status)
        used = np.flatnonzero(status == USED)
        sizes = np.abs(np.concatenate(self.found))[used]
        self.found = []
        # The lowest bit keeps a column whose correlation is exactly zero among the candidates.
        keys = (sizes.view(np.int32).astype(np.int64) | 1) << 32 | LAST_COLUMN - (first + used)
        self.keys = _largest(np.hstack([self.keys, keys[None]]), self.keep)
        np.maximum.at(self.peaks, (first + used) * PEAKS // self.total, keys)
        levels = np.minimum(np.sqrt(sizes) * LEVELS, LEVELS - 1).astype(np.int64)
        self.histogram += np.bincount(levels, minlength=LEVELS)


def stages(scanners: Sequence[Scanner]) -> Iterator[tuple[Layout, list[Scanner], list[Scanner]]]:
    """The scanners that can share their panels, which have one layout and at most one transform.

    Each stage is that layout, its scanners of plain columns, and its scanners of transformed ones.
    """
    by_layout: dict[str, dict[bytes, list[Scanner]]] = {}
    for scanner in scanners:
        by_transform = by_layout.setdefault(scanner.batch.layout.key, {})
        by_transform.setdefault(scanner.batch.scheme.widths.tobytes(), []).append(scanner)
    for by_transform in by_layout.values():
        plain = by_transform.pop(b"", [])
        for transformed in by_transform.values() or [[]]:
            yield (plain or transformed)[0].batch.layout, plain, transformed
            plain = []


def scan_blocks(blocks: Iterable[tuple[int, Block]], scanners: Sequence[Scanner]) -> None:
    """Feed blocks, each with its first column's position in the design, to every scanner."""
    buckets = aligned((GROUP * (max(s.batch.scheme.family_size for s in scanners) + 1) * LANES,))
    for first, block in blocks:
        for layout, plain, transformed in stages(scanners):
            panels = Panels(block, np.arange(first, first + block.shape[1]), layout)
            for start, width, tiles in panels:
                for scanner in plain:
                    scanner.add(tiles, first + start, width, buckets)
                if transformed:
                    transform_tiles(tiles, width, transformed[0].batch.scheme.widths)
                for scanner in transformed:
                    scanner.add(tiles, first + start, width, buckets)
            for scanner in plain + transformed:
                scanner.end_block(first, panels.columns.status)


def correlate(
    block: Block, columns: Array, layout: Layout, vectors: Array
) -> tuple[Array, Columns]:
    """The product of each vector (a row) with each standardised column, in float32."""
    products = np.empty((len(vectors), padded(len(columns))), np.float32)
    panels = Panels(block, columns, layout)
    narrow = _vector(vectors)
    for start, width, tiles in panels:
        if len(vectors) > 4:
            wide = _side_by_side(tiles[: padded(width) // LANES, :-1])
            products[:, start : start + padded(width)] = narrow @ wide
            continue
        for vector, out in zip(narrow, products, strict=True):
            tile_products(tiles, width, vector, out[start:])
    return products[:, : len(columns)], panels.columns


def _vector(values: Array) -> Array:
    vector = np.zeros((*values.shape[:-1], padded(values.shape[-1])), np.float32)
    vector[..., : values.shape[-1]] = values
    return vector
