"""Noise passes at no more than the nominal rate, signal is found, and broken assumptions show."""

import numpy as np
import pandas as pd
import pytest
from helpers import at_most, autoregressive, genotypes, replicates

import dspur
from dspur.study import gram

pytestmark = pytest.mark.slow

RUNS = 200


def verdicts(X, responses, **options):
    """Each response gets its own seed's worth of replicates from one pass."""
    options = {"n_resamples": 99, "rng": 5, "max_size": 3, "scheduler": "sync"} | options
    results = dspur.discovery_test(X, responses, **options).values()
    return pd.Series([result.verdict for result in results]), results


def passes(X, responses, **options):
    return (verdicts(X, responses, **options)[0] == "beats chance").sum()


@pytest.mark.parametrize("method", ["auto", "permutation", "wild", "multiplier"])
def test_level_and_power_with_gaussian_noise(rng, method):
    X, noise = rng.standard_normal((80, 200)), rng.standard_normal((80, RUNS))
    assert 1 <= passes(X, noise, method=method) <= at_most(RUNS)
    assert passes(X, noise[:, :20] + X[:, :1], method=method) >= 19


@pytest.mark.parametrize("noise", ["log-normal", "cases"])
def test_level_with_rare_variants(rng, noise):
    X, draws = genotypes(rng, 200, 500, frequency=0.01), rng.standard_normal((200, RUNS))
    responses = np.exp(draws) if noise == "log-normal" else draws > 1.28
    assert passes(X, responses) <= at_most(RUNS)
    assert passes(X, responses, method="multiplier") > at_most(RUNS)


def test_level_with_rows_of_unequal_scale(rng):
    scale = np.exp(0.6 * rng.standard_normal((200, 1)))
    X, responses = scale * rng.standard_normal((200, 300)), scale * rng.standard_normal((200, RUNS))
    assert passes(X, responses) <= at_most(RUNS)
    found, results = verdicts(X, responses[:, :30], method="permutation")
    assert sum(result.pvalue <= 0.05 for result in results) > 15
    assert not (found == "beats chance").any()


def test_level_with_a_risk_group(rng):
    risk = rng.permutation(np.arange(300) < 60)
    X = genotypes(rng, 300, 400, frequency=np.where(risk, 0.08, 0.004))
    cases = rng.random((300, RUNS)) < np.where(risk, 0.4, 0.03)[:, None]
    assert passes(X, cases, covariates=risk) <= at_most(RUNS)


def test_level_when_a_rare_variant_marks_an_outlier(rng):
    X, noise = np.eye(150)[:, :40], rng.standard_normal((150, RUNS))
    noise[0] *= 50
    assert passes(X, noise, covariates=rng.standard_normal((150, 4))) <= at_most(RUNS)


def test_clusters(rng):
    cluster = np.repeat(np.arange(50), 4)[rng.permutation(200)]
    X = rng.standard_normal((200, 150)) + 1.5 * rng.standard_normal((50, 150))[cluster]
    noise = rng.standard_normal((200, RUNS)) + 1.5 * rng.standard_normal((50, RUNS))[cluster]
    assert passes(X, noise[:, :30]) <= 2
    assert passes(X, noise, clusters=cluster) <= at_most(RUNS)
    assert passes(X, noise[:, :20] + X[:, :1], clusters=cluster) >= 18


def test_permuted_blocks_keep_their_order(rng):
    X, noise = autoregressive(rng, 1000, 50, 0.7), autoregressive(rng, 1000, RUNS, 0.7)
    options = {"block_length": 40, "method": "permutation"}
    assert passes(X, noise, **options) <= at_most(RUNS)
    assert passes(X, noise[:, :20] + X[:, :1], **options) >= 18


@pytest.mark.parametrize("role", ["strata", "covariates"])
def test_a_panel_with_fixed_effects(rng, role):
    firm = np.repeat(np.arange(50), 6)
    X, noise = (autoregressive(rng, 6, 50 * p, 0.7).reshape(6, 50, p) for p in (40, RUNS))
    X, noise = (values.swapaxes(0, 1).reshape(300, -1) for values in (X, noise))
    options = {"clusters": firm, role: [f"firm{number}" for number in firm]}
    assert passes(X, noise, **options) <= at_most(RUNS)
    assert passes(X, noise[:, :20] + X[:, :1], **options) >= 18


