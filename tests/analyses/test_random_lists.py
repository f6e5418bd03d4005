"""Random lists of features, as a yardstick for the caller's own."""

import numpy as np
import pytest

from dspur.analyses.discovery.random_lists import random_pvalue
from dspur.study.models import selected_model
from dspur.study.run import on_scheduler, start
from dspur.study.study import prepare


def pvalue(X, y, selected, size=10, **options):
    study = prepare(X, y, {"rng": 1, **options})
    with on_scheduler(study) as shards:
        run = start(study, shards, {})
        (trait,) = run.traits
        return random_pvalue(run, trait, selected_model(run, trait, np.array(selected)), size)


def test_one_feature_is_ranked_among_the_usable_ones(rng):
    X, y = rng.standard_normal((50, 300)), rng.standard_normal(50)
    ranked = np.argsort(-np.abs(np.corrcoef(X[:, :100].T, y)[-1, :-1]))
    X[:, 100:200] = 1
    X[:, 200:] += 5 * y[:, None]
    found = pvalue(X, y, [ranked[29]], exclude=range(200, 300))
    assert found == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("size", [10, None])
def test_a_list_stands_out_only_if_others_lack_its_signal(rng, size):
    X, factor = rng.standard_normal((60, 2000)), rng.standard_normal(60)
    y = factor + 0.3 * rng.standard_normal(60)
    assert pvalue(X + factor[:, None], y, range(8), size) > 0.05
    X[:, :8] += factor[:, None]
    assert pvalue(X, y, range(8), size) < 0.01
