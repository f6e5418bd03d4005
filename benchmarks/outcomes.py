"""The families of responses. `speed` needs plink2; `levels [RUNS] [NAME...]` simulates noise."""

import functools
import sys
import tempfile
import time
from pathlib import Path

from calibration import Rates, check, scan, wanted
from common import DSPUR, np, process, process_with_cpu, seconds, table, write_bed, write_table
from pandas import read_csv

import dspur

N, P = 2500, 250_000


def cpu_seconds(*command):
    return process_with_cpu(*command)[1]


def export(folder, rng, covariates, cases):
    """Whole processes: dspur's also finds the threshold, from 10,000 replicates."""
    write_table(folder / "y.txt", N, y=1 + cases)
    write_table(folder / "z.txt", N, **{f"z{i}": z for i, z in enumerate(covariates.T)})
    ours = "--response", folder / "y.txt", "--covariates", folder / "z.txt", "--seed", 1
    process(*DSPUR, "scan", write_bed(folder / "warm", N, 100, rng), *ours)
    mine = cpu_seconds(*DSPUR, "scan", folder / "g.bed", *ours, "--export", folder / "all.tsv")
    theirs = cpu_seconds(
        *("plink2", "--bfile", folder / "g", "--pheno", folder / "y.txt"),
        *("--covar", folder / "z.txt", "--glm", "hide-covar", "omit-ref"),
        *("--threads", 1, "--out", folder / "plink"),
    )
    found = read_csv(folder / "all.tsv", sep="\t")
    peer = read_csv(folder / "plink.y.glm.logistic.hybrid", sep="\t")
    gap = (found["beta"] - np.log(peer["OR"])).abs().groupby(found["fit"]).max()
    agreement = ", ".join(f"{fit} {value:.1g}" for fit, value in gap.items())
    return seconds(theirs), seconds(mine), f"{theirs / mine:.1f}×", agreement


def nulls(rng, bed, covariates, cases):
    responses = {
        "gaussian": {"y": rng.standard_normal(N)},
        "binomial": {"y": cases},
        "cox": {"y": rng.exponential(size=N).round(2), "event": cases},
        "multiclass, 3 classes": {"y": rng.choice(list("abc"), N)},
    }
    design, times = dspur.open(bed), {name: [] for name in responses}
    for _ in range(3):
        for name, given in responses.items():
            start = time.process_time()
            dspur.null_distribution(design, covariates=covariates, scheduler="synchronous", **given)
            times[name].append(time.process_time() - start)
    for name, own in times.items():
        yield name, seconds(min(own)), f"{min(own) / min(times['gaussian']):.2f}"


def speed():
    rng = np.random.default_rng(0)
    covariates = rng.standard_normal((N, 10))
    cases = covariates[:, 0] + rng.logistic(size=N) > 1
    with tempfile.TemporaryDirectory() as name:
        bed = write_bed(Path(name) / "g", N, P, rng)
        header = ["plink2 --glm", "dspur scan --export", "ratio", "largest gap in log odds ratios"]
        table(header, [export(Path(name), rng, covariates, cases)])
        table(["family", "null", "over Gaussian"], nulls(rng, bed, covariates, cases))


def cohort(rng, n, setting, effect):
    """Features, a covariate, and the log odds or log hazard."""
    covariate, X = rng.standard_normal(n), rng.standard_normal((n, 200))
    if "rare variants" in setting:
        X = rng.binomial(2, 0.03, X.shape) / 0.24
    risk = effect * X[:, 1]
    if "strong covariate" in setting:
        risk += 2.5 * covariate
        if "rare variants" not in setting:
            X += np.outer(covariate, rng.standard_normal(200))
    return X, covariate, risk


def binomial(rng, setting, effect):
    few = "3% cases" in setting
    X, covariate, risk = cohort(rng, 400 if few else 200, setting, effect)
    liability = risk + rng.logistic(size=len(X))
    return X, liability > np.quantile(liability, 0.97 if few else 0.5), {"covariates": covariate}


def cox(rng, setting, effect):
    few = "3% events" in setting
    X, covariate, risk = cohort(rng, 400 if few else 200, setting, effect / 1.5)
    times = rng.exponential(np.exp(-risk))
    ends = rng.exponential(np.exp(-1.5 * X[:, 0]) if "censoring" in setting else 2, len(X))
    if few:
        ends = np.minimum(ends, np.quantile(times, 0.03))
    if "tied" in setting:
        times, ends = np.ceil(2 * times), np.ceil(2 * ends)
    return X, np.minimum(times, ends), {"covariates": covariate, "event": times <= ends}


def multiclass(rng, setting, effect):
    X, covariate, risk = cohort(rng, 200, setting, 1.2 * effect)
    classes = (np.outer(risk, [1, 0, 0]) + rng.gumbel(size=(200, 3))).argmax(axis=1)
    if "3% class" in setting:
        classes[rng.choice(200, 6, replace=False)] = 3
    return X, classes, {"covariates": covariate, "family": "multiclass"}


SETTINGS = [
    (binomial, "plain"),
    (binomial, "strong covariate"),
    (binomial, "3% cases"),
    (binomial, "3% cases, strong covariate, rare variants"),
    (cox, "plain"),
    (cox, "strong covariate"),
    (cox, "censoring follows a feature"),
    (cox, "tied times, strong covariate, censoring follows a feature"),
    (cox, "3% events, rare variants"),
    (multiclass, "plain"),
    (multiclass, "strong covariate, a 3% class"),
]


def levels(runs=1000, *parts):
    """The percentage that beats chance (and that is inconclusive)."""

    def draw(test, family, setting, effect, rng):
        X, y, options = family(rng, setting, effect)
        return test(rng, X, y, **options)

    def row(family, setting):
        quick = functools.partial(scan, top=1)  # the other hits have no part in the verdict
        tests = (quick, 0, int(runs)), (check, 0, int(runs) // 2), (quick, 0.8, int(runs) // 10)
        rates = [
            Rates.of(setting, count, functools.partial(draw, test, family, setting, effect))
            for test, effect, count in tests
        ]
        return family.__name__, setting, *rates

    table(
        ["family", "setting", "level of `scan`", "level of `check`", "power of `scan`"],
        (row(f, setting) for f, setting in SETTINGS if wanted(f"{f.__name__} {setting}", parts)),
    )


if __name__ == "__main__":
    {"speed": speed, "levels": levels}[sys.argv[1]](*sys.argv[2:])
