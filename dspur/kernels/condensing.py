"""Stand-ins for tall columns: vectors of a few dozen numbers that have the same products.

Forward selection reads a pool once for every step, which is slow when the pool outgrows the cache.
Its Gram matrix takes one reading, and the rows of that matrix's Cholesky factor serve as well as
the columns. They are good to about 1e-7, so they only choose: fits come from the real columns.
"""

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.gram import fill_gram
from dspur.kernels.simd import (
    aligned,
    helper,
    kernel,
    padded,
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
    short = aligned((len(rows) + 1, width))
    targets = aligned((len(responses), width), np.float64)
    run = aligned((width, _RUN))
    gram = aligned((width, width), np.float64)
    _condense(columns, rows, starts, responses, short, targets, run, gram)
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
    for r in range(len(responses)):
        first, y = starts[r], starts[r + 1] - starts[r]
        fill_gram(columns, rows[first : first + y], responses[r], run, gram)
        _cholesky(gram, y + 1)
        for j in range(y + 1):
            targets[r, j] = gram[y, j]
            for i in range(j, y):
                short[first + i, j] = gram[i, j]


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
