"""Every statistic in plain float64 NumPy, to be read beside the formulas and to test against.

It shares no code with the rest of dspur, takes its replicates as explicit rows, and is slow.
`X` is samples × features throughout, and `covariates` is samples × covariates or None.
"""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def residuals(values: Array, covariates: Array | None = None) -> Array:
    """Columns less their least-squares fit on an intercept and the covariates."""
    centred = values - values.mean(axis=0)
    if covariates is None:
        return centred
    others = covariates - covariates.mean(axis=0)
    return centred - others @ np.linalg.lstsq(others, centred, rcond=1e-10)[0]


def standardise(X: Array, covariates: Array | None = None) -> Array:
    """Residual columns of length 1. A missing value is the mean; a constant column is 0."""
    X = np.array(X, np.float64)
    means = np.nansum(X, axis=0) / np.maximum(np.sum(X == X, axis=0), 1)
    X = np.where(np.isnan(X), means, X)
    left, centred = residuals(X, covariates), residuals(X)
    lengths = np.linalg.norm(left, axis=0)
    varies = (np.ptp(X, axis=0) > 1e-14 * np.abs(means)) & (
        lengths > 1e-5 * np.linalg.norm(centred, axis=0)
    )
    return left / np.where(varies, lengths, np.inf)


def correlations(X: Array, y: Array, covariates: Array | None = None) -> Array:
    """The (partial) correlation of each column with y."""
    return standardise(X, covariates).T @ standardise(y[:, None], covariates)[:, 0]


def multiple_correlation(X: Array, y: Array, covariates: Array | None = None) -> float:
    """R of the regression of y on all the columns."""
    columns, response = standardise(X, covariates), standardise(y[:, None], covariates)[:, 0]
    return float(np.linalg.norm(columns @ np.linalg.lstsq(columns, response, rcond=1e-7)[0]))


def best_subset(
    X: Array, y: Array, size: int, covariates: Array | None = None
) -> tuple[float, list[int]]:
    """R(s) by brute force: the largest multiple correlation of any `size` columns, and those."""
    subsets = [list(subset) for subset in combinations(range(X.shape[1]), size)]
    fits = [multiple_correlation(X[:, subset], y, covariates) for subset in subsets]
    return max(fits), subsets[int(np.argmax(np.round(fits, 12)))]


def forward_selection(
    X: Array, y: Array, size: int, covariates: Array | None = None
) -> tuple[Array, list[int]]:
    """R after each step that adds the column which helps most, and those columns.

    Gains within a relative 1e-5 are ties, and go to the lower column.
    """
    columns, left = standardise(X, covariates), standardise(y[:, None], covariates)[:, 0]
    path, support = np.zeros(size), []
    for step in range(size):
        lengths = np.sum(columns**2, axis=0)
        gains = (left @ columns) ** 2 / np.where(lengths > 1e-7, lengths, np.inf)
        if gains.max() <= 1e-15 or left @ left < 1e-12:
            break
        support.append(int(np.argmax(gains >= gains.max() * (1 - 1e-5))))
        direction = columns[:, support[-1]] / np.sqrt(lengths[support[-1]])
        left = left - direction * (direction @ left)
        columns = columns - np.outer(direction, direction @ columns)
        path[step:] = np.sqrt(max(1 - left @ left, 0))
    return path, support


def permutations(
    y: Array, count: int, rng: Any, covariates: Array | None = None, strata: Array | None = None
) -> Array:
    """Freedman–Lane replicates, one a row: y's residuals, permuted within strata."""
    replicates = np.tile(residuals(y, covariates), (count, 1))
    strata = np.zeros(len(y)) if strata is None else strata
    for stratum in np.unique(strata):
        replicates[:, strata == stratum] = rng.permuted(replicates[:, strata == stratum], axis=1)
    return replicates


