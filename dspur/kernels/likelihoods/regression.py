"""The model of a response on its covariates alone, and what columns add to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    chi2: Array  # the test's statistic, on one degree of freedom
    fit: Array

    def divided(self, factors: Array | float) -> "Effects":
        """The effects of columns that are so many times as large."""
        return replace(self, beta=self.beta / factors, se=self.se / factors)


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
        values = _on_rows(_unit(covariates)[0], likelihood.rows)
        fitted = maximise(likelihood, values[None], np.zeros(len(likelihood.rows)))
        predictor = combine(fitted.coefficients, values[None])[0]
        return cls(likelihood, values, predictor, covariates.shape[1])

    def residuals(self) -> Array:
        """The score residuals: a column's product with them is its score."""
        residuals = np.zeros(self.n)
        residuals[self.likelihood.rows] = self.likelihood.at(self.predictor[None]).residuals[0]
        return residuals

    def score_tests(self, unit: Array) -> Effects:
        """Each column by itself, with no refit. They are centred, and of length 1 or 0."""
        beta, se = np.empty((2, len(unit)))
        for part in _batches(np.arange(len(unit)), self.n):
            values = _on_rows(unit[part], self.likelihood.rows)
            beta[part], se[part] = self._baseline.one_step(values)
        fit = np.where(np.isnan(beta), "", "score").astype(object)
        return Effects(beta, se, (beta / se) ** 2, fit).divided(1 / np.sqrt(self.n))

    def effects(self, columns: Array) -> Effects:
        """Each column by itself. One with no finite estimate, nor Firth's, keeps its score test."""
        unit, lengths = _unit(columns)
        scale = np.sqrt(self.n)
        effects = self.score_tests(unit).divided(scale)
        beta, se = effects.beta, effects.se

        def unfitted(width: int) -> Iterator[tuple[Array, Array]]:
            for part in _batches(np.flatnonzero(effects.fit == "score"), width * self.n):
                yield part, _on_rows(unit[part], self.likelihood.rows)

        if not self._few_cases(1):
            for part, values in unfitted(1):
                _keep_finite(effects, part, *self._baseline.refit(values, beta[part]))
            for part, values in unfitted(len(self.covariates) + 1):
                fitted = maximise(self.likelihood, self._designs(values[:, None]), self.predictor)
                finite = np.where(fitted.infinite, np.nan, fitted.coefficients)
                _keep_finite(effects, part, finite[:, -1], fitted.errors[:, -1])
        if isinstance(self.likelihood, Logistic):
            for part, values in unfitted(len(self.covariates) + 1):
                beta[part], se[part], effects.chi2[part] = self._firth(self.likelihood, values)
                effects.fit[part] = "firth"
        return effects.divided(lengths / scale)

    def joint(self, columns: Array) -> JointFit:
        """All the columns together."""
        unit, lengths = _unit(columns)
        designs = self._designs(_on_rows(unit, self.likelihood.rows)[None])
        own = slice(len(self.covariates), None)
        fitted = maximise(self.likelihood, designs, self.predictor)
        gain = fitted.loglik - self._baseline.point.loglik()
        fit = "ml"
        unreliable = fitted.infinite[0, own].any() or self._few_cases(len(columns))
        if unreliable and isinstance(self.likelihood, Logistic):
            fitted = firth(self.likelihood, designs, self._firth_start, designs.shape[1])
            fit = "firth"
        scales = np.where(fitted.infinite[0, own], np.nan, lengths / np.sqrt(self.n))
        beta = fitted.coefficients[0, own] / scales
        se = fitted.errors[0, own] / scales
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
        """Wald's test has next to no power where a column separates, so take the ratio."""
        designs, size = self._designs(columns[:, None]), len(self.covariates)
        full = firth(likelihood, designs, self._firth_start, size + 1)
        without = firth(likelihood, designs, self._firth_start, size)
        ratio = np.maximum(2 * (full.loglik - without.loglik), 0)
        return full.coefficients[:, -1], full.errors[:, -1], ratio

    @cached_property
    def _firth_start(self) -> Array:
        """Firth's fit of the covariates, which is finite even where they separate."""
        assert isinstance(self.likelihood, Logistic)
        flat = np.zeros(len(self.predictor))
        fitted = firth(self.likelihood, self.covariates[None], flat, len(self.covariates))
        return fitted.predictors[0]


def chi2_pvalues(chi2: Array) -> tuple[Array, Array]:
    """The p-values, which are at least 1e-300, and their −log₁₀, which has no limit."""
    from scipy.special import log_ndtr

    log = np.log(2) + log_ndtr(-np.sqrt(chi2))
    return np.maximum(np.exp(log), 1e-300), np.abs(log) / np.log(10)


def _keep_finite(effects: Effects, part: Array, beta: Array, se: Array) -> None:
    finite = np.isfinite(beta)
    effects.beta[part[finite]] = beta[finite]
    effects.se[part[finite]] = se[finite]
    effects.chi2[part[finite]] = (beta[finite] / se[finite]) ** 2
    effects.fit[part[finite]] = "ml"


def _batches(indices: Array, size: int) -> Iterator[Array]:
    step = max(1, _BATCH // size)
    return (indices[start : start + step] for start in range(0, len(indices), step))


def _unit(vectors: Array) -> tuple[Array, Array]:
    """The vectors centred and of length 1, and the lengths they had: NaN for a constant."""
    unit, lengths = Layout.plain(np.arange(vectors.shape[1])).standardise(vectors)
    return unit, np.where(lengths > 0, lengths, np.nan)


def _on_rows(unit: Array, rows: Array) -> Array:
    """Unit vectors as the likelihoods take them: in float64, with a root mean square of 1."""
    return np.take(unit, rows, axis=1) * np.sqrt(unit.shape[1])
