"""Replicates of a response, in families that one Walsh–Hadamard transform scores together.

Every position i has a bucket, and a family has a weight for every position. Member b of the
family flips weight i when `bucket[i] & b` has an odd number of bits, so its products with a
column, for all b, are the transform of the column's bucket sums. Wild replicates are those
flipped weights. Permutations and multipliers are their transform within blocks of samples: when
the buckets are linear in a block, that moves sample i of the block to i XOR (a shift of b).
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.layout import COLLINEAR, Layout, digest
from dspur.kernels.simd import kernel, padded

METHODS = ("permutation", "wild", "multiplier", "shift")
GROUP = 8  # families drawn, and scanned, together
_MOST_SHIFTS = 1024
_STRETCH = 8192  # samples


@dataclass(frozen=True, eq=False)
class Scheme:
    """What the families of one null share. `widths` is empty when samples are not transformed."""

    shifts: int
    bucket: Array
    widths: Array

    @classmethod
    def dense(cls, n: int) -> "Scheme":
        """Families of one: the plain matrix product."""
        return cls(1, np.zeros(n, np.int64), np.empty(0, np.int64))

    @property
    def kind(self) -> str:
        return "dense" if self.shifts == 1 else "families"

    @cached_property
    def _runs(self) -> Array:
        """A tall column is summed a stretch at a time, so that memory is read nearly in order."""
        return np.arange(len(self.bucket)) // _STRETCH * self.shifts + self.bucket

    @cached_property
    def members(self) -> Array:
        """Positions, by stretch and then by bucket."""
        return np.argsort(self._runs, kind="stable").astype(np.int32)

    @cached_property
    def starts(self) -> Array:
        """Where each bucket of each stretch starts in `members`."""
        count = -(-len(self.bucket) // _STRETCH) * self.shifts
        return np.searchsorted(self._runs[self.members], np.arange(count + 1))

    @cached_property
    def gain(self) -> Array:
        """The factor by which the transform lengthens each position's square."""
        return np.repeat(self.widths, self.widths) if self.widths.size else np.ones(1)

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


def _grouped(weights: Array, scheme: Scheme) -> Array:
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
    shifts = 1

    @property
    def key(self) -> str:
        return digest(self.layout.key, self.vectors)

    def batch(self, families: range) -> Batch:
        vectors, scheme = self.vectors[families.start : families.stop], Scheme.dense(self.layout.n)
        weights = _grouped(vectors, scheme)[: 1 if len(self.vectors) == 1 else None]
        return Batch(self.layout, scheme, weights, np.ones(len(vectors)), scheme.kind)

    def explicit(self, replicates: Array) -> Array:
        return self.vectors[replicates]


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


