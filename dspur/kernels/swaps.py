"""Improve forward selection at every size by swapping one column for another.

The candidates are those that forward selection took or nearly took. All of it works on their
float64 Gram matrix, bordered by the response and swept on the current subset.
"""

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.forward import EXACT, SPENT, TIE, dot
from dspur.kernels.simd import (
    LANES,
    above,
    aligned,
    cast,
    fma,
    helper,
    kernel,
    load,
    lowest_bit,
    padded,
    splat,
    store,
)

_RUN = 176  # samples of every candidate that stay in the first cache together


def refine(columns: Array, responses: Array, picks: Array, supports: Array) -> Array:
    """Each replicate's residual sum of squares at every size, after swaps.

    The first `len(supports)` replicates also get their subsets (sizes × size, −1 when empty).
    """
    count, size, each = picks.shape
    squares, width = np.empty((count, size)), padded(size * each + 1)
    _refine(
        columns,
        responses,
        picks,
        supports,
        squares,
        aligned((size * each + 1, _RUN), np.float64),
        aligned((2, width, width), np.float64),
        np.empty((2, width), np.bool_),
        np.empty(width, np.int64),
        np.empty(width),
    )
    return squares


@helper
def _sweep(table: Array, inside: Array, k: int, y: int) -> None:
    """Move candidate `k` into the subset, or out of it."""
    width, pivot = table.shape[1], 1 / table[k, k]
    sign = -pivot if inside[k] else pivot
    for i in range(y + 1):
        if i != k:
            factor = table[k, i]
            minus = splat(-factor * pivot)
            for j in range(0, y + 1, LANES):
                at = i * width + j
                store(table, at, fma(minus, load(table, k * width + j), load(table, at)))
            table[i, k] = factor * sign
    for j in range(0, y + 1, LANES):
        store(table, k * width + j, load(table, k * width + j) * splat(sign))
    table[k, k], inside[k] = -pivot, not inside[k]


@helper
def _best_move(table: Array, out: int, y: int, bar: float, spare: Array) -> tuple[float, int]:
    """The candidate that, with `out` gone (−1 for none), leaves the least, if under `bar`."""
    weight = -1 / table[out, out] if out >= 0 else 0.0
    out = max(out, 0)
    slope = table[out, y] * weight
    base, best = table[y, y] + slope * table[out, y], -1
    for low in range(0, y, LANES):
        links = load(table, out * table.shape[1] + low)
        scores = fma(links, splat(slope), load(table, y * table.shape[1] + low))
        lengths = fma(links * links, splat(weight), load(spare, low))
        hits = above(scores * scores, splat(base - bar) * lengths) & above(lengths, splat(SPENT))
        while hits:
            j = low + lowest_bit(hits)
            hits &= hits - 1
            link = table[out, j]
            left = base - (table[y, j] + link * slope) ** 2 / (spare[j] + link * link * weight)
            if left < bar:
                bar, best = max(left, 0.0) * (1 - TIE) - EXACT, j
    return bar, best


@kernel
def _refine(
    columns: Array,
    responses: Array,
    picks: Array,
    supports: Array,
    squares: Array,
    wide: Array,
    tables: Array,
    members: Array,
    names: Array,
    spare: Array,
) -> None:
    n, size = columns.shape[1], picks.shape[1]
    plain, swapped, in_plain, inside = tables[0], tables[1], members[0], members[1]
    for r in range(len(picks)):
        y = taken = 0
        for pick in range(picks.shape[2]):
            for step in range(size):
                column, new = picks[r, step, pick], True
                for j in range(y):
                    new &= names[j] != column
                if new and column >= 0:
                    names[y] = column
                    y += 1
                    taken += pick == 0
        for i in range(y + 1):
            in_plain[i] = inside[i] = False
            for j in range(0, plain.shape[1], LANES):
                store(plain, i * plain.shape[1] + j, splat(0.0))
        for low in range(0, n, _RUN):
            count = min(_RUN, n - low)
            for i in range(y):
                for k in range(0, count, LANES):
                    store(wide, i * _RUN + k, cast(load(columns, names[i] * n + low + k), wide))
            for k in range(0, count, LANES):
                store(wide, y * _RUN + k, load(responses, r * n + low + k))
            for i in range(y + 1):
                for j in range(i + 1):
                    plain[i, j] = plain[j, i] = plain[i, j] + dot(
                        wide, i * _RUN, wide, j * _RUN, count
                    )
        least = plain[y, y] if plain[y, y] > 0 else 1.0  # an empty replicate fits nothing
        for step in range(size):
            if step < taken:
                _sweep(plain, in_plain, step, y)
                # Start from forward selection, or from the last size's swaps if they lead.
                added = -1
                if step:
                    _, added = _best_move(swapped, -1, y, plain[y, y] * (1 - TIE), spare)
                if added >= 0:
                    _sweep(swapped, inside, added, y)
                else:
                    for i in range(y + 1):
                        inside[i] = in_plain[i]
                        for j in range(0, y + 1, LANES):
                            at = i * plain.shape[1] + j
                            store(swapped, at, load(plain, at))
                for _ in range(4 * size):  # a bound, in case rounding makes swaps go round
                    for j in range(len(spare)):
                        spare[j] = -np.inf if j >= y or inside[j] else swapped[j, j]
                    bar, out, added = swapped[y, y] * (1 - TIE), -1, -1
                    for i in range(y if bar > EXACT else 0):
                        if inside[i]:
                            bar, found = _best_move(swapped, i, y, bar, spare)
                            if found >= 0:
                                out, added = i, found
                    if out < 0:
                        break
                    _sweep(swapped, inside, out, y)
                    _sweep(swapped, inside, added, y)
                least = max(swapped[y, y], 0.0)
            squares[r, step] = least
            if r < len(supports):
                place = 0
                for j in range(y):
                    if inside[j]:
                        supports[r, step, place] = names[j]
                        place += 1