def test_clusters_of_all_sizes_are_sent_to_the_wild_null(rng):
    donor = np.repeat(np.arange(16), np.arange(20, 36))
    X = rng.standard_normal((len(donor), 30)) + rng.standard_normal((16, 30))[donor]
    X[:, 0] += 4 * (donor % 2)
    result = dspur.discovery_test(X, donor % 2, clusters=donor, rng=1)
    assert result.verdict == "inconclusive" and "method='wild'" in result.reasons[0]
    result = dspur.discovery_test(X, donor % 2, clusters=donor, method="wild", rng=1)
    assert result.verdict == "beats chance"


def test_matched_pairs_are_no_time_series(rng):
    pair, case = np.arange(100) // 2, np.arange(100) % 2
    for _ in range(10):
        X = rng.standard_normal((100, 60)) + rng.standard_normal((50, 60))[pair]
        X[:, 0] += 1.5 * case
        assert dspur.discovery_test(X, case, strata=pair, rng=1).verdict == "beats chance"


def test_clusters_move_whole(rng):
    cluster = np.repeat(np.arange(30), [2, 3] * 15)
    X, y = rng.standard_normal((75, 4)), rng.standard_normal(30)[cluster]
    for method in ("permutation", "wild"):
        drawn = pd.DataFrame(replicates(X, y, method, 50, clusters=cluster, rng=1).T)
        assert drawn.groupby(cluster).std().max().max() < 1e-12
        assert len(drawn.T.drop_duplicates()) == 50


@pytest.mark.parametrize("rho", [0.9, 1.0])
def test_autocorrelated_series_do_not_beat_chance(rng, rho):
    X, responses = autoregressive(rng, 200, 60, 0.9), autoregressive(rng, 200, 40, rho)
    found, results = verdicts(X, responses)
    assert not (found == "beats chance").any()
    assert sum("autocorrelation" in result.reasons[0] for result in results) > 30


@pytest.mark.parametrize("remedy", [{"method": "shift"}, {"difference": 1}, {"block_length": 25}])
def test_remedies_for_series(rng, remedy):
    rho = 0.55 if "block_length" in remedy else 0.9
    X, noise = autoregressive(rng, 400, 40, rho), autoregressive(rng, 400, 100, rho)
    assert passes(X, noise, **remedy) <= at_most(100, 0.065)
    assert passes(X, noise[:, :10] + 2 * X[:, :1], **remedy) >= 9


def test_blocks_that_are_too_short_are_flagged(rng):
    X, noise = autoregressive(rng, 400, 40, 0.9), autoregressive(rng, 400, 1, 0.9)
    result = dspur.discovery_test(X, noise + 2 * X[:, :1], block_length=10, rng=1)
    assert result.verdict == "inconclusive" and "Make them" in result.reasons[0]


def test_lag_follows_the_dates_whatever_the_row_order(rng, tmp_path):
    frame = pd.DataFrame(rng.standard_normal((120, 8)), columns=[*"abcdefg", "target"])
    frame["target"] += 2 * frame["c"].shift(2).fillna(0)
    months = pd.date_range("2001-01-01", periods=120, freq="MS")
    truth = frame["target"].corr(frame["c"].shift(2))
    for spelling in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%b %Y"):
        frame.set_axis(months.strftime(spelling).rename("date"))[::-1].to_csv(
            tmp_path / "macro.csv"
        )
        result = dspur.association_scan(tmp_path / "macro.csv", "target", lag=2, own_lags=0, rng=1)
        assert result.hits["feature"][0] == "c" and result.skipped == {"excluded": 1}
        assert result.hits["correlation"][0] == pytest.approx(truth)


