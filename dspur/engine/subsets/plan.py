"""How to search a design for subsets: all its columns, a sketch of them, or a pool a replicate.

The plan depends on the design, the samples and the size alone, so every response gets the same.
Costs are nanoseconds a replicate; only their ratios matter.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from dspur.engine.shards import Shards
from dspur.engine.tasks import read_block
from dspur.kernels.forward import lead
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.kernels.sketch import AXES, MOST_SAMPLES

RESIDENT_BYTES = 2**29  # standardised columns that one task may hold
_POOLS = (32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_RUN = 32  # neighbouring columns in the sample that shows their dependence
_SAFE_LEAD = 0.25  # that a typical replicate should keep, so that few need another round
_COLLINEAR = 0.004  # mean r² of distant columns, beyond chance
_EXACTNESS = 1e5  # what it is worth to follow forward selection's own path, as pools may not
_NORMAL = NormalDist()


@dataclass(frozen=True)
class AllColumns:
    """Score every column at every step."""


@dataclass(frozen=True)
class Sketched:
    """Rank every column through a sketch at every step, and score the leaders."""

    period: int  # steps from one reading of the whole columns to the next
    components: bool  # whether the steps between read only the leading components


@dataclass(frozen=True)
class Pools:
    """Search the columns that a scan ranks best, and scan again once they cannot be trusted."""

    size: int
    drift: float = 0.0  # the typical correlation of two columns
    partial: bool = False  # later rounds rank partial correlations, at several times the cost


Plan = AllColumns | Sketched | Pools


@dataclass(frozen=True)
class _Dependence:
    distant: float  # the mean r² of distant columns
    copies: float = 1  # neighbours that carry much the same as a column, itself included
    near_copies: float = 0  # neighbours that differ from it by too little for a sketch to tell


def fits_in_memory(layout: Layout, p: int) -> bool:
    return p * (4 * padded(layout.n) + 256) <= RESIDENT_BYTES


def choose(shards: Shards, layout: Layout, size: int) -> Plan:
    """The plan that should take the least time."""
    # Dependence among the columns can only make the other plans dearer.
    plan = _cheapest(layout, shards.p, size, _Dependence(1 / layout.n))
    if isinstance(plan, AllColumns):
        return plan
    return _cheapest(layout, shards.p, size, _dependence(shards, layout))


def _dependence(shards: Shards, layout: Layout) -> _Dependence:
    """From runs of neighbours. The figures are rounded, so that their last bits cannot matter."""
    positions = shards.sample(max(2, min(16, 2**20 // layout.n)) * _RUN, _RUN)
    columns = aligned((padded(len(positions), _RUN), padded(layout.n)))
    block = read_block(shards, positions)
    used = np.zeros(len(columns), bool)
    fates = unit_columns(block, positions, layout, columns[: len(positions)]).fate
    used[: len(positions)] = fates == USED
    counts = used.reshape(-1, _RUN).sum(axis=1)
    total = int(counts.sum())
    distant_pairs = total**2 - int(counts @ counts)
    if not distant_pairs:
        return _Dependence(1 / layout.freedom)
    squares = columns @ columns.T
    squares *= squares
    within_runs = np.einsum("aiaj->aij", squares.reshape(len(counts), _RUN, len(counts), _RUN))
    distant = (squares.sum() - within_runs.sum()) / distant_pairs
    copies = np.count_nonzero(within_runs > max(0.4, 12 / layout.n)) / total
    near_copies = np.count_nonzero((within_runs > 0.9) & (within_runs < 0.9999)) / total
    return _Dependence(
        distant=float(f"{max(distant, 1 / layout.freedom):.2g}"),
        copies=max(1, round(copies, 1)),
        near_copies=round(near_copies, 1),
    )


def _cheapest(layout: Layout, p: int, size: int, dependence: _Dependence) -> Plan:
    n = padded(layout.n)
    pools, cost = _cheapest_pools(layout, p, size, dependence)
    plan: Plan = pools
    if not fits_in_memory(layout, p):
        return plan
    all_cost = size * p * (0.017 * n + 0.3)
    if all_cost - _EXACTNESS <= cost:
        plan, cost = AllColumns(), all_cost
    elif not pools.partial:
        # Where one scan ranks the columns well, pools do better than their model says.
        cost = 0.7 * _cheapest_pools(layout, p, size, replace(dependence, copies=1))[1]
    sketched = _sketched(layout, p)
    if _can_sketch(layout, p, size, dependence) and _sketch_cost(sketched, n, p, size) < cost:
        return sketched
    return plan


def _cheapest_pools(
    layout: Layout, p: int, size: int, dependence: _Dependence
) -> tuple[Pools, float]:
    n = padded(layout.n)
    # What the picks leave of such columns varies widely, so a residual's correlations mislead.
    partial = dependence.distant - 1 / layout.freedom > _COLLINEAR
    costs = {}
    for pool in _POOLS:
        if pool == _POOLS[0] or (pool < p and 4 * n * pool <= RESIDENT_BYTES // 4):
            plan = Pools(pool, math.sqrt(dependence.distant), partial)
            rounds = _rounds(plan, layout.freedom, p, size, dependence.copies)
            costs[plan] = _pool_cost(plan, n, p, size, rounds)
    return min(costs.items(), key=lambda item: item[1])


def _can_sketch(layout: Layout, p: int, size: int, dependence: _Dependence) -> bool:
    """A sketch has two digits, too few for columns that the picks will nearly explain."""
    distinct = dependence.distant < 0.4 and dependence.near_copies < 8
    return distinct and p >= 1000 and layout.n <= MOST_SAMPLES and 2 * size <= layout.freedom


def _sketched(layout: Layout, p: int) -> Sketched:
    taken = 2 * math.log(p) / layout.freedom  # about the share of a residual that a step takes
    if taken > 0.12:  # scores go stale so soon that components would save nothing
        return Sketched(max(1, round(2.5 / taken)), components=False)
    return Sketched(min(10, round(0.3 / taken)), components=True)


def _sketch_cost(plan: Sketched, n: int, p: int, size: int) -> float:
    rows = math.ceil(size / plan.period) * n + (size - 1) * (AXES if plan.components else n)
    return p * (0.005 * rows + 0.25 * size) + size * (500 + 8 * n)


def _pool_cost(plan: Pools, n: int, p: int, size: int, rounds: int) -> float:
    in_cache = 4 * n * plan.size < 2**20
    searching = size * (rounds + 1) / 2 * (0.055 if in_cache else 0.14) * n * plan.size
    gathering = rounds * plan.size * (60 + 0.15 * n)
    vectors = 1 + size / 2 if plan.partial else 1
    later_scans = (rounds - 1) * (0.03 * n * p * vectors + 2e4)
    return 0.5 * p + searching + gathering + later_scans


def _rounds(plan: Pools, freedom: int, p: int, size: int, copies: float) -> int:
    """How many pools a typical replicate will need."""

    def correlation(rank: float, step: int) -> float:
        z = _NORMAL.inv_cdf(min(rank / p, 0.99) / 2)
        return math.sqrt(1 - math.exp(-z * z / max(freedom - step, 1)))

    rounds = 1
    drawn = 0  # the step at which the pool was
    share = 1.0  # of the residual that is left since
    cut = correlation(plan.size, 0)
    for step in range(size):
        best = correlation((step - drawn + 0.5) * copies, step)
        if step > drawn and lead(best, cut, share, plan.drift, step - drawn) < _SAFE_LEAD:
            rounds += 1
            drawn = step
            share = 1.0
            cut = correlation(plan.size, step)
            best = correlation(0.5 * copies, step)
        share *= 1 - best**2
    return rounds
