"""scikit-learn estimators over `Problem`, for arrays and for anything that `dspur.open` reads."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.validation import check_is_fitted

from dspur.data import selections
from dspur.engine.tasks import gather
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.selection.inputs import DesignMixin
from dspur.selection.problem import MAX_ITER, Problem
from dspur.study.outcomes import LeastSquares
from dspur.study.run import on_scheduler
from dspur.study.study import Study, prepare


@dataclass(frozen=True)
class Path:
    """Falling penalties, and a sparse features × penalties matrix of the penalised coefficients."""

    alphas: Array
    coefs: Any


class _Penalised(DesignMixin, RegressorMixin, BaseEstimator):
    """
    Parameters
    ----------
    alpha
        The penalty λ. None takes σ·√(2 log p / n) with σ estimated; "cv" cross-validates it.
    standardize
        Penalise coefficients as if each column had standard deviation 1, as glmnet does.
        `coef_` is in the data's own units either way.
    unpenalized
        Names or positions of columns that always stay in the model.
    cv
        For alpha="cv": the number of folds, or a scikit-learn splitter.
    max_iter
        The passes of coordinate descent after which a fit fails with an error.
    scheduler
        Where the passes over the design run, as for `dspur.discovery_test`.

    Attributes
    ----------
    coef_, intercept_, alpha_
        The fit, and its penalty.
    support_
        The positions of the penalised columns that were selected.
    alphas_, mse_path_
        For alpha="cv": the penalties tried, and each one's error in each fold.
    """

    def __init__(
        self,
        alpha: float | str | None = None,
        *,
        standardize: bool = True,
        unpenalized: Any = None,
        cv: Any = 5,
        max_iter: int = MAX_ITER,
        scheduler: Any = None,
    ) -> None:
        self.alpha, self.standardize, self.unpenalized = alpha, standardize, unpenalized
        self.cv, self.max_iter, self.scheduler = cv, max_iter, scheduler

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__doc__ = f"{cls.__doc__}{_Penalised.__doc__}"

    def solve(self, problem: Problem, alphas: Any) -> list[Array]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, covariates: Any = None) -> Self:
        """`covariates` are projected out of the fit, and held at their means by `predict`."""
        if not (
            self.alpha in (None, "cv")
            or (isinstance(self.alpha, numbers.Real) and 0 <= self.alpha < np.inf)
        ):
            raise InputError(f"alpha must be None, 'cv' or a number from 0 up, not {self.alpha!r}.")
        with self._problem(X, y, covariates) as (problem, study, fixed):
            (plain,) = study.traits
            if self.alpha == "cv":
                self.alphas_ = problem.grid()
                self.mse_path_ = self._cross_validate(problem, self.alphas_)
                self.alpha_ = float(self.alphas_[self.mse_path_.mean(axis=1).argmin()])
            else:
                self.alpha_ = problem.noise_alpha() if self.alpha is None else float(self.alpha)
            (theta,) = self.solve(problem, [self.alpha_])
            self.coef_ = _coefficients(problem, [theta]).toarray()[:, 0]
            self.support_, self.n_iter_ = np.flatnonzero(self.coef_), max(problem.solver.epochs, 1)
            self._used = np.append(fixed, self.support_)
            values = gather(problem.working.shards, plain.layout, self._used)
        labels = study.design.labels
        self._names = labels.names(self._used) if labels.readers else None
        self._means = np.nan_to_num(np.ma.masked_invalid(values).mean(axis=1).filled(0))
        values = np.where(np.isnan(values), self._means[:, None], values)
        left = plain.values - self.coef_[self._used] @ values
        partial = plain.layout.residuals(values[: len(fixed)])
        self.coef_[fixed] = np.linalg.lstsq(partial.T, plain.layout.residuals(left))[0]
        self.intercept_ = float(plain.values.mean() - self.coef_[self._used] @ self._means)
        return self

    def predict(self, X: Any) -> Array:
        """A missing value counts as its column's mean in the training data."""
        check_is_fitted(self)
        values = self._columns(X, self._used, self._names)
        return (
            self.intercept_
            + np.where(np.isnan(values), self._means, values) @ self.coef_[self._used]
        )

    def path(self, X: Any, y: Any, alphas: Any = 100, covariates: Any = None) -> Path:
        """The fits at some penalties, or at that many from the largest useful one down."""
        with clone(self)._problem(X, y, covariates) as (problem, _, _):
            alphas = problem.grid(alphas) if np.ndim(alphas) == 0 else np.sort(alphas)[::-1]
            if not (len(alphas) and np.isfinite(alphas).all() and alphas[-1] >= 0):
                raise InputError("alphas must be a count, or some numbers from 0 up.")
            return Path(alphas, _coefficients(problem, self.solve(problem, alphas)))

    @contextmanager
    def _problem(self, X: Any, y: Any, covariates: Any) -> Iterator[tuple[Problem, Study, Array]]:
        """The problem, its study, and the positions of the unpenalised columns."""
        options = {"covariates": covariates, "rng": 0, "scheduler": self.scheduler}
        study = prepare(*self._validated(X, y), options)
        if study.several:
            raise InputError(f"An estimator fits one response, and there are {len(study.traits)}.")
        (plain,) = study.traits
        fixed = selections.positions(
            [] if self.unpenalized is None else self.unpenalized, study.design
        )
        with on_scheduler(study) as shards:
            trait = plain.given(gather(shards, plain.layout, fixed)) if len(fixed) else plain
            trait.require_freedom()
            yield Problem(shards, trait, self.standardize, self.max_iter), study, fixed

    def _cross_validate(self, problem: Problem, alphas: Array) -> Array:
        trait, shards, errors = problem.trait, problem.working.shards, []
        order = np.argsort(trait.layout.rows)  # splitters see the samples in the design's order
        rows, y, effects = (
            trait.layout.rows[order],
            trait.values[order],
            trait.layout.effects()[order],
        )
        splitter = (
            KFold(self.cv, shuffle=True, random_state=0)
            if isinstance(self.cv, int)
            else check_cv(self.cv)
        )
        for train, test in splitter.split(effects, y):
            layout = replace(Layout.plain(rows[train]), filters=trait.layout.filters).given(
                effects[train].T
            )
            fold = Problem(
                shards,
                replace(trait, layout=layout, outcome=LeastSquares(y[train])),
                self.standardize,
                self.max_iter,
            )
            coefs = _coefficients(fold, self.solve(fold, alphas)).tocsr()
            used = np.flatnonzero(np.diff(coefs.indptr))
            values = gather(shards, Layout.plain(rows), used).T
            left = (
                y[:, None]
                - np.where(np.isnan(values), np.nanmean(values[train], axis=0), values)
                @ coefs[used].toarray()
            )
            left = left[test] - effects[test] @ np.linalg.lstsq(effects[train], left[train])[0]
            errors.append(np.mean(left**2, axis=0))
        return np.column_stack(errors)


