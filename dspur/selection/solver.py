"""The weighted LASSO on a working set: minimise ‖y − Uθ‖²/2 + Σ t_j·|θ_j| over unit columns U.

scikit-learn's coordinate descent finds the signs; solving the optimality conditions for those
signs then gives the coefficients to rounding error, long before descent itself would.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.linear_model import lasso_path

from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.selection.working import WorkingSet

_TOLERANCE = 1e-9  # of the optimality conditions, relative to the response's length
# Cyclic descent uses no random numbers, but would still draw a seed from NumPy's global generator.
_UNUSED_STATE = np.random.RandomState(0)


@dataclass(frozen=True)
class _Quadratic:
    """The problem on a few columns, from their products with each other and with the response."""

    gram: Array
    products: Array
    penalties: Array

    def restricted(self, kept: Array) -> "_Quadratic":
        return _Quadratic(self.gram[np.ix_(kept, kept)], self.products[kept], self.penalties[kept])

    def objective(self, theta: Array) -> float:
        return float(theta @ (self.gram @ theta / 2 - self.products) + self.penalties @ abs(theta))

    def violation(self, theta: Array) -> float:
        """How far `theta` is from meeting the optimality conditions."""
        gradient = self.products - self.gram @ theta
        if_used = np.abs(gradient - self.penalties * np.sign(theta))
        if_zero = np.abs(gradient) - self.penalties
        return float(np.where(theta != 0, if_used, if_zero).max())

    def solve_for_signs(self, theta: Array, slack: float) -> Array:
        """Solve for `theta`'s signs; stop where a coefficient reaches zero, drop it, and repeat."""
        theta = theta.copy()
        signs = np.sign(theta)
        for _ in range(12):
            used = np.flatnonzero(signs)
            try:
                factor = cho_factor(self.gram[used][:, used], overwrite_a=True, check_finite=False)
            except (LinAlgError, ValueError):
                break
            shrunk = self.products[used] - self.penalties[used] * signs[used]
            target = cho_solve(factor, shrunk, check_finite=False)
            crossing = np.flatnonzero((target * signs[used] < 0) & (self.penalties[used] > 0))
            if len(crossing):
                step = target - theta[used]
                shares = -theta[used[crossing]] / step[crossing]
                theta[used] += shares.min() * step
                dropped = used[crossing[shares.argmin()]]
                theta[dropped] = signs[dropped] = 0
                continue
            theta[used] = target
            gradient = self.products - self.gram @ theta
            excess = np.where(signs == 0, np.abs(gradient) - self.penalties, 0)
            if excess.max() <= slack:
                break
            entering = excess > max(slack, excess.max() / 2)
            signs[entering] = np.sign(gradient[entering])
        return theta


class Solver:
    """Keeps the Gram matrix of the columns that have ever been in play. `max_iter` is in epochs."""

    def __init__(self, working: WorkingSet, response: Array, max_iter: int) -> None:
        self.working = working
        self.response = response
        self.max_iter = max_iter
        self.epochs = 0
        self.slack = _TOLERANCE * float(np.linalg.norm(response))
        self._known = np.empty(0, np.int64)
        self._gram = np.empty((0, 0))
        self._products = np.empty(0)

    def residual(self, theta: Array) -> Array:
        used = np.flatnonzero(theta)
        return self.response - theta[used] @ self.working.columns[used]

    def solve(self, penalties: Array, start: Array) -> Array:
        """The solution over the working set; an infinite penalty keeps a column out."""
        theta = np.where(np.isfinite(penalties), start, 0)
        active = np.empty(0, np.int64)
        while True:
            excess = np.abs(self.working.columns @ self.residual(theta)) - penalties
            excess[active] = 0
            excess[theta != 0] = np.inf
            wanted = np.flatnonzero(excess > 2 * self.slack)
            if not len(np.setdiff1d(wanted, active)):
                return theta
            urgency = (excess[wanted] / self.slack).round()
            order = np.lexsort((self.working.positions[wanted], -urgency))
            active = np.union1d(active, wanted[order[: 2 * np.count_nonzero(theta) + 30]])
            quadratic = self._quadratic(active, penalties)
            distinct = self._without_copies(quadratic, active, theta)
            if len(distinct) < len(active):
                quadratic = quadratic.restricted(distinct)
            theta[active[distinct]] = self._minimise(quadratic, theta[active[distinct]])

    def _quadratic(self, active: Array, penalties: Array) -> _Quadratic:
        new = np.setdiff1d(active, self._known)
        if len(new):
            self._learn(new)
        order = np.argsort(self._known)
        places = order[np.searchsorted(self._known, active, sorter=order)]
        return _Quadratic(self._gram[places][:, places], self._products[places], penalties[active])

    def _learn(self, new: Array) -> None:
        columns = self.working.columns
        before = len(self._known)
        after = before + len(new)
        self._known = np.append(self._known, new)
        if after > len(self._gram):
            self._gram = np.pad(self._gram, (0, before // 2 + len(new)))
        cross = columns[new] @ columns[self._known].T
        self._gram[before:after, :after] = cross
        self._gram[:after, before:after] = cross.T
        self._products = np.append(self._products, columns[new] @ self.response)

    def _without_copies(self, quadratic: _Quadratic, active: Array, theta: Array) -> Array:
        """Among copies, the column in use, with the least penalty, or the first does the work."""
        copies = np.abs(quadratic.gram) > 1 - 1e-12
        if copies.sum() <= len(active):
            return np.arange(len(active))
        penalties = quadratic.penalties // self.slack
        rank = np.lexsort((self.working.positions[active], penalties, theta[active] == 0))
        repeats = np.tril(copies[np.ix_(rank, rank)], -1).any(axis=1)
        return np.sort(rank[~repeats])

    def _minimise(self, quadratic: _Quadratic, theta: Array) -> Array:
        spent = 0
        epochs = 8
        while spent < self.max_iter:
            epochs = min(2 * epochs, self.max_iter - spent)
            theta = self._descend(quadratic, theta, epochs)
            spent += epochs
            self.epochs = max(self.epochs, spent)
            exact = quadratic.solve_for_signs(theta, self.slack)
            for candidate in (exact, theta):
                if quadratic.violation(candidate) <= self.slack:
                    return candidate
            theta = min(theta, exact, key=quadratic.objective)
        raise InputError(
            f"The fit did not converge in {self.max_iter:,} passes over its columns. "
            "Use a larger penalty (alpha), or raise max_iter."
        )

    def _descend(self, quadratic: _Quadratic, theta: Array, epochs: int) -> Array:
        # Dividing a column by its penalty gives every column the same one.
        top = max(float(quadratic.penalties.max()), self.slack)
        weights = np.maximum(quadratic.penalties / top, 1e-8)
        gram = quadratic.gram
        if weights.min() < 1:
            gram = gram / np.outer(weights, weights)
        with warnings.catch_warnings(action="ignore"):
            _, coefficients, _ = lasso_path(
                np.broadcast_to(0.0, (len(self.response), len(theta))),  # only its shape is used
                self.response,
                alphas=[top / len(self.response)],
                precompute=np.ascontiguousarray(gram),
                Xy=quadratic.products / weights,
                coef_init=theta * weights,
                max_iter=epochs,
                tol=1e-14,
                check_input=False,
                random_state=_UNUSED_STATE,
            )
        return coefficients[:, 0] / weights