@dataclass(frozen=True, eq=False)
class Resamples:
    """A seeded sequence of replicates of `response`, a unit residual vector.

    Replicate r is member r mod `shifts` of family r // `shifts`. The first family starts from the
    response itself, so replicate 0 stands for the observed one. The sequence has no end.
    """

    layout: Layout
    response: Array
    method: str
    seed: int
    most_shifts: int = _MOST_SHIFTS

    @property
    def key(self) -> str:
        return digest(self.layout.key, self.response, self.method, self.seed, self.shifts)

    @cached_property
    def shifts(self) -> int:
        return _shifts(self.layout, self.method, self.most_shifts)

    @cached_property
    def scheme(self) -> Scheme:
        n, units, shifts, rng = self.layout.n, self.layout.units, self.shifts, self._rng(0)
        if shifts == 1:
            return Scheme.dense(n)
        if self.method == "wild":
            return Scheme(shifts, units % shifts, np.empty(0, np.int64))
        widths = _widths(self.layout.kinds, shifts)
        if self.method == "multiplier":
            # Buckets that ignore the blocks make each member a new Gaussian vector, where
            # linear ones would only reorder the same n values.
            return Scheme(shifts, rng.permutation(n) % shifts, widths)
        # Each run of the members of clusters has the blocks and buckets of the clusters.
        runs = np.append(np.flatnonzero(np.isin(units, self.layout.kinds)), n)
        return Scheme(shifts, _linear_buckets(widths, shifts, rng)[units], _widths(runs, shifts))

    def families(self, resamples: int) -> int:
        """How many families hold the observed response and `resamples` more."""
        return resamples // self.shifts + 1

    def log_arrangements(self) -> float:
        """The logarithm of the number of distinct replicates, however many are drawn."""
        if self.method == "permutation":
            kinds, alike = np.bincount(self._kinds), np.zeros(0, np.int64)
            if self.layout.clusters is None:
                labelled = self._kinds + 1j * self.response.round(12)
                alike = np.unique(labelled, return_counts=True)[1]
            return sum(map(math.lgamma, kinds + 1)) - sum(map(math.lgamma, alike[alike > 1] + 1))
        return (len(self._kinds) - 1) * math.log(2) if self.method == "wild" else math.inf

    def batch(self, families: range) -> Batch:
        layout, scheme = self.layout, self.scheme
        covariates = scheme.transform(layout.basis.T)
        scratch = np.empty((1, scheme.shifts)), np.array([scheme.shifts])
        step, parts = padded(2**20 // layout.n + 1, GROUP), []
        for start in range(families.start, families.stop, step):
            weights = self._weights(np.arange(start, min(start + step, families.stop)))
            total = (weights**2 * scheme.gain).sum(axis=1, keepdims=True)
            squares = np.repeat(total, scheme.shifts, axis=1)
            remove = partial(_remove, squares, weights, scheme.bucket, *scratch)
            remove(covariates, np.array([0, layout.n]))
            if self.method != "permutation" or layout.nested:  # the rest keep groups' means at zero
                remove(scheme.transform(layout.group_sizes[None] ** -0.5), layout.groups)
            parts.append((_grouped(weights, scheme), lengths_of(squares, total)))
        grouped, lengths = map(np.concatenate, zip(*parts, strict=True))
        return Batch(layout, scheme, grouped, lengths, scheme.kind)

    def raw(self, replicates: Array) -> Array:
        """The replicates themselves, one a row, before the covariates are projected out."""
        families, which = np.unique(replicates // self.shifts, return_inverse=True)
        members = (replicates % self.shifts).astype(np.uint16)
        odd = np.bitwise_count(members[:, None] & self.scheme.bucket.astype(np.uint16)) & 1
        flipped = self._weights(families)[which]
        flipped *= 1 - 2 * odd.view(np.int8)
        _transform(flipped, self.scheme.widths)
        return flipped

    def explicit(self, replicates: Array) -> Array:
        """The replicates as unit residual vectors."""
        vectors = self.layout.residuals(self.raw(replicates))
        vectors /= lengths_of(np.einsum("ij,ij->i", vectors, vectors), 1)[:, None]
        return vectors

    @cached_property
    def _errors(self) -> Array:
        return self.layout.errors(self.response)

    @cached_property
    def _kinds(self) -> Array:
        """A number for each unit, the same for units that may change places."""
        sizes = np.diff(self.layout.kinds)
        return np.repeat(np.arange(len(sizes)), sizes)

    def _members(self, sources: Array) -> Array:
        """Each position's like in the cluster that `sources` puts in the place of its own."""
        units = self.layout.units
        listed = np.argsort(units, kind="stable")
        starts = np.searchsorted(units[listed], np.arange(sources.shape[1]))
        return listed[starts[sources][:, units] + (np.argsort(listed) - starts[units])]

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1 + METHODS.index(self.method), *key])

    def _weights(self, families: Array) -> Array:
        """For families in rising order."""
        groups = np.split(families, np.flatnonzero(np.diff(families // GROUP)) + 1)
        bases = np.concatenate([self._draw(group) for group in groups])
        if self.method == "multiplier":
            return bases / np.sqrt(self.scheme.gain)
        return self.scheme.transform(bases) / self.scheme.gain

    def _draw(self, families: Array) -> Array:
        """The base vectors of some families of one group."""
        layout, rng, base = self.layout, self._rng(1, int(families[0]) // GROUP), self.response
        rows = families % GROUP
        if self.method == "multiplier":
            return rng.standard_normal((rows[-1] + 1, layout.n))[rows]
        uniform = rng.random((rows[-1] + 1, len(self._kinds)))[rows]
        if self.method == "wild":
            base = self._errors
            bases = np.where((uniform < 0.5)[:, layout.units], base, -base)
        else:
            sources = np.argsort(uniform + self._kinds, axis=1)
            bases = base[sources if layout.clusters is None else self._members(sources)]
        if families[0] == 0:
            bases[0] = base
        return bases


@dataclass(frozen=True, eq=False)
class Projected:
    """The residuals of some resamples, scanned against columns that `layout` adjusts for less."""

    resamples: Resamples
    layout: Layout
    shifts = 1

    @property
    def key(self) -> str:
        return digest(self.resamples.key, self.layout.key)

    def batch(self, families: range) -> Batch:
        return Given(self.layout, self.explicit(np.array(families))).batch(range(len(families)))

    def explicit(self, replicates: Array) -> Array:
        return self.resamples.explicit(replicates)


Replicates = Given | Resamples | Projected


def _shifts(layout: Layout, method: str, most: int) -> int:
    """The largest family that keeps the Monte Carlo error near that of independent replicates."""
    kinds, units = len(layout.kinds) - 1, int(layout.kinds[-1])
    if method == "multiplier":
        room = layout.n // 16
    elif method == "wild" and layout.clusters is not None:
        room = units // 3
    elif layout.nested:
        room = 1
    else:
        room = (units - kinds * (method == "permutation")) * 2 // 5
    shifts = min(most, 1 << max(room, 1).bit_length() - 1)
    # All members of a family of permutations share their block means.
    while method == "permutation" and shifts > 1:
        shared = (len(_widths(layout.kinds, shifts)) - kinds) / (units - kinds)
        if shifts * shared**2 <= 0.3:
            break
        shifts //= 2
    return shifts


def _widths(strata: Array, shifts: int) -> Array:
    """Cut each stratum into power-of-two blocks of at most `shifts`, largest first."""
    powers = shifts >> np.arange(shifts.bit_length())
    counts = np.diff(strata)[:, None] // powers
    counts[:, 1:] &= 1
    return np.repeat(np.tile(powers, len(counts)), counts.ravel())


def _linear_buckets(widths: Array, shifts: int, rng: np.random.Generator) -> Array:
    """A one-to-one linear map (over bits) from each block's positions to the buckets.

    Narrow blocks get random maps, so that they move independently of each other.
    """
    bits, narrow = shifts.bit_length() - 1, widths < shifts
    within = np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)
    turn = rng.integers(bits, size=len(widths)) * narrow
    bucket = np.zeros_like(within)
    for bit in range(bits):
        image = ((rng.integers(shifts, size=len(widths)) * narrow) << 1 | 1) << bit & shifts - 1
        image = (image << turn | image >> bits - turn) & shifts - 1
        bucket ^= np.repeat(image, widths) * (within >> bit & 1)
    return bucket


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
def _remove(
    squares: Array,
    weights: Array,
    bucket: Array,
    sums: Array,
    whole: Array,
    probes: Array,
    bounds: Array,
) -> None:
    """Take from `squares` each replicate's squared product with each segment of each probe."""
    shifts = squares.shape[1]
    for family in range(len(weights)):
        for probe in range(len(probes)):
            for segment in range(len(bounds) - 1):
                for b in range(shifts):
                    sums[0, b] = 0
                for i in range(bounds[segment], bounds[segment + 1]):
                    sums[0, bucket[i]] += weights[family, i] * probes[probe, i]
                _transform(sums, whole)
                for b in range(shifts):
                    squares[family, b] -= sums[0, b] * sums[0, b]
