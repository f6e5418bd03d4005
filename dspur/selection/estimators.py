"""scikit-learn estimators over `Problem`, for arrays and for anything that `dspur.open` reads."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from dspur.data import selections
from dspur.engine.tasks import gather
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.selection.dantzig import dantzig
from dspur.selection.inputs import DesignMixin
from dspur.selection.paths import Path, coefficients, fold_errors
from dspur.selection.problem import MAX_ITER, Alphas, Problem
from dspur.study.run import on_scheduler
from dspur.study.study import Study, prepare
from dspur.study.trait import Trait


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
        self.alpha = alpha
        self.standardize = standardize
        self.unpenalized = unpenalized
        self.cv = cv
        self.max_iter = max_iter
        self.scheduler = scheduler

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__doc__ = f"{cls.__doc__}{_Penalised.__doc__}"

    def solve(self, problem: Problem, alphas: Alphas) -> list[Array]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, covariates: Any = None) -> Self:
        """`covariates` are projected out of the fit, and held at their means by `predict`."""
        is_number = isinstance(self.alpha, numbers.Real) and 0 <= self.alpha < np.inf
        if not (is_number or self.alpha in (None, "cv")):
            raise InputError(f"alpha must be None, 'cv' or a number from 0 up, not {self.alpha!r}.")
        with self._problem(X, y, covariates) as (problem, study, fixed):
            (plain,) = study.traits
            self.alpha_ = self._penalty(problem)
            self.coef_ = coefficients(problem, self.solve(problem, [self.alpha_])).toarray()[:, 0]
            self.support_ = np.flatnonzero(self.coef_)
            self.n_iter_ = max(problem.solver.epochs, 1)
            self._used = np.append(fixed, self.support_)
            values = gather(problem.working.shards, plain.layout, self._used)
        labels = study.design.labels
        self._names = labels.names(self._used) if labels.readers else None
        self._fit_unpenalised(plain, fixed, values)
        return self

    def _penalty(self, problem: Problem) -> float:
        if self.alpha is None:
            return problem.noise_alpha()
        if self.alpha != "cv":
            return float(self.alpha)
        self.alphas_ = problem.grid()
        self.mse_path_ = fold_errors(problem, lambda fold: self.solve(fold, self.alphas_), self.cv)
        return float(self.alphas_[self.mse_path_.mean(axis=1).argmin()])

    def _fit_unpenalised(self, trait: Trait, fixed: Array, values: Array) -> None:
        """The intercept and the columns `fixed`, which come first among the `values` in use."""
        self._means = np.ma.masked_invalid(values).mean(axis=1).filled(0)
        values = np.where(np.isnan(values), self._means[:, None], values)
        left = trait.layout.residuals(trait.values - self.coef_[self._used] @ values)
        self.coef_[fixed] = np.linalg.lstsq(trait.layout.residuals(values[: len(fixed)]).T, left)[0]
        self.intercept_ = float(trait.values.mean() - self.coef_[self._used] @ self._means)

    def predict(self, X: Any) -> Array:
        """A missing value counts as its column's mean in the training data."""
        check_is_fitted(self)
        values = self._columns(X, self._used, self._names)
        values = np.where(np.isnan(values), self._means, values)
        return self.intercept_ + values @ self.coef_[self._used]

    def path(self, X: Any, y: Any, alphas: Any = 100, covariates: Any = None) -> Path:
        """The fits at some penalties, or at that many from the largest useful one down."""
        with clone(self)._problem(X, y, covariates) as (problem, _, _):
            alphas = problem.grid(alphas) if np.ndim(alphas) == 0 else np.sort(alphas)[::-1]
            if not (len(alphas) and np.isfinite(alphas).all() and alphas[-1] >= 0):
                raise InputError("alphas must be a count, or some numbers from 0 up.")
            return Path(alphas, coefficients(problem, self.solve(problem, alphas)))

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


class Lasso(_Penalised):
    """Minimises ‖y − Xβ‖²/2n + alpha·Σ|β_j|."""

    def solve(self, problem: Problem, alphas: Alphas) -> list[Array]:
        return list(problem.lasso(alphas))


class DantzigSelector(_Penalised):
    """Minimises Σ|β_j| subject to |x_j·(y − Xβ)|/n ≤ alpha for every column."""

    def solve(self, problem: Problem, alphas: Alphas) -> list[Array]:
        starts = list(problem.lasso(alphas))
        return [dantzig(problem, alpha, start) for alpha, start in zip(alphas, starts, strict=True)]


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
        self.a = a
        self.n_steps = n_steps
        self.alpha_lasso = alpha_lasso

    def solve(self, problem: Problem, alphas: Alphas) -> list[Array]:
        if not self.a > 2 or not (self.n_steps is None or self.n_steps >= 1):
            raise InputError("SCAD needs a above 2, and n_steps of None or at least 1.")
        starts = _starts(problem, alphas, self.alpha_lasso)
        return problem.scad(alphas, starts, self.a, self.n_steps)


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
        self.gamma = gamma
        self.alpha_lasso = alpha_lasso

    def solve(self, problem: Problem, alphas: Alphas) -> list[Array]:
        if not self.gamma > 0:
            raise InputError(f"gamma must be above 0, not {self.gamma!r}.")
        fits = []
        for alpha, start in zip(alphas, _starts(problem, alphas, self.alpha_lasso), strict=True):
            sizes = problem.sizes(start)
            used = sizes > 0
            penalties = np.full(len(sizes), np.inf)
            penalties[used] = alpha * (alpha / sizes[used]) ** self.gamma
            fits.append(problem.solve(penalties, start))
        return fits


def _starts(problem: Problem, alphas: Alphas, fixed: float | None) -> list[Array]:
    if fixed is None:
        return list(problem.lasso(alphas))
    (start,) = problem.lasso([fixed])
    return [start for _ in alphas]


PENALTIES: dict[str, type[_Penalised]] = {"lasso": Lasso, "scad": SCAD}
