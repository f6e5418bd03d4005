"""A quantity, fitted by least squares."""

import numpy as np
from numpy.typing import ArrayLike

from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.study.outcomes.base import Outcome, Scanned


class LeastSquares(Outcome):
    family = "gaussian"
    effect = "slope"

    def scores(self, layout: Layout) -> Array:
        return self.values

    def effects(self, scanned: Scanned, exact: bool) -> dict[str, Array]:
        r, freedom = scanned.correlation, scanned.layout.freedom
        scale = scanned.response_length / np.where(scanned.length > 0, scanned.length, np.nan)
        return {
            "beta": r * scale,
            "se": scale * np.sqrt((1 - r * r) / (freedom - 1)),
            "pvalue": nominal_pvalue(r, freedom),
        }


def nominal_pvalue(r: ArrayLike, freedom: int, size: int = 1) -> Array:
    """The t or F test's p-value for one model that was fixed in advance; at least 1e-300."""
    from scipy.special import betainc

    left = np.maximum(1 - np.square(r, dtype=np.float64), 0)
    return np.maximum(betainc((freedom - size) / 2, size / 2, left), 1e-300)
