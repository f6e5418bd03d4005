"""Least squares on a few columns, in float64."""

from dataclasses import dataclass, replace

import numpy as np

from dspur.errors import InputError, listed
from dspur.inference.runs import Run
from dspur.kernels.blocks import Array
from dspur.kernels.forward import PICKS, forward_all
from dspur.kernels.panels import CONSTANT, fates_of
from dspur.kernels.simd import aligned, padded
from dspur.study.cases import Case


@dataclass(frozen=True)
class Model:
    """Columns in forward order. Those that add nothing to the ones before them come last."""

    positions: Array
    columns: Array  # unit residual vectors, one a row, of the columns that add something
    lengths: Array  # what their lengths were
    basis: Array  # n × those columns, orthonormal
    squares: Array  # 1 − R² of each prefix of them

    @classmethod
    def of(cls, case: Case, positions: Array, values: Array, lead: int = 0) -> "Model":
        """Order the columns `values` at `positions`, the first `lead` of them before the rest."""
        unit, lengths = case.layout.standardise(values)
        order, basis = np.empty(0, np.int64), np.empty((case.layout.n, 0))
        for part in np.split(np.arange(len(positions)), [lead]):
            part = part[np.argsort(positions[part])]
            left = unit[part] - (unit[part] @ basis) @ basis.T
            residual = case.response - basis @ (basis.T @ case.response)
            order = np.append(
                order, part[forward_order(left, residual, case.layout.freedom - len(order))]
            )
            basis = np.linalg.qr(unit[order].T)[0]
        along = basis.T @ case.response
        last = np.sum((case.response - basis @ along) ** 2)
        squares = last + np.append(np.cumsum(along[:0:-1] ** 2)[::-1], 0)[: len(order)]
        rest = np.setdiff1d(np.arange(len(positions)), order)
        return cls(positions[np.append(order, rest)], unit[order], lengths[order], basis, squares)

    @property
    def rank(self) -> int:
        return len(self.columns)

    @property
    def correlation(self) -> float:
        return float(np.sqrt(max(1 - self.squares[-1], 0))) if self.rank else 0.0

    def coefficients(self, case: Case) -> Array:
        """In the units of the data; zero for a column that adds nothing."""
        slopes = np.linalg.solve(self.basis.T @ self.columns.T, self.basis.T @ case.response)
        return np.pad(slopes * case.length / self.lengths, (0, len(self.positions) - self.rank))


def selected_model(run: Run, case: Case, positions: Array) -> Model:
    """The caller's selection, which must lie among the columns that the null covers."""
    values = run.columns(case, positions)
    fate = fates_of(values.T, positions, replace(case.layout, rows=np.arange(case.layout.n)))
    if len(outside := positions[fate > CONSTANT]):
        raise InputError(
            f"The selected features {listed(run.study.design.labels.names(outside))} are left out "
            "of the design, by a filter or as the response. The null must cover all that was "
            "searched."
        )
    return Model.of(case, positions, values)


def penalised(run: Run, case: Case, penalty: str) -> Array:
    """The columns that "lasso" or "scad" selects at the noise level."""
    from dspur.selection.estimators import PENALTIES
    from dspur.selection.problem import Problem

    problem = Problem(run.shards, case)
    return problem.support(PENALTIES[penalty]().solve(problem, [problem.noise_alpha()])[0])


def forward_order(columns: Array, response: Array, most: int) -> Array:
    """The rows of `columns` (of length 1 or less) that forward selection takes, at most `most`."""
    count, n = columns.shape
    if min(count, most) < 1:
        return np.empty(0, np.int64)
    lengths = np.linalg.norm(columns, axis=1, keepdims=True)
    narrow, responses = aligned((padded(count), padded(n))), aligned((1, padded(n)), np.float64)
    narrow[:count, :n], responses[0, :n] = (
        columns / np.where(lengths > 1e-4, lengths, np.inf),
        response,
    )
    picks = np.full((1, min(count, most), PICKS), -1, np.int32)
    forward_all(narrow, n, responses, picks)
    return picks[0, picks[0, :, 0] >= 0, 0].astype(np.int64)
