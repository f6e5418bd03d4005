import numpy as np
import pytest
from scipy import stats

from dspur.verdicts.fdr import qvalues


@pytest.mark.parametrize("count", [1, 2, 7, 500])
def test_qvalues_match_scipy(count):
    pvalues = np.random.default_rng(count).integers(1, 100, count) ** 3 / 1e6
    assert qvalues(pvalues) == pytest.approx(stats.false_discovery_control(pvalues), rel=1e-9)


def test_a_missing_pvalue_is_no_test():
    np.testing.assert_allclose(qvalues([0.04, np.nan, 0.01]), [0.04, np.nan, 0.02])
    assert np.isnan(qvalues([np.nan])).all()
    assert qvalues([]).size == 0


def test_a_rate_of_exactly_the_level_passes():
    for discoveries in range(1, 50):
        pvalues = [discoveries / 1000] * discoveries + [1.0] * (50 - discoveries)
        assert np.sum(qvalues(pvalues) <= 0.05) == discoveries


def test_the_rate_holds_for_correlated_tests_and_signals_are_found():
    rng = np.random.default_rng(0)
    z = (rng.standard_normal((2000, 1)) + rng.standard_normal((2000, 40))) / np.sqrt(2)
    z[:, :5] += 4.5
    found = np.array([qvalues(row) <= 0.05 for row in stats.norm.sf(z)])
    false_share = found[:, 5:].sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    assert false_share.mean() < 0.05
    assert found[:, :5].mean() > 0.9
