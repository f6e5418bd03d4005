"""Nulls whose families one Walsh–Hadamard transform scores together (see `kernels.families`)."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import GROUP, Batch, Scheme, grouped_weights, lengths_of
from dspur.kernels.simd import padded
from dspur.nulls.base import Null


class HadamardNull(Null):
    """Each family grows from a base vector of its own, and the first from the response."""

    @abstractmethod
    def _room(self) -> int:
        """The largest family whose Monte Carlo error stays near that of independent replicates."""

    @abstractmethod
    def _scheme(self) -> Scheme:
        """For families of more than one."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator, rows: Array, first: bool) -> Array:
        """These rows of one group's base vectors. With `first`, the first is of family 0."""

    @property
    def _keeps_means(self) -> bool:
        """Whether each group's mean is zero in every replicate."""
        return False

    def _weights_of(self, bases: Array) -> Array:
        return self.scheme.transform(bases) / self.scheme.gain

    @cached_property
    def family_size(self) -> int:
        return min(self.largest_family, 1 << max(self._room(), 1).bit_length() - 1)

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme.dense(self.layout.n) if self.family_size == 1 else self._scheme()

    def raw(self, numbers: Array) -> Array:
        families, which = np.unique(numbers // self.family_size, return_inverse=True)
        return self.scheme.members_of(self._weights(families)[which], numbers % self.family_size)

    def batch(self, families: range) -> Batch:
        layout, scheme = self.layout, self.scheme
        probes = [(scheme.transform(layout.basis.T), np.array([0, layout.n]))]
        if not self._keeps_means:
            probes.append((scheme.transform(layout.group_sizes[None] ** -0.5), layout.groups))
        step = padded(2**20 // layout.n + 1, GROUP)
        grouped, lengths = [], []
        for start in range(families.start, families.stop, step):
            weights = self._weights(np.arange(start, min(start + step, families.stop)))
            total = (weights**2 * scheme.gain).sum(axis=1, keepdims=True)
            squares = np.repeat(total, scheme.family_size, axis=1)
            for vectors, bounds in probes:
                scheme.project_out(squares, weights, vectors, bounds)
            grouped.append(grouped_weights(weights, scheme))
            lengths.append(lengths_of(squares, total))
        return Batch(layout, scheme, np.concatenate(grouped), np.concatenate(lengths), scheme.kind)

    def _weights(self, families: Array) -> Array:
        """For families in rising order. Each group of them has a generator of its own."""
        groups = np.split(families, np.flatnonzero(np.diff(families // GROUP)) + 1)
        bases = [
            self._draw(self.rng(1, int(group[0]) // GROUP), group % GROUP, group[0] == 0)
            for group in groups
        ]
        return self._weights_of(np.concatenate(bases))


def block_widths(bounds: Array, family_size: int) -> Array:
    """Cut each run between `bounds` into power-of-two blocks up to a family's size, large first."""
    powers = family_size >> np.arange(family_size.bit_length())
    counts = np.diff(bounds)[:, None] // powers
    counts[:, 1:] &= 1
    return np.repeat(np.tile(powers, len(counts)), counts.ravel())
