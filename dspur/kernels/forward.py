"""Forward selection for many replicates, each over its own pool of columns or over all of them.

Float32 scores only nominate. Every column that could be among the best is rescored in float64.
"""

from typing import Any

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.inlining import dot
from dspur.kernels.registers import products_8x2
from dspur.kernels.simd import (
    LANES,
    above,
    aligned,
    cast,
    fma,
    helper,
    kernel,
    larger,
    load,
    lowest_bit,
    magnitude,
    padded,
    prefetch,
    splat,
    store,
    total,
)
from dspur.kernels.steps import EXACT, NOTHING, SPENT, TIE, choose, remaining_length, take
from dspur.kernels.steps import PICKS as PICKS

_SLACK = 2e-6  # bounds the float32 error of a score or of a remaining length²
_GANG = 2 * LANES


def forward_all(columns: Array, n: int, responses: Array, picks: Array) -> None:
    """Fill `picks` (replicates × size × PICKS, −1 when empty) from all the rows of `columns`.

    Here and below `columns` has a unit column of `n` samples in each row, and zeros pad both its
    axes, and the rows of `responses`, to a multiple of `LANES`.
    """
    count, width = columns.shape
    # Replicates go in gangs that share each pass over the columns; a large design needs more.
    gangs = min(1 if columns.nbytes < 2**23 else 4, -(-len(picks) // _GANG), 2**19 // count + 1)
    together = gangs * _GANG
    state = aligned((gangs, count, 2, _GANG))
    basis = aligned((min(together, len(picks)), picks.shape[1], width), np.float64)
    nominees = np.empty((together, count), np.int32)
    gains = np.empty(count)
    for start in range(0, len(picks), together):
        _search_all(
            columns,
            n,
            residuals=responses[start : start + together].copy(),
            picks=picks[start : start + together],
            state=state,
            basis=basis,
            directions=aligned((gangs, width, _GANG)),
            lanes=aligned((3, together)),
            nominees=nominees,
            found=np.zeros(together, np.int64),
            gains=gains,
            scratch=aligned((width + 8 * _GANG,)),
        )


def forward_pools(
    columns: Array, pools: Array, responses: Array, picks: Array, cuts: Array, drift: float
) -> Array:
    """Extend each row of `picks` from its pool (sorted rows of `columns`, −1 when empty).

    A pool holds the columns whose correlation with the residual, after the earlier picks, was above
    its cut. A replicate stops once its `lead` is gone; returns which ones did.
    """
    n = columns.shape[1]
    width = padded(pools.shape[1])
    pools = np.pad(pools, ((0, 0), (width - pools.shape[1], 0)), constant_values=-1)
    stale = np.zeros(len(pools), bool)
    _search_pools(
        columns,
        pools,
        responses.copy(),
        picks,
        cuts,
        drift,
        stale,
        state=aligned((3, width)),
        nominees=np.empty(width, np.int32),
        gains=np.empty(width),
        basis=aligned((picks.shape[1], n), np.float64),
        direction=aligned((n,)),
    )
    return stale


def lead(best: float, cut: float, share: float, drift: float, steps: int) -> float:
    """Whether a pool can still be trusted to hold the best column: yes, while this is positive.

    The pool was drawn `steps` steps ago, which left `share` of the residual. A column that now
    correlates `best` then correlated about best·√share, give or take `drift`·√(1 − share). The
    lead is how far that clears the cut, in those units, less a margin that is widest at first,
    when a miss costs most.
    """
    spread = drift * np.sqrt(max(1 - share, 1e-12))
    return (best * np.sqrt(share) - cut) / spread - (0.9 + 1.3 / steps)


_lead = helper(lead)


@helper
def _advance(step: int, along: Any, product: Any, state: Array, at: int, apart: int) -> Any:
    """Update a vector of scores, and of remaining lengths², for the direction just taken.

    Returns the most that each score² can be and the least that each length² can be.
    """
    score, left, slack = product, splat(np.float32(1)), splat(np.float32(_SLACK))
    if step:
        score = load(state, at) - along * product
        left = load(state, at + apart) - product * product
    store(state, at, score)
    store(state, at + apart, left)
    score = magnitude(score) + slack
    return score * score, larger(left - slack, splat(np.float32(SPENT)))


@helper
def _least_gain(score: float, left: float) -> float:
    """The least that a column's gain can be, less room for ties."""
    return max(abs(score) - _SLACK, 0.0) ** 2 / (abs(left) + _SLACK) * (1 - 2 * TIE)


@helper
def _may_reach(score: float, left: float, bar: float) -> bool:
    return (abs(score) + _SLACK) ** 2 > bar * (left - _SLACK)


@helper
def _rescore(
    columns: Array,
    nominees: Array,
    count: int,
    step: int,
    basis: Array,
    residual: Array,
    gains: Array,
    picks: Array,
) -> float:
    """Write the best of the nominees to `picks`; returns the gain of the first."""
    n = columns.shape[1]
    for k in range(count):
        length = remaining_length(columns, nominees[k], step, basis)
        product = dot(columns, nominees[k] * n, residual, 0, n)
        gains[k] = product * product / length if length > SPENT else 0.0
    return choose(nominees, gains, count, picks[step])


@kernel
def _search_all(
    columns: Array,
    n: int,
    residuals: Array,
    picks: Array,
    state: Array,
    basis: Array,
    directions: Array,
    lanes: Array,
    nominees: Array,
    found: Array,
    gains: Array,
    scratch: Array,
) -> None:
    """Each vector lane is a replicate here, and its bar rises as better columns go by."""
    count, width = columns.shape
    along, first, bar = lanes[0], lanes[1], lanes[2]
    for r in range(len(picks)):
        for i in range(n):
            directions[r // _GANG, i, r % _GANG] = residuals[r, i]
    for step in range(picks.shape[1]):
        for r in range(len(bar)):
            found[r], first[r], bar[r] = 0, NOTHING, np.inf
            alive = r < len(picks) and (step == 0 or picks[r, step - 1, 0] >= 0)
            if alive and dot(residuals, r * width, residuals, r * width, width) > EXACT:
                bar[r] = NOTHING
        for low in range(0, count, 8):
            for gang in range(len(state)):
                where = n, gang * width * _GANG, _GANG, LANES
                products_8x2(columns, low, directions, where, scratch)
                for k in range(16):
                    j, lane = low + (k >> 1), (k & 1) * LANES
                    at, lead = (gang * count + j) * 2 * _GANG + lane, gang * _GANG + lane
                    prefetch(state, at + 16 * _GANG)
                    prefetch(state, at + 17 * _GANG)
                    product = load(scratch, k * LANES)
                    most, left = _advance(step, load(along, lead), product, state, at, _GANG)
                    hits = above(most, load(bar, lead) * left)
                    while hits:
                        hit = lowest_bit(hits)
                        hits &= hits - 1
                        r, place = lead + hit, lane + hit
                        gain = _least_gain(state[gang, j, 0, place], state[gang, j, 1, place])
                        nominees[r, found[r]] = j
                        found[r] += 1
                        bar[r], first[r] = max(bar[r], min(first[r], gain)), max(first[r], gain)
        for r in range(len(picks)):
            gang, place, kept = r // _GANG, r % _GANG, 0
            for k in range(found[r]):
                j = nominees[r, k]
                if _may_reach(state[gang, j, 0, place], state[gang, j, 1, place], bar[r]):
                    nominees[r, kept] = j
                    kept += 1
            _rescore(columns, nominees[r], kept, step, basis[r], residuals[r], gains, picks[r])
            if picks[r, step, 0] >= 0:
                along[r] = take(columns, picks[r, step, 0], step, basis[r], residuals[r], scratch)
                for i in range(n):
                    directions[gang, i, place] = scratch[i]


@kernel
def _search_pools(
    columns: Array,
    pools: Array,
    residuals: Array,
    picks: Array,
    cuts: Array,
    drift: float,
    stale: Array,
    state: Array,
    nominees: Array,
    gains: Array,
    basis: Array,
    direction: Array,
) -> None:
    """Each vector lane is a column here."""
    n, width, products = columns.shape[1], pools.shape[1], state[2]
    for r in range(len(pools)):
        pool, residual, along, drawn, first_step = pools[r], residuals[r], 0.0, 0.0, 0
        for k in range(0, n, LANES):
            store(direction, k, cast(load(residual, k), direction))
        for step in range(picks.shape[1]):
            squares = dot(residual, 0, residual, 0, n)
            if squares < EXACT:
                break
            _products(columns, pool, direction, products)
            first = bar = NOTHING
            found, taken = 0, splat(np.float32(along))
            for j in range(0, width, LANES):
                most, left = _advance(step, taken, load(products, j), state, j, width)
                hits = above(most, splat(np.float32(bar)) * left)
                while hits:
                    at = j + lowest_bit(hits)
                    hits &= hits - 1
                    gain = _least_gain(state[0, at], state[1, at])
                    nominees[found] = at
                    found += 1
                    bar, first = max(bar, min(first, gain)), max(first, gain)
            if picks[r, step, 0] < 0:
                kept = 0
                for k in range(found):
                    at = nominees[k]
                    if pool[at] >= 0 and _may_reach(state[0, at], state[1, at], bar):
                        nominees[kept] = pool[at]
                        kept += 1
                gain = _rescore(columns, nominees, kept, step, basis, residual, gains, picks[r])
                if drawn == 0:
                    drawn, first_step = squares, step
                elif cuts[r] > 0:
                    best = np.sqrt(gain / squares)
                    if _lead(best, cuts[r], squares / drawn, drift, step - first_step) < 0:
                        stale[r] = True
                        for pick in range(PICKS):
                            picks[r, step, pick] = -1
                if picks[r, step, 0] < 0:
                    break
            along = take(columns, picks[r, step, 0], step, basis, residual, direction)


@helper
def _products(columns: Array, pool: Array, direction: Array, products: Array) -> None:
    """Each pooled column's product with `direction`, four columns to a sweep."""
    n, zero = columns.shape[1], splat(np.float32(0))
    for j in range(0, len(pool), 4):
        p, q, r, s = pool[j], pool[j + 1], pool[j + 2], pool[j + 3]
        a = b = c = d = zero
        if s >= 0:  # empty places come first
            for k in range(0, n, LANES):
                x = load(direction, k)
                a = fma(x, load(columns, max(p, 0) * n + k), a)
                b = fma(x, load(columns, max(q, 0) * n + k), b)
                c = fma(x, load(columns, max(r, 0) * n + k), c)
                d = fma(x, load(columns, s * n + k), d)
        products[j], products[j + 1] = total(a) * (p >= 0), total(b) * (q >= 0)
        products[j + 2], products[j + 3] = total(c) * (r >= 0), total(d)
