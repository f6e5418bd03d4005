"""Improve forward selection at every size by swapping one column for another.

The candidates are those that forward selection took or nearly took. All of it works on their
float64 Gram matrix, bordered by the response and swept on the current subset. Row `y` of such a
table is the response's, and the rows before it are the candidates'.
"""

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.gram import fill_gram
from dspur.kernels.inlining import inlined
from dspur.kernels.simd import (
    LANES,
    above,
    aligned,
    broadcast,
    fma,
    helper,
    kernel,
    load,
    lowest_bit,
    padded,
    splat,
    store,
)
from dspur.kernels.steps import EXACT, SPENT, TIE

_RUN = 176  # samples of every candidate that stay in the first cache together


def refine(columns: Array, responses: Array, picks: Array, supports: Array | None = None) -> Array:
    """Each replicate's residual sum of squares at every size, after swaps.

    `supports` (replicates × sizes × size, −1 when empty) is filled with their subsets.
    """
    count, size, each = picks.shape
    width = padded(size * each + 1)
    squares = np.empty((count, size))
    _refine(
        columns,
        responses,
        picks,
        np.empty((0, size, size), np.int32) if supports is None else supports,
        squares,
        run=aligned((width, _RUN), np.float64),
        tables=aligned((2, width, width), np.float64),
        inside=np.empty(width, np.bool_),
        candidates=np.empty(width, np.int64),
        spare=aligned((width,), np.float64),
    )
    return squares


@kernel
def _refine(
    columns: Array,
    responses: Array,
    picks: Array,
    supports: Array,
    squares: Array,
    run: Array,
    tables: Array,
    inside: Array,
    candidates: Array,
    spare: Array,
) -> None:
    """`plain` is swept on forward selection's subset, and `swapped` on the one in `inside`."""
    size = picks.shape[1]
    plain, swapped = tables[0], tables[1]
    for r in range(len(picks)):
        y, taken = _list_candidates(picks[r], candidates)
        fill_gram(columns, candidates[:y], responses[r], run, plain)
        for j in range(len(inside)):
            inside[j] = False
        least = plain[y, y] if plain[y, y] > 0 else 1.0  # an empty replicate fits nothing
        for step in range(size):
            if step < taken:
                _sweep(plain, step, y, entering=True)
                # Start from forward selection, or from the last size's swaps if they lead.
                added = -1
                if step:
                    _, added = _best_move(swapped, -1, y, plain[y, y] * (1 - TIE), spare)
                if added >= 0:
                    _sweep(swapped, added, y, entering=True)
                    inside[added] = True
                else:
                    for at in range(0, (y + 1) * len(plain), LANES):
                        store(swapped, at, load(plain, at))
                    for j in range(y):
                        inside[j] = j <= step
                _swap(swapped, inside, y, 4 * size, spare)
                least = max(swapped[y, y], 0.0)
            squares[r, step] = least
            if r < len(supports):
                place = 0
                for j in range(y):
                    if inside[j]:
                        supports[r, step, place] = candidates[j]
                        place += 1


@helper
def _list_candidates(picks: Array, candidates: Array) -> tuple[int, int]:
    """The distinct picks, those that were taken first; returns their count, and that of those."""
    count = taken = 0
    for pick in range(picks.shape[1]):
        for step in range(len(picks)):
            column = picks[step, pick]
            new = column >= 0
            for j in range(count):
                new &= candidates[j] != column
            if new:
                candidates[count] = column
                count += 1
        if pick == 0:
            taken = count
    return count, taken


@inlined
def _swap(table: Array, inside: Array, y: int, most: int, spare: Array) -> None:
    """Make the best swap while there is a good one; `most` ends any round trip due to rounding.

    Leaves in `spare` the remaining length² of each candidate that is not inside.
    """
    for _ in range(most):
        for j in range(len(spare)):
            spare[j] = -np.inf if (j >= y) | inside[j] else table[j, j]
        bar = table[y, y] * (1 - TIE)
        out = added = -1
        for i in range(y if bar > EXACT else 0):
            if inside[i]:
                bar, found = _best_move(table, i, y, bar, spare)
                if found >= 0:
                    out, added = i, found
        if out < 0:
            break
        _sweep(table, out, y, entering=False)
        _sweep(table, added, y, entering=True)
        inside[out], inside[added] = False, True


@helper
def _sweep(table: Array, k: int, y: int, entering: bool) -> None:
    """Move candidate `k` into the subset, or out of it."""
    width, pivot = len(table), 1 / table[k, k]
    sign = pivot if entering else -pivot
    for low in range(0, y + 1, LANES):
        row = load(table, k * width + low)
        minus = row * splat(-pivot)
        for i in range(y + 1):
            if i != k:
                at = i * width + low
                store(table, at, fma(minus, broadcast(table, k * width + i), load(table, at)))
    for low in range(0, y + 1, LANES):
        store(table, k * width + low, load(table, k * width + low) * splat(sign))
    for i in range(y + 1):
        table[i, k] = table[k, i]
    table[k, k] = -pivot


@inlined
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
