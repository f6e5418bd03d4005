"""What a task of the search does, for some replicates and the columns that they may pick from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dspur.engine.subsets.columns import Gathered, Resident
from dspur.engine.subsets.plan import Plan, Pools, Sketched
from dspur.kernels.blocks import Array, select
from dspur.kernels.condensing import condense, worthwhile
from dspur.kernels.families import Given, Partials, Replicates
from dspur.kernels.forward import forward_all, forward_pools
from dspur.kernels.panels import unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.kernels.sketched import forward_sketched
from dspur.kernels.swaps import refine

_WORKING_BYTES = 2**24
_SHARING = 128  # replicates that can share a reading of all the columns
_GAP = -1  # in an array of columns


@dataclass(frozen=True)
class Work:
    """Replicates to search, with their picks so far and, if the plan has them, new pools."""

    numbers: Array
    picks: Array  # replicates × size × `PICKS`
    pools: Array | None = None
    cuts: Array | None = None  # the least correlation in each pool

    @property
    def wanted(self) -> Array:
        """The columns that each replicate touches."""
        picks = self.picks.reshape(len(self.picks), -1)
        return picks if self.pools is None else np.hstack([picks, self.pools])


@dataclass(frozen=True)
class Progress:
    """How far a search took each replicate."""

    picks: Array
    squares: Array  # 1 − R² at each size, unless it is stale
    stale: Array  # whether it needs a new pool
    status_counts: Array | None  # of the design's columns, if the task held them all


@dataclass(frozen=True)
class _Batch:
    """A few of a task's replicates, with standardised columns (one a row) for them."""

    part: slice
    responses: Array
    columns: Array
    positions: Array | None  # of those columns in the design, unless they are all of it


def search(held: Resident | Gathered, replicates: Replicates, work: Work, plan: Plan) -> Progress:
    count, size, _ = work.picks.shape
    picks = work.picks.copy()
    squares = np.ones((count, size))
    stale = np.zeros(count, bool)
    n = replicates.layout.n
    for batch in _batches(held, replicates, work):
        part, columns, responses = batch.part, batch.columns, batch.responses
        rows = _rows(picks[part], batch.positions)
        if isinstance(plan, Pools):
            assert work.pools is not None and work.cuts is not None
            pools = _rows(work.pools[part], batch.positions)
            tall = size > 1 and worthwhile(n, plan.size)
            forward = _forward_condensed if tall else forward_pools
            cuts = work.cuts[part].copy()
            stale[part] = forward(columns, pools, responses, rows, cuts, plan.drift)
        elif isinstance(plan, Sketched):
            assert isinstance(held, Resident) and held.sketch is not None
            forward_sketched(columns, n, held.sketch, plan.period, responses, rows)
        else:
            forward_all(columns, n, responses, rows)
        done = np.flatnonzero(~stale[part])
        squares[part][done] = refine(columns, responses[done], rows[done])
        picks[part] = _positions(rows, batch.positions)
    return Progress(
        picks, squares, stale, held.status_counts if isinstance(held, Resident) else None
    )


def _forward_condensed(
    columns: Array, pools: Array, responses: Array, picks: Array, cuts: Array, drift: float
) -> Array:
    """`forward_pools` on short stand-ins, of which each replicate has its own."""
    # A key stands for one replicate's use of one column.
    offsets = np.arange(len(pools) + 1) * len(columns)
    pool_keys = np.where(pools == _GAP, _GAP, pools + offsets[:-1, None])
    pick_keys = np.where(picks == _GAP, _GAP, picks + offsets[:-1, None, None])
    keys = np.union1d(pool_keys[pools != _GAP], pick_keys[picks != _GAP])
    rows = keys % len(columns)
    short, targets = condense(columns, rows, np.searchsorted(keys, offsets), responses)
    short_picks = _rows(pick_keys, keys)
    stale = forward_pools(short, _rows(pool_keys, keys), targets, short_picks, cuts, drift)
    picks[:] = _positions(short_picks, rows)
    return stale


