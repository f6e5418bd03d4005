import numpy as np
import pytest
from helpers import at_most
from sklearn.linear_model import Lasso

import dspur
from dspur import InputError, reference

TRUE = [0, 1, 2, 3, 4]


def model(seed, endogenous=0, weak=0.0, rho=0.2):
    rng = np.random.default_rng(seed)
    X, error = rng.standard_normal((200, 1000)), rng.standard_normal(200)
    block = slice(100, 100 + endogenous)
    X[:, block] = rho * error[:, None] + np.sqrt(1 - rho**2) * X[:, block]
    return X, X[:, TRUE].sum(axis=1) + weak * X[:, 5] + error


def verdicts(runs, **truth):
    return [
        dspur.exogeneity_test(*model(seed, **truth), rng=seed, n_resamples=199).verdict
        for seed in range(runs)
    ]


def test_size_power_and_a_weak_true_effect():
    assert 60 - verdicts(60).count("not rejected") <= at_most(60)
    assert verdicts(30, endogenous=50).count("rejected") >= 24
    weak = verdicts(30, weak=0.35)
    assert weak.count("rejected") <= 3 and weak.count("inconclusive") >= 8


@pytest.mark.parametrize("rescale", [True, False])
def test_statistic_and_null_match_the_theory(rng, rescale):
    X = rng.standard_normal((1500, 40)) + rng.standard_normal((1500, 1))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(1500)
    result = dspur.exogeneity_test(
        X, y, [0, 1, 2], rescale=rescale, method="multiplier", n_resamples=5000, rng=1
    )
    assert result.statistic == pytest.approx(
        reference.exogeneity_statistic(X, y, [0, 1, 2], rescale)
    )
    limit = dspur.schur_limit(np.cov(X.T), [0, 1, 2], rescale=rescale, rng=1)
    assert result.threshold == pytest.approx(limit.ppf(0.95), rel=0.025)
    assert result.gumbel_pvalue == pytest.approx(
        dspur.limit_law(37, asymptotic=True).sf(result.statistic**2)
    )
    assert result.skipped == {} and "untested" in result.reasons[-1]


def test_culprits_are_named():
    result = dspur.exogeneity_test(*model(1, endogenous=50), rng=1)
    assert result.verdict == "rejected" and sorted(result.selected) == TRUE
    assert result.culprits and all(100 <= column < 150 for column in result.culprits)
    single = dspur.exogeneity_test(*model(1, weak=0.5), TRUE, rng=1)
    assert single.verdict == "inconclusive" and single.culprits == [5]
    assert "test again" in single.reasons[0]


def test_every_culprit_is_counted():
    result = dspur.exogeneity_test(*model(1, endogenous=50, rho=0.6), TRUE, rng=1)
    assert sorted(result.culprits) == list(range(100, 150)) and "42 more" in str(result)


def test_the_words_fit_the_number_of_culprits():
    results = [dspur.exogeneity_test(*model(s, 100, rho=0.13), TRUE, rng=1) for s in range(6)]
    few = [r for r in results if r.verdict == "rejected" and len(r.culprits) <= 2]
    assert few and not any("no one or two" in result.reasons[0] for result in few)


def test_a_fit_that_absorbs_the_evidence_is_pruned():
    X, y = model(2, endogenous=50)
    lasso = Lasso(0.12).fit(X, y)
    result = dspur.exogeneity_test(X, y, lasso, rng=1)
    assert result.verdict == "rejected" and "pruned form" in result.reasons[0]
    assert sorted(result.selected) == TRUE
    assert sorted(result.selected + result.dropped) == np.flatnonzero(lasso.coef_).tolist()
    result = dspur.exogeneity_test(X, residuals=y - lasso.predict(X), rng=1)
    assert result.verdict == "inconclusive" and "no room" in result.reasons[0]
    assert (
        dspur.exogeneity_test(X, residuals=reference.residuals(y, X[:, TRUE]), rng=1).verdict
        == "rejected"
    )
    X, y = model(3)
    assert dspur.exogeneity_test(X, y, Lasso(0.12).fit(X, y), rng=1).verdict == "not rejected"
    assert (
        dspur.exogeneity_test(X, residuals=reference.residuals(y, X[:, TRUE]), rng=1).verdict
        == "not rejected"
    )


def test_no_residual_degrees_of_freedom_is_an_error():
    X, y = model(0)
    with pytest.raises(InputError, match=r"degrees of freedom|perfectly"):
        dspur.exogeneity_test(X, y, range(250))
    with pytest.raises(InputError, match="perfectly"):
        dspur.exogeneity_test(X, X[:, 0] + X[:, 1])
