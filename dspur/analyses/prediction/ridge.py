"""Ridge regression of many responses at once, from the samples' Gram matrix."""

import numpy as np
from scipy.linalg import eigh

from dspur.analyses.prediction.folds import Fold
from dspur.engine.shards import Shards
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.study.gram import gram_matrix, in_design_order

_PENALTIES = np.logspace(-5, 4, 37)  # as multiples of the training fold's mean eigenvalue


class Grams:
    """Keeps the last Gram matrix, which responses on the same samples share."""

    def __init__(self, shards: Shards) -> None:
        self.shards = shards
        self._last: dict[tuple[str, bytes], Array] = {}

    def of(self, layout: Layout) -> Array:
        """Whole, and in the layout's order."""
        plain = in_design_order(layout)
        key = plain.key, layout.rows.tobytes()
        if key not in self._last:
            self._last.clear()
            gram = np.tril(gram_matrix(self.shards, plain, "Comparing samples", resumable=True))
            gram += np.tril(gram, -1).T
            places = np.searchsorted(plain.rows, layout.rows)
            self._last[key] = gram[np.ix_(places, places)]
        return self._last[key]


class Ridge:
    """One fold's eigendecomposition, after which a tuned fit is a few matrix products.

    Each response gets the penalty under which its training part is likeliest (REML), when the
    coefficients are taken to be independent Gaussians.
    """

    def __init__(self, gram: Array, fold: Fold) -> None:
        half = np.ascontiguousarray(fold.train_residuals(gram).T)
        cross = fold.test_residuals(half)
        within = fold.train_residuals(half)
        del half
        values, self.vectors = eigh(within.T, overwrite_a=True, check_finite=False, driver="evd")
        self.values = np.maximum(values, 0)
        self.cross = self.vectors.T @ cross
        self.freedom = fold.freedom
        self.penalties = _PENALTIES * max(self.values.sum() / fold.freedom, 1e-12)

    def predict(self, responses: Array) -> Array:
        """From replicates × columns × training residuals; a replicate's columns share a penalty."""
        rotated = np.tensordot(responses, self.vectors, 1)
        rotated /= self.values + self.tuned(rotated)[:, None, None]
        return np.tensordot(rotated, self.cross, 1)

    def tuned(self, rotated: Array) -> Array:
        """Each replicate's penalty, from its coordinates on the eigenvectors."""
        variances = 1 + self.values[:, None] / self.penalties
        squares = np.einsum("rkn,rkn->rn", rotated, rotated) @ (1 / variances)
        deviance = self.freedom * np.log(np.maximum(squares, 1e-300)) + np.log(variances).sum(0)
        return self.penalties[deviance.argmin(axis=1)]
