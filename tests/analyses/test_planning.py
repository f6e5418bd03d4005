"""`plan_study`, and a reported fit against chance."""

import numpy as np
import pytest
from scipy import stats

import dspur
from dspur import InputError
from dspur.theory.chains import best_paths


@pytest.mark.parametrize(("p", "followed"), [(12, 50), (150, 0)])
def test_simulated_searches_are_like_real_ones(rng, p, followed):
    effects, real = np.array([0.5, 0.3]), []
    for _ in range(300):
        X = rng.standard_normal((25, p))
        y = X[:, :2] @ effects + np.sqrt(1 - effects @ effects) * rng.standard_normal(25)
        real.append(forward(X, y, 4))
    simulated = best_paths(rng, 24, p, 4, 3000, effects, followed)
    assert stats.ks_2samp(real, simulated).pvalue.min() > 0.005
    assert stats.ks_2samp(real, best_paths(rng, 24, p, 4, 3000)).pvalue.max() < 0.005


def forward(X, y, size):
    X, left, path = X - X.mean(axis=0), y - y.mean(), []
    for _ in range(size):
        units = X / np.maximum(np.linalg.norm(X, axis=0), 1e-6)
        taken = units[:, np.abs(left @ units).argmax()]
        X, left = X - np.outer(taken, taken @ X), left - taken * (taken @ left)
        path.append(np.sqrt(1 - left.var() / y.var()))
    return path


def test_one_feature_needs_about_the_textbook_size():
    plan = dspur.plan_study(1, 0.3)
    assert 84 <= plan.n <= 92  # Cohen's table has 85, for one test where dspur makes two
    assert dspur.plan_study(1, 0.3, n=plan.n - 1).power < 0.8 <= plan.power
    assert dspur.plan_study(1.0, -0.3, n=plan.n).power == plan.power
    assert plan.curve["power"].is_monotonic_increasing


def test_a_pilot_gives_the_effective_number_of_features(rng):
    pilot = np.repeat(rng.standard_normal((200, 8)), 50, axis=1)
    plan = dspur.plan_study(pilot, 0.4)
    assert 7 <= plan.n_features <= 9 and "act like" in str(plan)


@pytest.mark.slow
def test_the_planned_size_gives_the_planned_power(rng):
    n, found = dspur.plan_study(200, 0.6, size=2, power=0.7).n, 0
    for seed in range(150):
        X = rng.standard_normal((n, 200))
        y = 0.6 * X[:, :2].sum(axis=1) / 2**0.5 + 0.8 * rng.standard_normal(n)
        result = dspur.discovery_test(X, y, rng=seed, n_resamples=199, scheduler="synchronous")
        found += result.verdict == "beats chance"
    assert found / 150 == pytest.approx(0.7, abs=0.11)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"correlation": 1}, "between -1 and 1"),
        ({"correlation": "high"}, "not 'high'"),
        ({"correlation": 0}, "takes over"),
        ({"power": 80}, "power must lie"),
        ({"alpha": 5e-8}, "whole search"),
        ({"p": 2.5}, "whole number"),
        ({"size": 11}, "more than the 10"),
        ({"n": 3}, "n must be"),
    ],
)
def test_bad_input_names_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        dspur.plan_study(**{"p": 10, "correlation": 0.5} | change)


def test_the_command(cli, study, tmp_path):
    found = cli("plan", "--p", "3", "--r", 0.5, "--n", 40, "--json", "--plot", "power.png")
    assert found["power"] == dspur.plan_study(3, 0.5, n=40).power
    assert (tmp_path / "power.png").stat().st_size
    study[0].iloc[:, :3].to_csv("pilot.csv")
    assert "act like 3 independent" in cli("plan", "pilot.csv", "--correlation", 0.5)
    assert "either" in cli("plan", "--correlation", 0.5, code=2)


def test_a_reported_fit(cli, study):
    small = cli("null", "--n", 60, "--p", 20000, "--max-size", 12, "--r", 0.9, "--resamples", 199)
    assert "is within chance" in small and "too small" in small
    large = cli("null", "--n", 600, "--p", 20000, "--r", 0.3, "--json")
    assert large["verdict"] == "beats chance" and large["power"] > 0.95
    study[0].to_csv("X.csv")
    assert cli("null", "X.csv", "--r", 0.2, "--json")["verdict"] == "chance"
    assert "at most 1" in cli("null", "--n", 60, "--p", 20, "--r", 90, code=2)
