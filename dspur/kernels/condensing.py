"""Stand-ins for tall columns: vectors of a few dozen numbers that have the same products.

Forward selection reads a pool once for every step, which is slow when the pool outgrows the cache.
Its Gram matrix takes one reading, and the rows of that matrix's Cholesky factor serve as well as
the columns. They are good to about 1e-7, so they only choose: fits come from the real columns.
"""

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.simd import (
    LANES,
    aligned,
    cast,
    fma,
    helper,
    kernel,
    load,
    padded,
    prefetch,
    splat,
    store,
    total,
)

_RUN = 512  # samples summed in float32 before the sums move to float64
_FLAT = 1e-6  # less of a length² than this is rounding


def worthwhile(n: int, pool: int) -> bool:
    return n >= 4096 and pool <= 64


def condense(columns: Array, rows: Array, starts: Array, responses: Array) -> tuple[Array, Array]:
    """Stand-ins for `columns[rows]` and for `responses`.

    Response r goes with `rows[starts[r]:starts[r + 1]]`; products hold within each such set.
    """
    width = padded(int(np.diff(starts).max()) + 2)
    short, targets = aligned((len(rows) + 1, width)), aligned((len(responses), width), np.float64)
    scratch = aligned((width, _RUN)), aligned((width, width), np.float64)
    _condense(columns, rows, starts, responses, short, targets, *scratch)
    return short, targets


@kernel
def _condense(
    columns: Array,
    rows: Array,
    starts: Array,
    responses: Array,
    short: Array,
    targets: Array,
    run: Array,
    gram: Array,
) -> None:
    n = columns.shape[1]
    for r in range(len(responses)):
        first, y = starts[r], starts[r + 1] - starts[r]
        for at in range(0, gram.size, LANES):
            store(gram, at, splat(0.0))
        for low in range(0, n, _RUN):
            count = min(_RUN, n - low)
            for i in range(y):
                for k in range(0, count, LANES):
                    at = rows[first + i] * n + low + k
                    prefetch(columns, at + _RUN)
                    store(run, i * _RUN + k, load(columns, at))
            for k in range(0, count, LANES):
                store(run, y * _RUN + k, cast(load(responses, r * n + low + k), run))
            _add_products(run, y + 1, count, gram)
        _cholesky(gram, y + 1)
        for j in range(y + 1):
            targets[r, j] = gram[y, j]
            for i in range(j, y):
                short[first + i, j] = gram[i, j]


@helper
def _add_products(run: Array, rows: int, count: int, gram: Array) -> None:
    """To the lower triangle, two rows by two at a time."""
    for i in range(0, rows, 2):
        for j in range(0, i + 1, 2):
            a = b = c = d = splat(np.float32(0))
            for k in range(0, count, LANES):
                p, q = load(run, i * _RUN + k), load(run, (i + 1) * _RUN + k)
                s, t = load(run, j * _RUN + k), load(run, (j + 1) * _RUN + k)
                a, b, c, d = fma(p, s, a), fma(p, t, b), fma(q, s, c), fma(q, t, d)
            gram[i, j] += total(a)
            gram[i, j + 1] += total(b)
            gram[i + 1, j] += total(c)
            gram[i + 1, j + 1] += total(d)


@helper
def _cholesky(gram: Array, rows: int) -> None:
    """In place, in the lower triangle. A row that the earlier ones explain adds no direction."""
    for i in range(rows):
        for j in range(i + 1):
            left = gram[i, j]
            for k in range(j):
                left -= gram[i, k] * gram[j, k]
            if j < i:
                gram[i, j] = left / gram[j, j] if gram[j, j] else 0.0
            else:
                gram[i, i] = np.sqrt(left) if left > _FLAT else 0.0
