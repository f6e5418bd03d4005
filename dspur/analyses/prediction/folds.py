"""The folds of a cross-validation, and what the covariates leave of the data in each."""

import numbers
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from dspur.errors import InputError, counted, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import COLLINEAR, Layout, digest

_SEED_KEY = 20  # beside the nulls' own
Parts: TypeAlias = list[tuple[Array, Array]]  # the positions to train on, and to test on


@dataclass(frozen=True, eq=False)
class Samples:
    """What the folds must respect. Each array has an entry for each sample, in layout order."""

    rows: Array  # of the design
    values: Array  # of the response, for a splitter that stratifies
    clusters: Array | None = None
    times: Array | None = None  # for a series, each sample's period
    gap: int = 0  # the last periods before a test fold, whose responses are not yet known

    @property
    def order(self) -> Array:
        """That of the design's rows or, for a series, of time."""
        return np.lexsort([self.rows] if self.times is None else [self.rows, self.times])


@dataclass(frozen=True, eq=False)
class Fold:
    """Positions to train and to test on. The covariates are fitted to the first alone.

    Fitted to all samples, they would leak: each of a matched pair becomes the other's negative.
    """

    train: Array
    test: Array
    effects: Array  # all samples × intercepts and covariates

    @property
    def freedom(self) -> int:
        return len(self.train) - self._bases[0].shape[1]

    def train_residuals(self, vectors: Array) -> Array:
        """What the training fit leaves of some vectors (along the last axis), in its own part."""
        train, basis = np.take(vectors, self.train, axis=-1), self._bases[0]
        train -= np.tensordot(np.tensordot(train, basis, 1), basis.T, 1)
        return train

    def test_residuals(self, vectors: Array) -> Array:
        train_basis, test_basis = self._bases
        fit = np.tensordot(np.take(vectors, self.train, axis=-1), train_basis, 1)
        return np.take(vectors, self.test, axis=-1) - np.tensordot(fit, test_basis.T, 1)

    def adjusted(self, vectors: Array) -> tuple[Array, Array]:
        """Both parts with the covariates taken out, but at their own level."""
        train = np.take(vectors, self.train, axis=-1)
        if self.effects.shape[1] == 1:
            return train, np.take(vectors, self.test, axis=-1)
        level = train.mean(axis=-1, keepdims=True)
        return self.train_residuals(vectors) + level, self.test_residuals(vectors) + level

    @cached_property
    def _bases(self) -> tuple[Array, Array]:
        """The effects in both parts, recombined to be orthonormal in the training part."""
        basis, singular, directions = np.linalg.svd(self.effects[self.train], full_matrices=False)
        kept = singular**2 > COLLINEAR
        return basis[:, kept], self.effects[self.test] @ directions[kept].T / singular[kept]


@dataclass(frozen=True)
class Splits:
    parts: Parts
    description: str

    @property
    def key(self) -> str:
        return digest(*(positions for pair in self.parts for positions in pair))

    def folds(self, layout: Layout) -> list[Fold]:
        effects = layout.effects()
        folds = [Fold(train, test, effects) for train, test in self.parts]
        if not folds or any(len(fold.train) < 3 or fold.freedom < 2 for fold in folds):
            raise InputError(
                f"{layout.n} samples are too few for these folds: with the intercept, covariates "
                "and strata fitted, a training fold has nothing left to learn from."
            )
        return folds


def make_splits(cv: object, samples: Samples, seed: int) -> Splits:
    """From a number of folds, a scikit-learn splitter, or pairs of lists of the design's rows.

    dspur's own folds never look at the response, so that it is treated just as its replicates are.
    """
    if not isinstance(cv, numbers.Integral):
        parts = _given(cv, samples)
        for train, test in parts:
            _require_apart(train, test, samples)
        source = type(cv).__name__ if hasattr(cv, "split") else "a list"
        return Splits(parts, f"{counted(len(parts), 'fold')} from {source}")
    if samples.times is not None:
        parts = _forward_in_time(int(cv), samples, samples.times)
        return Splits(parts, f"{cv} folds, each predicted from the dates before it")
    kind = "random folds" if samples.clusters is None else "folds of whole clusters"
    return Splits(_at_random(int(cv), samples, seed), f"{cv} {kind}")


def _require_count(count: int, most: int, what: str) -> None:
    if not 2 <= count <= most:
        raise InputError(
            f"{option('cv')} must be from 2 to {most:,} folds for these {what}, not {count}."
        )


def _at_random(count: int, samples: Samples, seed: int) -> Parts:
    """Deal the samples, or the clusters from the largest down, each to the smallest fold."""
    order = samples.order
    labels = samples.rows if samples.clusters is None else samples.clusters
    _, first, units, sizes = np.unique_all(labels[order])
    _require_count(count, len(sizes), "samples" if samples.clusters is None else "clusters")
    lots = np.random.default_rng([seed, _SEED_KEY]).permutation(len(order))[first]
    fold_of = np.empty(len(sizes), np.int64)
    filled = np.zeros(count, np.int64)
    for unit in np.lexsort((lots, -sizes)):
        fold_of[unit] = filled.argmin()
        filled[fold_of[unit]] += sizes[unit]
    return [(order[fold_of[units] != k], order[fold_of[units] == k]) for k in range(count)]


def _forward_in_time(count: int, samples: Samples, times: Array) -> Parts:
    """Cut time into `count` + 1 spans, and predict each but the first from all before it."""
    order = samples.order
    times = times[order]
    periods = np.unique(times)
    _require_count(count, len(periods) - 1, "dates")
    return [
        (order[times < span[0] - samples.gap], order[np.isin(times, span)])
        for span in np.array_split(periods, count + 1)[1:]
    ]


def _given(cv: Any, samples: Samples) -> Parts:
    order = samples.order
    groups = None if samples.clusters is None else samples.clusters[order]
    try:
        if hasattr(cv, "split") and not isinstance(cv, str):
            with warnings.catch_warnings(action="ignore"):  # that it has no use for the groups
                splits = list(cv.split(np.zeros((len(order), 1)), samples.values[order], groups))
        else:
            rows = samples.rows[order]
            splits = [(np.isin(rows, train), np.isin(rows, test)) for train, test in cv]
    except (TypeError, ValueError) as error:
        raise InputError(
            "cv must be a number of folds, a scikit-learn splitter (which takes its groups from "
            f"clusters), or pairs of training and test rows. This one failed: {error}"
        ) from None
    parts = [(order[train], order[test]) for train, test in splits]
    return [(train, test) for train, test in parts if len(test)]


def _require_apart(train: Array, test: Array, samples: Samples) -> None:
    units = samples.rows if samples.clusters is None else samples.clusters
    if np.isin(units[test], units[train]).any():
        raise InputError(
            "cv puts a sample, or members of one cluster, on both sides of a fold, which inflates "
            "the score. Give a number of folds, or a splitter such as GroupKFold."
        )
    if samples.times is not None and (samples.times[train] > samples.times[test].min()).any():
        raise InputError(
            "cv trains on dates after those that it predicts. Give a number of folds, or a "
            "splitter such as TimeSeriesSplit."
        )
