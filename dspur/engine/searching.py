"""The tasks of the subset search: a batch of replicates, and the columns that it may pick from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dspur.data.sources import Source
from dspur.kernels.blocks import Array, Block, select
from dspur.kernels.condensing import condense, worthwhile
from dspur.kernels.families import Given, Partials, Replicates
from dspur.kernels.forward import forward_all, forward_pools
from dspur.kernels.layout import Layout
from dspur.kernels.panels import FATES, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.kernels.swaps import refine

_WORKING_BYTES = 2**24


@dataclass(frozen=True)
class Resident:
    """Every column of the design, standardised, one a row."""

    columns: Array
    fates: Array
    lengths: Array  # what the columns' lengths were; zero for those that are left out

    def __sizeof__(self) -> int:
        return self.columns.nbytes


@dataclass(frozen=True)
class Gathered:
    """Some columns as the design stores them, which for genotypes is a sixteenth of the size."""

    block: Block
    positions: Array


@dataclass(frozen=True)
class Work:
    """Replicates to search, with their picks so far and, unless all columns are open, new pools."""

    numbers: Array
    picks: Array
    pools: Array | None = None
    cuts: Array | None = None
    drift: float = 0.0

    @property
    def wanted(self) -> Array:
        """The columns that each replicate touches, with −1 for gaps."""
        picks = self.picks.reshape(len(self.picks), -1)
        return picks if self.pools is None else np.hstack([picks, self.pools])


def resident(layout: Layout, *sources: Source) -> Resident:
    p, origin = sum(source.shape[1] for source in sources), 0
    columns, fates = aligned((padded(p), padded(layout.n))), np.zeros(len(FATES), np.int64)
    lengths = np.zeros(p)
    for source in sources:
        for low, block in source.blocks(0, source.shape[1]):
            start, stop = origin + low, origin + low + block.shape[1]
            found = unit_columns(block, np.arange(start, stop), layout, columns[start:stop])
            fates += np.bincount(found.fate, minlength=len(FATES))
            lengths[start:stop] = np.where(found.fate, 0, found.length)
        origin += source.shape[1]
    return Resident(columns, fates, lengths)


def search(held: Resident | Gathered, replicates: Replicates, work: Work) -> tuple[Array, ...]:
    """Each replicate's picks, its residual sums of squares, and whether it needs a new pool."""
    picks, stale = work.picks.copy(), np.zeros(len(work.picks), bool)
    squares, size, layout = np.ones(picks.shape[:2]), picks.shape[1], replicates.layout
    for part, columns, names, responses in _batches(held, replicates, work):
        mine = _local(picks[part], names)
        if work.pools is None or work.cuts is None:
            forward_all(columns, layout.n, responses, mine)
        else:
            pools, cuts = _local(work.pools[part], names), work.cuts[part].copy()
            tall = size > 1 and worthwhile(layout.n, pools.shape[1])
            forward = _forward_condensed if tall else forward_pools
            stale[part] = forward(columns, pools, responses, mine, cuts, work.drift)
        done = np.flatnonzero(~stale[part])
        none = np.empty((0, size, size), np.int32)
        squares[part][done] = refine(columns, responses[done], mine[done], none)
        picks[part] = _global(mine, names)
    return picks, squares, stale


def _forward_condensed(
    columns: Array, pools: Array, responses: Array, picks: Array, cuts: Array, drift: float
) -> Array:
    """`forward_pools` on short stand-ins, of which each replicate has its own."""
    offsets = np.arange(len(pools) + 1) * len(columns)
    keys = [np.where(a < 0, -1, (a.T + offsets[:-1]).T) for a in (pools, picks)]
    names = np.unique(np.concatenate([key[key >= 0] for key in keys]))
    rows, (own_pools, own_picks) = names % len(columns), (_local(key, names) for key in keys)
    short, targets = condense(columns, rows, np.searchsorted(names, offsets), responses)
    stale = forward_pools(short, own_pools, targets, own_picks, cuts, drift)
    picks[:] = _global(own_picks, rows)
    return stale


def residuals(
    held: Resident | Gathered, replicates: Replicates, work: Work, partial: bool
) -> Given | Partials:
    """What each replicate's picks leave of it, scaled to length 1, to be scanned in a new round."""
    layout, depth = replicates.layout, int((work.picks[:, :, 0] >= 0).sum(axis=1).max())
    found = np.empty((len(work.numbers), 1 + depth * partial, layout.n), np.float32)
    for part, columns, names, vectors in _batches(held, replicates, work, 4 * depth):
        taken = _local(work.picks[part, :depth, 0], names)
        chosen = np.where((taken >= 0)[:, :, None], columns[taken], 0).astype(np.float64)
        gram = chosen @ chosen.transpose(0, 2, 1) + 1e-12 * np.eye(depth)  # gaps stay zero
        basis = np.linalg.inv(np.linalg.cholesky(gram)) @ chosen
        vectors -= np.einsum("rk,rkn->rn", np.einsum("rkn,rn->rk", basis, vectors), basis)
        found[part, 0] = vectors[:, : layout.n] / np.linalg.norm(vectors, axis=1, keepdims=True)
        found[part, 1:] = basis[:, : depth * partial, : layout.n]
    return Partials(layout, found) if partial else Given(layout, found[:, 0])


def subsets(held: Resident | Gathered, replicates: Replicates, work: Work) -> Array:
    """Each replicate's subset at every size (replicates × sizes × size, −1 for gaps)."""
    count, size, _ = work.picks.shape
    supports = np.full((count, size, size), -1, np.int32)
    for part, columns, names, responses in _batches(held, replicates, work):
        refine(columns, responses, _local(work.picks[part], names), supports[part])
        supports[part] = _global(supports[part], names)
    return supports


def _batches(
    held: Resident | Gathered, replicates: Replicates, work: Work, copies: int = 1
) -> Iterator[tuple[slice, Array, Array | None, Array]]:
    """A few replicates at a time: their columns, those columns' positions, and their responses."""
    layout, wanted, n = replicates.layout, work.wanted, padded(replicates.layout.n)
    each = 8 * n * copies + 4 * n * wanted.shape[1] * isinstance(held, Gathered)
    step = max(1, _WORKING_BYTES // each)
    step = (
        padded(step, 128)
        if work.pools is None and isinstance(held, Resident) and copies == 1
        else step
    )
    if isinstance(held, Gathered):
        buffer = aligned((min(len(held.positions), step * wanted.shape[1]) + 1, n))
    drawn = step * max(1, _WORKING_BYTES // (8 * n * step))  # at once: each draw redoes a family
    for start in range(0, len(wanted), step):
        part = slice(start, start + step)
        if start % drawn == 0:
            vectors = aligned((min(drawn, len(wanted) - start), n), np.float64)
            vectors[:, : layout.n] = replicates.explicit(work.numbers[start : start + drawn])
        responses = vectors[start % drawn :][:step]
        if isinstance(held, Resident):
            yield part, held.columns, None, responses
            continue
        names = np.unique(wanted[part][wanted[part] >= 0])
        block = select(held.block, np.searchsorted(held.positions, names))
        unit_columns(block, names, layout, buffer[: len(names)])
        yield part, buffer, names, responses


def _local(positions: Array, names: Array | None) -> Array:
    if names is None:
        return np.array(positions, np.int32)
    return np.where(positions < 0, -1, np.searchsorted(names, positions)).astype(
        np.int32, order="C"
    )


def _global(rows: Array, names: Array | None) -> Array:
    return rows if names is None else np.append(names, -1)[rows]
