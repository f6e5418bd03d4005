"""How a design's columns depend on each other, from a sample of runs of neighbours.

The figures are rounded, so that their last bits cannot change a plan.
"""

from functools import cached_property

import numpy as np

from dspur.engine.shards import Shards
from dspur.engine.tasks import read_block
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.kernels.sketch import leading_components

_RUN = 32
_ALIKE = 0.4  # the r² of columns that carry much the same


class Dependence:
    def __init__(self, shards: Shards, layout: Layout) -> None:
        self.layout, self.p = layout, shards.p
        positions = shards.sample(max(2, min(16, 2**20 // layout.n)) * _RUN, _RUN)
        self.columns = aligned((padded(len(positions), _RUN), padded(layout.n)))
        block = read_block(shards, positions)
        status = unit_columns(block, positions, layout, self.columns[: len(positions)]).status
        by_run = np.bincount(np.flatnonzero(status == USED) // _RUN)
        self.count = max(1, int(by_run.sum()))
        self.distant_pairs = max(1, int(by_run.sum() ** 2 - by_run @ by_run))
        self.products = self.columns @ self.columns.T

    @cached_property
    def distant(self) -> float:
        """The mean r² of distant columns."""
        near = _within_runs(self.products)
        total = np.vdot(self.products, self.products) - np.vdot(near, near)
        return _rounded(max(total / self.distant_pairs, 1 / self.layout.freedom))

    @cached_property
    def copies(self) -> float:
        """How many of its neighbours are like a column, itself included."""
        return max(1, round(int(np.count_nonzero(_within_runs(self._alike))) / self.count, 1))

    @cached_property
    def alike_at_a_distance(self) -> float:
        """The share of pairs of distant columns that are alike, as the genes of a module are."""
        return _rounded(self._distant_share(self._alike))

    def explained(self, size: int) -> float:
        """The share of the variance in `size` leading components, or in all of a sketch's."""
        heads = self._heads.astype(np.float64)
        return _rounded(np.linalg.eigvalsh(heads.T @ heads)[-size:].sum() / self.count)

    @cached_property
    def alike_beyond_components(self) -> float:
        """The share of pairs of columns that are alike in a way that those do not show."""
        tails = self._heads @ self._heads.T
        tails -= self.products
        distant = self._distant_share(np.abs(tails, out=tails) > 0.5)
        # The sample's own components absorb about half of its distant pairs, and all its near ones.
        return _rounded(2 * distant + (self.copies - 1) / self.p)

    def _distant_share(self, pairs: Array) -> float:
        count = np.count_nonzero(pairs) - np.count_nonzero(_within_runs(pairs))
        return int(count) / self.distant_pairs

    @cached_property
    def _alike(self) -> Array:
        least = max(_ALIKE, 12 / self.layout.n) ** 0.5
        return (self.products > least) | (self.products < -least)

    @cached_property
    def _heads(self) -> Array:
        columns = self.columns[:, : self.layout.n]
        return columns @ leading_components(columns)


def _within_runs(pairs: Array) -> Array:
    """The blocks on the diagonal."""
    runs = len(pairs) // _RUN
    return np.einsum("aiaj->aij", pairs.reshape(runs, _RUN, runs, _RUN))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
