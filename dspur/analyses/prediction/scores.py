"""Scores of held-out predictions, for many replicates at once.

Each is written in terms of what the covariates leave of the outcome. It is then the familiar
score when there are no covariates, and it also makes sense for a replicate whose signs are flipped.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.analyses.prediction.folds import Fold
from dspur.analyses.prediction.targets import Target
from dspur.kernels.blocks import Array


@dataclass(frozen=True)
class HeldOut:
    """A test fold, in arrays shaped as a `Target`'s."""

    predictions: Array
    residuals: Array  # what the training fold's mean, or its fit to the covariates, leaves
    survival: Array | None = None
    signs: Array | None = None

    @classmethod
    def of(cls, predictions: Array, target: Target, fold: Fold) -> "HeldOut":
        survival = None if target.survival is None else target.survival[..., fold.test]
        signs = None if target.signs is None else target.signs[..., fold.test]
        return cls(predictions, fold.test_residuals(target.responses), survival, signs)

    @classmethod
    def ideal(cls, target: Target, fold: Fold) -> "HeldOut":
        return cls.of(fold.test_residuals(target.responses), target, fold)


class Score(ABC):
    """A ratio of two sums over the folds, scaled to run from `chance` to 1."""

    name: str
    label: str
    chance: float

    @abstractmethod
    def tally(self, held: HeldOut) -> Array:
        """One fold's numerator and denominator, replicates × 2."""

    def can_tell(self, ideal: Array) -> bool:
        """Whether perfect predictions, whose tally this is, differ from any others."""
        return bool(ideal[1] > 1e-20)

    def finish(self, tallies: Array, ideal: Array) -> Array:
        """From the summed tallies, and that of perfect predictions of the observed response."""
        return self.chance + (1 - self.chance) * _ratios(tallies) / _ratios(ideal)


class RSquared(Score):
    """The share of the squared error saved, against the training fold's mean or covariates."""

    name = "r2"
    label = "R²"
    chance = 0.0

    def tally(self, held: HeldOut) -> Array:
        total = _products(held.residuals, held.residuals)
        errors = held.residuals - held.predictions
        return np.column_stack([total - _products(errors, errors), total])

    def can_tell(self, ideal: Array) -> bool:
        return True


class AUC(Score):
    """The AUC less ½ is the cases' mean rank less the controls': a slope of rank on outcome.

    Only samples of one fold are compared, since each fold's model has its own scale.
    """

    name = "roc_auc"
    label = "AUC"
    chance = 0.5

    def tally(self, held: HeldOut) -> Array:
        count = held.predictions.shape[-1]
        rows = pd.DataFrame(_rounded(held.predictions).reshape(-1, count))
        ranks = rows.rank(axis=1).to_numpy().reshape(held.predictions.shape)
        outcome = _centred(held.residuals)
        return np.column_stack([_products(ranks / count, outcome), _products(outcome, outcome)])


class BalancedAccuracy(Score):
    """The mean recall. The class predicted is the one most raised against its share."""

    name = "balanced_accuracy"
    label = "balanced accuracy"

    def __init__(self, shares: Array) -> None:
        self.shares = shares[:, None]
        self.chance = 1 / len(shares)

    def tally(self, held: HeldOut) -> Array:
        predicted = (_by_class(held.predictions) / self.shares).argmax(axis=1)
        chosen = predicted[:, None] == np.arange(len(self.shares))[:, None]
        outcome = _centred(_by_class(held.residuals))
        weighted = outcome / self.shares
        return np.column_stack([_products(chosen, weighted), _products(outcome, weighted)])


class Concordance(Score):
    """Harrell's C-index within folds.

    A sample's cumulative hazard stands for its time. It has the same order, but that it allows for
    any covariates.
    """

    name = "c_index"
    label = "C-index"
    chance = 0.5

    def tally(self, held: HeldOut) -> Array:
        assert held.survival is not None
        risk = np.ascontiguousarray(_rounded(held.predictions)[:, 0].T)
        time = np.ascontiguousarray(held.survival[:, 0].T, np.float32)
        event = np.ascontiguousarray(held.survival[:, 1].T > 0)
        # One who is censored at the time of an event has outlived it.
        last_seen = np.where(event, time, np.nextafter(time, np.inf))
        failure = np.where(event, time, np.inf)
        if held.signs is not None:
            return _flipped_tally(risk, failure < last_seen.T, held.signs[:, 0].T)
        tallies = np.zeros((2, risk.shape[1]))
        for i in range(len(risk)):
            outlived = last_seen > failure[i]
            tallies[0] += (np.sign(risk[i] - risk) * outlived).sum(axis=0)
            tallies[1] += outlived.sum(axis=0)
        return tallies.T

    def finish(self, tallies: Array, ideal: Array) -> Array:
        return (1 + _ratios(tallies)) / 2


class Scorer(Score):
    """Any of scikit-learn's, averaged over the folds. It is called on each fitted estimator."""

    chance = -np.inf

    def __init__(self, name: str, scorer: Callable[..., float]) -> None:
        self.name = self.label = name
        self.scorer = scorer

    def tally(self, held: HeldOut) -> Array:
        return np.ones((1, 2))

    def finish(self, tallies: Array, ideal: Array) -> Array:
        return _ratios(tallies)


SCORES = {score.name: score for score in (RSquared, AUC, BalancedAccuracy, Concordance)}


def _flipped_tally(risk: Array, outlives: Array, signs: Array) -> Array:
    """A time has no sign, so flip the C-index's own terms, as a wild bootstrap of a U-statistic.

    Who of a pair failed first is the difference of their Gehan scores, which each take their own
    sample's sign, and a remainder, which takes both. `outlives[i, j]` says that j outlived i.
    """
    earlier = outlives.astype(np.int8) - outlives.T
    gehan = earlier.mean(axis=1)
    total = np.zeros(risk.shape[1])
    for i in range(len(risk)):
        higher = np.sign(risk[i] - risk)
        remainder = earlier[i] - gehan[i] + gehan
        total += signs[i] * (gehan[i] * higher.sum(axis=0) + remainder @ (signs * higher) / 2)
    return np.column_stack([total, np.full(len(total), outlives.sum())])


def _ratios(tallies: Array) -> Array:
    return tallies[..., 0] / np.maximum(tallies[..., 1], 1e-300)


def _products(first: Array, second: Array) -> Array:
    return np.einsum("rkn,rkn->r", first, second)


def _centred(values: Array) -> Array:
    return values - values.mean(axis=-1, keepdims=True)


def _rounded(predictions: Array) -> Array:
    """Single precision lets the predictions of identical samples tie."""
    return predictions.astype(np.float32)


def _by_class(values: Array) -> Array:
    """Two classes come as one column, the second's."""
    return np.concatenate([-values, values], axis=1) if values.shape[1] == 1 else values
