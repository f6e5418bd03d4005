"""Columns as their chromosome's own model sees them, turned so that all share one response.

Each chromosome has its own covariance, and so its own whitened response. A rotation takes that
response to a common one and the columns with it, which changes no correlation. Every search, null
and check then runs on one design with one response, just as it does for unrelated samples.
"""

from dataclasses import dataclass, replace

import numpy as np

from dspur.data.files import File, Scratch
from dspur.kernels.blocks import Array, Block, select, unpack
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.kernels.whitening import Rotation, Triangle
from dspur.study.outcomes import LeastSquares, Scanned
from dspur.study.outcomes.least_squares import regression

_EXPLAINED = 1e-8  # float32 cannot tell a smaller share of a sum of squares from none


@dataclass(frozen=True, eq=False)
class Fold:
    """The columns that share a model, and the steps that whiten them.

    `bounds` are the first and the past-the-last column of each of their runs, in turn.
    """

    bounds: Array
    layout: Layout  # in the design's order
    inverse: Triangle | File | None  # None for unrelated samples
    frame: Array  # what to project out
    rotations: tuple[Rotation, ...]
    scale: float  # keeps slopes in the response's units
    scratch: Scratch | None = None

    def on_disk(self) -> "Fold":
        """The same, with its inverse in a temporary file: all together may not fit in memory."""
        if not isinstance(self.inverse, Triangle):
            return self
        scratch = Scratch()
        file = scratch.folder.child("inverse.npy")
        with scratch.writing():
            np.save(file.url, self.inverse.values)
        return replace(self, inverse=file, scratch=scratch)

    def holds(self, positions: Array) -> Array:
        return np.searchsorted(self.bounds, positions, side="right") % 2 == 1

    def write(self, block: Block, positions: Array, out: Array, places: Array) -> None:
        """Put the whitened columns in the rows `places` of `out`, which is columns × samples.

        The filters must decide as they would have. So a column that they leave out keeps its
        values, and the others get the mean of an allele that is as common as can be.
        """
        n = self.layout.n
        unit = aligned((len(positions), padded(n)))
        columns = unit_columns(block, positions, self.layout, unit)
        used = np.flatnonzero(columns.status == USED)
        white = self._whitened(unit[used, :n]) * (self.scale * columns.length[used, None])
        if self.layout.filters.min_mac or self.layout.filters.min_maf:
            white += 1
        if n == out.shape[1]:
            out[places[used]] = white
        else:
            out[np.ix_(places[used], self.layout.rows)] = white
        unused = np.flatnonzero(columns.status != USED)
        out[places[unused]] = unpack(select(block, unused)).T

    def _whitened(self, vectors: Array) -> Array:
        inverse = self.inverse
        if isinstance(inverse, File):
            inverse = Triangle(np.load(inverse.url, mmap_mode="r"), self.layout.n)
        white = vectors if inverse is None else inverse.times(vectors)
        before = np.einsum("ij,ij->i", white, white)
        frame = self.frame.astype(np.float32)
        white -= np.dot(white @ frame, frame.T)
        white[np.einsum("ij,ij->i", white, white) < _EXPLAINED * before] = 0
        for rotation in self.rotations:
            white = rotation(white)
        return white


class Whitening:
    """A transform of blocks, by the fold that holds each column. Other columns pass unchanged."""

    def __init__(self, *folds: Fold) -> None:
        self.folds = folds

    def __call__(self, block: Block, positions: Array) -> Array:
        out = np.zeros(block.shape[::-1])
        left = np.ones(len(positions), bool)
        for fold in self.folds:
            own = np.flatnonzero(fold.holds(positions))
            if len(own):
                fold.write(select(block, own), positions[own], out, own)
                left[own] = False
        out[left] = unpack(select(block, np.flatnonzero(left))).T
        return out.T


@dataclass(frozen=True, eq=False)
class Whitened(LeastSquares):
    """The common response. Columns within `sex_bounds` have `sex_freedom` more covariates."""

    sex_bounds: Array
    sex_freedom: int

    def effects(self, scanned: Scanned, exact: bool) -> dict[str, Array]:
        on_sex = np.searchsorted(self.sex_bounds, scanned.positions, side="right") % 2
        freedom = scanned.layout.freedom - self.sex_freedom * on_sex
        return regression(scanned.correlation, scanned.length, scanned.response_length, freedom)