def sign_flips(y: Array, count: int, rng: Any, covariates: Array | None = None) -> Array:
    """Wild replicates, one a row: y's residuals over √(1 − leverage), with random signs.

    Outliers beyond 3.5 standard deviations of the rest, found in up to three rounds, are left out
    of the fit and keep their whole prediction error.
    """
    n = len(y)
    fixed = np.column_stack([np.ones(n), *([] if covariates is None else [covariates])])
    shrinkage = np.sqrt(np.maximum(np.diag(residuals(np.eye(n), covariates)), 1e-8))
    errors, kept = residuals(y, covariates) / shrinkage, np.ones(n, bool)
    for _ in range(3):
        outliers = np.sum(np.abs(errors) > 3.5 * np.sqrt(np.mean(errors[kept] ** 2)))
        outliers = min(outliers, (n - np.linalg.matrix_rank(fixed)) // 10, 256)
        if outliers > np.sum(~kept):
            kept = ~np.isin(np.arange(n), np.argsort(-np.abs(errors))[:outliers])
            left = y - fixed @ np.linalg.lstsq(fixed[kept], y[kept])[0]
            errors = np.where(kept, left / shrinkage, left)
    return errors * rng.choice([-1.0, 1.0], (count, n))


def null_samples(
    X: Array,
    replicates: Array,
    max_size: int = 1,
    covariates: Array | None = None,
    exact: bool = False,
) -> Array:
    """Each replicate's R at sizes 1..max_size, by forward selection or by brute force.

    Gaussian replicates give the studentised multiplier bootstrap.
    """
    if exact:
        sizes = range(1, max_size + 1)
        return np.array([[best_subset(X, r, s, covariates)[0] for s in sizes] for r in replicates])
    if max_size == 1:
        products = standardise(replicates.T, covariates).T @ standardise(X, covariates)
        return np.abs(products).max(axis=1, keepdims=True)
    return np.array([forward_selection(X, r, max_size, covariates)[0] for r in replicates])


def raw_multiplier(X: Array, multipliers: Array, max_size: int = 1) -> Array:
    """R*(s)/√n: the largest projection of each row of `multipliers` on s centred columns."""
    lengths = np.linalg.norm(residuals(multipliers.T), axis=0)
    return null_samples(X, multipliers, max_size) * lengths[:, None] / np.sqrt(len(X))


def pvalue(samples: Array, observed: float) -> float:
    """The observed value counts as a replicate, and near-ties count against it."""
    return float((1 + np.sum(samples >= observed * (1 - 4e-6))) / (1 + len(samples)))


def best_prefix_pvalue(samples: Array, searched: Array, prefixes: Array) -> float:
    """The p-value of a selection's best prefix, against each replicate's best size.

    `samples` is replicates × sizes, `searched` is the same search's R on y, which caps
    `prefixes`, the selection's own R in forward order.
    """

    def stretch(r: Array) -> Array:
        return -np.log(np.maximum(1 - r**2, 1e-6))

    everyone = stretch(np.vstack([searched, samples]))
    kept = np.sum(everyone > -np.log(1e-6) - 1e-3, axis=0) <= max(1, 0.005 * len(everyone))
    kept[0] = True
    mean = everyone.mean(axis=0)
    sd = np.maximum(everyone.std(axis=0), 0.02 * mean)
    capped = np.zeros(len(searched))
    capped[: len(prefixes)] = np.minimum(prefixes, searched[: len(prefixes)]) * (1 - 4e-6)
    observed = np.max(((stretch(capped) - mean) / sd)[: len(prefixes)][kept[: len(prefixes)]])
    best = np.max(((everyone[1:] - mean) / sd)[:, kept], axis=1)
    return float((1 + np.sum(best >= observed)) / (1 + len(best)))


def exogeneity_statistic(X: Array, y: Array, support: list[int], rescaled: bool = True) -> float:
    """T = √n · max |corr(X_j, residuals)|, the columns being partial ones if `rescaled`."""
    chosen = X[:, support] if len(support) else None
    errors = residuals(y, chosen)
    return float(
        np.sqrt(len(y)) * np.abs(correlations(X, errors, chosen if rescaled else None)).max()
    )


def lasso(X: Array, y: Array, penalties: Array | float, tolerance: float = 1e-12) -> Array:
    """Minimise ‖y − Xβ‖²/2n + Σ penalty_j·|β_j|, with an intercept, by coordinate descent."""
    X, left, n = residuals(np.array(X, np.float64)), residuals(np.array(y, np.float64)), len(y)
    beta, penalties = np.zeros(X.shape[1]), np.broadcast_to(penalties, X.shape[1])
    squares, change = np.sum(X**2, axis=0) / n, np.inf
    while change > tolerance:
        before = beta.copy()
        for j in np.flatnonzero((beta != 0) | (np.abs(left @ X) / n > penalties)):
            pull = X[:, j] @ left / n + squares[j] * beta[j]
            new = np.sign(pull) * max(abs(pull) - penalties[j], 0) / squares[j]
            left -= X[:, j] * (new - beta[j])
            beta[j] = new
        change = np.abs(beta - before).max()
    return beta


def scad_one_step(X: Array, y: Array, penalty: float, start: Array, a: float = 3.7) -> Array:
    """One LLA step from `start`: a LASSO whose penalties are SCAD's derivative there."""
    return lasso(X, y, np.minimum(penalty, np.maximum(a * penalty - np.abs(start), 0) / (a - 1)))
