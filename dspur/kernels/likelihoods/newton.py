"""Maximum likelihood for any model that depends on its coefficients through a linear predictor.

Everything comes in batches: `designs` is models × coefficients × samples, and `predictors` is
models × samples. Columns should have a root mean square near 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dspur.kernels.blocks import Array

_MOST_STEPS = 100
CONVERGED = 1e-8  # the deviance that one more step would gain
_RIDGE = 1e-13  # for each sample: it keeps a redundant covariate from making a matrix singular


@dataclass(frozen=True)
class Point:
    """A log likelihood and its derivatives by the predictors, for each model of a batch."""

    predictors: Array  # with the best intercepts, if the model has any
    loglik: Callable[[], Array]
    residuals: Array  # the first derivative
    weigh: Callable[[Array], Array]  # minus the second derivative, times each row of `designs`


class Likelihood(Protocol):
    """It has no coefficient for an intercept or a baseline: those are solved for or cancel."""

    @property
    def rows(self) -> Array:
        """The samples that carry information, in the order that `at` takes them."""

    def at(self, predictors: Array) -> Point: ...


@dataclass(frozen=True)
class Estimates:
    """A fit for each model of a batch."""

    coefficients: Array
    errors: Array
    loglik: Array
    predictors: Array
    infinite: Array  # the coefficients that have no finite best value


def maximise(likelihood: Likelihood, designs: Array, offset: Array) -> Estimates:
    """Newton's method from the predictor `offset`, halving any step that loses likelihood."""
    models, size, _ = designs.shape
    coefficients, errors, steps = np.zeros((3, models, size))
    predictors = np.tile(offset, (models, 1))
    loglik = np.full(models, -np.inf)
    active = np.arange(models)
    for _ in range(_MOST_STEPS):
        design = designs if len(active) == models else designs[active]
        with np.errstate(all="ignore"):  # a step too far overflows, and is then halved
            point = likelihood.at(predictors[active] + combine(steps[active], design))
            step, covariance, gain = newton_step(point, design)
            reached = point.loglik()
            error = standard_errors(covariance)
        sound = np.isfinite(reached + gain) & (error > 0).all(axis=1)
        better = sound & (reached > loglik[active] - CONVERGED)
        moved = active[better]
        coefficients[moved] += steps[moved]
        errors[moved] = error[better]
        predictors[moved] = point.predictors[better]
        loglik[moved] = reached[better]
        steps[moved] = step[better]
        steps[active[~better]] /= 2
        active = active[~(better & (gain < CONVERGED))]
        if not len(active):
            break
    infinite = diverging(steps, designs)
    infinite[active] = True
    return Estimates(coefficients + steps, errors, loglik, predictors, infinite)


def diverging(steps: Array, columns: Array) -> Array:
    """On the way to infinity the likelihood levels off, but a step still moves a predictor by 1."""
    return np.abs(steps) * np.ptp(columns, axis=-1) > 0.3


def newton_step(point: Point, designs: Array) -> tuple[Array, Array, Array]:
    """The step, the inverse of the information, and the deviance that the step should gain."""
    covariance = np.linalg.inv(information(point, designs))
    score = designs @ point.residuals[:, :, None]
    step = covariance @ score
    return step[:, :, 0], covariance, (step * score).sum(axis=(1, 2))


def information(point: Point, designs: Array) -> Array:
    return with_ridge(point.weigh(designs) @ designs.mT, designs.shape[2])


def with_ridge(matrices: Array, n: int) -> Array:
    return matrices + _RIDGE * n * np.eye(matrices.shape[-1])


def combine(coefficients: Array, designs: Array) -> Array:
    """Each model's linear predictor."""
    return (coefficients[:, None] @ designs)[:, 0]


def standard_errors(covariance: Array) -> Array:
    return np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
