import math

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import dspur
from dspur.nulls import NULLS, Null


def test_each_null_keeps_its_own_random_stream():
    keys = {name: null.seed_key for name, null in NULLS.items()}
    assert keys == {"permutation": 1, "wild": 2, "multiplier": 3, "shift": 4}


class Shuffle(Null):
    name = "shuffle"
    seed_key = 99
    description = "plain shuffles"

    def raw(self, numbers):
        return np.array([self.rng(int(number)).permutation(self.response) for number in numbers])

    def log_arrangements(self):
        return math.lgamma(self.layout.n + 1)


@pytest.mark.parametrize("test", [dspur.association_scan, dspur.discovery_test])
def test_a_new_null_is_one_class_and_one_entry(study, rng, monkeypatch, test):
    monkeypatch.setitem(NULLS, Shuffle.name, Shuffle)
    X, y = study
    result = test(X, y, method="shuffle", n_resamples=99, rng=1)
    assert result.verdict == "beats chance" and "99 plain shuffles" in result.methods()
    assert (
        test(X, rng.standard_normal(60), method="shuffle", n_resamples=99, rng=1).verdict
        == "chance"
    )


def test_a_result_says_when_a_classifier_drops_a_null(study):
    X, y = study
    selector = make_pipeline(SelectKBest(k=2), RidgeClassifier())
    result = dspur.discovery_test(X, y > 0, selector=selector, n_resamples=19, rng=1)
    assert result.options["methods"] == ["permutation"]
    assert any("wild null was not used" in note for note in result.notes)