def test_screened_columns_are_caught(rng):
    X, y = rng.standard_normal((70, 3000)), rng.standard_normal(70)
    kept = X[:, np.argsort(-np.abs(dspur.reference.correlations(X, y)))[:50]]
    result = dspur.discovery_test(kept, y, rng=1)
    assert result.verdict == "inconclusive" and "full matrix" in result.reasons[0]
    assert dspur.discovery_test(kept, y, rng=1, screened=False).verdict == "beats chance"


def test_clean_data_trips_no_check(rng):
    X = genotypes(rng, 300, 600)
    responses = 1.5 * X[:, :300].reshape(300, 100, 3).sum(axis=2) + rng.standard_normal((300, 100))
    assert passes(X, responses) >= 96
    order = np.argsort(responses[:, 0])  # all cases first
    assert dspur.discovery_test(X[order], np.arange(300) >= 150, rng=1).verdict == "beats chance"


def test_rare_variants_and_few_cases_trip_no_check(rng):
    X, cases = genotypes(rng, 300, 300, frequency=0.004), rng.random((300, 100)) < 0.1
    results = verdicts(X, cases)[1]
    assert sum(not check.passed for result in results for check in result.checks) <= 4


@pytest.fixture
def stratified(rng):
    """Two populations whose allele frequencies, and whose trait, differ."""
    people = rng.permutation(np.arange(300) < 150)
    frequencies = np.clip(0.4 + 0.1 * rng.standard_normal((2, 1500)), 0.05, 0.95)
    X = rng.binomial(2, frequencies[people.astype(int)]).astype(np.int8)
    return X, 1.5 * people + rng.standard_normal(300)


def test_structure_is_flagged_and_remedied(stratified):
    X, y = stratified
    plain = dspur.association_scan(X, y, rng=1, n_resamples=500)
    assert plain.verdict == "inconclusive" and "related or stratified" in plain.reasons[0]
    for remedy in ({"pcs": 2}, {"kinship": "auto"}, {"kinship": np.corrcoef(X - X.mean(axis=0))}):
        assert dspur.association_scan(X, y, rng=1, n_resamples=500, **remedy).verdict == "chance"
        found = dspur.discovery_test(X, y + X[:, 9], rng=1, n_resamples=200, **remedy)
        assert found.verdict == "beats chance" and found.supported == [9]


def test_components_match_the_svd(stratified):
    X, y = stratified
    leading = np.linalg.svd(dspur.reference.standardise(X), full_matrices=False)[0][:, :3]
    hit = dspur.association_scan(X, y, pcs=3, n_resamples=20).hits.iloc[0]
    assert hit["correlation"] == pytest.approx(
        dspur.reference.correlations(X, y, leading)[hit["column"]], abs=1e-5
    )


def test_whitening_is_generalised_least_squares(stratified, rng):
    X, y = stratified
    kinship, z = np.corrcoef(X - X.mean(axis=0)), rng.standard_normal(300)
    result = dspur.association_scan(X, y, kinship=kinship, covariates=z, n_resamples=20)
    share, hit = float(result.notes[-1].split()[-1][:-1]), result.hits.iloc[0]
    inverse = np.linalg.inv(share * kinship + (1 - share) * np.eye(300))
    effects = np.column_stack([X[:, hit["column"]], z, np.ones(300)])
    slope = np.linalg.solve(effects.T @ inverse @ effects, effects.T @ inverse @ y)[0]
    assert share > 0.1 and hit["beta"] == pytest.approx(slope, rel=3e-3)


def test_kinship_is_the_same_in_stripes(rng, monkeypatch):
    X = genotypes(rng, 600, 300)
    y = X @ rng.normal(0, 0.1, 300) + rng.standard_normal(600)
    whole = dspur.max_correlation(X, y, size=2, kinship="auto")
    monkeypatch.setattr(gram, "_STRIPE_BYTES", 1)
    striped = dspur.max_correlation(X, y, size=2, kinship="auto")
    assert striped.notes == whole.notes and "heritability 0.00" not in whole.notes[0]
    assert striped.correlation == pytest.approx(whole.correlation)
