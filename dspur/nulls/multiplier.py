"""The multiplier null: Gaussian noise in place of the response."""

import math

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import Scheme
from dspur.nulls.hadamard import HadamardNull, block_widths


class Multiplier(HadamardNull):
    """The studentised bootstrap of Fan, Shao and Zhou (2018). It needs no response."""

    name = "multiplier"
    seed_key = 3
    description = "Gaussian multiplier draws"
    needs_response = False
    takes_clusters = False

    def log_arrangements(self) -> float:
        return math.inf

    def _room(self) -> int:
        return self.layout.n // 16

    def _scheme(self) -> Scheme:
        # Buckets that ignore the blocks make each member a new Gaussian vector, where linear
        # ones would only reorder the same n values.
        size = self.family_size
        buckets = self.rng(0).permutation(self.layout.n) % size
        return Scheme(size, buckets, block_widths(self.exchange.strata, size))

    def _draw(self, rng: np.random.Generator, rows: Array, first: bool) -> Array:
        return rng.standard_normal((rows[-1] + 1, self.layout.n))[rows]

    def _weights_of(self, bases: Array) -> Array:
        return bases / np.sqrt(self.scheme.gain)
