"""Each check stops the noise that it is there for, and lets a real signal through."""

import numpy as np
import pandas as pd
import pytest
from helpers import at_most, autoregressive, genotypes

import dspur
from dspur.verdicts.checks.groups import Groups

BEATS, CHANCE, INCONCLUSIVE = "beats chance", "chance", "inconclusive"


def scan(X, y, **options):
    usual = {"n_resamples": 199, "rng": 1, "top": 3, "scheduler": "sync"}
    return dspur.association_scan(X, y, **usual | options)


def verdicts(X, responses, **options):
    return [result.verdict for result in scan(X, responses, **options).values()]


def doubt(result):
    assert result.verdict == INCONCLUSIVE
    return " ".join(result.reasons)


def dated(values):
    return pd.DataFrame(values, pd.date_range("1980-01-01", periods=len(values), freq="MS"))


def replicated(rng, subjects, copies, p):
    subject = rng.permutation(np.arange(subjects * copies) // copies)
    values = rng.standard_normal((subjects, p + 10))[subject]
    values += 0.3 * rng.standard_normal(values.shape)
    return values[:, 10:], values[:, :10], subject


@pytest.mark.parametrize(("subjects", "copies"), [(30, 3), (150, 2), (600, 3)])
def test_shuffled_replicates(rng, subjects, copies):
    X, noise, subject = replicated(rng, subjects, copies, 300)
    results = scan(X, noise).values()
    assert sum(result.pvalue <= 0.05 for result in results) >= 5
    assert all("clusters" in doubt(result) for result in results if result.pvalue <= 0.05)
    assert scan(X, noise[:, 0] + 4 * X[:, 0]).verdict == BEATS
    assert scan(X, noise[:, 0] + 2 * X[:, 0], clusters=subject).verdict == BEATS


def test_a_grouping_column_is_named(rng):
    X, noise, subject = replicated(rng, 20, 6, 12)
    table = pd.DataFrame({"y": noise[:, 0], "patient": [f"p{s}" for s in subject]})
    assert "clusters='patient'" in doubt(scan(X, table, column="y"))


def test_products_within_groups(rng):
    codes, values = rng.integers(-1, 5, 30), rng.standard_normal(30)
    same = np.triu((codes[:, None] == codes) & (codes >= 0), 1)
    groups = Groups.of_codes(codes)
    assert groups.n_pairs == same.sum()
    assert groups.products(values) == pytest.approx(values @ same @ values)


@pytest.mark.parametrize(("top", "controls"), [(30, 3), (19, 0), (10, 1)])
def test_a_screened_panel(rng, top, controls):
    X, y = rng.standard_normal((70, 3000)), rng.standard_normal(70)
    ranked = np.argsort(-np.abs(dspur.reference.correlations(X, y)))
    panel = X[:, [*ranked[:top], *ranked[2000 : 2000 + controls]]]
    assert "full matrix" in doubt(scan(panel, y))
    assert scan(panel, y, screened=False).verdict == BEATS


def test_stated_screening_always_counts(rng):
    X = rng.standard_normal((70, 3))
    reason = doubt(scan(X, X[:, 0] + rng.standard_normal(70), screened=True))
    assert "full matrix" in reason and "screened=" not in reason


def test_unequal_depth(rng):
    case = rng.permutation(60) < 30
    means = np.outer(np.where(case, 1.5, 1) * rng.lognormal(0, 0.2, 60), rng.lognormal(4, 1, 300))
    counts = rng.negative_binomial(10, 10 / (10 + means))
    assert "Normalise" in doubt(scan(counts, case))
    assert "Normalise" in doubt(scan(np.log2(counts + 1), case))
    assert scan(counts / counts.sum(axis=1, keepdims=True), case).verdict == CHANCE
    counts[case, 0] *= 5
    assert scan(counts, case).verdict == BEATS


@pytest.mark.parametrize("options", [{}, {"pcs": 5}])
def test_a_polygenic_trait_is_no_structure(rng, options):
    X = genotypes(rng, 1000, 600, stay=0.8)
    genetic = X @ rng.standard_normal((600, 10))
    results = scan(X, genetic / genetic.std(axis=0) + rng.standard_normal((1000, 10)), **options)
    for result in results.values():
        (inflation,) = (check for check in result.checks if check.name == "inflation")
        assert inflation.value > 1.5 and result.verdict == BEATS


def test_a_strong_signal_in_its_own_region(rng):
    X = genotypes(rng, 400, 100, stay=0.98)
    assert set(verdicts(X, X[:, ::10] + X[:, 50:51] + rng.standard_normal((400, 10)))) == {BEATS}


def test_advice_on_structure_names_only_open_options(rng):
    people = rng.integers(4, size=400)
    X = rng.binomial(2, rng.uniform(0.2, 0.8, (4, 500))[people]).astype(np.int8)
    y = np.array([0, 2, 1, -2])[people] + rng.standard_normal(400)
    assert "kinship='auto', or pcs=10" in doubt(scan(X, y))
    reason = doubt(scan(X, y, pcs=1))
    assert "kinship" in reason and "pcs" not in reason
    assert "enom" not in str(scan(X + rng.standard_normal(X.shape), y))


def test_a_series_is_tested_given_its_own_past(rng):
    X, noise = autoregressive(rng, 400, 40, 0.8), autoregressive(rng, 400, 40, 0.8)
    X[:, :10] = noise[:, :10] + 0.5 * rng.standard_normal((400, 10))  # echoes
    found = verdicts(dated(X), dated(noise), lag=1)
    assert found.count(BEATS) <= at_most(40) and found.count(INCONCLUSIVE) <= 4
    echoed = scan(dated(X), dated(noise[:, :10]), lag=1, own_lags=0, method="shift")
    assert all(result.pvalue <= 0.05 for result in echoed.values())
    signal = noise[:, :5] + np.roll(X[:, 20:25], 1, axis=0)
    assert set(verdicts(dated(X), dated(signal), lag=1)) == {BEATS}


def test_random_walks_and_trends(rng):
    X, walks = (rng.standard_normal((300, p)).cumsum(axis=0) for p in (60, 30))
    results = scan(dated(X), dated(walks), lag=1).values()
    assert sum(result.verdict == BEATS for result in results) <= 2
    assert sum("difference=1" in result.reasons[0] for result in results) >= 5
    time = np.linspace(0, 1, 300)
    X, y = np.split(rng.standard_normal((300, 31)) + 3 * time[:, None], [30], axis=1)
    assert "time index" in doubt(scan(dated(X), y[:, 0], lag=1, own_lags=1))
    assert scan(dated(X), y[:, 0], lag=1, covariates=time).verdict == CHANCE


def test_shared_volatility(rng):
    scale = np.exp(0.2 * autoregressive(rng, 400, 1, 0.95))
    X, noise = scale * rng.standard_normal((400, 100)), scale * rng.standard_normal((400, 20))
    shifted = verdicts(X, noise, method="shift")
    assert BEATS not in shifted and shifted.count(INCONCLUSIVE) >= 5
    results = scan(X, noise).values()
    assert sum(result.pvalues["permutation"] <= 0.05 for result in results) >= 10
    assert sum(result.verdict == CHANCE for result in results) >= 18
    assert scan(X, noise[:, 0] + X[:, 0]).verdict == BEATS


def test_diffuse_evidence_is_reported(rng):
    factor = rng.standard_normal((100, 1))
    X = rng.standard_normal((100, 3000)) + 0.04 * factor
    result = scan(X, factor[:, 0])
    assert result.verdict == CHANCE and "many weak features" in result.reasons[1]
    assert len(scan(X, rng.standard_normal(100)).reasons) == 1


def test_three_against_three_cannot_reach_alpha(rng):
    X = rng.standard_normal((8, 50))
    for test in (dspur.association_scan, dspur.discovery_test):
        assert "more samples" in doubt(test(X[:6], [0, 0, 0, 1, 1, 1], rng=1))
    assert scan(X, np.arange(8) < 4, n_resamples=2000).verdict == CHANCE
    mouse = np.arange(60) // 10
    assert "more clusters" in doubt(scan(rng.standard_normal((60, 50)), mouse < 3, clusters=mouse))
