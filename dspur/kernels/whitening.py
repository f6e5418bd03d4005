"""A one-component mixed model: its heritability by REML, and the map that whitens a column.

The covariance is V = h·K + (1 − h)·I, and W is the inverse of its Cholesky factor.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dspur.kernels.blocks import Array

_LEAST, _MOST = 1e-3, 0.999  # heritabilities; float32 resolves V between them
_GAIN = 2e-4  # of log-likelihood: a step of a fiftieth of a standard error
_STEPS = 30


def stripes(n: int) -> list[slice]:
    """Ranges of rows that cover a lower triangle, with little to spare."""
    count = min(math.ceil(n / 128), max(12, n * n >> 24))
    return [slice(*pair) for pair in pairwise(np.linspace(0, n, count + 1).astype(int).tolist())]


@dataclass(frozen=True, eq=False)
class Rotation:
    """The least rotation that takes the orthonormal columns of one frame to those of another."""

    left: Array
    right: Array  # the rotation is I + left · rightᵀ

    @classmethod
    def between(cls, start: Array, end: Array) -> "Rotation":
        both = start + end
        mirrored = both @ np.linalg.inv(np.eye(start.shape[1]) + end.T @ start)
        return cls(np.hstack([-mirrored, 2 * end]), np.hstack([both, start]))

    def __call__(self, columns: Array) -> Array:
        left, right = (part.astype(columns.dtype) for part in (self.left, self.right))
        return columns + left @ (right.T @ columns)


@dataclass(frozen=True, eq=False)
class Model:
    """The model at one heritability, for fixed effects and a response."""

    heritability: float
    inverse: Array  # W
    frame: Array  # orthonormal, and spans the whitened fixed effects
    response: Array  # the whitened response's residual, scaled to length 1
    length: float  # what its length was

    @classmethod
    def at(cls, heritability: float, kinship: Array, effects: Array, response: Array) -> "Model":
        """Only the lower triangle of `kinship` is read, and its scale does not matter."""
        from scipy.linalg import lapack

        scale = heritability / float(np.diag(kinship).mean())
        covariance = np.multiply(kinship, scale, dtype=np.float32, order="F")
        covariance[np.diag_indices_from(covariance)] += 1 - heritability
        factor, failed = lapack.spotrf(covariance, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        inverse, _ = lapack.strtri(factor, lower=True, overwrite_c=True)
        white = _times(inverse, np.column_stack([effects, response]))
        frame = np.linalg.qr(white[:, :-1])[0]
        residual = white[:, -1] - frame @ (frame.T @ white[:, -1])
        length = float(np.linalg.norm(residual))
        return cls(heritability, inverse, frame, residual / length, length)

    def score(self) -> tuple[float, float]:
        """The slope of the restricted log-likelihood in h, and its average information.

        Both come from W alone, since W·(K − I)·Wᵀ = (I − W·Wᵀ) / h.
        """
        n, fixed = self.frame.shape
        fitted = np.column_stack([self.frame, self.response])
        back = _times(self.inverse.T, fitted)
        squares = np.square(back).sum(axis=0)
        trace = np.einsum("ij,ij->j", self.inverse, self.inverse).sum(dtype=np.float64)
        slope = trace - squares[:-1].sum() - (n - fixed) * squares[-1]
        pull = _times(self.inverse, back[:, -1])
        pull -= fitted @ (fitted.T @ pull)
        h = self.heritability
        return slope / (2 * h), (n - fixed) * float(pull @ pull) / (2 * h * h)

    def onto(self, effects: Array) -> Rotation:
        """Takes the whitened fixed effects back to the orthonormal `effects`."""
        left, _, right = np.linalg.svd(self.frame.T @ effects)
        return Rotation.between(self.frame @ left @ right, effects)


def _times(matrix: Array, vectors: Array) -> Array:
    return (matrix @ vectors.astype(np.float32)).astype(np.float64)


def fit(kinship: Array, effects: Array, response: Array, start: float = 0.5) -> Model:
    """The model of greatest restricted likelihood, by Newton steps inside a shrinking bracket."""
    low, high = 0.0, 1.0
    heritability = max(start, _LEAST)
    for _ in range(_STEPS):
        model = None  # so that two inverses are never held
        try:
            model = Model.at(heritability, kinship, effects, response)
        except np.linalg.LinAlgError:  # a kinship estimated with missing calls can be indefinite
            high = heritability
            heritability = (low + high) / 2
            continue
        slope, information = model.score()
        if slope > 0:
            low = heritability
        else:
            high = heritability
        if slope**2 <= 2 * _GAIN * information or low >= _MOST or high - low <= 2 * _LEAST:
            break
        heritability = min(max(heritability + slope / max(information, 1e-9), _LEAST), _MOST)
        if not low < heritability < high:
            heritability = (low + high) / 2
        heritability = round(heritability, 4)  # so that rounding errors seldom move it
    if model is None or model.heritability <= _LEAST:
        return Model.at(low if model is None else 0.0, kinship, effects, response)
    return model