def _coefficients(problem: Problem, fits: list[Array]) -> Any:
    working, used = problem.working, [np.flatnonzero(theta) for theta in fits]
    values = np.concatenate(
        [theta[at] / working.lengths[at] for theta, at in zip(fits, used, strict=True)]
    )
    places = (
        working.positions[np.concatenate(used)],
        np.repeat(np.arange(len(fits)), [*map(len, used)]),
    )
    return scipy.sparse.csc_array((values, places), shape=(problem.p, len(fits)))


class Lasso(_Penalised):
    """Minimises ‖y − Xβ‖²/2n + alpha·Σ|β_j|."""

    def solve(self, problem: Problem, alphas: Any) -> list[Array]:
        return list(problem.lasso(alphas))


class DantzigSelector(_Penalised):
    """Minimises Σ|β_j| subject to |x_j·(y − Xβ)|/n ≤ alpha for every column."""

    def solve(self, problem: Problem, alphas: Any) -> list[Array]:
        starts = list(problem.lasso(alphas))
        return [problem.dantzig(alpha, start) for alpha, start in zip(alphas, starts, strict=True)]


class SCAD(_Penalised):
    """The SCAD penalty, by local linear approximation from the LASSO.

    `a` is SCAD's second parameter, `n_steps` the number of steps (None to converge), and
    `alpha_lasso` the penalty of the starting LASSO, by default the same as `alpha`.
    """

    def __init__(
        self,
        alpha: float | str | None = None,
        *,
        a: float = 3.7,
        n_steps: int | None = 1,
        alpha_lasso: float | None = None,
        standardize: bool = True,
        unpenalized: Any = None,
        cv: Any = 5,
        max_iter: int = MAX_ITER,
        scheduler: Any = None,
    ) -> None:
        super().__init__(
            alpha,
            standardize=standardize,
            unpenalized=unpenalized,
            cv=cv,
            max_iter=max_iter,
            scheduler=scheduler,
        )
        self.a, self.n_steps, self.alpha_lasso = a, n_steps, alpha_lasso

    def solve(self, problem: Problem, alphas: Any) -> list[Array]:
        if not self.a > 2 or not (self.n_steps is None or self.n_steps >= 1):
            raise InputError("SCAD needs a above 2, and n_steps of None or at least 1.")
        return problem.scad(
            alphas, _starts(problem, alphas, self.alpha_lasso), self.a, self.n_steps
        )


class AdaptiveLasso(_Penalised):
    """A second LASSO on the columns that a first selects, which penalises their large ones less.

    Column j's penalty is alpha·(alpha/|b_j|)^`gamma`, where b is the LASSO at `alpha_lasso`, by
    default the same as `alpha`.
    """

    def __init__(
        self,
        alpha: float | str | None = None,
        *,
        gamma: float = 1.0,
        alpha_lasso: float | None = None,
        standardize: bool = True,
        unpenalized: Any = None,
        cv: Any = 5,
        max_iter: int = MAX_ITER,
        scheduler: Any = None,
    ) -> None:
        super().__init__(
            alpha,
            standardize=standardize,
            unpenalized=unpenalized,
            cv=cv,
            max_iter=max_iter,
            scheduler=scheduler,
        )
        self.gamma, self.alpha_lasso = gamma, alpha_lasso

    def solve(self, problem: Problem, alphas: Any) -> list[Array]:
        if not self.gamma > 0:
            raise InputError(f"gamma must be above 0, not {self.gamma!r}.")
        fits = []
        for alpha, start in zip(alphas, _starts(problem, alphas, self.alpha_lasso), strict=True):
            sizes = problem.sizes(start)
            penalties = np.where(
                sizes > 0, alpha * (alpha / np.where(sizes > 0, sizes, 1)) ** self.gamma, np.inf
            )
            fits.append(
                problem.solver.solve(
                    penalties * problem.n / problem.working.scales, problem.working.pad(start)
                )
            )
        return fits


def _starts(problem: Problem, alphas: Any, fixed: float | None) -> list[Array]:
    return (
        list(problem.lasso(alphas)) if fixed is None else list(problem.lasso([fixed])) * len(alphas)
    )


PENALTIES: dict[str, type[_Penalised]] = {"lasso": Lasso, "scad": SCAD}
