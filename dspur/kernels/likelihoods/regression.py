"""The model of a response on its covariates alone, and what columns add to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.kernels.likelihoods.columns import Baseline
from dspur.kernels.likelihoods.logistic import Logistic, firth
from dspur.kernels.likelihoods.newton import Likelihood, combine, maximise

_BATCH = 2**16  # numbers, so that a batch stays in the cache
_Z_975 = 1.959963984540054


@dataclass(frozen=True)
class Effects:
    """An entry for each column, NaN where the column says nothing about the response.

    `fit` is "ml" for maximum likelihood with Wald's test, "firth" for Firth's fit with the
    penalised likelihood-ratio test, or "score" for the score test with one Newton step from zero.
    """

    beta: Array
    se: Array
    pvalue: Array
    fit: Array


@dataclass(frozen=True)
class JointFit:
    """Some columns in one model. A coefficient with no finite estimate is NaN."""

    beta: Array
    se: Array
    margin: Array  # half the width of the 95% interval
    fit: str  # "ml" or "firth"
    deviance: float  # what the columns gain over the covariates, at the maximum likelihood


@dataclass(frozen=True, eq=False)
class Regression:
    """Vectors are rows, with a value for each of `n` samples. NaN stands for a column's mean."""

    likelihood: Likelihood
    covariates: Array  # standardised, on the likelihood's rows
    predictor: Array
    n: int

    @classmethod
    def of(cls, likelihood: Likelihood, covariates: Array) -> "Regression":
        values, _ = _standardised(covariates, likelihood.rows)
        fitted = maximise(likelihood, values[None], np.zeros(len(likelihood.rows)))
        predictor = combine(fitted.coefficients, values[None])[0]
        return cls(likelihood, values, predictor, covariates.shape[1])

    def residuals(self) -> Array:
        """The score residuals: a column's product with them is its score."""
        residuals = np.zeros(self.n)
        residuals[self.likelihood.rows] = self.likelihood.at(self.predictor[None]).residuals[0]
        return residuals

    def effects(self, columns: Array, exact_below: float = 1.0) -> Effects:
        """Each column by itself. Those with a score test's p above `exact_below` keep that test."""
        baseline, rows = self._baseline, self.likelihood.rows
        beta, se, scales = np.empty((3, len(columns)))
        for part in _batches(np.arange(len(columns)), self.n):
            values, scales[part] = _standardised(columns[part], rows)
            beta[part], se[part] = baseline.one_step(values)
        effects = Effects(beta, se, normal_pvalue(beta / se), np.full(len(beta), "score", object))
        wanted = np.flatnonzero(effects.pvalue <= exact_below)

        def unfitted(width: int) -> Iterator[tuple[Array, Array]]:
            for part in _batches(wanted[effects.fit[wanted] == "score"], width * self.n):
                yield part, _standardised(columns[part], rows)[0]

        if not self._few_cases(1):
            for part, values in unfitted(1):
                _keep_finite(effects, part, *baseline.refit(values, beta[part]))
            for part, values in unfitted(len(self.covariates) + 1):
                fitted = maximise(self.likelihood, self._designs(values[:, None]), self.predictor)
                finite = np.where(fitted.infinite, np.nan, fitted.coefficients)
                _keep_finite(effects, part, finite[:, -1], fitted.errors[:, -1])
        if isinstance(self.likelihood, Logistic):
            for part, values in unfitted(len(self.covariates) + 1):
                beta[part], se[part], effects.pvalue[part] = self._firth(self.likelihood, values)
                effects.fit[part] = "firth"
        return Effects(beta / scales, se / scales, effects.pvalue, effects.fit)

    def joint(self, columns: Array) -> JointFit:
        """All the columns together."""
        values, scales = _standardised(columns, self.likelihood.rows)
        designs, own = self._designs(values[None]), slice(len(self.covariates), None)
        fitted = maximise(self.likelihood, designs, self.predictor)
        gain = fitted.loglik - self._baseline.point.loglik
        fit = "ml"
        unreliable = fitted.infinite[0, own].any() or self._few_cases(len(columns))
        if unreliable and isinstance(self.likelihood, Logistic):
            fitted = firth(self.likelihood, designs, self._firth_start, designs.shape[1])
            fit = "firth"
        scales = np.where(fitted.infinite[0, own], np.nan, scales)
        beta, se = fitted.coefficients[0, own] / scales, fitted.errors[0, own] / scales
        return JointFit(beta, se, _Z_975 * se, fit, 2 * float(gain[0]))

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline.at(self.likelihood, self.covariates, self.predictor)

    def _designs(self, columns: Array) -> Array:
        shared = np.broadcast_to(self.covariates, (len(columns), *self.covariates.shape))
        return np.concatenate([shared, columns], axis=1)

    def _few_cases(self, columns: int) -> bool:
        slopes = len(self.covariates) + columns
        return isinstance(self.likelihood, Logistic) and self.likelihood.few_cases(slopes)

    def _firth(self, likelihood: Logistic, columns: Array) -> tuple[Array, Array, Array]:
        """Wald's test has next to no power where a column separates, so p is from the ratio."""
        designs, size = self._designs(columns[:, None]), len(self.covariates)
        full = firth(likelihood, designs, self._firth_start, size + 1)
        without = firth(likelihood, designs, self._firth_start, size)
        ratio = np.maximum(2 * (full.loglik - without.loglik), 0)
        return full.coefficients[:, -1], full.errors[:, -1], normal_pvalue(np.sqrt(ratio))

    @cached_property
    def _firth_start(self) -> Array:
        """Firth's fit of the covariates, which is finite even where they separate."""
        assert isinstance(self.likelihood, Logistic)
        flat = np.zeros(len(self.predictor))
        fitted = firth(self.likelihood, self.covariates[None], flat, len(self.covariates))
        return fitted.predictors[0]


def normal_pvalue(z: Array) -> Array:
    """Two-sided, and at least 1e-300."""
    from scipy.special import erfc

    return np.maximum(erfc(np.abs(z) / np.sqrt(2)), 1e-300)


def _keep_finite(effects: Effects, part: Array, beta: Array, se: Array) -> None:
    finite = np.isfinite(beta)
    effects.beta[part[finite]] = beta[finite]
    effects.se[part[finite]] = se[finite]
    effects.pvalue[part[finite]] = normal_pvalue(beta[finite] / se[finite])
    effects.fit[part[finite]] = "ml"


def _batches(indices: Array, size: int) -> Iterator[Array]:
    step = max(1, _BATCH // size)
    return (indices[start : start + step] for start in range(0, len(indices), step))


def _standardised(vectors: Array, rows: Array) -> tuple[Array, Array]:
    """The vectors at `rows`, with mean 0 and root mean square 1, and the scales they had."""
    n = vectors.shape[1]
    unit, lengths = Layout.plain(np.arange(n)).standardise(vectors)
    values = np.take(unit, rows, axis=1)
    values *= np.sqrt(n)
    return values, np.where(lengths > 0, lengths / np.sqrt(n), np.nan)
