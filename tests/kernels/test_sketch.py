"""The sketch's integer products, and the search that it guides."""

import numba
import numpy as np
import pytest
from helpers import genotypes

from dspur import reference
from dspur.kernels import integers, sketched
from dspur.kernels.forward import forward_all
from dspur.kernels.integers import GANG, TILE, byte_products
from dspur.kernels.simd import aligned, padded
from dspur.kernels.sketch import sketch
from dspur.kernels.steps import no_picks


def rows(values, dtype):
    """The standardised columns, one a padded row."""
    n, count = values.shape
    found = aligned((padded(count), padded(n)), dtype)
    found[:count, :n] = reference.standardise(values).T
    return found


def sketched_picks(X, Y, size, components, period=3):
    columns, picks = rows(X, np.float32), no_picks(Y.shape[1], size)
    made = sketch(columns, len(X), components)
    responses = rows(Y, np.float64)[: len(picks)]
    sketched.forward_sketched(columns, len(X), made, period, responses, picks)
    return picks[:, :, 0]


def exact_picks(X, Y, size):
    picks = no_picks(Y.shape[1], size)
    forward_all(rows(X, np.float32), len(X), rows(Y, np.float64)[: len(picks)], picks)
    return picks[:, :, 0]


@pytest.mark.parametrize("most_lanes", [8, 16, 32])
def test_byte_products_are_exact_for_every_processor(rng, monkeypatch, most_lanes):
    lanes = integers._register_lanes
    monkeypatch.setattr(integers, "_register_lanes", lambda c: min(lanes(c), most_lanes))
    columns = rng.integers(256, size=(2, 7, TILE, 2), dtype=np.uint8)
    factors = rng.integers(-63, 64, size=(7, GANG, 2), dtype=np.int8)
    vectors = np.full((8, GANG), 5 * 0x10001, np.uint32)
    vectors[1:] = factors.view(np.uint16)[..., 0] * np.uint32(0x10001)

    def products(tiles, vectors, out):
        byte_products(tiles, len(tiles) - 1, tiles.shape[1], vectors, out)

    out = np.zeros((GANG, TILE), np.int16)
    numba.njit(products)(columns.view(np.uint16)[..., 0], vectors, out)
    expected = 5 + np.einsum("pcb,pgb->gc", columns[1].astype(int), factors.astype(int))
    np.testing.assert_array_equal(out, expected.astype(np.int16))


DESIGNS = {
    "factors": lambda rng: (
        rng.normal(size=(201, 3)) @ rng.normal(size=(3, 1501)) / 2 + rng.normal(size=(201, 1501))
    ),
    "rare variants": lambda rng: genotypes(rng, 700, 1200, frequency=0.005),
    "outliers": lambda rng: rng.standard_cauchy((90, 1100)),
    "copies and constants": lambda rng: np.tile(genotypes(rng, 60, 400, frequency=0.02), 3),
    "low rank": lambda rng: rng.normal(size=(80, 4)) @ rng.normal(size=(4, 1000)),
}


@pytest.mark.parametrize("components", [False, True])
@pytest.mark.parametrize("kind", DESIGNS)
def test_the_first_step_is_exact_and_the_rest_nearly(rng, kind, components):
    X = DESIGNS[kind](rng)
    Y = np.hstack([rng.normal(size=(len(X), 30)), rng.random((len(X), 31)) < 0.3])
    found, exact = sketched_picks(X, Y, 6, components), exact_picks(X, Y, 6)
    np.testing.assert_array_equal(found[:, 0], exact[:, 0])
    assert (found == exact).all(axis=1).mean() > (0.5 if components else 0.95)


def test_a_sketch_of_whole_columns_finds_the_runners_up_too(rng):
    X, Y = DESIGNS["factors"](rng)[:70], rng.normal(size=(70, 48))
    columns, responses = rows(X, np.float32), rows(Y, np.float64)
    found, exact = no_picks(48, 15), no_picks(48, 15)
    sketched.forward_sketched(columns, 70, sketch(columns, 70, False), 11, responses, found)
    forward_all(columns, 70, responses, exact)
    np.testing.assert_array_equal(found, exact)


def test_a_path_does_not_depend_on_the_other_replicates(rng):
    X = DESIGNS["factors"](rng)
    Y = rng.normal(size=(len(X), 21))
    Y[:, 4] = X[:, 7] - X[:, 900]  # ends early
    together = sketched_picks(X, Y, 8, components=True, period=8)
    assert sorted(together[4]) == [-1] * 6 + [7, 900]
    for part in (slice(3, 4), slice(5, 21), slice(None, None, -1)):
        np.testing.assert_array_equal(sketched_picks(X, Y[:, part], 8, True, 8), together[part])


def test_a_signal_far_above_the_noise_hides_no_later_pick(rng):
    X = rng.normal(size=(150, 2000))
    y = 1e3 * X[:, 1] + 10 * X[:, 1999] + 0.1 * X[:, 70] + 1e-2 * rng.normal(size=150)
    for components in (False, True):
        assert list(sketched_picks(X, y[:, None], 3, components, period=10)[0]) == [1, 1999, 70]


def test_columns_that_a_sketch_cannot_tell_apart_are_all_scored(rng, monkeypatch):
    X = rng.normal(size=(100, 1)) + 0.01 * rng.normal(size=(100, 1000))
    Y = rng.normal(size=(100, 9))
    scored = []

    def counting(columns, n, responses, picks):
        scored.append(len(picks))
        forward_all(columns, n, responses, picks)

    monkeypatch.setattr(sketched, "forward_all", counting)
    np.testing.assert_array_equal(sketched_picks(X, Y, 4, False), exact_picks(X, Y, 4))
    assert scored == [9]
