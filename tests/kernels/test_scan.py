"""The fast scan against the reference, on the same replicates."""

import numpy as np
import pandas as pd
import pytest
from helpers import genotypes, replicates
from hypothesis import given
from hypothesis import strategies as st

import dspur
from dspur import reference
from dspur.kernels.blocks import pack, unpack


def samples(X, y, method="permutation", **options):
    options = {"n_resamples": 150, "rng": 3} | options
    return dspur.null_distribution(X, y, method=method, **options).samples[method]


@given(
    n=st.integers(8, 300),
    p=st.integers(1, 70),
    method=st.sampled_from(["permutation", "wild", "multiplier", "shift"]),
    dtype=st.sampled_from(["i1", "f4", "f8"]),
    order=st.sampled_from("CF"),
    covariates=st.integers(0, 3),
    seed=st.integers(0, 1000),
)
def test_scan_matches_reference(n, p, method, dtype, order, covariates, seed):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) * 9).astype(dtype, order=order)
    if dtype != "i1":
        X[2:][rng.random((n - 2, p)) < 0.1] = np.nan
    y, Z = rng.exponential(size=n), rng.standard_normal((n, covariates)) if covariates else None
    found = samples(X, y, method, covariates=Z)
    explicit = replicates(X, y, method, len(found), rng=3, covariates=Z)
    np.testing.assert_allclose(found, reference.null_samples(X, explicit, 1, Z), atol=2e-6)


@pytest.mark.parametrize("n", [64, 67, 90])
def test_shifts_of_a_persistent_series_have_no_seam(rng, n):
    X, y, Z = rng.standard_normal((n, 20)), np.arange(n) ** 2, rng.standard_normal((n, 1))
    explicit = replicates(X, y, "shift", n - 1, rng=3)
    assert np.abs(np.diff(explicit)).max() < 0.05 * np.ptp(explicit)
    explicit = replicates(X, y, "shift", n - 1, rng=3, covariates=Z)
    expected = reference.null_samples(X, explicit, 1, Z)
    np.testing.assert_allclose(samples(X, y, "shift", covariates=Z), expected, atol=2e-6)


@pytest.mark.parametrize("n", [800, 1700, 3300, 17_000])
@pytest.mark.parametrize("method", ["permutation", "wild", "multiplier"])
def test_large_families_with_categorical_covariates(rng, n, method):
    X, y = genotypes(rng, n, 50), rng.standard_normal(n)
    site, sex, age = rng.choice(list("abc"), n), rng.integers(2, size=n), rng.random(n)
    covariates = {"site": site, "sex": sex, "age": age}
    found = samples(X, y, method, covariates=covariates, n_resamples=1100)
    explicit = replicates(X, y, method, len(found), rng=3, covariates=covariates)
    Z = np.column_stack([site == "a", site == "b", sex, age])
    np.testing.assert_allclose(found, reference.null_samples(X, explicit, 1, Z), atol=1e-6)


@pytest.mark.parametrize("sizes", [[200], [3] * 30, [2] * 60, [1, 5, 17, 64, 113]])
def test_permutations_stay_within_strata(rng, sizes):
    strata = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X, y = rng.standard_normal((len(strata), 5)), rng.standard_normal(len(strata))
    drawn = replicates(X, y, "permutation", 300, rng=1, strata=strata)
    centred = y - (np.bincount(strata, y) / sizes)[strata]
    centred /= np.linalg.norm(centred)
    for stratum in range(len(sizes)):
        inside = np.sort(drawn[:, strata == stratum], axis=1)
        np.testing.assert_allclose(inside - np.sort(centred[strata == stratum]), 0, atol=1e-12)
    assert len(np.unique(drawn.round(9), axis=0)) == 300


@given(st.integers(0, 99), st.integers(8, 150), st.integers(1, 3))
def test_permutations_move_each_member_to_its_like_in_another_cluster(seed, count, levels):
    rng = np.random.default_rng(seed)
    cluster = rng.permutation(np.repeat(np.arange(count), rng.integers(2, 4, count)))
    n, table = len(cluster), pd.DataFrame({"cluster": cluster})
    table["turn"] = table.groupby("cluster").cumcount()
    table["stratum"] = (table["turn"] + cluster % 2) % levels
    table["turn"] = table.groupby(["cluster", "stratum"]).cumcount()
    y = rng.standard_normal(n)
    y -= table.assign(y=y).groupby("stratum")["y"].transform("mean").to_numpy()
    groups = {"clusters": cluster, "strata": table["stratum"].to_numpy(), "rng": seed}
    X = rng.standard_normal((n, 9))
    found = samples(X, y, **groups)
    explicit = replicates(X, y, "permutation", len(found), **groups)
    expected = reference.null_samples(X, explicit, 1, np.eye(levels)[table["stratum"]])
    np.testing.assert_allclose(found, expected, atol=2e-6)
    for drawn in explicit[::17]:
        np.testing.assert_allclose(np.sort(drawn), np.sort(y) / np.linalg.norm(y), atol=1e-12)
        source = table.iloc[np.argsort(y)[drawn.argsort().argsort()]]
        assert (source[["turn", "stratum"]].to_numpy() == table[["turn", "stratum"]]).all(axis=None)
        assert source["cluster"].groupby(cluster).nunique().max() == 1


