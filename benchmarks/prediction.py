"""`prediction_test` and `plan_study`: level, power, speed and memory.

Arguments, if any, are the tables to measure: levels, plans, speed, workers, memory.
"""

import sys
import tempfile
import time
from pathlib import Path

from calibration import Rates
from common import (
    DSPUR,
    SHARED,
    factor_design,
    least_cpu,
    np,
    process,
    seconds,
    table,
    write_bed,
    write_table,
)
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold, permutation_test_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import dspur
from dspur.engine.cluster import local_cluster

N, P = 80, 200


def predict(rng, X, y, estimator=None, **options):
    return dspur.prediction_test(X, y, estimator, rng=rng, scheduler="synchronous", **options)


def outcome(rng, family, risk):
    """A response of a family, and the options that it needs."""
    if family == "quantity":
        return risk + rng.standard_normal(len(risk)), {}
    if family == "cases":
        return risk + rng.logistic(size=len(risk)) > 0.5, {}
    if family == "classes":
        return np.array(["a", "b", "c"])[np.digitize(risk + rng.logistic(size=N), [-1, 1])], {}
    times, ends = rng.exponential(np.exp(-risk)), rng.exponential(1.5, len(risk))
    return np.minimum(times, ends), {"event": times < ends}


def confounded(family, covariate, clustered, estimator=None, **settings):
    """Noise, perhaps with a strong covariate and clusters of four, that the features share."""

    def draw(rng):
        X, risk, options = factor_design(rng, N, P), np.zeros(N), {}
        if covariate:
            options["covariates"] = age = rng.standard_normal(N)
            X, risk = X + np.outer(age, rng.standard_normal(P)), 2 * age
        if clustered:
            options["clusters"] = clusters = rng.permutation(N) // 4
            X = X + rng.standard_normal((N // 4, P))[clusters]
            risk = risk + 1.5 * rng.standard_normal(N // 4)[clusters]
        y, more = outcome(rng, family, risk)
        return predict(rng, X, y, estimator, **options, **more, **settings)

    return draw


def unequal_noise(rng):
    scales = rng.lognormal(0, 0.7, N)
    return predict(rng, scales[:, None] * factor_design(rng, N, P), scales * rng.normal(size=N))


def series(rng):
    values = rng.standard_normal((250, 41))
    for t in range(1, len(values)):
        values[t] += 0.8 * values[t - 1]
    return predict(rng, values[50:, 1:], values[50:, 0], lag=1)


def screened(rng):
    X, y = rng.standard_normal((N, 2000)), rng.standard_normal(N)
    return predict(rng, SelectKBest(f_regression, k=50).fit_transform(X, y), y)


def shifted(rng):
    X, y = rng.standard_normal((100, 2500)), rng.permutation(100) % 2
    X[:, :500] += 0.25 * y[:, None]
    return predict(rng, X, y)


STUDIES = {
    **{
        f"noise: {family}{words}": (400, confounded(family, *flags))
        for family in ("quantity", "cases", "classes", "survival")
        for words, flags in {"": (0, 0), ", covariate and clusters": (1, 1)}.items()
    },
    "noise: cases, covariate": (400, confounded("cases", 1, 0)),
    "noise: survival, covariate": (400, confounded("survival", 1, 0)),
    "noise: of unequal size, like the rows": (400, unequal_noise),
    "noise: AR(0.8) series, lag=1": (400, series),
    "noise: the best 50 of 2,000 features": (100, screened),
    "noise: cases, covariate and clusters, GaussianNB at 19 replicates": (
        400,
        confounded("cases", 1, 1, GaussianNB(), n_resamples=19),
    ),
    "signal: 500 of 2,500 shifted by 0.25, 100 samples": (100, shifted),
}


def levels():
    rows = ((name, runs, Rates.of(name, runs, draw)) for name, (runs, draw) in STUDIES.items())
    table(["study", "runs", "% beats chance (% inconclusive)"], rows)


PLANS = [
    (1000, 0.5, 1, 0.8),
    (5000, 0.7, 1, 0.9),
    (20, 0.3, 1, 0.8),
    (400, 0.6, 3, 0.8),
    (100, 0.6, 10, 0.5),
]


def planned(p, correlation, size, power):
    n = dspur.plan_study(p, correlation, size=size, power=power).n

    def draw(rng):
        X = rng.standard_normal((n, p))
        signal = correlation * X[:, :size].sum(axis=1) / np.sqrt(size)
        y = signal + np.sqrt(1 - correlation**2) * rng.standard_normal(n)
        return dspur.discovery_test(X, y, rng=rng, scheduler="synchronous")

    return p, correlation, size, n, f"{100 * power:.0f}", Rates.of(f"{p} {size}", 400, draw)


def piloted(p=1000, correlation=0.5):
    """Planned from 60 samples of a design whose neighbouring columns correlate at 0.95."""

    def design(rng, n):
        return lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.standard_normal((n, p)))

    plan = dspur.plan_study(design(np.random.default_rng(0), 60), correlation)

    def draw(rng):
        X = design(rng, plan.n)
        y = correlation * X[:, p // 2] + np.sqrt(1 - correlation**2) * rng.standard_normal(plan.n)
        return dspur.discovery_test(X, y, rng=rng, scheduler="synchronous")

    features = f"{p}, acting like {plan.n_features}"
    return features, correlation, 1, plan.n, 80, Rates.of("pilot", 400, draw)


def plans():
    header = ["p", "R", "size", "n", "% planned", "% found in 400 studies (% inconclusive)"]
    table(header, [*(planned(*plan) for plan in PLANS), piloted()])


def nki295():
    folder = SHARED / "data" / "nki295"
    event = np.loadtxt(folder / "y.csv", delimiter=",", skiprows=1, usecols=2)
    return dspur.open(folder / "X.csv.gz").array.compute().astype(np.float64), event


def peer(estimator, X, y, count):
    return least_cpu(permutation_test_score, estimator, X, y, cv=KFold(5), n_permutations=count)


def speed():
    X, y = nki295()
    predict(0, X, y)
    theirs = peer(RidgeCV(), X, y, 19) * 1000 / 20
    rows = [
        (
            f"default, {nulls}; RidgeCV scaled from 19",
            999,
            least_cpu(predict, 1, X, y, **options),
            theirs,
        )
        for nulls, options in {"both nulls": {}, "permutations": {"method": "permutation"}}.items()
    ]
    small = X[:100, :50], y[:100]
    for name, estimator, data, options in [
        ("RidgeCV, both nulls", RidgeCV(), (X, y), {}),
        ("Lasso, both nulls", Lasso(0.01), (X, y), {}),
        ("SVR, 100 × 50, permutations", SVR(), small, {"method": "permutation"}),
        ("SVR, 100 × 50, both nulls", SVR(), small, {}),
        ("Ridge, 100 × 50, both nulls", Ridge(), small, {}),
        ("LogisticRegression", LogisticRegression(), (X, y), {}),
        (
            "scaling, PCA, logistic",
            make_pipeline(StandardScaler(), PCA(10), LogisticRegression()),
            (X, y),
            {},
        ),
    ]:
        count = 199 if data is small else 19
        ours = least_cpu(predict, 1, *data, estimator, n_resamples=count, **options)
        rows.append((name, count, ours, peer(estimator, *data, count)))
    header = ["on nki295", "replicates", "dspur", "permutation_test_score", "ratio"]
    table(header, ((*row, seconds(a), seconds(b), f"{b / a:.3g}×") for *row, a, b in rows))


def workers():
    X, y = nki295()
    model, times = LogisticRegression(), []
    for count in (1, 2):
        with local_cluster(count) as client:
            dspur.prediction_test(X, y, model, n_resamples=20, scheduler=client)
            start = time.perf_counter()
            dspur.prediction_test(X, y, model, scheduler=client)
            times.append(time.perf_counter() - start)
    row = [
        "LogisticRegression, 199 permutations",
        *map(seconds, times),
        f"{times[0] / times[1]:.2f}×",
    ]
    table(["on nki295", "1 worker", "2 workers", "ratio"], [row])


def memory(n=2500, p=1_000_000):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        bed = write_bed(Path(folder) / "x", n, p, rng)
        response = write_table(Path(folder) / "y.txt", n, y=rng.standard_normal(n))
        took, peak, _ = process(*DSPUR, "prediction", bed, "--response", response)
    table(
        ["dspur prediction", "time", "peak GB"], [(f"{n:,} × {p:,}", seconds(took), f"{peak:.2f}")]
    )


if __name__ == "__main__":
    for measure in (levels, plans, speed, workers, memory):
        if measure.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            measure()
