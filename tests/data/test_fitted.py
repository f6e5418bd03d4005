"""The columns that fitted scikit-learn models use."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, VotingRegressor
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, RANSACRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC

import dspur
from dspur.data.fitted import columns_of


def lasso():
    return Lasso(0.7)


def best(k):
    return SelectKBest(f_regression, k=k)


def sparse_classifier():
    return LinearSVC(penalty="l1", C=0.035, dual=False)


def used(model, X):
    return sorted(columns_of(model, dspur.open(X)))


REGRESSORS = {
    "search last": lambda: [best(8), GridSearchCV(Lasso(), {"alpha": [0.7, 9]}, cv=2)],
    "search first": lambda: [GridSearchCV(best(8), {}, scoring=lambda *_: 0, cv=2), lasso()],
    "target": lambda: [best(8), TransformedTargetRegressor(lasso())],
    "voting": lambda: [best(8), VotingRegressor([("a", lasso()), ("b", Lasso(1.5))])],
    "bagging": lambda: [best(2), BaggingRegressor(lasso(), max_features=1, random_state=0)],
    "ransac": lambda: [RANSACRegressor(lasso(), min_samples=60, residual_threshold=99)],
    "nested": lambda: [make_pipeline(StandardScaler(), best(8)), make_pipeline(None, lasso())],
    "neighbours": lambda: [best(2), KNeighborsRegressor()],
    "pls": lambda: [best(2), PLSRegression(1)],
    "rfe": lambda: [RFE(LinearRegression(), n_features_to_select=2, step=0.2)],
    "union": lambda: [make_union(best(1), best(5), "drop"), lasso()],
    "identity": lambda: [FunctionTransformer(), lasso()],
    "function": lambda: [FunctionTransformer(np.arcsinh), Lasso(0.5)],
    "by column": lambda: [FunctionTransformer(zscore), lasso()],
    "reversal": lambda: [FunctionTransformer(lambda X: np.asarray(X)[:, :1:-1]), lasso()],
    "positions": lambda: [
        ColumnTransformer(
            [("a", StandardScaler(), [9, 7]), ("b", "drop", slice(0, 2)), ("c", best(1), [])],
            remainder="passthrough",
        ),
        lasso(),
    ],
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_columns_are_followed_through_steps_and_wrappers(study, name):
    X, y = study
    for design in (X, X.to_numpy()):
        assert used(make_pipeline(*REGRESSORS[name]()).fit(design, y), design) == [3, 7]


@pytest.mark.parametrize(
    "steps",
    [
        [SelectKBest(k=2), LinearDiscriminantAnalysis()],
        [SelectKBest(k=8), OneVsRestClassifier(sparse_classifier())],
        [SelectKBest(k=8), CalibratedClassifierCV(sparse_classifier(), cv=2, ensemble=False)],
    ],
)
def test_classifiers(study, steps):
    X, y = study
    assert used(make_pipeline(*steps).fit(X, y > 0), X) == [3, 7]


def test_models_that_were_fitted_beforehand(study):
    X, y = study
    fitted = lasso().fit(X.iloc[:, ::-1], y)
    assert used(SelectFromModel(fitted, prefit=True), X) == [3, 7]
    assert used(FrozenEstimator(fitted), X) == [3, 7]


def test_names_with_a_prefix_are_not_trimmed(study):
    X, y = study
    X = X.rename(columns={"g3": "prot__g5"})
    by_name = ColumnTransformer(
        [
            ("prot", StandardScaler(), make_column_selector("^prot")),
            ("rna", "passthrough", slice("g4", "g9")),
        ]
    )
    for first in (StandardScaler(), by_name):
        assert used(make_pipeline(first, lasso()).fit(X, y), X) == [3, 7]


def test_an_imputer_that_drops_an_empty_column(study):
    X, y = study
    X = X.assign(g1=np.nan)
    with pytest.warns(UserWarning, match="Skipping"):
        model = make_pipeline(SimpleImputer(), lasso()).fit(X, y)
    assert used(model, X) == [3, 7]


@pytest.mark.parametrize(
    "step", [PCA(2), PolynomialFeatures(), FunctionTransformer(lambda X: np.cumsum(X, axis=1))]
)
def test_new_features_are_refused(study, step):
    X, y = study
    X = pd.DataFrame(X.to_numpy()[:, :6]).add_prefix("pca")
    with pytest.raises(dspur.InputError, match=f"{type(step).__name__} makes new features"):
        used(make_pipeline(step, lasso()).fit(X, y), X)


def test_a_large_forest_draws_on_every_column(rng):
    X, y = rng.standard_normal((40, 1000)), np.arange(40) % 2
    assert len(used(RandomForestClassifier(40, random_state=0).fit(X, y), X)) == 1000
    assert len(used(RandomForestClassifier(3, max_depth=1, random_state=0).fit(X, y), X)) == 3
