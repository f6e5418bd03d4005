"""The shift null: a time series, rotated."""

import math
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import Batch, Scheme, lengths_of
from dspur.kernels.rotations import Rotations
from dspur.nulls.base import Null

_SEAM = 0.005  # the share of a series' roughness that the jump from its end to its start may add


class Shift(Null):
    """For stationary series. One family: n evenly spaced windows on a ring made of the response."""

    name = "shift"
    seed_key = 4
    description = (
        "circular shifts of the response's residuals (joined to their mirror image if short and "
        "persistent)"
    )
    keeps_values = True
    in_time_order = True
    takes_clusters = False

    @cached_property
    def ring(self) -> Array:
        """The response or, if it is short and persistent, the response and its mirror image.

        Joining such a series end to start leaves a jump in every shift but the observed one.
        Smooth columns fit a jump badly, so the observed one would win too often.
        """
        y, n = self.response, self.layout.n
        rho = y[1:] @ y[:-1]
        return np.append(y, y[::-1]) if rho > max(2 / math.sqrt(n), _SEAM * n * (1 - rho)) else y

    @property
    def family_size(self) -> int:
        return self.layout.n

    def families(self, n_resamples: int) -> int:
        return 1

    def spread(self, n_resamples: int) -> Array:
        return np.unique(np.arange(n_resamples + 1) * self.layout.n // (n_resamples + 1))

    def log_arrangements(self) -> float:
        return math.log(self.layout.n)

    def sources(self, numbers: Array) -> Array:
        n = self.layout.n
        positions = np.append(np.arange(n), np.arange(n)[::-1])[: len(self.ring)]
        return positions[np.arange(n) - len(positions) // n * numbers[:, None]]

    def raw(self, numbers: Array) -> Array:
        return self.response[self.sources(numbers)]

    def batch(self, families: range) -> Batch:
        n = self.layout.n
        ones = np.ones((n, 1))
        probes = np.hstack([ones / math.sqrt(n), self.layout.basis])[None]
        total = Rotations.of(self.ring**2, n).products(ones[None])[0, :, 0]
        rotations = Rotations.of(self.ring, n)
        squares = total - (rotations.products(probes)[0] ** 2).sum(axis=1)
        return Batch(self.layout, Scheme.dense(n), rotations, lengths_of(squares, 1), "rotations")
