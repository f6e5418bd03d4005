"""The scan and the subset search against plain NumPy: speed, quality and Monte Carlo error."""

import sys

from common import baselines, factor_design, fastest, linked_genotypes, np, seconds, table

import dspur

rng, plain = np.random.default_rng(0), baselines()


def null(X, y, **options):
    options = {"method": "permutation", "rng": 1, "scheduler": "synchronous"} | options
    return dspur.null_distribution(X, y, **options)


def scan():
    """Size 1. Both sides get the same array and the same number of replicates."""

    def rows():
        for n, p, resamples in [
            (400, 200_000, 1000), (1000, 100_000, 1000), (2500, 50_000, 1000), (1100, 50_000, 4000),
            (400, 100_000, 10_000), (2500, 30_000, 10_000), (20_000, 10_000, 10_000),
        ]:  # fmt: skip
            counts, y, ratios = rng.integers(0, 3, (n, p), np.int8), rng.standard_normal(n), []
            for dtype in (np.int8, np.float32, np.float64):
                for order in "CF":
                    X = counts.astype(dtype, order=order)
                    ours, result = fastest(null, X, y, n_resamples=resamples)
                    replicates = plain.permutations(y, len(result.samples["permutation"]), rng)
                    # The baseline works through 2,048 columns at a time, so its time is linear.
                    part = 2048 * max(1, min(p // 2048, 2**31 // (2048 * n * resamples // 32)))
                    theirs = (
                        fastest(plain.dense_scan, X[:, :part], replicates, repeats=2)[0] * p / part
                    )
                    ratios.append(f"{theirs / ours:.1f}×")
            yield f"{n:,} × {p:,}", f"{len(replicates):,}", *ratios

    kinds = [f"{dtype} {order}" for dtype in ("int8", "float32", "float64") for order in "CF"]
    table(["design", "replicates", *kinds], rows())


def methods():
    """What the other nulls cost."""

    def rows():
        for n, p, size in [(400, 100_000, 1), (2500, 30_000, 1), (400, 5000, 10), (71, 4088, 10)]:
            X, y = rng.standard_normal((n, p), np.float32), rng.standard_normal(n)
            names = ("permutation", "wild", "auto", "multiplier")
            times = {
                m: fastest(null, X, y, method=m, max_size=size, n_resamples=1000, repeats=5)[0]
                for m in names
            }
            dense = (
                fastest(plain.dense_scan, X, plain.permutations(y, 1000, rng))[0]
                if size == 1
                else None
            )
            relative = [f"{times[name] / times['permutation']:.2f}" for name in names[1:]]
            yield (
                f"{n:,} × {p:,}",
                size,
                seconds(times["permutation"]),
                *relative,
                f"{dense / times['multiplier']:.1f}×" if dense else "",
            )

    table(
        [
            "design",
            "size",
            "permutation",
            "wild ÷ that",
            "auto ÷ that",
            "multiplier ÷ that",
            "multiplier against dense_scan",
        ],
        rows(),
    )


def subsets():
    """Sizes above 1. The gap is dspur's mean R less forward selection's, on the same replicates."""
    from dspur.study.study import prepare

    def gaussian(n, p):
        return rng.standard_normal((n, p), np.float32)

    def rows():
        for kind, X, size in (
            (kind, make(n, p), size)
            for kind, make, n, p, size in [
                ("Gaussian", gaussian, 400, 5000, 10),
                ("Gaussian", gaussian, 500, 100_000, 10),
                ("Gaussian", gaussian, 2500, 30_000, 10),
                ("Gaussian", gaussian, 71, 4088, 20),
                ("linked", lambda n, p: linked_genotypes(rng, n, p), 500, 100_000, 10),
                ("linked", lambda n, p: linked_genotypes(rng, n, p), 2500, 30_000, 10),
                ("factors", lambda n, p: factor_design(rng, n, p), 400, 20_000, 10),
            ]
        ):
            y = rng.standard_normal(len(X))
            ours, result = fastest(null, X, y, max_size=size, n_resamples=1000, repeats=2)
            fits = result.samples["permutation"]
            study = prepare(X, y, {"method": "permutation", "rng": 1})
            (case,) = study.traits
            replicates = np.empty((len(fits), len(X)), np.float32)
            replicates[:, case.layout.rows] = study.nulls(case)[0].explicit(
                1 + np.arange(len(fits))
            )
            theirs, forward = fastest(
                plain.dense_forward, X, replicates, size, repeats=1 + (X.size < 1e7)
            )
            gaps = (fits - forward).mean(axis=0) / forward.std(axis=0)
            shape = "{:,} × {:,}".format(*X.shape)
            yield (
                f"{kind}, {shape}",
                size,
                seconds(ours),
                seconds(theirs),
                f"{theirs / ours:.1f}×",
                f"{gaps[-1]:+.2f}",
                f"{gaps.min():+.2f}",
            )

    table(
        [
            "design",
            "size",
            "dspur",
            "dense_forward",
            "ratio",
            "gap (null sd)",
            "least gap at any size",
        ],
        rows(),
    )


def precision():
    """The spread of the 95% threshold over 400 seeds, over that of independent draws."""

    def rows():
        for n in (41, 330, 2570):  # where families are largest against n
            p = 300
            designs = {
                "independent": rng.standard_normal((n, p)),
                "linked": linked_genotypes(rng, n, p),
                "factors": factor_design(rng, n, p) + 2 * rng.standard_normal((n, 1)),
            }
            for kind, X in designs.items():
                y, ratios = rng.standard_normal(n), []
                for method in ("permutation", "wild", "multiplier"):
                    runs = np.array(
                        [
                            null(X, y, method=method, rng=seed).samples[method][:, 0]
                            for seed in range(400)
                        ]
                    )
                    # Replicates from different seeds are independent.
                    mixed = rng.choice(runs.ravel(), (4000, runs.shape[1]))
                    ratios.append(
                        np.quantile(runs, 0.95, axis=1).std()
                        / np.quantile(mixed, 0.95, axis=1).std()
                    )
                yield f"{kind}, {n:,} × {p}", *(f"{ratio:.2f}" for ratio in ratios)

    table(["design", "permutation", "wild", "multiplier"], rows())


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scan", "methods", "subsets", "precision"]:
        globals()[name]()
