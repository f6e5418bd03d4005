"""The wild null: the response's errors with random signs, one for each sample or cluster."""

import math
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import Scheme
from dspur.kernels.layout import Layout
from dspur.nulls.hadamard import HadamardNull

_OUTLIER = 3.5  # standard deviations of the other errors


class Wild(HadamardNull):
    """Allows the noise to vary in size from sample to sample; approximate if it is skewed."""

    name = "wild"
    seed_key = 2
    description = "random sign flips of the response's leverage-corrected residuals"

    def log_arrangements(self) -> float:
        return (self.exchange.n_units - 1) * math.log(2)

    @cached_property
    def errors(self) -> Array:
        return estimate_errors(self.layout, self.response)

    def _room(self) -> int:
        n_units = self.exchange.n_units
        return n_units * 2 // 5 if self.exchange.clusters is None else n_units // 3

    def _scheme(self) -> Scheme:
        size = self.family_size
        return Scheme(size, self.exchange.units % size, np.empty(0, np.int64))

    def _draw(self, rng: np.random.Generator, rows: Array, first: bool) -> Array:
        kept = rng.random((rows[-1] + 1, self.exchange.n_units))[rows] < 0.5
        if first:
            kept[0] = True
        return np.where(kept[:, self.exchange.units], self.errors, -self.errors)


def estimate_errors(layout: Layout, residuals: Array) -> Array:
    """Estimates of the errors behind some residuals.

    A residual is smaller than its error by √(1 − leverage). An outlier also drags the fit, and
    so every other residual; flipping those would scatter it, and a rare feature that marks it
    would beat every replicate. So outliers are left out of the fit, and keep their whole error.
    """
    shrinkage = np.sqrt(np.maximum(1 - layout.leverage, 1e-8))
    errors = residuals / shrinkage
    outliers = np.empty(0, np.int64)
    for _ in range(3):
        spread = np.sqrt(np.mean(np.delete(errors, outliers) ** 2))
        count = min(int(np.sum(np.abs(errors) > _OUTLIER * spread)), layout.freedom // 10, 256)
        if count <= len(outliers):
            break
        outliers = np.argsort(-np.abs(errors).round(12), kind="stable")[:count]
        group = np.searchsorted(layout.groups, outliers, side="right")
        hat = layout.basis[outliers] @ layout.basis[outliers].T
        hat += (group[:, None] == group) / layout.group_sizes[outliers]
        own = np.zeros(layout.n)
        own[outliers] = np.linalg.pinv(np.eye(count) - hat, 1e-6) @ residuals[outliers]
        errors = (residuals - layout.residuals(own)) / shrinkage + own
    return errors
