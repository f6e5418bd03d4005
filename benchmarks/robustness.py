"""Verdicts of the public functions on studies that break the assumptions, and on clean ones."""

import functools
import sys
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
from calibration import autoregressive, real
from common import SHARED, np, table

import dspur

QUICK = {"n_resamples": 199, "scheduler": "synchronous"}
real = functools.cache(real)


def share(function, runs, *arguments):
    """The % of seeds for which each of the function's answers is true."""
    with ProcessPoolExecutor(2) as pool:
        answers = list(pool.map(functools.partial(function, *arguments), range(runs), chunksize=10))
    return [f"{100 * value:.1f}" for value in np.atleast_1d(np.mean(answers, axis=0))]


def endogenous(errors, columns, rho, weak, seed):
    rng = np.random.default_rng(seed)
    X, error = rng.standard_normal((200, 1000)), rng.standard_normal(200)
    if errors == "skewed":
        error = rng.exponential(size=200) - 1
    if errors == "heteroskedastic":
        error *= np.sqrt((0.25 + X[:, 0] ** 2) / 1.25)
    X[:, 100 : 100 + columns] = (
        rho * error[:, None] + np.sqrt(1 - rho**2) * X[:, 100 : 100 + columns]
    )
    result = dspur.exogeneity_test(
        X, X[:, :5].sum(axis=1) + weak * X[:, 5] + error, rng=seed, scheduler="synchronous"
    )
    return result.verdict == "rejected", result.pvalue <= 0.05


def exogeneity():
    """n = 200, p = 1,000, five coefficients of 1σ. % "rejected" (% with p ≤ 0.05) of 400 runs."""
    truths = {
        "exogenous": (0, 0, 0),
        "a sixth coefficient of 0.35σ": (0, 0, 0.35),
        "50 columns at 0.2": (50, 0.2, 0),
        "5 columns at 0.3": (5, 0.3, 0),
    }
    kinds = ("Gaussian", "skewed", "heteroskedastic")
    rows = (
        (name, *("{} ({})".format(*share(endogenous, 400, kind, *truth)) for kind in kinds))
        for name, truth in truths.items()
    )
    table(["truth", *kinds], rows)


def answers(result):
    return (
        result.verdict == "beats chance",
        result.pvalue <= 0.05,
        any(not c["passed"] and c["decisive"] for c in result.checks),
    )


def clustered(cases, remedy, seed):
    rng, cluster = np.random.default_rng(seed), np.arange(240) % 60
    X = rng.standard_normal((240, 200)) + rng.standard_normal((60, 200))[cluster]
    y = rng.standard_normal(240) + rng.standard_normal(60)[cluster]
    X, y = (X > 3, y > np.quantile(y, 0.9)) if cases else (X, y)
    return answers(
        dspur.discovery_test(X, y, clusters=cluster if remedy else None, rng=seed, **QUICK)
    )


def panel(effect, seed):
    rng, firm = np.random.default_rng(seed), np.arange(300) // 6
    values = autoregressive(rng, 50 * 101, 6, 0.7).reshape(101, 300).T
    values += rng.standard_normal((50, 101))[firm]
    X, y = values[:, 1:], values[:, 0] + effect * values[:, 1]
    return answers(dspur.discovery_test(X, y, strata=firm, clusters=firm, rng=seed, **QUICK))


def matched(effect, seed):
    rng, pair, case = np.random.default_rng(seed), np.arange(100) // 2, np.arange(100) % 2
    X = rng.standard_normal((100, 200)) + rng.standard_normal((50, 200))[pair]
    X[:, 0] += effect * case
    return answers(dspur.discovery_test(X, case, strata=pair, rng=seed, **QUICK))


def blocks(seed):
    values = autoregressive(np.random.default_rng(seed), 51, 1000, 0.7).T
    X, y = values[:, 1:], values[:, 0]
    return answers(dspur.discovery_test(X, y, block_length=40, rng=seed, **QUICK))


def series(rho, effect, options, seed):
    rng = np.random.default_rng(seed)
    X = autoregressive(rng, 100, 200, 0.9).T
    y = np.cumsum(rng.standard_normal(200)) if rho == 1 else autoregressive(rng, 1, 200, rho)[0]
    return answers(dspur.discovery_test(X, y + effect * X[:, 0], rng=seed, **options, **QUICK))


