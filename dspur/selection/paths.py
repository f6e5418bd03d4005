"""Fits at several penalties: their coefficients, and their errors in cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array
from sklearn.model_selection import KFold, check_cv

from dspur.engine.tasks import gather
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.selection.problem import Problem
from dspur.study.outcomes import LeastSquares


@dataclass(frozen=True)
class Path:
    """Falling penalties, and a sparse features × penalties matrix of the penalised coefficients."""

    alphas: Array
    coefs: csc_array


def coefficients(problem: Problem, fits: list[Array]) -> csc_array:
    """Features × fits, in the data's units."""
    working = problem.working
    thetas = np.array([working.pad(theta) for theta in fits])
    which, used = np.nonzero(thetas)
    values = thetas[which, used] / working.lengths[used]
    shape = working.shards.p, len(fits)
    return csc_array((values, (working.positions[used], which)), shape=shape)


def fold_errors(problem: Problem, solve: Callable[[Problem], list[Array]], cv: Any) -> Array:
    """The mean squared error of each of `solve`'s fits in each test fold."""
    trait, working = problem.trait, problem.working
    order = np.argsort(trait.layout.rows)  # splitters see the samples in the design's order
    rows = trait.layout.rows[order]
    y = trait.values[order]
    effects = trait.layout.effects()[order]
    splitter = KFold(cv, shuffle=True, random_state=0) if isinstance(cv, int) else check_cv(cv)
    errors = []
    for train, test in splitter.split(effects, y):
        layout = replace(Layout.plain(rows[train]), filters=trait.layout.filters)
        part = replace(trait, layout=layout.given(effects[train].T), outcome=LeastSquares(y[train]))
        fold = Problem(working.shards, part, working.standardise, problem.solver.max_iter)
        coefs = coefficients(fold, solve(fold)).tocsr()
        used = np.flatnonzero(np.diff(coefs.indptr))
        values = gather(working.shards, Layout.plain(rows), used).T
        values = np.where(np.isnan(values), np.nanmean(values[train], axis=0), values)
        left = y[:, None] - values @ coefs[used].toarray()
        left = left[test] - effects[test] @ np.linalg.lstsq(effects[train], left[train])[0]
        errors.append(np.mean(left**2, axis=0))
    return np.column_stack(errors)
