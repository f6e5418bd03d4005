"""Many models that share their covariates and differ in one column."""

from dataclasses import dataclass

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.likelihoods.newton import (
    CONVERGED,
    Likelihood,
    Point,
    diverging,
    information,
)

_MOST_STEPS = 8
_UNINFORMATIVE = 1e-9  # information for each sample, in a column of root mean square 1


@dataclass(frozen=True, eq=False)
class Baseline:
    """The fit of the covariates alone. Its methods give each column's coefficient and its error."""

    likelihood: Likelihood
    covariates: Array
    point: Point
    weighed: Array  # the covariates, by the point's second derivative
    covariance: Array  # of their coefficients

    @classmethod
    def at(cls, likelihood: Likelihood, covariates: Array, predictor: Array) -> "Baseline":
        point = likelihood.at(predictor[None])
        covariance = np.linalg.inv(information(point, covariates[None])[0])
        return cls(likelihood, covariates, point, point.weigh(covariates[None])[0], covariance)

    def one_step(self, columns: Array) -> tuple[Array, Array]:
        """One Newton step from zero, so that the ratio is the score test. NaN if there is none."""
        shared = columns @ self.weighed.T
        own = np.vecdot(self.point.weigh(columns[None])[0], columns)
        precision = own - np.vecdot(shared @ self.covariance, shared)
        precision[precision < _UNINFORMATIVE * columns.shape[1]] = np.nan
        return columns @ self.point.residuals[0] / precision, 1 / np.sqrt(precision)

    @np.errstate(all="ignore")
    def refit(self, columns: Array, start: Array) -> tuple[Array, Array]:
        """The maximum likelihood, from the coefficients `start`; NaN if it is not soon found.

        This is Newton's method but for the covariates' own information, which stays the
        baseline's. A step then costs n·k, not n·k², and only a strong effect slows it. Each step
        also adjusts the column for the covariates at the new weights, which makes its error exact.
        """
        covariates, covariance = self.covariates, self.covariance
        beta, se = np.full((2, len(columns)), np.nan)
        active, coefficients = np.arange(len(columns)), start
        adjusted = columns - columns @ self.weighed.T @ covariance @ covariates
        predictors = self.point.predictors + start[:, None] * adjusted
        for _ in range(_MOST_STEPS):
            point = self.likelihood.at(predictors)
            weighed = point.weigh(adjusted[:, None])[:, 0]
            shared = weighed @ covariates.T
            slopes = shared @ covariance
            explained = np.vecdot(slopes, shared)
            precision = np.vecdot(weighed, adjusted) - explained
            adjusted -= slopes @ covariates

            step = np.vecdot(adjusted, point.residuals) / precision
            scores = point.residuals @ covariates.T
            steps = scores @ covariance
            coefficients = coefficients + step
            predictors = point.predictors + step[:, None] * adjusted + steps @ covariates

            gain = step**2 * precision + np.vecdot(steps, scores)
            done = (gain < CONVERGED) & (explained < CONVERGED * precision)
            done &= ~diverging(step, adjusted)
            beta[active[done]] = coefficients[done]
            se[active[done]] = 1 / np.sqrt(precision[done])
            if done.all():
                break
            active, coefficients, adjusted, predictors = (
                values[~done] for values in (active, coefficients, adjusted, predictors)
            )
        return beta, se
