"""How to search a design for subsets: over all its columns, or over a pool for each replicate.

The plan depends on the design, the samples and the size alone, so every response gets the same.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dspur.engine.shards import Shards
from dspur.engine.tasks import read_block
from dspur.kernels.forward import lead
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, unit_columns
from dspur.kernels.simd import aligned, padded

RESIDENT_BYTES = 2**29  # standardised columns that one task may hold
_POOLS = (32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_RUN = 32
_COMFORT = 0.25  # the lead that a typical replicate should keep, so that few need another round
_COLLINEAR = 0.004  # mean r² of distant columns, beyond chance


@dataclass(frozen=True)
class Plan:
    pool: int  # 0 for all columns
    drift: float = 0.0
    partial: bool = False  # later rounds rank partial correlations, at several times the cost


def fits_in_memory(layout: Layout, p: int) -> bool:
    return p * (4 * padded(layout.n) + 256) <= RESIDENT_BYTES


def choose(shards: Shards, layout: Layout, size: int) -> Plan:
    """The plan that should take the least time."""
    if size == 1:
        return Plan(_POOLS[0])
    if not _cheapest(layout, shards.p, size, 1 / layout.n, 1).pool:
        return Plan(0)
    return _cheapest(layout, shards.p, size, *_dependence(shards, layout))


def _dependence(shards: Shards, layout: Layout) -> tuple[float, float]:
    """The mean r² of distant columns, and how many neighbours carry much the same as a column."""
    positions = shards.sample(max(2, min(16, 2**20 // layout.n)) * _RUN, _RUN)
    block = read_block(shards, positions)
    columns = aligned((len(positions), padded(layout.n)))
    used = np.flatnonzero(unit_columns(block, positions, layout, columns).fate == USED)
    squares = np.square(columns[used] @ columns[used].T)
    near = (used // _RUN)[:, None] == used // _RUN
    if near.all():
        return 1 / layout.freedom, 1
    distant = max(float(squares[~near].mean()), 1 / layout.freedom)
    copies = np.count_nonzero(squares[near] > max(0.4, 12 / layout.n)) / len(used)
    return float(f"{distant:.2g}"), max(1, round(copies, 1))  # so that rounding cannot matter


def _cheapest(layout: Layout, p: int, size: int, distant: float, copies: float) -> Plan:
    """Costs are nanoseconds a replicate; only their ratios matter."""
    n, costs = padded(layout.n), {}
    # What the picks leave of such columns varies widely, so a residual's correlations mislead.
    partial = distant - 1 / layout.freedom > _COLLINEAR
    if fits_in_memory(layout, p):
        # This search is exactly forward selection, which is worth a tenth of a millisecond more.
        costs[0] = size * p * (0.017 * n + 0.3) - 1e5
    for pool in _POOLS:
        if pool == _POOLS[0] or (pool < p and 4 * n * pool <= RESIDENT_BYTES // 4):
            rounds = _rounds(layout.freedom, p, size, pool, distant, copies)
            speed = 0.055 if 4 * n * pool < 2**20 else 0.14
            steps = size * (rounds + 1) / 2
            dense = (rounds - 1) * (0.03 * n * p * (1 + partial * size / 2) + 2e4)
            costs[pool] = (
                0.5 * p + steps * speed * n * pool + rounds * pool * (60 + 0.15 * n) + dense
            )
    return Plan(min(costs, key=costs.__getitem__), math.sqrt(distant), partial)


def _rounds(freedom: int, p: int, size: int, pool: int, distant: float, copies: float) -> int:
    """How many pools a typical replicate will need."""

    def correlation(rank: float, step: int) -> float:
        z = NormalDist().inv_cdf(min(rank / p, 0.99) / 2)
        return math.sqrt(1 - math.exp(-z * z / max(freedom - step, 1)))

    rounds, first, share = 1, 0, 1.0
    for step in range(size):
        best = correlation((step - first + 0.5) * copies, step)
        cut = correlation(pool, first)
        if step > first and lead(best, cut, share, math.sqrt(distant), step - first) < _COMFORT:
            rounds, first, share = rounds + 1, step, 1.0
            best = correlation(0.5 * copies, step)
        share *= 1 - best**2
    return rounds
