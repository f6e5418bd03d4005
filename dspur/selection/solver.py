"""The weighted LASSO on a working set: minimise ‖y − Uθ‖²/2 + Σ t_j·|θ_j| over unit columns U.

scikit-learn's coordinate descent finds the signs; solving the optimality conditions for those
signs then gives the coefficients to rounding error, long before descent itself would.
"""

import warnings

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from sklearn.linear_model import lasso_path

from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.selection.working import WorkingSet

_TOLERANCE = 1e-9  # of the optimality conditions, relative to the response's length


class Solver:
    """Keeps the Gram matrix of the columns that have ever been in play. `max_iter` is in epochs."""

    def __init__(self, working: WorkingSet, response: Array, max_iter: int) -> None:
        self.working, self.response, self.max_iter = working, response, max_iter
        self.epochs = 0
        self.slack = _TOLERANCE * float(np.linalg.norm(response))
        self.known, self.gram, self.products = np.empty(0, np.int64), np.empty((0, 0)), np.empty(0)

    def residual(self, theta: Array) -> Array:
        used = np.flatnonzero(theta)
        return self.response - theta[used] @ self.working.columns[used]

    def solve(self, penalties: Array, start: Array) -> Array:
        """The solution over the working set; an infinite penalty keeps a column out."""
        theta, active = np.where(np.isfinite(penalties), start, 0), np.empty(0, np.int64)
        while True:
            excess = np.abs(self.working.columns @ self.residual(theta)) - penalties
            excess[active], excess[theta != 0] = 0, np.inf
            wanted = np.flatnonzero(excess > 2 * self.slack)
            if not len(np.setdiff1d(wanted, active)):
                return theta
            order = np.lexsort(
                (self.working.positions[wanted], -(excess[wanted] / self.slack).round())
            )
            active = np.union1d(active, wanted[order[: 2 * np.count_nonzero(theta) + 30]])
            gram, products = self._gram(active)
            # Among copies, the column with the least penalty, or the first, does the work.
            rank = np.lexsort(
                (
                    self.working.positions[active],
                    penalties[active] / self.slack // 1,
                    theta[active] == 0,
                )
            )
            copies = np.abs(gram) > 1 - 1e-12
            keep = np.arange(len(active))
            if copies.sum() > len(active):
                keep = np.sort(rank[~np.tril(copies[np.ix_(rank, rank)], -1).any(axis=1)])
                gram, products = gram[np.ix_(keep, keep)], products[keep]
            theta[active[keep]] = self._minimise(
                gram, products, penalties[active[keep]], theta[active[keep]]
            )

    def _gram(self, active: Array) -> tuple[Array, Array]:
        new, old = np.setdiff1d(active, self.known), len(self.known)
        if len(new):
            self.known, columns = np.append(self.known, new), self.working.columns
            if len(self.known) > len(self.gram):
                self.gram = np.pad(self.gram, (0, old // 2 + len(new)))
            cross = columns[new] @ columns[self.known].T
            self.gram[old : len(self.known), : len(self.known)] = cross
            self.gram[: len(self.known), old : len(self.known)] = cross.T
            self.products = np.append(self.products, columns[new] @ self.response)
        order = np.argsort(self.known)
        places = order[np.searchsorted(self.known, active, sorter=order)]
        return self.gram[places][:, places], self.products[places]

    def _minimise(self, gram: Array, products: Array, penalties: Array, theta: Array) -> Array:
        def error(theta: Array) -> float:
            gradient = products - gram @ theta
            gaps = np.where(
                theta != 0,
                np.abs(gradient - penalties * np.sign(theta)),
                np.abs(gradient) - penalties,
            )
            return float(gaps.max())

        spent, epochs = 0, 8
        while spent < self.max_iter:
            epochs = min(2 * epochs, self.max_iter - spent)
            theta, spent = self._descend(gram, products, penalties, theta, epochs), spent + epochs
            self.epochs = max(self.epochs, spent)
            exact = _for_signs(gram, products, penalties, theta, self.slack)
            for candidate in (exact, theta):
                if error(candidate) <= self.slack:
                    return candidate
            theta = min(
                (theta, exact), key=lambda t: t @ (gram @ t / 2 - products) + penalties @ np.abs(t)
            )
        raise InputError(
            f"The fit did not converge in {self.max_iter:,} passes over its columns. "
            "Use a larger penalty (alpha), or raise max_iter."
        )

    def _descend(
        self, gram: Array, products: Array, penalties: Array, theta: Array, epochs: int
    ) -> Array:
        # Dividing a column by its penalty gives every column the same one.
        top = max(float(penalties.max()), self.slack)
        weights = np.maximum(penalties / top, 1e-8)
        with warnings.catch_warnings(action="ignore"):
            coefficients = lasso_path(
                np.broadcast_to(0.0, (len(self.response), len(theta))),  # only its shape is used
                self.response,
                alphas=[top / len(self.response)],
                precompute=np.ascontiguousarray(
                    gram / np.outer(weights, weights) if weights.min() < 1 else gram
                ),
                Xy=products / weights,
                coef_init=theta * weights,
                max_iter=epochs,
                tol=1e-14,
                check_input=False,
            )[1]
        return coefficients[:, 0] / weights


def _for_signs(gram: Array, products: Array, penalties: Array, theta: Array, slack: float) -> Array:
    """Solve for `theta`'s signs; stop where a coefficient reaches zero, drop it, and repeat."""
    theta, signs = theta.copy(), np.sign(theta)
    for _ in range(12):
        used = np.flatnonzero(signs)
        try:
            factor = cho_factor(gram[used][:, used], overwrite_a=True, check_finite=False)
        except (LinAlgError, ValueError):
            break
        target = cho_solve(
            factor, products[used] - penalties[used] * signs[used], check_finite=False
        )
        crossing = (target * signs[used] < 0) & (penalties[used] > 0)
        if crossing.any():
            shares = np.where(
                crossing, theta[used] / np.where(crossing, theta[used] - target, 1), np.inf
            )
            theta[used] += shares.min() * (target - theta[used])
            theta[used[shares.argmin()]] = signs[used[shares.argmin()]] = 0
            continue
        theta[used] = target
        gradient = products - gram @ theta
        excess = np.where(signs == 0, np.abs(gradient) - penalties, 0)
        if excess.max() <= slack:
            break
        signs[excess > max(slack, excess.max() / 2)] = np.sign(
            gradient[excess > max(slack, excess.max() / 2)]
        )
    return theta
