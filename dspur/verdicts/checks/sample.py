"""The sample of a design's columns that the checks look at, and what follows from it alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from dspur.data.features import Features
from dspur.kernels.blocks import Array, Block, select, unpack
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.verdicts.checks.profile import Profile

T = TypeVar("T")
_GAUSSIAN_REPLICATES = 99  # beating them all is a p-value of 0.01


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """Every response with the same samples and covariates shares one."""

    block: Block  # as the design has it
    sampled: Array  # the positions of its columns
    labels: Features
    layout: Layout
    seed: int
    _shared: dict[object, object] = field(default_factory=dict, init=False)

    @property
    def columns(self) -> Array:
        """Unit residuals in float32, one a row, of those that the layout uses."""
        return self._used[0]

    @property
    def positions(self) -> Array:
        return self._used[1]

    @cached_property
    def _used(self) -> tuple[Array, Array]:
        n = self.layout.n
        columns = aligned((len(self.sampled), padded(n)))
        used = unit_columns(self.block, self.sampled, self.layout, columns).status == USED
        return (columns if used.all() else columns[used])[:, :n], self.sampled[used]

    def shared(self, measure: Callable[["ColumnSample"], T]) -> T:
        """`measure(self)`, computed once."""
        if measure not in self._shared:
            self._shared[measure] = measure(self)
        return cast(T, self._shared[measure])

    @cached_property
    def glimpse(self) -> Array:
        """Some of the raw values, to tell what kind they are."""
        few = unpack(select(self.block, slice(0, None, stride(self.block.shape[1], 64))))[:2000]
        return few[few == few]

    @cached_property
    def looks_like_genotypes(self) -> bool:
        """Allele counts, or dosages that are mostly certain."""
        values = self.glimpse
        if not len(values) or values.min() < 0 or not 1 < values.max() <= 2:
            return False
        return bool(np.mean(np.abs(values - np.rint(values)) < 0.05) > 0.5)

    @cached_property
    def gaussian_replicates(self) -> Profile:
        rng = np.random.default_rng(self.seed)

        def draw(numbers: Array) -> Array:
            noise = rng.standard_normal((len(numbers), self.layout.n), np.float32)
            residuals = self.layout.residuals(noise)
            return residuals / np.sqrt(np.einsum("ij,ij->i", residuals, residuals))[:, None]

        return Profile.drawn(draw, np.arange(_GAUSSIAN_REPLICATES), self.columns)


def stride(count: int, most: int) -> int:
    """The step that takes at most `most` of `count` things."""
    return max(1, -(-count // most))


def thinned(rows: Array, most: int) -> Array:
    return rows[:: stride(len(rows), most)]


def centred_ranks(values: Array) -> Array:
    """Ties share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[places] - len(values) / 2


def cosine(first: Array, second: Array) -> float:
    """The correlation of two centred vectors, or 0 if one is constant."""
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / scale) if scale > 0 else 0.0
