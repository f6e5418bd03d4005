"""The scan and the subset search against plain NumPy: speed, quality and Monte Carlo error."""

import sys
from itertools import starmap

from baselines import SCAN_COLUMNS, dense_forward, dense_scan, permutations
from common import (
    drawn_replicates,
    factor_design,
    fastest,
    linked_genotypes,
    np,
    real_design,
    seconds,
    table,
)

import dspur

rng = np.random.default_rng(0)


def null(X, y, **options):
    options = {"method": "permutation", "rng": 1, "scheduler": "synchronous"} | options
    return dspur.null_distribution(X, y, **options)


def shape(X):
    return "{:,} × {:,}".format(*X.shape)


def scan():
    """Size 1. Both sides get the same array and the same number of replicates."""
    kinds = [(dtype, order) for dtype in ("int8", "float32", "float64") for order in "CF"]

    def row(n, p, resamples):
        counts = rng.integers(0, 3, (n, p), np.int8)
        y = rng.standard_normal(n)
        # The baseline works through a block of columns at a time, so its time is linear in them.
        blocks = min(p // SCAN_COLUMNS, 2**36 // (SCAN_COLUMNS * n * resamples))
        part = SCAN_COLUMNS * max(1, blocks)
        ratios = []
        for dtype, order in kinds:
            X = counts.astype(dtype, order=order)
            ours, result = fastest(null, X, y, n_resamples=resamples)
            replicates = permutations(y, len(result.samples["permutation"]), rng)
            theirs = fastest(dense_scan, X[:, :part], replicates, repeats=2)[0] * p / part
            ratios.append(f"{theirs / ours:.1f}×")
        return shape(counts), f"{len(replicates):,}", *ratios

    workloads = [
        (400, 200_000, 1000),
        (1000, 100_000, 1000),
        (2500, 50_000, 1000),
        (1100, 50_000, 4000),
        (400, 100_000, 10_000),
        (2500, 30_000, 10_000),
        (20_000, 10_000, 10_000),
    ]
    table(["design", "replicates", *map(" ".join, kinds)], starmap(row, workloads))


def methods():
    """What the other nulls cost."""
    others = "wild", "auto", "multiplier"

    def row(n, p, size):
        X = rng.standard_normal((n, p), np.float32)
        y = rng.standard_normal(n)
        times = {
            method: fastest(null, X, y, method=method, max_size=size, n_resamples=1000, repeats=5)[
                0
            ]
            for method in ("permutation", *others)
        }
        relative = [f"{times[method] / times['permutation']:.2f}" for method in others]
        speed = ""
        if size == 1:
            dense = fastest(dense_scan, X, permutations(y, 1000, rng))[0]
            speed = f"{dense / times['multiplier']:.1f}×"
        return shape(X), size, seconds(times["permutation"]), *relative, speed

    header = ["design", "size", "permutation", *(f"{method} ÷ that" for method in others)]
    workloads = [(400, 100_000, 1), (2500, 30_000, 1), (400, 5000, 10), (71, 4088, 10)]
    table([*header, "multiplier against dense_scan"], starmap(row, workloads))


def _subsets_table(designs):
    """The gap is dspur's mean R less forward selection's, on the same replicates."""

    def row(kind, X, size):
        y = rng.standard_normal(len(X))
        small = X.size < 1e7
        ours, result = fastest(
            null, X, y, max_size=size, n_resamples=1000, repeats=5 if small else 2
        )
        fits = result.samples["permutation"]
        replicates = drawn_replicates(X, y, len(fits), method="permutation", rng=1)
        replicates = replicates.astype(np.float32, order="C")
        theirs, forward = fastest(dense_forward, X, replicates, size, repeats=3 if small else 1)
        gaps = (fits - forward).mean(axis=0) / forward.std(axis=0)
        times = seconds(ours), seconds(theirs), f"{theirs / ours:.1f}×"
        return f"{kind}, {shape(X)}", size, *times, f"{gaps[-1]:+.2f}", f"{gaps.min():+.2f}"

    header = ["design", "size", "dspur", "dense_forward", "ratio"]
    table([*header, "gap (null sd)", "least gap at any size"], starmap(row, designs))


def subsets():
    """Sizes above 1, on many samples with columns that are independent unless they are near."""

    def designs():
        for n, p in [(400, 5000), (500, 100_000), (2500, 30_000)]:
            yield "Gaussian", rng.standard_normal((n, p), np.float32), 10
        for n, p in [(500, 100_000), (2500, 30_000)]:
            yield "linked", linked_genotypes(rng, n, p), 10

    _subsets_table(designs())


def expression():
    """Sizes above 1, on few samples or on columns that share factors."""

    def designs():
        for name in ("nki295", "leukaemia"):
            if (X := real_design(name)) is not None:
                yield name, X, 10
        yield "factors", factor_design(rng, 400, 20_000), 10
        yield "Gaussian", rng.standard_normal((71, 4088), np.float32), 20
        yield "Gaussian", rng.standard_normal((97, 210_000), np.float32), 10

    _subsets_table(designs())


def precision():
    """The spread of the 95% threshold over 400 seeds, over that of independent draws."""
    nulls = "permutation", "wild", "multiplier"

    def spread(X, y, method):
        runs = [null(X, y, method=method, rng=seed).samples[method][:, 0] for seed in range(400)]
        # Replicates from different seeds are independent.
        mixed = rng.choice(np.ravel(runs), (4000, len(runs[0])))
        return np.quantile(runs, 0.95, axis=1).std() / np.quantile(mixed, 0.95, axis=1).std()

    def rows():
        p = 300
        for n in (41, 330, 2570):  # where families are largest against n
            designs = {
                "independent": rng.standard_normal((n, p)),
                "linked": linked_genotypes(rng, n, p),
                "factors": factor_design(rng, n, p) + 2 * rng.standard_normal((n, 1)),
            }
            for kind, X in designs.items():
                y = rng.standard_normal(n)
                yield f"{kind}, {shape(X)}", *(f"{spread(X, y, method):.2f}" for method in nulls)

    table(["design", *nulls], rows())


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scan", "methods", "subsets", "expression", "precision"]:
        globals()[name]()
