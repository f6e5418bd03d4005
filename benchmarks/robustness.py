"""Verdicts of the public functions, at their defaults, on studies that strain the assumptions.

The first argument names a table. Any others are parts of the names of the rows to measure.
"""

import functools
import sys

import pandas as pd
from calibration import Rates, check, real, scan, standardised, wanted
from common import SHARED, linked_genotypes, np, table

import dspur
from dspur.data.features import Features
from dspur.data.sources import Dense

SEVERAL = 20  # responses in one call, where they do not shape the design


def row(name, runs, study, /, **settings):
    return name, runs, functools.partial(study, **settings)


def autoregressive(rng, n, p, rho, scale=1.0):
    """Series in columns. `scale` is the size of each date's shocks."""
    values = rng.standard_normal((n, p)) * scale
    if rho < 1:
        values[0] /= np.sqrt(1 - rho**2)
    for t in range(1, n):
        values[t] += rho * values[t - 1]
    return values


def replicated(rng, subjects=30, copies=3, noise=1.0, effect=0.0, remedy=False):
    subject = rng.permutation(np.arange(subjects * copies) // copies)
    values = rng.standard_normal((subjects, 1000 + SEVERAL))[subject]
    values += noise * rng.standard_normal(values.shape)
    X, y = values[:, SEVERAL:], values[:, :SEVERAL]
    return scan(rng, X, y + effect * X[:, :1], clusters=subject if remedy else None)


def panel(rng, effect=0.0):
    firm = np.arange(300) // 6
    values = autoregressive(rng, 6, 50 * (100 + SEVERAL), 0.7).reshape(6, 50, -1)
    values = (values + rng.standard_normal(values.shape[1:])).swapaxes(0, 1).reshape(300, -1)
    X, y = values[:, SEVERAL:], values[:, :SEVERAL]
    return scan(rng, X, y + effect * X[:, :1], strata=firm, clusters=firm)


def matched(rng):
    pair, case = np.arange(100) // 2, np.arange(100) % 2
    X = rng.standard_normal((100, 200)) + rng.standard_normal((50, 200))[pair]
    return scan(rng, X, case, strata=pair)


def screened(rng, top, controls=0, **options):
    X = real("riboflavin")
    y = rng.standard_normal(len(X))
    ranked = np.argsort(-np.abs(dspur.reference.correlations(X, y)))
    return check(rng, X[:, [*ranked[:top], *rng.choice(ranked[top:], controls)]], y, **options)


def counts(rng, depth=1.0, fold=1.0):
    case = rng.permutation(60) < 30
    depths = np.where(case, depth, 1) * rng.lognormal(0, 0.2, 60)
    means = np.outer(depths, rng.lognormal(4, 1.5, 1000))
    means[case, :10] *= fold
    return scan(rng, rng.negative_binomial(10, 10 / (10 + means)), case)


def clean(rng, name, effect=0.0):
    X = real(name)
    signals = standardised(X[:, rng.integers(X.shape[1], size=SEVERAL)])
    return scan(rng, X, effect / np.sqrt(len(X)) * signals + rng.standard_normal(signals.shape))


def samples():
    """The response is unrelated to the features unless a row names a signal."""
    return [
        row("30 subjects × 3 close replicates, shuffled", 400, replicated, noise=0.3),
        row("the same, replicates as noisy as subjects", 400, replicated),
        row("the same, `clusters`", 1000, replicated, remedy=True),
        row("the same, `clusters`, a signal", 200, replicated, remedy=True, effect=1),
        row(
            "500 subjects × 2 close replicates", 200, replicated, subjects=500, copies=2, noise=0.3
        ),
        row("a panel, firms as `strata` and `clusters`", 1000, panel),
        row("the same panel, a signal", 200, panel, effect=0.5),
        row("matched pairs as `strata`", 500, matched),
        row(
            "riboflavin's top 30 genes on noise, and 3 controls", 300, screened, top=30, controls=3
        ),
        row("its top 19 genes", 300, screened, top=19),
        row("its top 200 genes", 100, screened, top=200),
        row("its top 5 genes, `screened=True`", 100, screened, top=5, screened=True),
        row("raw counts, 1.5× the depth in cases", 300, counts, depth=1.5),
        row("raw counts, equal depth, 10 genes doubled", 100, counts, fold=2),
        *(
            row(f"{name}, {truth}", runs, clean, name=name, effect=effect)
            for name in ("riboflavin", "colon", "leukaemia", "nki295")
            for truth, runs, effect in (("noise", 400, 0), ("one gene's signal", 100, 7))
        ),
    ]


def series(rng, rho=0.0, volatile=False, effect=0.0, echo=False, trend=0.0, **options):
    n, scale = 400, 1.0
    if volatile:
        scale = np.exp(0.15 * autoregressive(rng, n, 1, 0.97))
    values = autoregressive(rng, n, 101, rho, scale)
    values += trend * np.outer(np.arange(n) / n, rng.standard_normal(101))
    X, y = values[:, 1:], values[:, 0]
    # The predictor enters the shocks, and so has the response's own persistence after it.
    push = effect * np.append(0, standardised(X[:-1, :1]))
    for t in range(1, n):
        push[t] += rho * push[t - 1]
    y = y + push
    if echo:
        X[:, 0] = y + 0.5 * rng.standard_normal(n)
    months = pd.date_range("1990-01-01", periods=n, freq="MS")
    return scan(rng, pd.DataFrame(X, months), pd.Series(y, months), **options)


def time():
    """400 months of 100 features and a response, all with the same persistence."""
    return [
        row("AR(0.5), `lag=1`", 600, series, rho=0.5, lag=1),
        row("AR(0.9), `lag=1`", 600, series, rho=0.9, lag=1),
        row("AR(0.95), `lag=1`", 400, series, rho=0.95, lag=1),
        row("AR(0.9), no option", 300, series, rho=0.9),
        row("no persistence, shared volatility, `lag=1`", 600, series, volatile=True, lag=1),
        row("AR(0.9), shared volatility, `lag=1`", 600, series, rho=0.9, volatile=True, lag=1),
        row(
            "AR(0.5), a feature echoes the response, `lag=1`",
            600,
            series,
            rho=0.5,
            echo=True,
            lag=1,
        ),
        row("AR(0.5), a predictor, `lag=1`", 200, series, rho=0.5, effect=0.25, lag=1),
        row("AR(0.9), a predictor, `lag=1`", 200, series, rho=0.9, effect=0.25, lag=1),
        row("AR(0.9), `shift`", 600, series, rho=0.9, method="shift"),
        row("shared volatility, `shift`", 300, series, volatile=True, method="shift"),
        row("the same, AR(0.9)", 300, series, rho=0.9, volatile=True, method="shift"),
        row("AR(0.7), `block_length=40`", 300, series, rho=0.7, block_length=40),
        row("AR(0.5) round trends, `lag=1`", 300, series, rho=0.5, trend=10, lag=1),
        row("random walks, `lag=1`", 300, series, rho=1, lag=1),
        row("random walks, `difference=1`", 300, series, rho=1, difference=1),
    ]


def with_chromosomes(X, chromosomes):
    labels = Features.of(range(X.shape[1]), pd.DataFrame({"chromosome": chromosomes}))
    return dspur.Design(Dense(X), labels)


def heritable(rng, Z, count):
    genetic = Z @ rng.standard_normal((Z.shape[1], count))
    return genetic / genetic.std(axis=0) + rng.standard_normal(genetic.shape)


def polygenic(rng, **options):
    X = np.hstack([linked_genotypes(rng, 2000, 200, stay=0.9) for _ in range(10)])
    design = with_chromosomes(X, np.arange(2000) // 200 + 1)
    return scan(rng, design, heritable(rng, standardised(X), SEVERAL), **options)


def region(rng):
    X = linked_genotypes(rng, 400, 150)
    causal = standardised(X[:, rng.integers(150, size=SEVERAL)])
    return scan(rng, X, causal + rng.standard_normal(causal.shape))


def populations(rng, fst, gap, **options):
    people, shared = rng.integers(2, size=1000), rng.uniform(0.1, 0.5, 2000)
    frequencies = rng.beta(shared * (1 - fst) / fst, (1 - shared) * (1 - fst) / fst, (2, 2000))
    X = rng.binomial(2, frequencies[people]).astype(np.int8)
    return scan(rng, X, gap * people[:, None] + rng.standard_normal((1000, SEVERAL)), **options)


def second_signal(rng):
    """The verdict is on the weaker of two variants."""
    X = rng.binomial(2, 0.3, (500, 1000)).astype(np.int8)
    X[:, 0] = rng.binomial(2, 0.03, 500)
    y = standardised(X[:, :2]) @ [1.0, 0.36] + rng.standard_normal(500)
    result = scan(rng, X, y)
    found = 1 in result.hits["column"][result.hits["significant"]].tolist()
    return result.verdict if found else "chance"


@functools.cache
def mice():
    X = real("mice_bglr").astype(np.int8)
    names = pd.read_csv(SHARED / "data/mice_bglr/map.csv", dtype=str)["chr"]
    odd = pd.to_numeric(names, errors="coerce").to_numpy() % 2 == 1
    return with_chromosomes(X[:, ~odd], names[~odd].to_numpy()), standardised(X[:, odd])


def relatives(rng, **options):
    design, odd = mice()
    if options.get("kinship"):
        options = {"kinship": odd @ odd.T / odd.shape[1]}
    return scan(rng, design, heritable(rng, odd, SEVERAL), **options)


def genotypes():
    return [
        row("a polygenic trait in 2,000 unrelated people", 200, polygenic),
        row("the same trait, `pcs=10`", 60, polygenic, pcs=10),
        row("a strong variant, scanned in its own region", 400, region),
        row("a second signal beside a strong, uncommon variant", 200, second_signal),
        row("two populations, F_ST 0.01, means 0.5σ apart", 200, populations, fst=0.01, gap=0.5),
        row("two populations, F_ST 0.1, means 0.3σ apart", 200, populations, fst=0.1, gap=0.3),
        row("two populations, F_ST 0.1, means 1σ apart", 100, populations, fst=0.1, gap=1),
        row("the same populations, `pcs=2`", 200, populations, fst=0.1, gap=1, pcs=2),
        row("mice, a trait from the chromosomes not scanned", 40, relatives),
        row("the same mice, `pcs=10`", 40, relatives, pcs=10),
        row("the same mice, `kinship`", 200, relatives, kinship=True),
    ]


def endogenous(rng, columns=0, rho=0.0, weak=0.0, uneven=False, lasso=False):
    X, error = rng.standard_normal((200, 1000)), rng.standard_normal(200)
    if uneven:
        error *= np.sqrt((0.25 + X[:, 0] ** 2) / 1.25)
    block = slice(100, 100 + columns)
    X[:, block] = rho * error[:, None] + np.sqrt(1 - rho**2) * X[:, block]
    y = X[:, :5].sum(axis=1) + weak * X[:, 5] + error
    selected = None
    if lasso:
        from sklearn.linear_model import Lasso

        selected = Lasso(0.12).fit(X, y)
    return dspur.exogeneity_test(X, y, selected, rng=rng, scheduler="synchronous")


def exogeneity():
    return [
        row("exogenous", 300, endogenous),
        row("exogenous, heteroskedastic", 300, endogenous, uneven=True),
        row("exogenous, your own LASSO", 100, endogenous, lasso=True),
        row("a sixth coefficient of 0.35σ", 100, endogenous, weak=0.35),
        row("50 columns correlate 0.2 with the error", 100, endogenous, columns=50, rho=0.2),
        row("the same columns, your own LASSO", 100, endogenous, columns=50, rho=0.2, lasso=True),
        row("5 columns correlate 0.3 with the error", 100, endogenous, columns=5, rho=0.3),
    ]


def measure(name, runs, draw):
    rates = Rates.of(name, runs, draw)
    return name, runs, rates.percent("beats chance", "rejected"), rates.percent("inconclusive")


if __name__ == "__main__":
    tables = {each.__name__: each for each in (samples, time, genotypes, exogeneity)}
    chosen, *parts = sys.argv[1:]
    positive = "rejected" if chosen == "exogeneity" else "beats chance"
    table(
        ["study", "runs", f'% "{positive}"', '% "inconclusive"'],
        (measure(*each) for each in tables[chosen]() if wanted(each[0], parts)),
    )
