"""Logistic regression with an intercept for each group: plain, conditional, and Firth's."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.likelihoods.newton import (
    CONVERGED,
    Estimates,
    Point,
    combine,
    newton_step,
    standard_errors,
    with_ridge,
)

_MOST_STEPS = 200
_TINY = 1e-300
_FEW_CASES = 20
_FEW_PER_COEFFICIENT = 5


@dataclass(frozen=True, eq=False)
class Logistic:
    """The likelihood at each group's best intercept. The samples stand group after group."""

    rows: Array
    sizes: Array  # of the groups
    cases: Array
    trials: Array | float = 1.0

    @classmethod
    def of(cls, cases: Array, groups: Array) -> "Logistic":
        """From 0 or 1, and a group's number, for each sample. A group of one class says nothing."""
        sizes = np.bincount(groups)
        counts = np.bincount(groups, cases)
        mixed = (counts > 0) & (counts < sizes)
        rows = np.argsort(groups, kind="stable")
        rows = rows[mixed[groups[rows]]]
        return cls(rows, sizes[mixed], cases[rows])

    def at(self, predictors: Array) -> Point:
        for _ in range(_MOST_STEPS):
            fitted = probabilities(predictors)
            expected = self.trials * fitted
            residuals = self.cases - expected
            weights = expected * (1 - fitted)
            score = self.totals(residuals)
            step = score / (self.totals(weights) + _TINY)
            if not (step * score > 1e-16).any():
                break
            # Shortened so, Newton's step never passes the best intercept.
            predictors = predictors + self.spread(np.sign(step) * np.log1p(np.abs(step)))

        def weigh(vectors: Array) -> Array:
            weighed = self.centred(vectors, weights)
            weighed *= weights[:, None]
            return weighed

        return Point(predictors, partial(self.loglik, predictors), residuals, weigh)

    def loglik(self, predictors: Array) -> Array:
        softplus = np.maximum(predictors, 0) + np.log(1 + np.exp(-np.abs(predictors)))
        return (self.cases * predictors - self.trials * softplus).sum(axis=1)

    def centred(self, vectors: Array, weights: Array) -> Array:
        """Each model's vectors, less their weighted mean in each group."""
        shares = weights / self.spread(self.totals(weights) + _TINY)
        if len(self.sizes) == 1:
            return vectors - vectors @ shares[:, :, None]
        return vectors - self.spread(self.totals(vectors * shares[:, None]))

    def few_cases(self, slopes: int) -> bool:
        """Whether cases, or controls, are too few to trust the plain fit of that many slopes."""
        rarer = min(self.cases.sum(), len(self.cases) - self.cases.sum())
        return bool(rarer < max(_FEW_CASES, _FEW_PER_COEFFICIENT * (len(self.sizes) + slopes)))

    def totals(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: Array) -> Array:
        """From a value for each group to something that broadcasts over the samples."""
        return values if len(self.sizes) == 1 else np.repeat(values, self.sizes, axis=-1)

    @property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes


@dataclass(frozen=True, eq=False)
class Conditional:
    """The exact likelihood given each group's number of cases, for matched sets.

    An intercept for each small group would bias the odds ratios; for pairs it squares them. The
    chance of a group's count is a Fourier sum over its characteristic function, and at the best
    intercepts that count is the likeliest, so the sum loses no precision.
    """

    plain: Logistic

    @property
    def rows(self) -> Array:
        return self.plain.rows

    def at(self, predictors: Array) -> Point:
        plain = self.plain
        point = plain.at(predictors)
        fitted = probabilities(point.predictors)
        counts = plain.totals(plain.cases)
        # By Hoeffding's bound a count is never 4√size from its mean. An odd number avoids −1.
        largest = int(plain.sizes.max())
        frequencies = min(largest, int(4 * np.sqrt(largest))) | 1
        terms, shares = [], []
        for frequency in range(frequencies // 2 + 1):  # the rest are their conjugates
            root = np.exp(2j * np.pi * frequency / frequencies)
            factors = 1 - fitted + fitted * root
            term = np.multiply.reduceat(factors, plain.starts, axis=1) * root**-counts
            terms.append(term * (2 if frequency else 1) / frequencies)
            shares.append(fitted * root / factors)
        chance = np.sum(terms, axis=0).real
        parts = [
            plain.spread(term / chance) * share for term, share in zip(terms, shares, strict=True)
        ]
        expected = np.sum(parts, axis=0).real

        def weigh(vectors: Array) -> Array:
            own = expected[:, None]
            weighed = own * (vectors - plain.spread(plain.totals(own * vectors)))
            for part, share in zip(parts, shares, strict=True):
                each = share[:, None] * vectors
                weighed += (part[:, None] * (plain.spread(plain.totals(each)) - each)).real
            return weighed

        def loglik() -> Array:
            return point.loglik() - np.log(chance).sum(axis=1)

        return Point(point.predictors, loglik, plain.cases - expected, weigh)


def firth(likelihood: Logistic, designs: Array, offset: Array, free: int) -> Estimates:
    """Firth's fit of the first `free` coefficients, with the rest at zero but in the penalty.

    His score is that of data in which each sample gains half its leverage as a case, and half as
    a control. The standard errors are from those data too, and `loglik` includes the penalty.
    """
    models = len(designs)
    coefficients, errors = np.zeros((2, models, free))
    predictors = np.tile(offset, (models, 1))
    loglik = np.empty(models)
    active = np.arange(models)
    for _ in range(_MOST_STEPS):
        design = designs[active]
        loglik[active], leverage = _penalised(likelihood, design, predictors[active])
        augmented = replace(likelihood, cases=likelihood.cases + leverage / 2, trials=1 + leverage)
        point = augmented.at(predictors[active])
        step, covariance, _ = newton_step(point, design[:, :free])
        change = combine(step, design[:, :free])
        reach = np.abs(change).max(axis=1, keepdims=True) + _TINY
        damping = np.log1p(reach) / reach
        moved = point.predictors + damping * change
        fitted = probabilities(moved)
        gain = np.vecdot(fitted * (1 - fitted), (moved - predictors[active]) ** 2)
        coefficients[active] += damping * step
        errors[active] = standard_errors(covariance)
        predictors[active] = moved
        active = active[gain > CONVERGED]
        if not len(active):
            break
    return Estimates(coefficients, errors, loglik, predictors, np.zeros((models, free), bool))


def _penalised(likelihood: Logistic, designs: Array, predictors: Array) -> tuple[Array, Array]:
    """The log likelihood with Jeffreys' prior, and each sample's leverage."""
    fitted = probabilities(predictors)
    weights = fitted * (1 - fitted)
    weighed = likelihood.centred(designs, weights)
    weighed *= np.sqrt(weights)[:, None]
    slopes = with_ridge(weighed @ weighed.mT, designs.shape[2])
    intercepts = likelihood.totals(weights) + _TINY
    leverage = np.einsum("mkn,mkn->mn", np.linalg.inv(slopes) @ weighed, weighed)
    penalty = (np.linalg.slogdet(slopes)[1] + np.log(intercepts).sum(axis=1)) / 2
    loglik = likelihood.loglik(predictors) + penalty
    return loglik, leverage + weights / likelihood.spread(intercepts)


def probabilities(predictors: Array) -> Array:
    """The inverse of the logit; several times as fast as SciPy's `expit`."""
    return 1 / (1 + np.exp(np.minimum(-predictors, 700)))
