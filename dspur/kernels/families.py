"""Replicates of a response, in families that one Walsh–Hadamard transform scores together.

Every position i has a bucket, and a family has a weight for every position. Member b of the
family flips weight i when `bucket[i] & b` has an odd number of bits, so its products with a
column, for all b, are the transform of the column's bucket sums. Wild replicates are those
flipped weights. Permutations and multipliers are their transform within blocks of samples: when
the buckets are linear in a block, that moves sample i of the block to i XOR (a shift of b).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.layout import COLLINEAR, Layout, digest
from dspur.kernels.registers import butterfly2
from dspur.kernels.simd import LANES, aligned, fma, kernel, load, padded, splat, store

GROUP = 8  # families drawn, and scanned, together
_SEGMENT = 8192  # samples


@dataclass(frozen=True, eq=False)
class Scheme:
    """What the families of one null share. `widths` is empty when samples are not transformed."""

    family_size: int
    bucket: Array
    widths: Array

    @classmethod
    def dense(cls, n: int) -> "Scheme":
        """Families of one: the plain matrix product."""
        return cls(1, np.zeros(n, np.int64), np.empty(0, np.int64))

    @property
    def kind(self) -> str:
        return "dense" if self.family_size == 1 else "families"

    @cached_property
    def _runs(self) -> Array:
        """A tall column is summed a segment at a time, so that memory is read nearly in order."""
        return np.arange(len(self.bucket)) // _SEGMENT * self.family_size + self.bucket

    @cached_property
    def members(self) -> Array:
        """Positions, by segment and then by bucket."""
        return np.argsort(self._runs, kind="stable").astype(np.int32)

    @cached_property
    def starts(self) -> Array:
        """Where each bucket of each segment starts in `members`."""
        count = -(-len(self.bucket) // _SEGMENT) * self.family_size
        return np.searchsorted(self._runs[self.members], np.arange(count + 1))

    @cached_property
    def gain(self) -> Array:
        """The factor by which the transform lengthens each position's square."""
        return np.repeat(self.widths, self.widths) if self.widths.size else np.ones(1)

    def members_of(self, weights: Array, members: Array) -> Array:
        """For each row of `weights`, which it overwrites, that member of its family."""
        shared_bits = members.astype(np.uint16)[:, None] & self.bucket.astype(np.uint16)
        odd = np.bitwise_count(shared_bits) & 1
        weights *= 1 - 2 * odd.view(np.int8)
        _transform(weights, self.widths)
        return weights

    def project_out(self, squares: Array, weights: Array, probes: Array, bounds: Array) -> None:
        """Take from `squares` (families × members) each member's squared products with `probes`.

        The probes are transformed already, and each run between `bounds` counts by itself.
        """
        sums = aligned((2, self.family_size, LANES), np.float64)
        for start in range(0, len(weights), LANES):
            own = weights[start : start + LANES]
            lanes = aligned((weights.shape[1], LANES), np.float64)
            lanes[:, : len(own)] = own.T
            _squared_products(lanes, self.bucket, probes, bounds, *sums)
            squares[start : start + LANES] -= sums[1, :, : len(own)].T

    def transform(self, vectors: Array) -> Array:
        """The unnormalised transform of each block, for each row of `vectors`."""
        vectors = np.array(vectors, np.float64, order="C")
        _transform(vectors, self.widths)
        return vectors


@dataclass(frozen=True, eq=False)
class Batch:
    """Whole families, ready to scan."""

    layout: Layout
    scheme: Scheme
    weights: Any
    lengths: Array  # of each replicate, once the covariates are projected out
    # What `weights` holds: "families" (groups × members × GROUP), "dense" vectors, the "rotations"
    # of a series, or "partials" (see `Partials`).
    kind: str

    def __sizeof__(self) -> int:
        return int(self.lengths.nbytes + self.weights.nbytes)


