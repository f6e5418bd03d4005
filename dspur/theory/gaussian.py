"""The Gaussian limits for a given covariance matrix, by simulation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.options.option import MOST_RESAMPLES, MOST_SIZE, whole
from dspur.options.shared import Seed
from dspur.study.models import correlations
from dspur.study.run import on_scheduler, start
from dspur.study.searches import Searcher
from dspur.study.study import prepare
from dspur.verdicts.replicates import multiplier_lengths


@dataclass(frozen=True)
class Simulated:
    """A law that is known through its sorted `samples`."""

    samples: Array

    def cdf(self, x: ArrayLike) -> Any:
        return np.searchsorted(self.samples, x, side="right") / len(self.samples)

    def sf(self, x: ArrayLike) -> Any:
        return 1 - self.cdf(x)

    def ppf(self, q: float | Array) -> Any:
        return np.quantile(self.samples, q)

    def mean(self) -> float:
        return float(self.samples.mean())


def gaussian_limit(
    covariance: ArrayLike,
    size: int = 1,
    *,
    n_resamples: int = 9999,
    search: str = "auto",
    rng: Seed = None,
) -> Simulated:
    """The limit of √n·R(size): the largest √(Z_Sᵀ Σ_SS⁻¹ Z_S) over subsets, with Z ~ N(0, Σ)."""
    root = _root(covariance)
    size = whole("size", size, 1, MOST_SIZE)
    # Z is the products of a standard Gaussian vector with the columns of any centred square root.
    root = np.pad(root, ((1, size + 1), (0, 0)))
    mirror = np.full(len(root), len(root) ** -0.5) - np.eye(1, len(root))[0]
    design = root - 2 * np.outer(mirror, mirror @ root) / (mirror @ mirror)
    options = {"n_resamples": n_resamples, "search": search, "time_limit": None, "rng": rng}
    study = prepare(design, None, options, needs_response=False)
    searcher = Searcher.of(study, study.size("size", size))
    (trait,) = study.traits
    with on_scheduler(study) as shards:
        requests = start(study, shards, {}).requests(study.nulls(trait))
        (fits,) = searcher.fitter(shards, "Simulating").fit(requests)
    best = correlations(fits.squares[1:, -1])
    return Simulated(np.sort(best * multiplier_lengths(trait, study.seed, len(best))))


def schur_limit(
    covariance: ArrayLike,
    support: Iterable[int],
    *,
    rescale: bool = False,
    n_resamples: int = 9999,
    rng: Seed = None,
) -> Simulated:
    """The limit of the exogeneity statistic: max |Z̃|, with Z̃ ~ N(0, Σ₂₂ − Σ₂₁Σ₁₁⁻¹Σ₁₂).

    Block 1 is the positions `support`, and Σ is `covariance` as correlations. With `rescale`,
    each Z̃ has variance 1, as in `exogeneity_test` by default.
    """
    root = _root(covariance)
    count = whole("n_resamples", n_resamples, 1, MOST_RESAMPLES)
    support = [whole("A position", j, 0, root.shape[1] - 1) for j in support]
    left = root - root[:, support] @ np.linalg.lstsq(root[:, support], root, rcond=1e-8)[0]
    if rescale:
        lengths = np.linalg.norm(left, axis=0)
        left = left / np.where(lengths > 1e-5, lengths, np.inf)
    generator = np.random.default_rng(rng)
    sizes = np.diff([*range(0, count, 1024), count])
    draws = [
        np.abs(generator.standard_normal((size, len(left))) @ left).max(axis=1) for size in sizes
    ]
    return Simulated(np.sort(np.concatenate(draws)))


def _root(covariance: ArrayLike) -> Array:
    """A matrix whose columns have the correlations of `covariance` as their products."""
    matrix = np.asarray(covariance, np.float64)
    square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] > 0
    if not (
        square
        and np.isfinite(matrix).all()
        and np.allclose(matrix, matrix.T)
        and (np.diag(matrix) > 0).all()
    ):
        raise InputError(
            "A covariance matrix must be square and symmetric, with a positive diagonal."
        )
    deviations = np.sqrt(np.diag(matrix))
    values, vectors = np.linalg.eigh(matrix / np.outer(deviations, deviations))
    if values[0] < -1e-6 * values[-1]:
        raise InputError(f"This is not a covariance matrix: it has the eigenvalue {values[0]:.3g}.")
    return (vectors * np.sqrt(np.maximum(values, 0))).T[values > 1e-12 * values[-1]]
