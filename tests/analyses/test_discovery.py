"""The rules of the verdict."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import genotypes
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dspur
from dspur import InputError, reference


def test_a_real_signal_is_found_and_false_features_are_not_supported(study):
    X, y = study
    result = dspur.discovery_test(X, y, ["g1", "g7", "g20", "g3"], rng=1)
    assert result.verdict == "beats chance"
    assert result.selected[:2] == result.supported == ["g3", "g7"]
    assert list(result.steps["passes"]) == [True, True, False]
    assert result.correlation == pytest.approx(
        reference.multiple_correlation(X[result.selected].values, y.values)
    )
    assert result.pvalue == pytest.approx(1 / (1 + min(map(len, result.null.samples.values()))))
    assert result.threshold_interval[0] < result.threshold < result.threshold_interval[1]
    assert result.threshold < result.path[result.size - 1]


def test_a_fine_fit_to_noise_is_chance(rng):
    X, y = rng.standard_normal((50, 2000)), rng.standard_normal(50)
    result = dspur.discovery_test(X, y, reference.forward_selection(X, y, 8)[1], rng=1)
    assert result.correlation > 0.9 and result.verdict == "chance" and result.supported == []
    assert result.pvalue_interval[0] < result.pvalue < result.pvalue_interval[1]


@pytest.mark.parametrize("seed", range(4))
def test_pvalue_matches_reference(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, 80))
    y = 0.45 * X[:, :2].sum(axis=1) + rng.standard_normal(60)
    result = dspur.discovery_test(X, y, [5, 1, 0, 9], rng=1, max_size=6)
    searched = dspur.max_correlation(X, y, size=6).path
    prefixes = reference.forward_selection(X[:, [0, 1, 5, 9]], y, 4)[0]
    for method, samples in result.null.samples.items():
        assert result.pvalues[method] == reference.best_prefix_pvalue(samples, searched, prefixes)
    assert result.pvalue == max(result.pvalues.values())
    assert (result.pvalue <= 0.05) == (result.path[result.size - 1] > result.threshold)


def test_a_large_selection_is_judged_by_its_best_prefix(study, rng):
    X, y = study
    X = X.join(pd.DataFrame(rng.standard_normal((60, 500)), X.index).add_prefix("noise"))
    result = dspur.discovery_test(X, y, list(X.columns[:30]), rng=1)
    assert result.verdict == "beats chance" and result.size == 2 and result.whole_pvalue > 0.9
    everything = dspur.discovery_test(X, y, list(X.columns[:100]), rng=1)
    assert everything.verdict == "beats chance" and everything.whole_pvalue is None
    assert len(everything.selected) == 100 and "too many to compare" in str(everything)


def test_a_fit_that_the_search_cannot_match_is_inconclusive(rng):
    X, y = rng.standard_normal((80, 1000)), rng.standard_normal(80)
    X[:, 1] = X[:, 0] + 0.01 * (y + 0.3 * rng.standard_normal(80))  # only the pair shows anything
    result = dspur.discovery_test(X, y, [0, 1], rng=1)
    assert result.correlation > 0.9 and result.pvalue > 0.05
    assert result.verdict == "inconclusive" and "better than dspur's search" in result.reasons[0]


def test_nulls_that_disagree_are_inconclusive(rng):
    X, y = genotypes(rng, 300, 200), rng.standard_normal(300)
    X[:, 0] = np.arange(300) < 3
    y[:3] += 4
    result = dspur.discovery_test(X, y, [0], rng=1, max_size=1)
    assert result.pvalues["permutation"] < 0.01 < 0.05 < result.pvalues["wild"]
    assert result.verdict == "inconclusive" and "disagree" in result.reasons[0]


def test_too_few_replicates_are_inconclusive(study):
    X, y = study
    assert "too few to reach" in dspur.discovery_test(X, y, alpha=1e-4, rng=1).reasons[0]
    tiny = dspur.discovery_test(X.values[:4, :2], y.values[:4], rng=1)
    assert tiny.verdict == "inconclusive" and "too few distinct" in tiny.reasons[0]


def test_sizes_that_fit_perfectly_are_left_out(rng):
    X, y = genotypes(rng, 100, 3000, frequency=0.01), np.arange(100) < 6
    X[:, 0] = np.arange(100) < 5
    result = dspur.discovery_test(X, y, rng=1, method="permutation")
    assert result.thresholds[-1] == 1 and result.thresholds[0] < 1
    assert result.verdict == "beats chance" and result.selected[0] == 0


def test_near_duplicates_are_named(study, rng):
    X, y = study
    result = dspur.discovery_test(X.assign(twin=X["g3"] + 0.01 * rng.random(60)), y, ["g3"], rng=1)
    assert list(result.steps["near_duplicates"]) == ["twin"]


def test_every_way_to_select(study, tmp_path):
    X, y = study
    (tmp_path / "genes.txt").write_text("gene\nG3\n\ng7\n")
    pipeline = make_pipeline(StandardScaler(), SelectKBest(f_regression, k=9), Lasso(0.7))
    ways = [
        ["g7", "g3", "g7"], [7, 3], {3, 7}, X.columns.isin(["g3", "g7"]), X.columns[[3, 7]],
        pd.Series(X.columns.isin(["g3", "g7"]), X.columns)[::-1], tmp_path / "genes.txt",
        Lasso(0.7).fit(X, y), Lasso(0.7).fit(X.iloc[:, ::-1], y), pipeline.fit(X.values, y),
        GridSearchCV(pipeline, {"lasso__alpha": [0.7, 9]}).fit(X, y),
        SelectKBest(f_regression, k=2).fit(X, y),
    ]  # fmt: skip
    for way in ways:
        assert dspur.discovery_test(X, y, way, rng=1, n_resamples=20).selected == ["g3", "g7"]
    assert dspur.discovery_test(X, y, Lasso(99).fit(X, y), rng=1).verdict == "chance"


def test_several_responses_equal_single_runs(study, rng):
    X, y = study
    responses = pd.DataFrame({"a": y, "b": rng.standard_normal(60), "c": y.mask(y > 2)})
    results = dspur.discovery_test(X, responses, rng=1)
    assert list(results) == ["a", "b", "c"] and results["c"].n_samples < 60
    for name, result in results.items():
        assert result.to_dict() == dspur.discovery_test(X, responses[name], rng=1).to_dict()
    json.dumps(results.to_dict(), allow_nan=False)


def test_a_drawn_seed_is_recorded(study):
    first = dspur.discovery_test(*study)
    assert dspur.discovery_test(*study, rng=first.seed).to_dict() == first.to_dict()
    assert dspur.discovery_test(*study).seed != first.seed


def test_a_covariate_or_strata_explain_a_confounded_fit(rng):
    group = rng.permutation(np.repeat(["a", "b"], 100))
    X, y = rng.standard_normal((200, 100)), rng.standard_normal(200) + 2 * (group == "a")
    X[:, 0] += 2 * (group == "a")
    assert dspur.discovery_test(X, y, rng=1).verdict == "beats chance"
    for options in (
        {"covariates": group},
        {"strata": group},
        {"covariates": pd.get_dummies(group)},
    ):
        assert dspur.discovery_test(X, y, rng=1, **options).verdict == "chance"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"y": y.values[:-1]}, "lengths differ"),
        (lambda X, y: {"y": y * 0 + 3}, "constant"),
        (lambda X, y: {"y": y * np.nan}, "empty"),
        (lambda X, y: {"y": y.where(y < 2, np.inf)}, "infinite"),
        (lambda X, y: {"X": X.assign(g5=np.inf)}, "'g5'.*infinite"),
        (lambda X, y: {"X": X * 0}, "No feature is left"),
        (lambda X, y: {"X": X.values[:, 0]}, "two dimensions"),
        (lambda X, y: {"X": X.assign(copy=y)}, "'copy' is an exact copy"),
        (lambda X, y: {"selected": ["g33x"]}, "no feature named 'g33x'. Did you mean 'g33'"),
        (lambda X, y: {"X": X.rename(columns={"g1": "g2"}), "selected": ["g2"]}, "ambiguous"),
        (lambda X, y: {"selected": [40]}, "out of range"),
        (lambda X, y: {"selected": [0.5]}, "by name"),
        (lambda X, y: {"selected": [True, False]}, "mask has 2"),
        (lambda X, y: {"selected": Lasso()}, "not fitted"),
        (lambda X, y: {"selected": make_pipeline(PCA(2), LinearRegression()).fit(X, y)}, "PCA"),
        (lambda X, y: {"selected": ["g3"], "exclude": ["g3"]}, "must cover"),
        (lambda X, y: {"max_size": 59}, "too large for 60 samples"),
        (lambda X, y: {"max_size": 0}, "max_size"),
        (lambda X, y: {"alpha": 5}, "alpha"),
        (lambda X, y: {"method": "bootstrap"}, "method must be"),
        (lambda X, y: {"n_resamples": 10**9}, "n_resamples"),
        (lambda X, y: {"rng": -1}, "seed"),
        (lambda X, y: {"covariates": 2 * y}, "explain the response 'y' completely"),
        (lambda X, y: {"covariates": X.index.to_series()}, "different value for most samples"),
        (lambda X, y: {"X": X[:-1], "y": y[1:]}, "undo a lag"),
    ],
)
def test_bad_input_names_the_cause(study, change, message):
    X, y = study
    with pytest.raises(InputError, match=message):
        dspur.discovery_test(**{"X": X, "y": y} | change(X, y))
