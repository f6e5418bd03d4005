"""A one-component mixed model: its heritability by REML, and the map that whitens a column.

The covariance is V = h·K + (1 − h)·I, and W is the inverse of its Cholesky factor.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dspur.kernels.blocks import Array

_LEAST, _MOST = 1e-3, 0.999  # heritabilities; float32 resolves V between them
_GAIN = 2e-4  # of log-likelihood: a step of a fiftieth of a standard error


@dataclass(frozen=True, eq=False)
class Triangle:
    """A lower triangular matrix as stripes of rows, end to end: half the memory and the work."""

    values: Array
    n: int

    @classmethod
    def of(cls, matrix: Array) -> "Triangle":
        n = len(matrix)
        return cls(np.concatenate([matrix[a:b, :b].ravel() for a, b in _stripes(n)]), n)

    def times(self, vectors: Array) -> Array:
        """Its product with each row of `vectors`."""
        products = np.empty(vectors.shape, self.values.dtype)
        done = 0
        for start, stop in _stripes(self.n):
            stripe = self.values[done : done + (stop - start) * stop].reshape(-1, stop)
            np.matmul(vectors[:, :stop], stripe.T, out=products[:, start:stop])
            done += stripe.size
        return products


def _stripes(n: int) -> Iterator[tuple[int, int]]:
    count = min(math.ceil(n / 200), 32)
    return pairwise(np.linspace(0, n, count + 1).astype(int).tolist())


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

    def __call__(self, vectors: Array) -> Array:
        """Rotates along the last axis."""
        left, right = (part.astype(vectors.dtype) for part in (self.left, self.right))
        return vectors + (vectors @ right) @ left.T


@dataclass(frozen=True, eq=False)
class Model:
    """The model at one heritability, for fixed effects and a response."""

    heritability: float
    inverse: Array | None  # W, unless it is the identity
    frame: Array  # orthonormal; its first k columns span the first k whitened fixed effects
    response: Array  # the whitened response's residual, scaled to length 1
    length: float  # what its length was

    @classmethod
    def of(cls, heritability: float, inverse: Array | None, variables: Array) -> "Model":
        """The columns of `variables` are the fixed effects, and last the response."""
        white = variables if inverse is None else _times(inverse, variables)
        frame = np.linalg.qr(white[:, :-1])[0]
        residual = white[:, -1] - frame @ (frame.T @ white[:, -1])
        length = float(np.linalg.norm(residual))
        return cls(heritability, inverse, frame, residual / length, length)

    def score(self) -> tuple[float, float]:
        """The slope of the restricted log-likelihood in h, and its average information.

        Both come from W alone, since W·(K − I)·Wᵀ = (I − W·Wᵀ) / h.
        """
        assert self.inverse is not None
        n, fixed = self.frame.shape
        fitted = np.column_stack([self.frame, self.response])
        back = _times(self.inverse.T, fitted)
        squares = np.square(back).sum(axis=0)
        trace = np.einsum("ij,ij->j", self.inverse, self.inverse).sum(dtype=np.float64)
        slope = trace - squares[:-1].sum() - (n - fixed) * squares[-1]
        pull = _times(self.inverse, back[:, -1])
        pull -= fitted @ (fitted.T @ pull)
        h = self.heritability
        return float(slope) / (2 * h), (n - fixed) * float(pull @ pull) / (2 * h * h)

    def onto(self, effects: Array) -> Rotation:
        """Takes the first of the whitened fixed effects back to the orthonormal `effects`."""
        frame = self.frame[:, : effects.shape[1]]
        left, _, right = np.linalg.svd(frame.T @ effects)
        return Rotation.between(frame @ left @ right, effects)


def fit(kinship: Array | None, variables: Array, start: float = 0.5) -> Model:
    """The model of greatest restricted likelihood, by Newton steps inside a shrinking bracket.

    Only the lower triangle of `kinship` is read, and its scale does not matter.
    """
    if kinship is None:
        return Model.of(0.0, None, variables)
    low, high = 0.0, _MOST + _LEAST
    h = max(start, _LEAST)
    while high - low > 2 * _LEAST:
        inverse = _inverse_factor(kinship, h)
        if inverse is None:  # a kinship estimated with missing calls can be indefinite
            high = h
            h = (low + high) / 2
            continue
        model = Model.of(h, inverse, variables)
        slope, information = model.score()
        if h > _LEAST and (slope**2 <= 2 * _GAIN * information or (slope > 0 and h == _MOST)):
            return model
        del model, inverse  # so that two are never held
        low, high = (h, high) if slope > 0 else (low, h)
        # Rounding keeps the last bits of a sum, which depend on the scheduler, from mattering.
        h = round(min(max(h + slope / max(information, 1e-9), _LEAST), _MOST), 4)
        if not low < h < high:
            h = round((low + high) / 2, 4)
    if low <= _LEAST:
        return Model.of(0.0, None, variables)
    return Model.of(low, _inverse_factor(kinship, low), variables)


def _inverse_factor(kinship: Array, heritability: float) -> Array | None:
    from scipy.linalg import lapack

    scale = heritability / float(np.diag(kinship).mean())
    covariance = np.multiply(kinship, scale, dtype=np.float32, order="C")
    covariance[np.diag_indices_from(covariance)] += 1 - heritability
    # LAPACK sees the transpose, and so an upper triangle.
    factor, failed = lapack.spotrf(covariance.T, overwrite_a=True)
    return None if failed else lapack.strtri(factor, overwrite_c=True)[0].T


def _times(matrix: Array, vectors: Array) -> Array:
    return (matrix @ vectors.astype(np.float32)).astype(np.float64)
