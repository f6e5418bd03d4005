"""The Gram matrix of a few columns and a response."""

from dspur.kernels.blocks import Array
from dspur.kernels.simd import LANES, cast, fma, helper, load, prefetch, splat, store, total


@helper
def fill_gram(columns: Array, rows: Array, response: Array, run: Array, gram: Array) -> None:
    """Fill `gram` with the products of `columns[rows]` and, after them, the response; else zero.

    `run` is scratch for as many samples as are summed in its type before the sums move to `gram`.
    Both need an even number of rows.
    """
    n, y, length = columns.shape[1], len(rows), run.shape[1]
    zero = cast(splat(0.0), run)
    for at in range(0, gram.size, LANES):
        store(gram, at, splat(0.0))
    if y % 2 == 0:  # rows go two by two
        for k in range(0, length, LANES):
            store(run, (y + 1) * length + k, zero)
    for low in range(0, n, length):
        count = min(length, n - low)
        for i in range(y):
            for k in range(0, count, LANES):
                at = rows[i] * n + low + k
                prefetch(columns, at + length)
                store(run, i * length + k, cast(load(columns, at), run))
        for k in range(0, count, LANES):
            store(run, y * length + k, cast(load(response, low + k), run))
        for i in range(0, y + 1, 2):
            for j in range(0, i + 1, 2):
                a = b = c = d = zero
                for k in range(0, count, LANES):
                    p, q = load(run, i * length + k), load(run, (i + 1) * length + k)
                    s, t = load(run, j * length + k), load(run, (j + 1) * length + k)
                    a, b, c, d = fma(p, s, a), fma(p, t, b), fma(q, s, c), fma(q, t, d)
                gram[i, j] += total(a)
                gram[i, j + 1] += total(b)
                gram[i + 1, j] += total(c)
                gram[i + 1, j + 1] += total(d)
    for i in range(y + 1):
        for j in range(i):
            gram[j, i] = gram[i, j]
