"""The permutation null: the response, shuffled within strata and by whole clusters."""

import math
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import Scheme
from dspur.nulls.hadamard import HadamardNull, block_widths


class Permutation(HadamardNull):
    """Exact when the noise is alike from sample to sample, whatever its shape."""

    name = "permutation"
    seed_key = 1
    description = "permutations of the response's residuals"
    keeps_values = True

    def log_arrangements(self) -> float:
        exchange = self.exchange
        orders = sum(map(math.lgamma, np.diff(exchange.kinds) + 1))
        if exchange.clusters is not None:
            return orders
        values = np.unique(self.response.round(12), return_inverse=True)[1]
        tied = np.unique(exchange.unit_kinds * len(values) + values, return_counts=True)[1]
        return orders - sum(map(math.lgamma, tied[tied > 1] + 1))

    @cached_property
    def family_size(self) -> int:
        """All members of a family share their block means, so blocks must not be too many."""
        size = super().family_size
        n_kinds = len(self.exchange.kinds) - 1
        while size > 1:
            n_blocks = len(block_widths(self.exchange.kinds, size))
            shared = (n_blocks - n_kinds) / (self.exchange.n_units - n_kinds)
            if size * shared**2 <= 0.3:
                break
            size //= 2
        return size

    @property
    def _keeps_means(self) -> bool:
        return not self.exchange.nested

    def _room(self) -> int:
        if self.exchange.nested:
            return 1
        n_kinds = len(self.exchange.kinds) - 1
        return (self.exchange.n_units - n_kinds) * 2 // 5

    def _scheme(self) -> Scheme:
        units, kinds, size = self.exchange.units, self.exchange.kinds, self.family_size
        buckets = _linear_buckets(block_widths(kinds, size), size, self.rng(0))
        # Each run of the members of clusters has the blocks and buckets of the clusters.
        runs = np.append(np.flatnonzero(np.isin(units, kinds)), len(units))
        return Scheme(size, buckets[units], block_widths(runs, size))

    def _draw(self, rng: np.random.Generator, rows: Array, first: bool) -> Array:
        uniform = rng.random((rows[-1] + 1, self.exchange.n_units))[rows]
        sources = np.argsort(uniform + self.exchange.unit_kinds, axis=1)
        bases = self.response[self.exchange.moved(sources)]
        if first:
            bases[0] = self.response
        return bases


def _linear_buckets(widths: Array, family_size: int, rng: np.random.Generator) -> Array:
    """A one-to-one linear map (over bits) from each block's positions to the buckets.

    Narrow blocks get random maps, so that they move independently of each other.
    """
    bits = family_size.bit_length() - 1
    mask = family_size - 1
    narrow = widths < family_size
    within = np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)
    turn = rng.integers(bits, size=len(widths)) * narrow
    bucket = np.zeros_like(within)
    for bit in range(bits):
        image = ((rng.integers(family_size, size=len(widths)) * narrow) << 1 | 1) << bit & mask
        image = (image << turn | image >> bits - turn) & mask
        bucket ^= np.repeat(image, widths) * (within >> bit & 1)
    return bucket
