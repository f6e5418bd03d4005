"""The folds, the ridge and the scores behind `prediction_test`, as functions of arrays."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold

from dspur import InputError
from dspur.analyses.prediction.folds import Fold, Samples, make_splits
from dspur.analyses.prediction.ridge import Ridge
from dspur.analyses.prediction.scores import AUC, BalancedAccuracy, Concordance, HeldOut
from dspur.kernels.layout import Layout


def make_folds(cv, n, **more):
    splits = make_splits(cv, Samples(np.arange(n), np.zeros(n), **more), 1)
    return splits.folds(Layout.plain(np.arange(n)))


def scored(score, predictions, residuals, *survival):
    held = HeldOut(predictions[None], residuals[None], *survival)
    return score.finish(
        score.tally(held), score.tally(replace(held, predictions=held.residuals))[0]
    )[0]


@pytest.mark.parametrize("p", [8, 120])
def test_ridge_equals_a_direct_fit_with_unpenalised_covariates(rng, p):
    X, Z = rng.standard_normal((50, p)), np.column_stack([np.ones(50), rng.random((50, 2))])
    y = X[:, :5].sum(axis=1) + Z @ [1, 5, -3] + rng.standard_normal(50)
    fold = Fold(np.arange(38), np.arange(38, 50), Z)
    ridge = Ridge(X @ X.T, fold)
    train, test = fold.train_residuals(y[None, None]), fold.test_residuals(y)
    (penalty,) = ridge.tuned(train @ ridge.vectors)
    both = np.hstack([X, 1e5 * Z])
    peer = linear_model.Ridge(penalty, fit_intercept=False, solver="svd")
    errors = y[fold.test] - peer.fit(both[fold.train], y[fold.train]).predict(both[fold.test])
    np.testing.assert_allclose((test - ridge.predict(train))[0, 0], errors, atol=1e-5)


def test_each_replicate_gets_its_own_penalty(rng):
    X = rng.standard_normal((200, 20))
    responses = np.array([X.sum(axis=1) + scale * rng.standard_normal(200) for scale in (0.1, 5)])
    fold = make_folds(5, 200)[0]
    ridge = Ridge(X @ X.T, fold)
    penalties = ridge.tuned(fold.train_residuals(responses[:, None]) @ ridge.vectors)
    assert penalties / [0.1**2, 5**2] == pytest.approx(1, abs=0.6)  # the ratio of the variances


def test_scores_equal_scikit_learns(rng):
    labels = rng.choice(3, 60, p=[0.5, 0.3, 0.2])
    indicators = (labels == np.arange(3)[:, None]) * 1.0
    shares = indicators.mean(axis=1)
    predictions = (indicators + rng.standard_normal((3, 60))).round(1)
    assert scored(AUC(), predictions[:1], indicators[:1]) == pytest.approx(
        roc_auc_score(labels == 0, predictions[0])
    )
    assert scored(BalancedAccuracy(shares), predictions, indicators) == pytest.approx(
        balanced_accuracy_score(labels, (predictions / shares[:, None]).argmax(axis=0))
    )
    two = BalancedAccuracy(np.array([1 - shares[0], shares[0]]))
    assert scored(two, predictions[:1], indicators[:1]) == pytest.approx(
        balanced_accuracy_score(labels == 0, predictions[0] > 0)
    )


def test_the_c_index_counts_comparable_pairs(rng):
    time, event, risk = rng.integers(12, size=40), rng.random(40) < 0.6, rng.integers(9, size=40)
    pairs = [
        (np.sign(risk[i] - risk[j]) + 1) / 2
        for i in np.flatnonzero(event)
        for j in range(40)
        if time[j] > time[i] or (time[j] == time[i] and not event[j])
    ]
    survival = np.array([[time, event]], float)
    assert scored(Concordance(), risk[None], risk[None], survival) == pytest.approx(np.mean(pairs))
    unflipped = scored(Concordance(), risk[None], risk[None], survival, np.ones((1, 1, 40)))
    assert unflipped == pytest.approx(np.mean(pairs))


def test_folds_keep_clusters_whole(rng):
    clusters = rng.integers(23, size=100)
    for cv in (5, GroupKFold(5)):
        folds = make_folds(cv, 100, clusters=clusters)
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(100))
        assert all(17 <= len(fold.test) <= 23 for fold in folds)
        assert not any(np.isin(clusters[f.test], clusters[f.train]).any() for f in folds)
    with pytest.raises(InputError, match="both sides"):
        make_folds(KFold(5), 100, clusters=clusters)


def test_folds_respect_time(rng):
    times = rng.permutation(np.arange(120) // 2)  # two units, observed together
    folds = make_folds(5, 120, times=times, gap=2)
    assert [(times[f.train].max(), times[f.test].min()) for f in folds] == [
        (start - 3, start) for start in range(10, 60, 10)
    ]
    with pytest.raises(InputError, match="dates after"):
        make_folds(KFold(5), 120, times=times, gap=2)


@pytest.mark.parametrize("cv", [1, 21, "five", 2.5, [([0, 1], [2])], GroupKFold(3), None])
def test_folds_that_cannot_be_made(cv):
    with pytest.raises(InputError, match="fold"):
        make_folds(cv, 20)
