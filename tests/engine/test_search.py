"""The subset search: never below forward selection, never above the best subset."""

import dask.array
import numpy as np
import pytest
from helpers import genotypes, replicates, write_bed
from hypothesis import given
from hypothesis import strategies as st

import dspur
from dspur import reference
from dspur.engine import runner
from dspur.engine.subsets import plan, rounds, work
from dspur.nulls import Permutation, Wild
from dspur.study.models import forward_order


@pytest.fixture
def later_rounds(monkeypatch):
    """The replicates that have asked for another pool."""
    numbers = []

    def residuals(held, replicates, stale, partial):
        numbers.extend(stale.numbers)
        return work.residuals(held, replicates, stale, partial)

    monkeypatch.setattr(rounds, "residuals", residuals)
    return numbers


@pytest.fixture
def plans(monkeypatch):
    """The plans that have been chosen."""
    chosen, choose = [], plan.choose
    monkeypatch.setattr(plan, "choose", lambda *study: chosen.append(choose(*study)) or chosen[-1])
    return chosen


@given(n=st.integers(10, 60), p=st.integers(3, 10), seed=st.integers(0, 1000))
def test_search_lies_between_forward_selection_and_the_best_subset(n, p, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 2 * rng.standard_normal((n, 1))
    y, z = rng.standard_normal(n), rng.standard_normal((n, 1))
    best = dspur.max_correlation(X, y, size=3, covariates=z)
    assert np.all(best.path >= reference.forward_selection(X, y, 3, z)[0] - 1e-9)
    assert best.correlation <= reference.best_subset(X, y, 3, z)[0] + 1e-9
    assert best.correlation == pytest.approx(
        reference.multiple_correlation(X[:, best.support], y, z)
    )
    slopes = np.linalg.lstsq(np.column_stack([X[:, best.support], z, np.ones(n)]), y)[0]
    np.testing.assert_allclose(best.coef, slopes[:3], rtol=1e-7)


@given(seed=st.integers(0, 1000))
def test_ties_go_to_the_lower_column(seed):
    rng = np.random.default_rng(seed)
    X, y = genotypes(rng, 40, 300, frequency=0.05), np.arange(40) % 3 == 0
    order = forward_order(reference.standardise(X).T, reference.standardise(y[:, None])[:, 0], 6)
    assert list(order) == reference.forward_selection(X, y, 6)[1]


def test_swaps_mend_a_greedy_mistake(rng):
    X = rng.standard_normal((200, 12))
    y = X[:, 0] + X[:, 1] + 0.05 * rng.standard_normal(200)
    X[:, 5] = X[:, 0] + X[:, 1] + 0.5 * rng.standard_normal(200)
    assert 5 in reference.forward_selection(X, y, 2)[1]
    assert sorted(dspur.max_correlation(X, y, size=2).support) == [0, 1]


def test_duplicates_never_enter_together(rng):
    X = rng.standard_normal((30, 3))
    best = dspur.max_correlation(np.hstack([X, -2 * X + 1, X]), rng.standard_normal(30), size=5)
    assert sorted(best.support) == [0, 1, 2]
    assert best.path[2] == pytest.approx(best.path[4])


def smooth(rng, n, p):
    return np.cumsum(rng.standard_normal((n, p)), axis=1) + 0.1 * rng.standard_normal((n, p))


DESIGNS = {
    "independent": lambda rng: rng.standard_normal((300, 3000)),
    "linked": lambda rng: genotypes(rng, 300, 3000, stay=0.97),
    "repeated": lambda rng: np.tile(rng.standard_normal((300, 150)), 20),
    "factor": lambda rng: rng.standard_normal((200, 3000)) + rng.standard_normal((200, 1)),
    "unequal factors": lambda rng: (
        rng.standard_normal((200, 3000))
        + rng.standard_normal((200, 3)) @ rng.standard_normal((3, 3000)) ** 3
    ),
    "modules": lambda rng: (
        np.tile(rng.standard_normal((250, 150)), 20) + 0.35 * rng.standard_normal((250, 3000))
    ),
    "few samples": lambda rng: rng.standard_normal((40, 3000)),
    "very few samples": lambda rng: rng.standard_normal((20, 3000)),
    "smooth": lambda rng: smooth(rng, 100, 2000),
}


@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("kind", DESIGNS)
def test_null_is_as_high_as_forward_selections(
    rng, monkeypatch, plans, later_rounds, kind, resident
):
    X = DESIGNS[kind](rng)
    y = rng.standard_normal(len(X))
    if not resident:  # as for a design far larger than memory, which must use pools
        monkeypatch.setattr(plan, "fits_in_memory", lambda *_: False)
    null = dspur.null_distribution(X, y, max_size=8, method="permutation", n_resamples=60, rng=1)
    found = null.samples["permutation"][:60]
    forward = reference.null_samples(X, replicates(X, y, "permutation", 60, rng=1), 8)
    np.testing.assert_allclose(found[:, 0], forward[:, 0], atol=1e-6)
    assert np.all((found - forward).mean(axis=0) > -0.1 * forward.std(axis=0))
    assert np.all(np.diff(found, axis=1) >= 0)
    if not resident:
        assert isinstance(plans[0], plan.Pools)
        assert later_rounds or kind in ("independent", "linked")
    elif kind == "smooth":
        assert plans == [plan.AllColumns()]
    elif kind in ("factor", "modules", "few samples"):
        assert plans[0].components == (kind == "factor")


def related_genotypes(rng, n, p):
    frequencies = rng.uniform(0.1, 0.9, (3, p))[np.arange(n) % 3]
    return rng.binomial(2, frequencies).astype(np.int8)


@pytest.mark.parametrize("n", [60, 200])
def test_a_sketch_gives_one_answer_however_the_design_arrives(rng, tmp_path, monkeypatch, plans, n):
    X, y = related_genotypes(rng, n, 3000), rng.standard_normal(n)

    def fits(design, resamples=200, **options):
        options |= {"max_size": 8, "method": "permutation", "n_resamples": resamples, "rng": 1}
        return dspur.null_distribution(design, y, **options).samples["permutation"][:200]

    expected = fits(X, scheduler="synchronous")
    assert plans[0].components == (n == 200)
    fits(X, resamples=70, store=tmp_path / "run.zarr")
    monkeypatch.setattr(runner, "_SHORTEST", 1e-5)
    with dask.config.set(num_workers=5):
        for found in (
            fits(X, store=tmp_path / "run.zarr"),
            fits(np.asfortranarray(2.0 - X)),
            fits(dask.array.from_array(X, chunks=(25, 701))),
            fits(write_bed(tmp_path / "x.bed", X)),
        ):
            np.testing.assert_allclose(found, expected, atol=1e-7)


def test_the_observed_response_gets_its_replicates_search(rng, plans):
    X, y = related_genotypes(rng, 200, 3000), rng.standard_normal(200)
    options = {"max_size": 8, "method": "permutation", "n_resamples": 19, "rng": 1}
    null = dspur.null_distribution(X, y, **options).samples["permutation"]
    for response, fits in zip(replicates(X, y, "permutation", 6, rng=1), null, strict=False):
        found = dspur.discovery_test(X, response, **options)
        assert found.path[-1] == pytest.approx(fits[-1], abs=1e-6)
    assert len(set(plans)) == 1 and plans[0].components


def test_pools_see_past_one_strong_locus(rng, monkeypatch, later_rounds):
    monkeypatch.setattr(plan, "fits_in_memory", lambda *_: False)
    X = rng.standard_normal((400, 4000))
    X[:, :1500] = X[:, :1] + 0.3 * X[:, :1500]
    y = 3 * X[:, 0] + 0.5 * X[:, 2000] + 0.5 * X[:, 3000] + rng.standard_normal(400)
    assert set(dspur.max_correlation(X, y, size=3).support) == {0, 2000, 3000}
    assert later_rounds


@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("binary", [True, False])
def test_stand_ins_for_tall_columns_change_no_fit(rng, monkeypatch, later_rounds, resident, binary):
    X = genotypes(rng, 4100, 400, stay=0.95, frequency=0.02)
    X = np.hstack([X, 2 - X[:, :100], X[:, :50] + X[:, 1:51], np.zeros((4100, 1), np.int8)])
    y = rng.random(4100) < 0.1 if binary else X[:, 3] - X[:, 300] + rng.standard_normal(4100)
    monkeypatch.setattr(plan, "choose", lambda *_: plan.Pools(32, drift=0.05))
    monkeypatch.setattr(plan, "fits_in_memory", lambda *_: resident)
    options = {"method": "permutation", "n_resamples": 60, "rng": 1}
    monkeypatch.setattr(Permutation, "family_size", 32)
    monkeypatch.setattr(Wild, "family_size", 32)
    quick = dspur.discovery_test(X, y, **options)
    assert len(later_rounds) > len(set(later_rounds))  # some went on to a third
    monkeypatch.setattr(work, "worthwhile", lambda *_: False)
    plain = dspur.discovery_test(X, y, **options)
    assert quick.selected == plain.selected
    np.testing.assert_allclose(*(r.null.samples["permutation"] for r in (quick, plain)), atol=1e-7)


def test_a_perfect_fit_on_a_tall_design(rng):
    X = rng.standard_normal((5000, 3000), np.float32)
    result = dspur.discovery_test(X, X[:, 5] - 2.0 * X[:, 9], max_size=4, n_resamples=20, rng=1)
    assert result.selected[:2] == [9, 5] and result.path[1] == pytest.approx(1, abs=1e-9)
