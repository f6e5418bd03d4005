"""Least squares on a few columns, in float64."""

from dataclasses import dataclass, replace

import numpy as np

from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array
from dspur.kernels.forward import PICKS, forward_all
from dspur.kernels.panels import CONSTANT, statuses_of
from dspur.kernels.simd import aligned, padded
from dspur.study.run import Run
from dspur.study.trait import Trait


@dataclass(frozen=True)
class Model:
    """Columns in forward order. Those that add nothing to the ones before them come last."""

    positions: Array
    columns: Array  # unit residual vectors, one a row, of the columns that add something
    lengths: Array  # what their lengths were
    basis: Array  # n × those columns, orthonormal
    squares: Array  # 1 − R² of each prefix of them

    @classmethod
    def of(cls, trait: Trait, positions: Array, values: Array, lead: int = 0) -> "Model":
        """Order the columns `values` at `positions`, the first `lead` of them before the rest."""
        unit, lengths = trait.layout.standardise(values)
        order = np.empty(0, np.int64)
        basis = np.empty((trait.layout.n, 0))
        for part in np.split(np.arange(len(positions)), [lead]):
            part = part[np.argsort(positions[part])]
            left = unit[part] - (unit[part] @ basis) @ basis.T
            residual = trait.response - basis @ (basis.T @ trait.response)
            room = trait.layout.freedom - len(order)
            order = np.append(order, part[forward_order(left, residual, room)])
            basis = np.linalg.qr(unit[order].T)[0]
        along = basis.T @ trait.response
        last = np.sum((trait.response - basis @ along) ** 2)
        squares = last + np.append(np.cumsum(along[:0:-1] ** 2)[::-1], 0)[: len(order)]
        rest = np.setdiff1d(np.arange(len(positions)), order)
        return cls(positions[np.append(order, rest)], unit[order], lengths[order], basis, squares)

    @property
    def rank(self) -> int:
        return len(self.columns)

    @property
    def correlation(self) -> float:
        return float(np.sqrt(max(1 - self.squares[-1], 0))) if self.rank else 0.0

    @property
    def path(self) -> Array:
        """The multiple correlation of each prefix."""
        return correlations(self.squares)

    @property
    def leading(self) -> Array:
        """The positions of the columns that add something."""
        return self.positions[: self.rank]

    def coefficients(self, trait: Trait) -> Array:
        """In the units of the data; zero for a column that adds nothing."""
        slopes = np.linalg.solve(self.basis.T @ self.columns.T, self.basis.T @ trait.response)
        return np.pad(slopes * trait.length / self.lengths, (0, len(self.positions) - self.rank))


def correlations(squares: Array) -> Array:
    """Multiple correlations from the shares of the sum of squares that are left."""
    return np.sqrt(np.clip(1 - squares, 0, 1))


def selected_model(run: Run, trait: Trait, positions: Array) -> Model:
    """The caller's selection, which must lie among the columns that the null covers."""
    values = run.columns(trait, positions)
    status = statuses_of(values.T, positions, replace(trait.layout, rows=np.arange(trait.layout.n)))
    if len(outside := positions[status > CONSTANT]):
        raise InputError(
            f"The selected features {listed(run.names(outside))} are left out "
            "of the design, by a filter or as the response. The null must cover all that was "
            "searched."
        )
    return Model.of(trait, positions, values)


def forward_order(columns: Array, response: Array, most: int) -> Array:
    """The rows of `columns` (of length 1 or less) that forward selection takes, at most `most`."""
    count, n = columns.shape
    if min(count, most) < 1:
        return np.empty(0, np.int64)
    lengths = np.linalg.norm(columns, axis=1, keepdims=True)
    narrow = aligned((padded(count), padded(n)))
    narrow[:count, :n] = columns / np.where(lengths > 1e-4, lengths, np.inf)
    responses = aligned((1, padded(n)), np.float64)
    responses[0, :n] = response
    picks = np.full((1, min(count, most), PICKS), -1, np.int32)
    forward_all(narrow, n, responses, picks)
    return picks[0, picks[0, :, 0] >= 0, 0].astype(np.int64)
