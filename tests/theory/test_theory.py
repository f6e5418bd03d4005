"""Limit laws, the exact search and the diagnostics, against simulation and brute force."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import dspur
from dspur import InputError, reference


def top_chi2(rng, p, size, count):
    """The largest of p χ²₁, from the smallest of p uniforms."""
    gaps = np.cumsum(rng.exponential(size=(count, size)), axis=1)
    return stats.chi2.isf(gaps / (gaps[:, -1:] + rng.gamma(p + 1 - size, size=(count, 1))), 1)


@pytest.mark.parametrize(
    ("p", "size"), [(1, 1), (2000, 1), (5, 2), (2000, 5), (10**9, 2), (10**9, 10), (300, 60)]
)
def test_laws_match_simulation(rng, p, size):
    top, law = top_chi2(rng, p, size, 20_000), dspur.limit_law(p, size)
    assert stats.kstest(top.sum(axis=1), law.cdf).pvalue > 1e-3
    assert stats.kstest(top[:, -1], dspur.increment_law(p, size).cdf).pvalue > 1e-3
    assert stats.kstest(1.05 * top.sum(axis=1) + 0.1, law.cdf).pvalue < 1e-6
    levels = np.array([1e-100, 1e-9, 0.05, 0.5, 0.999])
    np.testing.assert_allclose(law.sf(law.isf(levels)), levels, rtol=1e-5)
    assert pickle.loads(pickle.dumps(law)).ppf(0.95) == pytest.approx(law.isf(0.05))


@pytest.mark.parametrize("size", [2, 3, 10, 40])
def test_the_sum_of_all_is_chi_square_far_into_the_tail(size):
    levels = np.array([0.99, 0.5, 1e-3, 1e-12, 1e-80])
    np.testing.assert_allclose(
        dspur.limit_law(size, size).sf(stats.chi2.isf(levels, size)), levels, rtol=2e-4
    )


def test_the_far_tail_for_a_billion_columns():
    p, x = 10**9, 200.0

    def second(v):  # the density of the second largest, times the chance that the largest suffices
        below = np.exp((p - 2) * np.log1p(-stats.chi2.sf(v, 1)))
        return p * (p - 1) * stats.chi2.pdf(v, 1) * below * stats.chi2.sf(max(v, x - v), 1)

    truth = integrate.quad(second, 25, 180, points=[33, 37, 45, 100], epsabs=0, limit=200)[0]
    assert truth < 1e-25 and dspur.limit_law(p, 2).sf(x) == pytest.approx(truth, rel=1e-4, abs=0)


@pytest.mark.parametrize("t", [-8.0, 0.0, 6.0])
def test_asymptotic_laws_match_their_formulas(t):
    a = 2 * np.log(5000) - np.log(np.log(5000))

    def G(t):
        return np.exp(-np.exp(-t / 2) / np.sqrt(np.pi))

    def integrand(v, s):
        g = G(v) * np.exp(-v / 2) / (2 * np.sqrt(np.pi))
        return special.gammainc(s - 1, (t - s * v) / 2) * np.exp(-(s - 1) * v / 2) * g

    two = (
        G(t / 2)
        + np.exp(-t / 2)
        / (2 * np.sqrt(np.pi))
        * integrate.quad(lambda u: np.exp(u / 2) * G(u), -20, t / 2)[0]
    )
    five = np.pi**-2 / 24 * integrate.quad(integrand, -20, t / 5, args=(5,))[0]
    for size, truth in ((1, G(t)), (2, two), (5, five)):
        assert dspur.limit_law(5000, size, asymptotic=True).cdf(t + size * a) == pytest.approx(
            truth, abs=2e-6
        )


@pytest.mark.parametrize(("n", "p"), [(30, 60), (40, 1500), (400, 600)])
def test_planning_matches_forward_selection_on_real_noise(rng, n, p):
    paths = np.array(
        [
            reference.forward_selection(rng.standard_normal((n, p)), rng.standard_normal(n), 6)[0]
            for _ in range(150)
        ]
    )
    planned = dspur.planning_null(n, p, max_size=6, rng=1).samples["simulated"]
    for size in (0, 2, 5):
        assert stats.ks_2samp(paths[:, size], planned[:, size]).pvalue > 1e-3
    assert np.median(planned[:, 5]) ** 2 * n < dspur.limit_law(p, 6).median()


def test_planning_tends_to_the_limit_law():
    planned = dspur.planning_null(10**7, 10**9, max_size=4, rng=1).samples["simulated"][:, 3]
    assert stats.kstest(10**7 * planned**2, dspur.limit_law(10**9, 4).cdf).pvalue > 1e-3


def test_gaussian_limit(rng):
    covariance = 4 * 0.7 ** np.abs(np.subtract.outer(range(6), range(6)))
    Z = rng.multivariate_normal(np.zeros(6), covariance, 4000)
    forms = [
        np.sum(Z[:, S] @ np.linalg.inv(covariance[np.ix_(S, S)]) * Z[:, S], axis=1)
        for S in map(list, itertools.combinations(range(6), 2))
    ]
    limit = dspur.gaussian_limit(covariance, 2, search="exact", n_resamples=2000, rng=1)
    assert stats.ks_2samp(np.sqrt(np.max(forms, axis=0)), limit.samples).pvalue > 1e-3
    assert dspur.gaussian_limit(np.eye(50), 3, rng=1).ppf(0.95) ** 2 == pytest.approx(
        dspur.limit_law(50, 3).ppf(0.95), rel=0.02
    )
    with pytest.raises(InputError, match="eigenvalue"):
        dspur.gaussian_limit([[1, 2], [2, 1]])


def test_effective_features_and_the_fitted_tail(rng):
    null = dspur.null_distribution(
        np.tile(rng.standard_normal((150, 100)), 7), rng=1, n_resamples=5000
    )
    assert null.effective_features() == pytest.approx(100, rel=0.2)
    r = np.sqrt(stats.beta.isf(1e-8, 0.5, 74))  # so that the true p-value is 100 × 1e-8
    assert null.pvalue(r) > 1e-4 and 3e-7 < null.tail_pvalue(r) < 4e-6
    assert null.tail_pvalue(0.2) == null.pvalue(0.2)


@given(n=st.integers(8, 40), p=st.integers(5, 11), size=st.integers(2, 5), seed=st.integers(0, 999))
def test_exact_search_matches_brute_force(n, p, size, seed):
    rng = np.random.default_rng(seed)
    X, y = np.cumsum(rng.standard_normal((n, p)), axis=1), rng.standard_normal(n)
    X[:, 1] = X[:, 3] if seed % 3 == 0 else X[:, 1]
    best = dspur.max_correlation(X, y, size=size, search="exact")
    assert best.certified and best.correlation == pytest.approx(
        reference.best_subset(X, y, size)[0], abs=1e-9
    )


def test_exact_nulls(rng):
    from helpers import replicates

    X, y = np.cumsum(rng.standard_normal((20, 9)), axis=1), rng.standard_normal(20)
    null = dspur.null_distribution(
        X, y, max_size=4, search="exact", method="wild", n_resamples=15, rng=1
    )
    truth = reference.null_samples(X, replicates(X, y, "wild", 15, rng=1), 4, exact=True)
    assert null.certified
    np.testing.assert_allclose(null.samples["wild"], truth, atol=1e-6)


@pytest.mark.parametrize(("name", "size"), [("gasoline", 4), ("colon", 3), ("riboflavin", 2)])
def test_exact_search_on_real_data(data, expected, name, size):
    best = dspur.max_correlation(
        data / name / "X.csv.gz", data / name / "y.csv", size=size, search="exact"
    )
    known = expected[name]["best_subset"]["by_size"]
    assert best.certified and sorted(best.support) == known[str(size)]["index0"]
    np.testing.assert_allclose(
        best.path[1:], [known[str(s)]["R"] for s in range(2, size + 1)], atol=1e-9
    )


def test_a_search_that_runs_out_of_time_is_not_certified(rng):
    X, y = rng.standard_normal((50, 400)), rng.standard_normal(50)
    best, quick = (
        dspur.max_correlation(X, y, size=8, search="exact", time_limit=0.05),
        dspur.max_correlation(X, y, size=8),
    )
    assert (
        not best.certified and not quick.certified and best.correlation >= quick.correlation - 1e-9
    )
    with pytest.raises(InputError, match="takes up to"):
        dspur.max_correlation(np.zeros((5, 20_000)), np.arange(5), size=2, search="exact")


def test_diagnostics_bracket_the_truth(rng, monkeypatch):
    X = rng.standard_normal((60, 14)) + rng.standard_normal((60, 1))
    sigma = np.corrcoef(X.T)
    spectra = np.array(
        [np.linalg.eigvalsh(sigma[np.ix_(S, S)]) for S in itertools.combinations(range(14), 4)]
    )
    truth = {
        "phi_min": spectra.min(),
        "phi_max": spectra.max(),
        "gamma": np.sqrt(spectra.max() / spectra.min()),
    }
    for name, bounds in dspur.sparse_eigenvalues(X, 4).items():
        assert bounds.exact and bounds.low == pytest.approx(truth[name])
    monkeypatch.setattr("dspur.theory.conditions._ENUMERATED", 0)
    for name, bounds in dspur.sparse_eigenvalues(X, 4).items():
        assert not bounds.exact and bounds.low - 1e-12 <= truth[name] <= bounds.high + 1e-12
    kappa = dspur.restricted_eigenvalue(X, 4)
    assert (
        kappa.low == pytest.approx(np.linalg.eigvalsh(sigma)[0])
        and kappa.low <= kappa.high < truth["phi_min"]
    )
    schur = sigma[2:, 2:] - sigma[2:, :2] @ np.linalg.solve(sigma[:2, :2], sigma[:2, 2:])
    assert dspur.diagnose(X, selected=[0, 1])["schur"].low == pytest.approx(
        np.diag(schur).min(), rel=1e-5
    )


def test_advice_follows_the_design(rng):
    light, rare = rng.standard_normal((3000, 100)), np.tile(rng.random((200, 50)) < 0.02, 6)
    assert dspur.orlicz_norms(light)["psi2"].low == pytest.approx(0.8, abs=0.03)
    good, bad = (" ".join(dspur.diagnose(X, size=2).advice) for X in (light, rare))
    assert "limit law is a fair guide" in good and "light tails" in good
    assert "Do not trust the limit law" in bad and "heavy tails" in bad and "stand-ins" in bad