def test_clusters_take_their_own_strata_along(rng):
    firm = rng.permutation(np.repeat(np.arange(40), [2, 3, 3, 4] * 10))
    X, y, state = rng.standard_normal((120, 9)), rng.standard_normal(120), firm // 2
    groups = {"clusters": state, "strata": firm}
    found = samples(X, y, **groups)
    drawn = replicates(X, y, "permutation", len(found), rng=3, **groups)
    np.testing.assert_allclose(drawn @ np.eye(40)[firm], 0, atol=1e-12)
    assert len(np.unique(drawn.round(9), axis=0)) == len(found)
    np.testing.assert_allclose(
        found, reference.null_samples(X, drawn, 1, np.eye(40)[firm]), atol=2e-6
    )


@pytest.mark.parametrize("outliers", [[0, 0, 0], [60, -12, 7]])
def test_wild_flips_residuals_corrected_for_leverage(rng, outliers):
    X, y, Z = rng.standard_normal((90, 5)), rng.standard_normal(90), rng.exponential(size=(90, 6))
    y[:3] += outliers
    drawn = replicates(X, y, "wild", 400, rng=1, covariates=Z)
    sizes = np.abs(reference.sign_flips(y, 1, rng, Z)) / np.linalg.norm(reference.residuals(y, Z))
    np.testing.assert_allclose(np.abs(drawn), np.tile(sizes, (400, 1)))
    assert abs(np.sign(drawn).mean()) < 0.05


def test_multipliers_are_standard_gaussian(rng):
    drawn = replicates(rng.standard_normal((130, 3)), None, "multiplier", 4000, rng=1)
    np.testing.assert_allclose(drawn.T @ drawn / 4000, np.eye(130), atol=0.12)
    assert np.mean(drawn**4) == pytest.approx(3, abs=0.1)


def test_raw_multiplier_matches_reference_and_is_wider(rng):
    X = rng.standard_normal((40, 100))
    raw = samples(X, None, "multiplier", studentised=False, n_resamples=4000, max_size=3)
    plain = reference.raw_multiplier(X, rng.standard_normal((2000, 40)), 3)
    np.testing.assert_allclose(raw[:, 0].mean(), plain[:, 0].mean(), rtol=0.015)
    np.testing.assert_allclose(raw.std(axis=0), plain.std(axis=0), rtol=0.08)
    assert raw[:, 2].std() > 1.5 * samples(X, None, "multiplier", max_size=3)[:, 2].std()


@pytest.mark.parametrize("change", [lambda X: X + 1e6, lambda X: X * 1e-60, lambda X: X * 1e60])
def test_location_and_scale_change_nothing(rng, change):
    X, y = rng.standard_normal((50, 60)), rng.standard_normal(50)
    np.testing.assert_allclose(
        samples(change(X), y, max_size=3), samples(X, y, max_size=3), atol=1e-6
    )


@pytest.mark.parametrize(
    "view",
    [
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.int64),
        lambda X: X.astype(bool),
        lambda X: X.astype(object),
        lambda X: X.tolist(),
        lambda X: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    ],
)
def test_the_same_numbers_give_the_same_bits(rng, view):
    X, y = rng.integers(2, size=(45, 37)).astype(np.int8), rng.standard_normal(45)
    np.testing.assert_array_equal(samples(view(X), y), samples(X, y))


def test_degenerate_columns_are_skipped_and_counted(rng):
    X, y, z = rng.standard_normal((50, 20)), rng.standard_normal(50), rng.standard_normal(50)
    y[0] = np.nan
    useless = np.column_stack([np.full(50, 0.1), np.full(50, np.nan), np.eye(50)[0], 3 * z + 1e5])
    for size in (1, 3):
        null = dspur.null_distribution(
            np.hstack([X, useless]), y, covariates=z, rng=1, max_size=size
        )
        clean = dspur.null_distribution(X, y, covariates=z, rng=1, max_size=size)
        assert null.skipped == {"constant": 4}
        np.testing.assert_allclose(null.samples["wild"], clean.samples["wild"], atol=1e-7)


def test_a_column_that_the_covariates_nearly_explain_keeps_its_precision(rng):
    z, y = rng.standard_normal((2, 80))
    X = z[:, None] + 1e-4 * rng.standard_normal((80, 3))
    found = samples(X, y, covariates=z)
    explicit = replicates(X, y, "permutation", len(found), rng=3, covariates=z)
    np.testing.assert_allclose(found, reference.null_samples(X, explicit, 1, z[:, None]), atol=1e-6)


def test_masked_values_are_missing(rng):
    X, y = genotypes(rng, 40, 20), rng.standard_normal(40)
    mask = rng.random(X.shape) < 0.2
    np.testing.assert_array_equal(
        samples(np.ma.array(X, mask=mask), y), samples(np.where(mask, np.nan, X), y)
    )


@given(n=st.integers(1, 40), seed=st.integers(0, 99))
def test_packing_round_trips(n, seed):
    counts = np.random.default_rng(seed).integers(-1, 3, (5, n), np.int8)
    np.testing.assert_array_equal(unpack(pack(counts)).T, np.where(counts < 0, np.nan, counts))


def test_more_replicates_extend_the_same_sequence(rng):
    X, y = rng.standard_normal((70, 30)), rng.standard_normal(70)
    few, many = samples(X, y, n_resamples=100), samples(X, y, n_resamples=1000)
    assert len(few) >= 100 and len(many) >= 1000
    np.testing.assert_array_equal(few, many[: len(few)])
