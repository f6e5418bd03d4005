"""One step of forward selection, in float64, whichever way its columns were nominated.

Ties within `TIE` go to the lower column, so no order of summation can change a path.
"""

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.inlining import dot, inlined
from dspur.kernels.simd import LANES, cast, fma, helper, load, splat, store

PICKS = 2  # remembered at each step: the column taken, and a runner-up for the swaps
TIE = 1e-5  # relative; columns are float32, so equal gains agree to about 1e-7
SPENT = 1e-7  # a column with less of its length² left lies in the span of the chosen ones
EXACT = 1e-12  # a residual sum of squares below this is zero
NOTHING = 1e-15  # a gain that is not worth a step
_MOSTLY_EXPLAINED = 0.1  # of a length²


def no_picks(count: int, size: int) -> Array:
    """Room for the picks of `count` replicates."""
    return np.full((count, size, PICKS), -1, np.int32)


@inlined
def remaining_length(columns: Array, column: int, step: int, basis: Array) -> float:
    """The length² that the first `step` rows of `basis` leave of a column."""
    n = columns.shape[1]
    length = dot(columns, column * n, columns, column * n, n)
    for earlier in range(step):
        overlap = dot(columns, column * n, basis, earlier * n, n)
        length -= overlap * overlap
    return length


@helper
def choose(nominees: Array, gains: Array, count: int, picks: Array) -> float:
    """Write the nominees with the best gains to `picks`; returns the gain of the first."""
    best = 0.0
    for pick in range(PICKS):
        top, winner = 0.0, -1
        for k in range(count):
            top = max(top, gains[k])
        if top <= NOTHING:
            break
        for k in range(count):
            if gains[k] >= top * (1 - TIE) and (winner < 0 or nominees[k] < nominees[winner]):
                winner = k
        picks[pick] = nominees[winner]
        gains[winner] = 0.0
        best = max(best, top)
    return best


@inlined
def _subtract(rows: Array, row: int, other: int, factor: float) -> None:
    n, minus = rows.shape[1], splat(-factor)
    for k in range(0, n, LANES):
        store(rows, row * n + k, fma(minus, load(rows, other * n + k), load(rows, row * n + k)))


@inlined
def take(
    columns: Array, column: int, step: int, basis: Array, residual: Array, direction: Array
) -> float:
    """Add a column to the basis and take it out of the residual; returns its coefficient."""
    n = columns.shape[1]
    for k in range(0, n, LANES):
        store(basis, step * n + k, cast(load(columns, column * n + k), basis))
    for earlier in range(step):
        _subtract(basis, step, earlier, dot(columns, column * n, basis, earlier * n, n))
    length = dot(basis, step * n, basis, step * n, n)
    if length < _MOSTLY_EXPLAINED:  # rounding has left some of the earlier directions in it
        for earlier in range(step):
            _subtract(basis, step, earlier, dot(basis, step * n, basis, earlier * n, n))
        length = dot(basis, step * n, basis, step * n, n)
    scale = 1 / np.sqrt(length)
    along = dot(basis, step * n, residual, 0, n) * scale
    for k in range(0, n, LANES):
        x = load(basis, step * n + k) * splat(scale)
        store(basis, step * n + k, x)
        store(direction, k, cast(x, direction))
        store(residual, k, fma(splat(-along), x, load(residual, k)))
    return along
