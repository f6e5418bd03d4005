"""A quantity, fitted by least squares."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.kernels.likelihoods.regression import JointFit
from dspur.kernels.tails import neg_log10_pvalue
from dspur.options.sets import Options
from dspur.study.inputs import Response
from dspur.study.outcomes.base import FitPlot, Outcome, Scanned
from dspur.study.outcomes.curves import curve


class LeastSquares(Outcome):
    family = "gaussian"
    effect = "slope"
    plot = FitPlot("fit", "fitted", "response", None, diagonal=True)

    @classmethod
    def of(cls, response: Response, called: str, options: Options) -> Self:
        if response.classes and len(np.unique(response.values)) > 2:
            raise InputError(
                f"{option('family', cls.family)} needs numbers or two levels, and {called} has "
                f"the classes {listed(response.classes)}."
            )
        return cls(rank_normal(response.values) if options["rank_normal"] else response.values)

    def under_kinship(self) -> tuple[Outcome, str]:
        return self, ""

    def scores(self, layout: Layout) -> Array:
        return self.values

    def effects(self, scanned: Scanned, exact: bool) -> dict[str, Array]:
        freedom = scanned.layout.freedom
        return regression(scanned.correlation, scanned.length, scanned.response_length, freedom)

    def joint(self, layout: Layout, columns: Array) -> JointFit:
        from scipy.special import stdtrit

        (response,), (length,) = layout.standardise(self.values[None])
        inverse = np.linalg.pinv(columns.T)
        beta = inverse @ response
        left = max(float(np.sum((response - beta @ columns) ** 2)), 1e-300)
        freedom = layout.freedom - len(columns)
        se = length * np.linalg.norm(inverse, axis=1) * np.sqrt(left / max(freedom, 1))
        margin = stdtrit(freedom, 0.975) * se
        return JointFit(length * beta, se, margin, "ml", -layout.n * float(np.log(left)))

    def curves(self, layout: Layout, fitted: Array) -> pd.DataFrame:
        """The samples, about the response's mean, with the covariates' part taken out."""
        mean, order = self.values.mean(), np.argsort(fitted)
        return curve("samples", mean + fitted[order], mean + layout.residuals(self.values)[order])


def regression(
    r: Array, length: Array, response_length: Array | float, freedom: Array | int
) -> dict[str, Array]:
    """`beta`, `se` and the p-value, from correlations and the lengths of the two residuals."""
    scale = response_length / np.where(length > 0, length, np.nan)
    pvalue = nominal_pvalue(r, freedom)
    return {
        "beta": r * scale,
        "se": scale * np.sqrt((1 - r * r) / (freedom - 1)),
        "pvalue": pvalue,
        "neg_log10_pvalue": neg_log10_pvalue(pvalue, r, freedom),
    }


def nominal_pvalue(r: ArrayLike, freedom: Array | int, size: int = 1) -> Array:
    """The t or F test's p-value for one model that was fixed in advance; at least 1e-300."""
    from scipy.special import betainc

    left = np.maximum(1 - np.square(r, dtype=np.float64), 0)
    return np.maximum(betainc((freedom - size) / 2, size / 2, left), 1e-300)


def rank_normal(values: Array) -> Array:
    """Blom's scores, with ties given their mean rank."""
    from scipy.special import ndtri

    return ndtri((pd.Series(values).rank().to_numpy() - 3 / 8) / (len(values) + 1 / 4))
