"""Logistic and Cox fits against R, statsmodels and their definitions."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from dspur import reference
from dspur.kernels.likelihoods.cox import Cox
from dspur.kernels.likelihoods.logistic import Conditional, Logistic
from dspur.kernels.likelihoods.regression import Regression


@pytest.fixture(scope="module")
def sm():
    return pytest.importorskip("statsmodels.api")


def cohort(rng, n=300, effect=0.8):
    """Covariates, columns on odd scales, a linear predictor and three groups."""
    covariates = rng.standard_normal((2, n))
    columns = rng.standard_normal((4, n)) + covariates[0]
    groups = rng.integers(3, size=n)
    predictor = covariates[1] + effect * columns[0] + 0.5 * groups - 1
    return covariates, columns * [[1], [1e-4], [1e5], [1]] + 7, predictor, groups


def cases_of(rng, predictor):
    return (rng.random(len(predictor)) < special.expit(predictor)).astype(float)


def logistic(cases, covariates=None, groups=None):
    n = len(cases)
    likelihood = Logistic.of(cases, np.zeros(n, int) if groups is None else groups)
    return Regression.of(likelihood, np.empty((0, n)) if covariates is None else covariates)


def assert_same_fits(model, columns, peer, rtol=1e-4):
    """`peer(columns)` is statsmodels' fit, with those columns last."""
    effects = model.effects(columns)
    assert set(effects.fit) == {"ml"}
    assert effects.chi2[0] > 11 > effects.chi2[1:].max()
    unit = columns.std(axis=1)
    scaled = (columns - 7) / unit[:, None]
    for j in range(len(columns)):
        theirs = peer(scaled[j : j + 1])
        ours = effects.beta[j] * unit[j], effects.se[j] * unit[j]
        np.testing.assert_allclose(ours, (theirs.params[-1], theirs.bse[-1]), rtol, 1e-5)
    joint, theirs = model.joint(columns), peer(scaled)
    np.testing.assert_allclose(joint.beta * unit, theirs.params[-4:], rtol, 1e-5)
    np.testing.assert_allclose(joint.se * unit, theirs.bse[-4:], rtol)
    assert joint.deviance == pytest.approx(2 * (theirs.llf - peer(scaled[:0]).llf), rel=rtol)


@pytest.mark.parametrize("effect", [0.8, 5])
def test_logistic_fits_match_statsmodels(sm, rng, effect):
    covariates, columns, predictor, groups = cohort(rng, effect=effect)
    cases = cases_of(rng, predictor)
    model = logistic(cases, covariates, groups)

    def peer(own):
        design = np.vstack([np.eye(3)[:, groups], covariates, own]).T
        return sm.Logit(cases, design).fit(disp=0)

    assert_same_fits(model, columns, peer)
    np.testing.assert_allclose(model.residuals(), peer(columns[:0]).resid_response, atol=1e-8)


@pytest.mark.parametrize("decimals", [0, 8])
def test_cox_fits_match_statsmodels_with_strata_and_ties(sm, rng, decimals):
    covariates, columns, predictor, groups = cohort(rng, 150)
    times = (3 * rng.exponential(np.exp(-predictor))).round(decimals)
    events = (rng.random(150) < 0.7).astype(float)
    model = Regression.of(Cox.of(times, events, groups), covariates)

    def peer(own):
        design = np.vstack([covariates, own]).T
        return sm.PHReg(times, design, events, strata=groups, ties="efron").fit()

    assert_same_fits(model, columns, peer)


@pytest.mark.parametrize("name", ["nki295", "nki70"])
def test_cox_fits_match_r(data, name):
    X, y, theirs, martingale = (
        pd.read_csv(data / name / file, index_col=0)
        for file in ("X.csv.gz", "y.csv", "cox_R.csv.gz", "martingale_R.csv")
    )
    likelihood = Cox.of(y["time"].to_numpy(), y["event"].to_numpy(float), np.zeros(len(y), int))
    model = Regression.of(likelihood, np.empty((0, len(y))))
    exact = model.effects(X.to_numpy().T)
    score = model.score_tests(reference.standardise(X.to_numpy()).T)
    np.testing.assert_allclose(exact.beta, theirs["coef"], atol=1e-6)
    np.testing.assert_allclose(exact.se, theirs["se"], atol=2e-5)
    np.testing.assert_allclose(score.chi2, theirs["score_chisq"], atol=1e-5)
    np.testing.assert_allclose(model.residuals(), martingale["martingale"], atol=1e-10)


