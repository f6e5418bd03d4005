"""Which samples and columns a pass uses, in what order, and what it projects out."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array, Block
from dspur.kernels.simd import kernel

# A column that keeps less than this share of its sum of squares is explained by the others.
COLLINEAR = 1e-10


def digest(*parts: object) -> str:
    """A hash of arrays and of values with a stable `repr`."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(np.ascontiguousarray(part).tobytes())
            part = part.shape
        state.update(repr(part).encode())
    return state.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Filters:
    """Columns that a pass leaves out. The allele rules suppose diploid counts."""

    excluded: Array = field(default_factory=lambda: np.empty(0, np.int64))  # sorted positions
    min_mac: float = 0.0
    min_maf: float = 0.0
    max_missing: float = 1.0
    min_info: float = 0.0  # MaCH's r²: a dosage's variance over that of hard calls in equilibrium
    # Shown each block with its positions and its columns' least and greatest values. It may raise.
    inspect: Callable[[Block, Array, Array], None] | None = None

    def excludes(self, positions: Array) -> Array:
        """A mask of the positions that are among `excluded`."""
        first = np.searchsorted(self.excluded, positions)
        return first < np.searchsorted(self.excluded, positions, side="right")


@dataclass(frozen=True, eq=False)
class Layout:
    """The samples of an analysis, in the order that every kernel holds them.

    `rows[i]` is the design row at position i. `groups` are the boundaries between runs of
    positions that each have their own intercept. `basis` spans the other covariates, orthonormal
    and centred by group.
    """

    rows: Array
    groups: Array
    basis: Array
    filters: Filters = field(default_factory=Filters)

    @classmethod
    def plain(cls, rows: Array) -> "Layout":
        """One intercept, no covariates."""
        return cls(rows, np.array([0, len(rows)]), np.empty((len(rows), 0)))

    @cached_property
    def key(self) -> str:
        """The same for equal layouts, in any process."""
        return digest(self.rows, self.groups, self.basis, *vars(self.filters).values())

    @property
    def n(self) -> int:
        return len(self.rows)

    @property
    def freedom(self) -> int:
        """The dimensions left after the intercepts and covariates."""
        return self.n - (len(self.groups) - 1) - self.basis.shape[1]

    @cached_property
    def group_sizes(self) -> Array:
        """The size of each position's group."""
        sizes = np.diff(self.groups)
        return np.repeat(sizes, sizes)

    @cached_property
    def leverage(self) -> Array:
        return 1 / self.group_sizes + np.einsum("ij,ij->i", self.basis, self.basis)

    def effects(self) -> Array:
        """The intercepts and the covariates, as the columns of one matrix."""
        group = np.repeat(np.arange(len(self.groups) - 1), np.diff(self.groups))
        return np.column_stack([group[:, None] == np.arange(group[-1] + 1), self.basis])

    def residuals(self, vectors: Array) -> Array:
        """Vectors (along the last axis) less their group means and their fit on the covariates."""
        sizes = np.diff(self.groups)
        means = np.add.reduceat(vectors, self.groups[:-1], axis=-1) / sizes
        centred = vectors - (means if len(sizes) == 1 else np.repeat(means, sizes, axis=-1))
        if self.basis.size:
            centred -= (centred @ self.basis) @ self.basis.T
        return centred

    def standardise(self, values: Array) -> tuple[Array, Array]:
        """Finite or NaN vectors × n, in float64: unit residuals, and the lengths they had.

        A missing value takes its vector's mean. A vector that the intercepts and covariates
        explain comes back as zeros, with length 0.
        """
        values = np.array(values, np.float64, order="C")
        scale, before = np.empty((2, len(values)))
        _centre(values, scale, before)
        after = before
        if self.freedom < self.n - 1:
            values = self.residuals(values)
            after = np.einsum("ij,ij->i", values, values)
        lengths = np.sqrt(np.where(after > COLLINEAR * before, after, 0))
        values *= 1 / np.where(lengths > 0, lengths, np.inf)[:, None]
        return values, lengths * scale

    def given(self, covariates: Array) -> "Layout":
        """The same samples with more covariates (vectors × n). Redundant ones cost nothing."""
        unit, _ = self.standardise(covariates)
        directions, singular, _ = np.linalg.svd(unit.T, full_matrices=False)
        return replace(self, basis=np.hstack([self.basis, directions[:, singular**2 > COLLINEAR]]))


@kernel
def _centre(values: Array, scale: Array, squares: Array) -> None:
    """Centre each row in place, NaN as zero, and divide by `scale` to keep squares finite."""
    for row in range(len(values)):
        first, total, count, largest = np.nan, 0.0, 0, 0.0
        for value in values[row]:
            if value == value:
                first = value if count == 0 else first
                total += value - first
                largest, count = max(largest, abs(value - first)), count + 1
        mean, factor, summed = total / max(count, 1), 1 / max(largest, 1e-300), 0.0
        for i in range(values.shape[1]):
            value = (values[row, i] - first - mean) * factor
            values[row, i] = value = value if value == value else 0.0
            summed += value * value
        scale[row], squares[row] = 1 / factor, summed