def screened(top, seed):
    X, y = real("riboflavin"), np.random.default_rng(seed).standard_normal(71)
    best = np.argsort(-np.abs(dspur.reference.correlations(X, y)))[:top]
    return answers(dspur.discovery_test(X[:, best], y, rng=seed, **QUICK))


def clean(kind, effect, seed):
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, 0.3, (200, 500)) if kind == "genotypes" else real("riboflavin")
    column = X[:, rng.integers(X.shape[1])]
    return answers(
        dspur.association_scan(
            X,
            effect * column / column.std() + rng.standard_normal(len(X)),
            rng=seed,
            top=1,
            **QUICK,
        )
    )


def troubles():
    cases = [
        ("clustered noise", clustered, 100, False, False),
        ("the same, `clusters`", clustered, 1000, False, True),
        ("the same, 10% cases, rare variants, `clusters`", clustered, 1000, True, True),
        ("a panel, firms as `strata` and `clusters`", panel, 1000, 0),
        ("the same, a real predictor", panel, 300, 0.5),
        ("matched pairs as `strata`", matched, 1000, 0),
        ("the same, a real predictor", matched, 300, 1.5),
        ("AR(0.7) series of 1,000 dates, `block_length=40`", blocks, 1000),
        ("AR(0.9) response and columns", series, 300, 0.9, 0, {}),
        ("the same, `shift`", series, 1000, 0.9, 0, {"method": "shift"}),
        ("the same, `shift`, a real predictor", series, 300, 0.9, 1.5, {"method": "shift"}),
        ("random walk", series, 300, 1, 0, {}),
        ("the same, `difference=1`", series, 300, 1, 0, {"difference": 1}),
        ("riboflavin screened to 50 genes on noise", screened, 200, 50),
        ("the same, 200 genes", screened, 200, 200),
        ("clean genotypes, noise", clean, 500, "genotypes", 0),
        ("clean genotypes, strong signal", clean, 500, "genotypes", 2),
        ("riboflavin, strong signal", clean, 300, "riboflavin", 2),
    ]
    rows = (
        (name, runs, *share(function, runs, *arguments))
        for name, function, runs, *arguments in cases
    )
    table(["study", "runs", '% "beats chance"', "% p ≤ 0.05", "% flagged"], rows)


@functools.cache
def mice():
    from dspur.data.features import Features
    from dspur.data.sources import Dense

    X, chromosome = (
        real("mice_bglr").astype(np.int8),
        pd.read_csv(SHARED / "data/mice_bglr/map.csv", dtype=str)["chr"],
    )
    number, unit = (
        pd.to_numeric(chromosome, errors="coerce").to_numpy(),
        dspur.reference.standardise(X),
    )
    design = dspur.Design(
        Dense(X), Features.of(range(X.shape[1]), pd.DataFrame({"chromosome": chromosome}))
    )
    return design, unit[:, number % 2 == 1], number % 2 == 0, unit @ unit.T


def related(remedy, seed):
    (design, odd, even, kinship), rng = mice(), np.random.default_rng(seed)
    genetic = odd @ rng.standard_normal(odd.shape[1])
    y = genetic / genetic.std() + rng.standard_normal(len(odd))
    if (
        remedy == "auto"
    ):  # the whole genome is scanned, and only hits on even chromosomes are errors
        hits = dspur.association_scan(design, y, kinship="auto", top=100, rng=seed, **QUICK).hits
        return even[hits["column"][hits["significant"]]].any()
    options = {"none": {}, "pcs": {"pcs": 10}, "matrix": {"kinship": kinship}}[remedy]
    return (
        dspur.association_scan(
            design.source.values[:, even], y, top=1, rng=seed, **options, **QUICK
        ).pvalue
        <= 0.05
    )


def relatives():
    """mice_bglr, heritability 0.5 from the odd chromosomes; hits on even ones are errors."""
    mice()
    cases = [
        ("none", "none", 40),
        ("`pcs=10`", "pcs", 20),
        ("`kinship=` the whole genome's matrix", "matrix", 200),
        ('`kinship="auto"`, by chromosome', "auto", 40),
    ]
    table(
        ["remedy", "runs", "% family-wise error"],
        ((name, runs, *share(related, runs, remedy)) for name, remedy, runs in cases),
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["exogeneity", "troubles", "relatives"]:
        globals()[name]()
