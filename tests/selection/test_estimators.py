"""The sparse estimators against glmnet, the reference and scikit-learn's own checks."""

import numpy as np
import pandas as pd
import pytest
from helpers import genotypes, write_bed
from scipy.optimize import linprog
from sklearn import linear_model
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import dspur
from dspur import InputError, reference
from dspur.engine.subsets import plan
from dspur.selection import working


@pytest.fixture(params=["held whole", "screened in memory", "screened in passes"])
def screening(request, monkeypatch):
    if request.param != "held whole":
        monkeypatch.setattr(working, "_SMALL", 0)
        monkeypatch.setattr(working, "_BATCH", 5)
    if request.param == "screened in passes":
        monkeypatch.setattr(plan, "fits_in_memory", lambda *_: False)


@pytest.fixture
def sparse(rng):
    X = (rng.standard_normal((70, 150)) + 0.5 * rng.standard_normal((70, 1))) * rng.uniform(
        0.5, 3, 150
    ) + 4
    return X, X[:, :4] @ [2, -1, 1, 0.5] + rng.standard_normal(70)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["Lasso", "SCAD", "AdaptiveLasso", "DantzigSelector", "ChanceSelector"]
)
def test_estimator_checks(name):
    options = {"n_resamples": 39, "max_size": 2} if name == "ChanceSelector" else {}
    results = check_estimator(getattr(dspur, name)(**options), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(r["status"] == "passed" for r in results) > 35


def test_glmnet(data, expected):
    X, y = (pd.read_csv(data / "riboflavin" / name, index_col=0) for name in ("X.csv.gz", "y.csv"))
    known, y = expected["riboflavin"], y.iloc[:, 0]
    fits = [(dspur.Lasso(fit["lambda"]), fit) for fit in known["lasso"]["fits"]]
    for estimator, fit in [*fits, (dspur.SCAD(0.08, alpha_lasso=0.1), known["scad_one_step_lla"])]:
        theirs = pd.Series(fit["coefficients"]).reindex(X.columns, fill_value=0)
        assert len(estimator.fit(X, y).support_) == fit["support_size"]
        np.testing.assert_allclose(estimator.coef_ * X.std(ddof=0), theirs, atol=1e-5)
        assert estimator.predict(X).mean() == pytest.approx(fit["intercept"])


def test_lasso_and_its_relatives_match_the_reference(sparse, screening):
    X, y = sparse
    sd, alpha = X.std(axis=0), 0.15
    start = reference.lasso(X / sd, y, alpha)
    assert 5 < np.count_nonzero(start) < 40
    adaptive = np.where(start != 0, alpha**2 / np.abs(start + (start == 0)), 1e9)
    for estimator, truth in (
        (dspur.Lasso(alpha), start / sd),
        (dspur.Lasso(alpha, standardize=False), reference.lasso(X, y, alpha)),
        (dspur.SCAD(alpha), reference.scad_one_step(X / sd, y, alpha, start) / sd),
        (dspur.AdaptiveLasso(alpha), reference.lasso(X / sd, y, adaptive) / sd),
        (
            dspur.Lasso(alpha, unpenalized=[9]),
            reference.lasso(
                X / reference.residuals(X, X[:, [9]]).std(axis=0).clip(0.1),
                y,
                alpha * (np.arange(150) != 9),
            )
            / reference.residuals(X, X[:, [9]]).std(axis=0).clip(0.1),
        ),
    ):
        np.testing.assert_allclose(estimator.fit(X, y).coef_, truth, atol=1e-7)
    converged = dspur.SCAD(alpha, n_steps=None).fit(X, y).coef_ * sd
    np.testing.assert_allclose(
        reference.scad_one_step(X / sd, y, alpha, converged), converged, atol=1e-6
    )


def test_dantzig_matches_the_whole_linear_programme(sparse, screening):
    X, y = sparse
    Z = reference.standardise(X) * np.sqrt(70)
    gram, products = Z.T @ Z / 70, Z.T @ y / 70
    best = linprog(
        np.ones(300),
        np.block([[gram, -gram], [-gram, gram]]),
        np.r_[0.1 + products, 0.1 - products],
    )
    found = dspur.DantzigSelector(0.1).fit(X, y).coef_ * X.std(axis=0)
    assert (
        np.abs(found).sum() == pytest.approx(best.fun)
        and np.abs(products - gram @ found).max() < 0.1 + 1e-7
    )
    assert np.abs(found).sum() < np.abs(reference.lasso(Z, y, 0.1)).sum() - 1e-3


def test_path_and_cross_validation_match_scikit_learn(sparse, screening):
    X, y = sparse
    path = dspur.Lasso(standardize=False).path(X, y, 30)
    theirs = linear_model.lasso_path(
        X - X.mean(axis=0), y - y.mean(), alphas=path.alphas, tol=1e-12, max_iter=10**6
    )[1]
    np.testing.assert_allclose(path.coefs.toarray(), theirs, atol=1e-6)
    assert path.coefs[:, [0]].nnz == 0 < path.coefs[:, [1]].nnz
    ours = dspur.Lasso("cv", standardize=False, cv=KFold(3)).fit(X, y)
    peer = linear_model.LassoCV(alphas=ours.alphas_, cv=KFold(3), tol=1e-10, max_iter=10**6).fit(
        X, y
    )
    np.testing.assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-5)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-5)


