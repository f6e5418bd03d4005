"""How to search a design for subsets: all its columns, a sketch of them, or a pool a replicate.

The plan depends on the design, the samples and the size alone, so every response gets the same.
Costs are nanoseconds a replicate; only their ratios matter.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

from dspur.engine.shards import Shards
from dspur.engine.subsets.dependence import Dependence
from dspur.kernels.forward import lead
from dspur.kernels.layout import Layout
from dspur.kernels.simd import padded
from dspur.kernels.sketch import AXES, MOST_SAMPLES

RESIDENT_BYTES = 2**29  # standardised columns that one task may hold
_POOLS = (32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_SAFE_LEAD = 0.25  # that a typical replicate should keep, so that few need another round
_COLLINEAR = 0.004  # mean r² of distant columns, beyond chance
_OFTEN_ALIKE = 1e-3  # of pairs of columns; with more, the best pick is often like an earlier one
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


def fits_in_memory(layout: Layout, p: int) -> bool:
    return p * (4 * padded(layout.n) + 256) <= RESIDENT_BYTES


def choose(shards: Shards, layout: Layout, size: int) -> Plan:
    """The plan that should take the least time."""
    p = shards.p
    sketches = _sketches(layout, p, size)
    # Dependence among the columns can only count against pools and sketches.
    plan, cost = _without_sketch(layout, p, size, distant=1 / layout.n, copies=1, partial=False)
    if plan == AllColumns() and all(other >= cost for other in sketches.values()):
        return plan
    dependence = Dependence(shards, layout)
    distant, copies = dependence.distant, dependence.copies
    # What the picks leave of such columns varies widely, so a residual's correlations mislead.
    partial = distant - 1 / layout.freedom > _COLLINEAR
    if _has_modules(dependence):
        partial = True
        distant *= 4  # a pick moves the few like it far, so pools go stale sooner than it says
    plan, cost = _without_sketch(layout, p, size, distant, copies, partial)
    for sketched, other in sketches.items():
        if other < cost and _is_faithful(sketched, dependence, size):
            plan, cost = sketched, other
    return plan


def _has_modules(dependence: Dependence) -> bool:
    """Whether it has scattered groups of like columns, too many to be its leading components."""
    if dependence.alike_at_a_distance < _OFTEN_ALIKE:
        return False
    return dependence.alike_beyond_components >= _OFTEN_ALIKE


def _without_sketch(
    layout: Layout, p: int, size: int, distant: float, copies: float, partial: bool
) -> tuple[Plan, float]:
    """The best plan of the other kinds, and the cost that a sketch must beat."""
    pools, cost = _cheapest_pools(layout, p, size, distant, copies, partial)
    all_cost = size * p * (0.017 * padded(layout.n) + 0.3)
    if fits_in_memory(layout, p) and all_cost - _EXACTNESS <= cost:
        return AllColumns(), all_cost
    if partial:
        return pools, cost
    # Where one scan ranks the columns well, pools do better than their model says.
    return pools, 0.7 * _cheapest_pools(layout, p, size, distant, copies=1, partial=False)[1]


def _sketches(layout: Layout, p: int, size: int) -> dict[Sketched, float]:
    """The costs of the sketches that a design of this shape allows."""
    worthwhile = p >= 1000 and 2 * size <= layout.freedom
    if not (worthwhile and fits_in_memory(layout, p) and layout.n <= MOST_SAMPLES):
        return {}
    taken = 2 * math.log(p) / layout.freedom  # about the share of a residual that a step takes
    plans = [Sketched(max(1, round(2.5 / taken)), components=False)]
    if taken < 0.12:  # or scores go stale so soon that components save nothing
        plans.append(Sketched(min(10, round(0.3 / taken)), components=True))
    return {plan: _sketch_cost(plan, padded(layout.n), p, size) for plan in plans}


def _is_faithful(plan: Sketched, dependence: Dependence, size: int) -> bool:
    """Whether the sketch can tell what the picks leave of a column."""
    if dependence.explained(size) > 0.9:  # too little, for its two digits
        return False
    # A column like a pick can gain much with it, which shows only in their whole product.
    return not plan.components or dependence.alike_beyond_components < _OFTEN_ALIKE


def _sketch_cost(plan: Sketched, n: int, p: int, size: int) -> float:
    rows = math.ceil(size / plan.period) * n + (size - 1) * (AXES if plan.components else n)
    return p * (0.005 * rows + 0.25 * size) + size * (500 + 8 * n)


def _cheapest_pools(
    layout: Layout, p: int, size: int, distant: float, copies: float, partial: bool
) -> tuple[Pools, float]:
    n = padded(layout.n)
    costs = {}
    for pool in _POOLS:
        if pool == _POOLS[0] or (pool < p and 4 * n * pool <= RESIDENT_BYTES // 4):
            plan = Pools(pool, math.sqrt(distant), partial)
            rounds = _rounds(plan, layout.freedom, p, size, copies)
            costs[plan] = _pool_cost(plan, n, p, size, rounds)
    return min(costs.items(), key=lambda item: item[1])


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