class Replicates(Protocol):
    """Vectors that stand in for a response. Number r is in family r // `family_size`."""

    @property
    def layout(self) -> Layout: ...

    @property
    def family_size(self) -> int: ...

    @property
    def key(self) -> str:
        """The same for equal replicates, in any process."""

    def batch(self, families: range) -> Batch: ...

    def explicit(self, numbers: Array) -> Array:
        """The replicates as unit residual vectors, one a row."""


def grouped_weights(weights: Array, scheme: Scheme) -> Array:
    """The weights in float32, padded to whole groups, in the order that the scan reads them."""
    grouped = np.zeros((padded(len(weights), GROUP), weights.shape[1]), np.float32)
    if scheme.kind == "dense":
        grouped[: len(weights)] = weights
        return grouped
    grouped[: len(weights)] = np.take(weights, scheme.members, axis=1)
    return np.ascontiguousarray(grouped.reshape(-1, GROUP, weights.shape[1]).transpose(0, 2, 1))


def lengths_of(squares: Array, total: Array | float) -> Array:
    """Infinite for a replicate that the covariates explain, so that it correlates with nothing."""
    return np.sqrt(np.where(squares > COLLINEAR * total, squares, np.inf)).ravel()


@dataclass(frozen=True, eq=False)
class Given:
    """Unit residual vectors (one a row) that are searched as they are, like the observed one."""

    layout: Layout
    vectors: Array
    family_size = 1

    @property
    def key(self) -> str:
        return digest(self.layout.key, self.vectors)

    def batch(self, families: range) -> Batch:
        vectors, scheme = self.vectors[families.start : families.stop], Scheme.dense(self.layout.n)
        weights = grouped_weights(vectors, scheme)[: 1 if len(self.vectors) == 1 else None]
        return Batch(self.layout, scheme, weights, np.ones(len(vectors)), scheme.kind)

    def explicit(self, numbers: Array) -> Array:
        return self.vectors[numbers]


@dataclass(frozen=True, eq=False)
class Partials:
    """For each replicate, a unit residual and then the orthonormal vectors that it is left from.

    Their scan ranks columns by partial correlation given those vectors, as forward selection does.
    """

    layout: Layout
    vectors: Array  # replicates × vectors × n

    def batch(self, families: range) -> Batch:
        vectors = self.vectors[families.start : families.stop]
        return Batch(
            self.layout, Scheme.dense(self.layout.n), vectors, np.ones(len(vectors)), "partials"
        )


@kernel
def _transform(vectors: Array, widths: Array) -> None:
    for row in range(len(vectors)):
        start = 0
        for width in widths:
            step = 1
            while step < width:
                for low in range(start, start + width, 2 * step):
                    for i in range(np.uint64(low), np.uint64(low + step)):
                        j = i + np.uint64(step)
                        a, b = vectors[row, i], vectors[row, j]
                        vectors[row, i], vectors[row, j] = a + b, a - b
                step *= 2
            start += width


@kernel
def _squared_products(
    weights: Array, bucket: Array, probes: Array, bounds: Array, sums: Array, out: Array
) -> None:
    """Each member's squared products with the probes' segments, summed. A lane is a family."""
    zero, end = splat(0.0), len(out) * LANES
    for at in range(0, end, LANES):
        store(out, at, zero)
    for probe in range(len(probes)):
        for segment in range(len(bounds) - 1):
            for at in range(0, end, LANES):
                store(sums, at, zero)
            for i in range(bounds[segment], bounds[segment + 1]):
                at = bucket[i] * LANES
                store(
                    sums, at, fma(load(weights, i * LANES), splat(probes[probe, i]), load(sums, at))
                )
            step = LANES
            while step < end:
                for low in range(0, end, 2 * step):
                    for at in range(low, low + step, LANES):
                        butterfly2(sums, at, step)
                step *= 2
            for at in range(0, end, LANES):
                store(out, at, fma(load(sums, at), load(sums, at), load(out, at)))