@given(st.integers(0, 2**32), st.integers(2, 9), st.sampled_from([0.3, 6]))
def test_the_conditional_likelihood_is_the_sum_over_all_choices_of_cases(seed, size, spread):
    rng = np.random.default_rng(seed)
    groups = np.repeat([0, 1], [size, 3])
    cases = np.append(np.arange(size) < rng.integers(1, size), [0, 1, 0]).astype(float)
    predictor, vector = rng.normal(3, spread, (2, size + 3))
    loglik, residuals, weighed = cases @ predictor, cases.copy(), np.zeros(size + 3)
    for members in (np.flatnonzero(groups == group) for group in (0, 1)):
        choices = combinations(members, int(cases[members].sum()))
        chosen = np.array([np.isin(np.arange(size + 3), choice) for choice in choices], float)
        chances = special.softmax(chosen @ predictor)
        loglik -= special.logsumexp(chosen @ predictor)
        residuals -= chances @ chosen
        weighed += np.cov(chosen.T, aweights=chances, bias=True) @ vector
    point = Conditional(Logistic.of(cases, groups)).at(predictor[None])
    assert point.loglik()[0] == pytest.approx(loglik, abs=1e-9)
    np.testing.assert_allclose(point.residuals[0], residuals, atol=1e-9)
    np.testing.assert_allclose(point.weigh(vector[None, None])[0, 0], weighed, atol=1e-8)


def test_matched_sets_give_the_conditional_odds_ratio():
    """Pairs give McNemar's ratio of discordant pairs, and one large table gives Fisher's."""
    exposed = np.repeat([[1, 0], [0, 1], [1, 1]], [30, 10, 20], axis=0).ravel()
    pairs = Conditional(Logistic.of(np.tile([1.0, 0], 60), np.arange(120) // 2))
    effects = Regression.of(pairs, np.empty((0, 120))).effects(exposed[None])
    assert (effects.beta[0], effects.se[0]) == pytest.approx((np.log(3), (4 / 30) ** 0.5), 1e-4)

    cases, exposed = np.repeat([[1.0, 1, 0, 0], [1, 0, 1, 0]], [90, 40, 110, 160], axis=1)
    table = Conditional(Logistic.of(cases, np.zeros(400, int)))
    (beta,) = Regression.of(table, np.empty((0, 400))).effects(exposed[None]).beta
    fisher = stats.contingency.odds_ratio([[90, 40], [110, 160]]).statistic
    assert beta == pytest.approx(np.log(fisher), abs=1e-6)


def test_a_column_that_separates_gets_haldanes_odds_ratio():
    """In a two-by-two table, Firth's fit adds a half to each cell."""
    cases, carriers = np.repeat([[1.0, 1, 0], [1, 0, 0]], [12, 40, 100], axis=1)
    effects = logistic(cases).effects(np.array([carriers, np.arange(152) % 2]))
    assert list(effects.fit) == ["firth", "ml"]
    assert effects.beta[0] == pytest.approx(np.log(12.5 * 100.5 / (40.5 * 0.5)), abs=1e-5)
    assert effects.chi2[0] > 24 and effects.chi2[1] < 0.4


@pytest.mark.parametrize("separated", [False, True])
def test_firths_fit_maximises_the_penalised_likelihood(rng, separated):
    covariates, columns, predictor, groups = cohort(rng, 45)
    column = columns[0] - 7
    cases = (column > 0).astype(float) if separated else cases_of(rng, predictor)
    design = np.vstack([np.eye(3)[:, groups], covariates, column]).T

    def loss(free):
        linear = design[:, : len(free)] @ free
        weights = special.expit(linear) * special.expit(-linear)
        penalty = np.linalg.slogdet(design.T * weights @ design)[1] / 2
        return np.logaddexp(0, linear).sum() - cases @ linear - penalty

    full, without = (optimize.minimize(loss, np.zeros(size), tol=1e-8) for size in (6, 5))
    effects = logistic(cases, covariates, groups).effects(column[None])
    assert effects.fit[0] == "firth"
    assert effects.beta[0] == pytest.approx(full.x[-1], rel=1e-4)
    assert effects.chi2[0] == pytest.approx(2 * (without.fun - full.fun), abs=1e-5)


def test_a_covariate_that_marks_only_controls_drops_them(rng):
    covariates, columns, predictor, _ = cohort(rng)
    cases = cases_of(rng, predictor) * (np.arange(300) >= 40)
    marked = logistic(cases, np.vstack([covariates, np.arange(300) < 40])).effects(columns)
    dropped = logistic(cases[40:], covariates[:, 40:]).effects(columns[:, 40:])
    assert set(marked.fit) == {"ml"}
    np.testing.assert_allclose([marked.beta, marked.se], [dropped.beta, dropped.se], 1e-4)


def test_an_infinite_hazard_ratio_keeps_the_score_test():
    times = np.arange(1.0, 61)
    model = Regression.of(Cox.of(times, 1.0 * (times > 3), np.zeros(60, int)), np.empty((0, 60)))
    columns = np.array([times > 45, -times, times < 3, times % 2], float)
    effects = model.effects(columns)
    assert list(effects.fit) == ["score", "score", "", "ml"]
    assert effects.chi2[:2].min() > 24
    assert np.isnan(effects.beta[2])  # it varies only among those censored before any event
    assert np.isnan(model.joint(columns[[0, 3]]).beta).tolist() == [True, False]


def test_missing_values_take_the_mean(rng):
    covariates, columns, predictor, _ = cohort(rng)
    model = logistic(cases_of(rng, predictor), covariates)
    holed = np.where(rng.random(columns.shape) < 0.1, np.nan, columns)
    filled = np.where(np.isnan(holed), np.nanmean(holed, axis=1, keepdims=True), holed)
    np.testing.assert_allclose(model.effects(holed).beta, model.effects(filled).beta, 1e-6)