def test_the_default_penalty_sits_at_the_noise_level(rng):
    X, noise = rng.standard_normal((200, 1000)), 3 * rng.standard_normal(200)
    fit = dspur.SCAD().fit(X, 3 * X[:, :5].sum(axis=1) + noise)
    assert fit.alpha_ == pytest.approx(3 * np.sqrt(2 * np.log(1000) / 200), rel=0.15)
    assert list(fit.support_[:5]) == [0, 1, 2, 3, 4] and len(fit.support_) < 8
    assert len(dspur.Lasso().fit(X, noise).support_) <= 1


def test_genotypes_from_disk_with_copies_gaps_and_covariates(rng, tmp_path, screening):
    X = np.tile(np.where(rng.random((90, 60)) < 0.03, np.nan, genotypes(rng, 90, 60, stay=0.9)), 2)
    z, filled = rng.standard_normal(90), np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    y = filled[:, 5] + 2 * z + rng.standard_normal(90)
    bed = write_bed(tmp_path / "x.bed", X)
    fit = dspur.Lasso(0.03).fit(bed, y, covariates=z)
    left = reference.residuals(filled[:, :60], z[:, None])
    truth = reference.lasso(left / left.std(axis=0), y, 0.03) / left.std(axis=0)
    np.testing.assert_allclose(fit.coef_, np.r_[truth, np.zeros(60)], atol=1e-6)
    np.testing.assert_allclose(fit.predict(bed), filled @ fit.coef_ + fit.intercept_)


def test_a_fit_that_does_not_converge_is_an_error(rng):
    X = np.cumsum(rng.standard_normal((60, 300)), axis=1)
    with pytest.raises(InputError, match="did not converge"):
        dspur.Lasso(1e-5, max_iter=1).fit(X, rng.standard_normal(60))


def test_chance_selector(study, rng):
    X, y = study
    pipeline = make_pipeline(
        dspur.ChanceSelector(random_state=1), linear_model.LinearRegression()
    ).fit(X, y)
    assert list(pipeline[0].get_feature_names_out()) == ["g3", "g7"] and pipeline.score(X, y) > 0.8
    assert (
        not dspur.ChanceSelector(random_state=1).fit(X, rng.standard_normal(60)).get_support().any()
    )


@pytest.mark.parametrize("penalty", ["lasso", "scad"])
def test_selecting_and_stopping(study, rng, penalty):
    X, y = study
    assert dspur.discovery_test(X, y, select=penalty, rng=1).supported == ["g3", "g7"]
    result = dspur.chance_path(X, y, penalty=penalty, rng=1)
    assert result.supported == ["g3", "g7"] and result.path.set_index("alpha")["beats"][result.stop]
    assert not result.path["beats"][result.path["alpha"] < result.stop].any()
    assert dspur.chance_path(X, rng.standard_normal(60), penalty=penalty, rng=1).stop is None


def test_a_selector_is_refitted_to_every_replicate(rng):
    X, noise = rng.standard_normal((50, 200)), rng.standard_normal((50, 12))
    selector = make_pipeline(SelectKBest(f_regression, k=3), linear_model.LinearRegression())
    options = {
        "selector": selector,
        "n_resamples": 39,
        "method": "permutation",
        "rng": 1,
        "max_size": 3,
    }
    results = dspur.discovery_test(X, noise, **options).values()
    assert sum(result.verdict == "beats chance" for result in results) <= 3
    result = dspur.discovery_test(X, noise[:, 0] + 2 * X[:, 7], **options)
    assert (
        result.verdict == "beats chance" and result.selected[0] == 7 and len(result.selected) == 3
    )
    searched = dspur.null_distribution(X, noise[:, 0], max_size=3, rng=1).samples["permutation"]
    assert result.null.samples["permutation"][:, 2].mean() < searched[:, 2].mean() - 0.01


def test_a_classifier_as_the_selector(study):
    X, y = study
    selector = make_pipeline(SelectKBest(k=2), linear_model.LogisticRegression())
    result = dspur.discovery_test(X, y > 0, selector=selector, n_resamples=39, rng=1)
    assert result.verdict == "beats chance" and list(result.pvalues) == ["permutation"]


def test_a_prespecified_model_gets_the_ordinary_test(rng):
    X = rng.standard_normal((100, 2000))
    y = 0.3 * X[:, :2].sum(axis=1) + rng.standard_normal(100)
    result = dspur.discovery_test(
        X, y, [0, 1], prespecified=True, rng=1, n_resamples=5000, method="permutation"
    )
    assert (
        result.verdict == "beats chance"
        and dspur.discovery_test(X, y, [0, 1], rng=1).verdict == "chance"
    )
    assert result.threshold == pytest.approx(
        np.sqrt(1 - 0.05 ** (2 / 97)), rel=0.04
    )  # the F test's
    assert dspur.discovery_test(X, y, [2, 3], prespecified=True, rng=1).verdict == "chance"


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("constants", [100, 6000])
def test_constant_columns_change_nothing(rng, standardize, constants):
    X = rng.standard_normal((50, 300)) * rng.uniform(1, 3, 300)
    y = X[:, 0] - X[:, 1] + rng.standard_normal(50)
    plain = dspur.Lasso(standardize=standardize).fit(X, y)
    padded = dspur.Lasso(standardize=standardize).fit(np.hstack([X, np.ones((50, constants))]), y)
    assert len(plain.support_) and padded.alpha_ == pytest.approx(plain.alpha_, rel=1e-5)
    np.testing.assert_allclose(padded.coef_[:300], plain.coef_, atol=1e-5)