def residuals(
    held: Resident | Gathered, replicates: Replicates, work: Work, partial: bool
) -> Given | Partials:
    """What each replicate's picks leave of it, scaled to length 1, to be scanned in a new round."""
    layout = replicates.layout
    depth = int((work.picks[:, :, 0] != _GAP).sum(axis=1).max())
    found = np.empty((len(work.numbers), 1 + depth if partial else 1, layout.n), np.float32)
    for batch in _batches(held, replicates, work, copies=4 * depth):
        taken = _rows(work.picks[batch.part, :depth, 0], batch.positions)
        chosen = np.where((taken != _GAP)[:, :, None], batch.columns[taken], 0).astype(np.float64)
        gram = chosen @ chosen.transpose(0, 2, 1) + 1e-12 * np.eye(depth)  # gaps stay zero
        basis = np.linalg.inv(np.linalg.cholesky(gram)) @ chosen
        coefficients = np.einsum("rkn,rn->rk", basis, batch.responses)
        left = batch.responses - np.einsum("rk,rkn->rn", coefficients, basis)
        found[batch.part, 0] = left[:, : layout.n] / np.linalg.norm(left, axis=1, keepdims=True)
        if partial:
            found[batch.part, 1:] = basis[:, :, : layout.n]
    return Partials(layout, found) if partial else Given(layout, found[:, 0])


def subsets(held: Resident | Gathered, replicates: Replicates, work: Work) -> Array:
    """Each replicate's subset at every size (replicates × sizes × size, −1 for gaps)."""
    count, size, _ = work.picks.shape
    supports = np.full((count, size, size), _GAP, np.int32)
    for batch in _batches(held, replicates, work):
        rows = _rows(work.picks[batch.part], batch.positions)
        refine(batch.columns, batch.responses, rows, supports[batch.part])
        supports[batch.part] = _positions(supports[batch.part], batch.positions)
    return supports


def _batches(
    held: Resident | Gathered, replicates: Replicates, work: Work, copies: int = 1
) -> Iterator[_Batch]:
    """Batches that leave room for `copies` float64 vectors a replicate."""
    layout, wanted = replicates.layout, work.wanted
    n = padded(layout.n)
    if isinstance(held, Resident):
        step = max(1, _WORKING_BYTES // (8 * n * copies))
        if work.pools is None and copies == 1:
            step = padded(step, _SHARING)
        for part, responses in _responses(replicates, work.numbers, step):
            yield _Batch(part, responses, held.columns, None)
        return
    step = max(1, _WORKING_BYTES // (8 * n * copies + 4 * n * wanted.shape[1]))
    columns = aligned((min(len(held.positions), step * wanted.shape[1]) + 1, n))
    for part, responses in _responses(replicates, work.numbers, step):
        positions = np.unique(wanted[part][wanted[part] != _GAP])
        block = select(held.block, np.searchsorted(held.positions, positions))
        unit_columns(block, positions, layout, columns[: len(positions)])
        yield _Batch(part, responses, columns, positions)


def _responses(replicates: Replicates, numbers: Array, step: int) -> Iterator[tuple[slice, Array]]:
    """`step` padded replicates at a time. More are drawn at once, as each draw redoes a family."""
    n = replicates.layout.n
    at_once = step * max(1, _WORKING_BYTES // (8 * padded(n) * step))
    for first in range(0, len(numbers), at_once):
        drawn = numbers[first : first + at_once]
        vectors = aligned((len(drawn), padded(n)), np.float64)
        vectors[:, :n] = replicates.explicit(drawn)
        for start in range(0, len(drawn), step):
            yield slice(first + start, first + start + step), vectors[start : start + step]


def _rows(wanted: Array, positions: Array | None) -> Array:
    """Where each of `wanted` is among `positions`, as a new array that kernels can fill."""
    if positions is not None:
        wanted = np.where(wanted == _GAP, _GAP, np.searchsorted(positions, wanted))
    return np.array(wanted, np.int32, order="C")


def _positions(rows: Array, positions: Array | None) -> Array:
    """The inverse of `_rows`."""
    return rows if positions is None else np.append(positions, _GAP)[rows]
