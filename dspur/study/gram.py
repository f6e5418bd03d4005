"""Products with the samples' Gram matrix, which sums over the standardised columns of a design."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from dspur.engine.journal import Journal, Key
from dspur.engine.shards import Shards
from dspur.engine.tasks import Blocks, map_blocks
from dspur.kernels.blocks import Array, select
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, unit_columns
from dspur.kernels.simd import aligned, padded

_STRIPE_BYTES = 2**26
_TASK_PRODUCTS = 2**38  # a few seconds' work
_CHECKPOINT_SECONDS = 20


def in_design_order(layout: Layout) -> Layout:
    """The same samples in the design's order, only centred, so that no seed matters."""
    return replace(Layout.plain(np.sort(layout.rows)), filters=layout.filters)


def gram_matrix(
    shards: Shards,
    layout: Layout,
    label: str,
    dtype: DTypeLike = np.float64,
    resumable: bool = False,
) -> Array:
    """Only its lower triangle counts. Products are in float32, and their sum is in `dtype`."""
    n = layout.n
    total = np.zeros((n, n), dtype)
    # A stripe at a time, or every task would hold the whole matrix.
    height = max(256, _STRIPE_BYTES // (total.itemsize * n))
    for low in range(0, n, height):
        rows = slice(low, min(low + height, n))
        stage = f"{label}, from sample {low + 1:,}" if height < n else label
        journal = shards.runner.journal if resumable else Journal()
        _sum_stripe(total[rows, : rows.stop], shards, layout, rows, stage, journal)
    return total


def times_gram(shards: Shards, layout: Layout, vectors: Array, label: str) -> Array:
    """Each row of `vectors` times the matrix, which is never formed."""
    return sum(map_blocks(shards, label, _products, layout, vectors), np.zeros_like(vectors))


def _sum_stripe(
    total: Array, shards: Shards, layout: Layout, rows: slice, label: str, journal: Journal
) -> None:
    """Add the columns to `total` from where the journal left off, and keep the journal up."""
    key = Key("gram", (shards.identity, layout, rows))
    if saved := journal.load(key):
        total += saved["total"]
        done = int(saved["done"])
        shards = replace(shards, windows=[(max(a, done), b) for a, b in shards.windows if b > done])
    saved_at = time.monotonic()
    width = _TASK_PRODUCTS // total.size
    for done, part in map_blocks(shards, label, _stripe, layout, rows, total.dtype, most=width):
        total += part
        if time.monotonic() > saved_at + _CHECKPOINT_SECONDS or done == shards.p:
            journal.save(key, total=total, done=done)
            saved_at = time.monotonic()


def _unit_blocks(blocks: Blocks, layout: Layout) -> Iterator[Array]:
    step = max(256, 2**22 // layout.n)
    for first, block in blocks:
        for start in range(0, block.shape[1], step):
            part = select(block, slice(start, start + step))
            columns = aligned((part.shape[1], padded(layout.n)))
            positions = first + start + np.arange(len(columns))
            used = unit_columns(part, positions, layout, columns).status == USED
            yield (columns if used.all() else columns[used])[:, : layout.n]


def _products(blocks: Blocks, layout: Layout, vectors: Array) -> Array:
    units = (unit.astype(np.float64) for unit in _unit_blocks(blocks, layout))
    parts = ((vectors @ unit.T) @ unit for unit in units)
    return sum(parts, np.zeros_like(vectors))


def _stripe(blocks: Blocks, layout: Layout, rows: slice, dtype: DTypeLike) -> tuple[int, Array]:
    """Where the blocks end, and their part of some rows, as far as the diagonal."""
    total = np.zeros((rows.stop - rows.start, rows.stop), dtype)
    for first, block in blocks:
        for unit in _unit_blocks([(first, block)], layout):
            own = unit[:, rows]
            total[:, : rows.start] += own.T @ unit[:, : rows.start]
            total[:, rows] += own.T @ own  # which NumPy knows to be symmetric
    return first + block.shape[1], total
