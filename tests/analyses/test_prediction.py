"""`prediction_test`, with its own ridge and with scikit-learn's estimators."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same, at_most, autoregressive
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import dspur
from dspur import InputError
from dspur.study import gram


def predict(X, y, estimator=None, **options):
    usual = {"rng": 1, "n_resamples": 99 if estimator is None else 19, "scheduler": "synchronous"}
    return dspur.prediction_test(X, y, estimator, **usual | options)


@pytest.fixture
def diffuse(rng):
    """Two groups that differ a little in many columns."""
    X, y = rng.standard_normal((100, 600)), np.arange(100) % 2
    X[:, :200] += 0.3 * y[:, None]
    return X, y


def test_ridge_finds_a_diffuse_signal_and_not_a_shuffled_one(diffuse, rng):
    X, y = diffuse
    result = predict(X, y)
    assert (result.verdict, result.scoring) == ("beats chance", "roc_auc")
    assert result.score > result.threshold == result.null.quantile(0.95) > 0.55
    assert result.pvalue == result.null.pvalue(result.score) == 0.01
    assert predict(X, rng.permutation(y)).verdict == "chance"


def test_each_family_has_its_score(rng):
    X = rng.standard_normal((120, 30))
    risk = X[:, :10].sum(axis=1) / 2
    time = rng.exponential(np.exp(-risk))
    classes = np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)]
    for y, options, scoring, chance in [
        (risk + rng.standard_normal(120), {}, "r2", 0),
        (np.minimum(time, 2), {"event": time < 2}, "c_index", 0.5),
        (classes, {}, "balanced_accuracy", 1 / 3),
        (classes, {"scoring": "AUC"}, "roc_auc", 0.5),
    ]:
        result = predict(X, y, **options)
        assert (result.verdict, result.scoring) == ("beats chance", scoring)
        assert result.score > chance + 0.2
        for null in result.null.samples.values():
            assert np.median(null) == pytest.approx(chance, abs=0.04)
        assert predict(X[::-1], y, **options).verdict == "chance"


def test_features_that_only_echo_a_covariate_add_nothing(rng):
    age = rng.standard_normal(150)
    X = rng.standard_normal((150, 100)) + age[:, None]
    noisy = 2 * age + rng.standard_normal(150)
    for y, model in [(noisy, None), (noisy > 0, None), (noisy, Ridge()), (noisy > 0, GaussianNB())]:
        assert predict(X, y, model, screened=False).verdict == "beats chance"
        assert predict(X, y, model, covariates=age).verdict == "chance"


def test_matched_pairs_and_clusters_do_not_leak(rng):
    pairs = np.arange(120) // 2
    X, y = rng.standard_normal((120, 300)), rng.standard_normal(120)
    assert abs(predict(X, y, strata=pairs).score) < 0.1
    X, y = X + 3 * X[2 * pairs], y + 3 * y[2 * pairs]
    assert predict(X, y).score > 0.3 > 0.1 > predict(X, y, clusters=pairs).score


def test_a_series_is_predicted_from_its_past(rng):
    X = autoregressive(rng, 300, 20, 0.8)
    y = autoregressive(rng, 300, 1, 0.8)[:, 0]
    assert predict(X, y, lag=1).verdict == "chance"
    y[1:] += X[:-1, :5].sum(axis=1)
    result = predict(X, y, lag=1)
    assert result.verdict == "beats chance" and "dates before it" in result.folds


def test_screened_features_cannot_pass(rng):
    X, y = rng.standard_normal((60, 3000)), rng.standard_normal(60)
    result = predict(X[:, SelectKBest(f_regression, k=50).fit(X, y).get_support()], y)
    assert result.score > 0.5 and result.verdict == "inconclusive"
    assert "screened" in result.reasons[0]
    assert (
        predict(X, y, make_pipeline(SelectKBest(f_regression, k=50), Ridge())).verdict == "chance"
    )


@pytest.mark.parametrize("scoring", ["roc_auc", "balanced_accuracy", "accuracy"])
def test_a_pipeline_scores_as_in_scikit_learn(diffuse, scoring):
    model = make_pipeline(StandardScaler(), PCA(5, random_state=0), GaussianNB())
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    result = predict(*diffuse, model, cv=cv, scoring=scoring)
    assert result.score == pytest.approx(
        cross_val_score(model, *diffuse, cv=cv, scoring=scoring).mean()
    )
    assert result.verdict == "beats chance" and list(result.pvalues) == ["permutation"]


@pytest.mark.parametrize("model", [RidgeCV([1, 30, 1000]), Lasso(0.2)])
def test_replicates_fitted_together_equal_those_fitted_apart(study, model):
    apart = make_pipeline(FunctionTransformer(), SelectKBest(f_regression, k="all"), model)
    together = make_pipeline(StandardScaler(with_std=False, copy=False), model)
    options = {"cv": 2, "n_resamples": 12, "method": "wild"}
    ours, theirs = (predict(*study, each, **options) for each in (together, apart))
    assert ours.score == pytest.approx(theirs.score) and ours.score > 0.3
    np.testing.assert_allclose(ours.null.samples["wild"], theirs.null.samples["wild"], atol=1e-6)


def test_a_classifier_takes_numbers_as_classes(rng):
    X = rng.standard_normal((90, 6))
    result = predict(X, 2 + X[:, :3].argmax(axis=1), GaussianNB())
    assert (result.verdict, result.scoring) == ("beats chance", "balanced_accuracy")
    margins = predict(X, X[:, :3].argmax(axis=1), RidgeClassifier(), scoring="roc_auc", cv=2)
    assert margins.score > 0.95


def test_a_model_that_learns_nothing_ties_with_every_replicate(study):
    result = predict(*study, Lasso(99))
    assert (result.verdict, result.pvalue) == ("chance", 1)


def test_a_model_that_overfits_is_told_so(study):
    X, y = study
    result = predict(X, y + 2 * X["g9"][::-1].to_numpy(), LinearRegression(), n_resamples=39)
    assert result.score < 0 and result.verdict == "beats chance"
    assert "worse than guessing" in result.reasons[0]


def test_one_seed_gives_one_answer_on_any_scheduler(study, client):
    X, y = study
    options = {"estimator": ExtraTreesClassifier(2), "cv": 2}
    assert_same(
        predict(X, y > 0, **options).to_dict(),
        predict(X, y > 0, **options, scheduler=client).to_dict(),
    )
    assert_same(predict(X, y).to_dict(), predict(X, y, scheduler=client).to_dict())


class Counting(RegressorMixin, BaseEstimator):
    fits = 0

    def fit(self, X, y):
        Counting.fits += 1
        self.slope_ = np.polyfit(X["g3"], y, 1)
        return self

    def predict(self, X):
        return np.polyval(self.slope_, X["g3"])


def test_a_store_keeps_the_refits_and_the_result(study, tmp_path):
    options = {"estimator": Counting(), "method": "permutation", "store": tmp_path / "run"}
    predict(*study, n_resamples=20, **options)
    Counting.fits = 0
    result = predict(*study, n_resamples=30, **options)
    assert Counting.fits == 5 * (1 + 10)
    assert_same(dspur.load(tmp_path / "run").to_dict(), result.to_dict())
    assert str(dspur.load(tmp_path / "run")) == str(result)
    with pytest.raises(InputError):
        predict(*study, n_resamples=30, cv=3, **options)


def test_an_interrupted_gram_matrix_resumes(diffuse, tmp_path, monkeypatch):
    whole, stripe, calls = predict(*diffuse), gram._stripe, []

    def failing(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return stripe(*arguments)

    monkeypatch.setattr(gram, "_stripe", failing)
    monkeypatch.setattr(gram, "_TASK_PRODUCTS", 112 * 100**2)
    monkeypatch.setattr(gram, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        predict(*diffuse, store=tmp_path / "run")
    assert_same(predict(*diffuse, store=tmp_path / "run").to_dict(), whole.to_dict())
    assert len(calls) < 4 + 6  # which starting again would take


def test_the_command_and_its_report(study, cli, tmp_path):
    X, y = study
    X.to_csv("X.csv")
    pd.DataFrame({"y": y, "high": y > 0}).to_csv("y.csv")
    arguments = ["prediction", "X.csv", "--response", "y.csv", "--cv", 4, "--seed", 1]
    found = cli(*arguments, "--resamples", 99, "--out", "run", "--json")
    assert [found[name]["scoring"] for name in ("y", "high")] == ["r2", "roc_auc"]
    assert found["y"]["score"] == pytest.approx(predict(X, y, cv=4).score)
    assert "4 random folds" in cli("report", "run", "--html", "page.html")
    assert "restricted maximum likelihood" in (tmp_path / "page.html").read_text()
    assert "--scoring must be" in cli(*arguments, "--scoring", "f1", code=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"estimator": Ridge}, "not a scikit-learn estimator"),
        (lambda X, y: {"estimator": PCA()}, "cannot predict"),
        (lambda X, y: {"estimator": FrozenEstimator(Ridge().fit(X, y))}, "cannot be refitted"),
        (lambda X, y: {"estimator": LogisticRegression()}, "needs classes"),
        (lambda X, y: {"estimator": GaussianNB(), "y": y > 0, "method": "wild"}, "class labels"),
        (lambda X, y: {"estimator": PoissonRegressor(), "y": y**2, "method": "wild"}, "not a wild"),
        (lambda X, y: {"scoring": "c_index"}, "needs survival times"),
        (lambda X, y: {"y": y > 0, "cv": 60}, "fewer folds"),
        (lambda X, y: {"cv": KFold(3), "clusters": np.arange(60) % 20}, "both sides"),
        (lambda X, y: {"X": X.assign(copy=y)}, "exact copy"),
        (lambda X, y: {"X": X * 0}, "No feature is left"),
        (lambda X, y: {"X": np.eye(20_001, 2), "y": np.arange(20_001.0)}, "up to 20,000"),
    ],
)
def test_bad_input_names_the_cause(study, change, message):
    X, y = study
    with pytest.raises(InputError, match=message):
        predict(**{"X": X, "y": y} | change(X, y))


@pytest.mark.slow
def test_noise_passes_at_the_level_with_clusters_and_a_covariate(rng):
    clusters, passes = np.arange(60) // 2, 0
    for seed in range(150):
        age = rng.standard_normal(60)
        X = rng.standard_normal((60, 15)) + rng.standard_normal((30, 15))[clusters] + age[:, None]
        y = 3 * age + rng.standard_normal(60) + rng.standard_normal(30)[clusters]
        result = predict(X, y, covariates=age, clusters=clusters, rng=seed, n_resamples=39)
        passes += result.verdict == "beats chance"
    assert passes <= at_most(150)
