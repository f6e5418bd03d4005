"""A user's scikit-learn estimator, refitted to each replicate with the design held in memory."""

import re
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.engine.journal import Key
from dspur.engine.tasks import Node, hold, map_replicates
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array, Block
from dspur.kernels.layout import Layout, digest
from dspur.kernels.panels import CONSTANT, STATUSES, finite_columns, statuses_of
from dspur.nulls import Null
from dspur.study.run import Run
from dspur.study.study import Study
from dspur.study.trait import Trait

REFIT_RESAMPLES = 199
_EACH = 10  # replicates in a task
_MOST_CELLS = 2**28
# The parts of scikit-learn that may be told about columns by name.
_NAMING = ("ColumnTransformer", "FunctionTransformer", "HistGradientBoosting")


@dataclass(frozen=True)
class Matrix:
    """The columns that pass the filters, as rows in layout order. A missing value is the mean."""

    columns: Array
    positions: Array
    names: pd.Index | None
    status_counts: Array

    def table(self, columns: Array) -> Array | pd.DataFrame:
        """Some values of these columns (one a row) as an estimator takes them."""
        if self.names is None:
            return np.ascontiguousarray(columns.T)
        return pd.DataFrame(columns.T, columns=self.names, copy=False)


@dataclass(frozen=True)
class Procedure:
    """An unfitted copy of an estimator."""

    estimator: Any
    classifies: bool
    stock: bool  # made only of scikit-learn's own classes, which need no names of columns
    description: str  # its class, and a hash of its settings

    @classmethod
    def of(cls, estimator: object) -> "Procedure":
        from sklearn.base import clone, is_classifier

        fits = hasattr(estimator, "get_params") and hasattr(estimator, "fit")
        if not fits or isinstance(estimator, type):
            raise InputError(f"{estimator!r} is not a scikit-learn estimator, such as Lasso().")
        copy = clone(estimator)
        settings = copy.get_params()
        parts = [part for part in (copy, *settings.values()) if hasattr(part, "fit")]
        if any(type(part).__name__ == "FrozenEstimator" for part in parts):
            raise InputError(
                "A FrozenEstimator cannot be refitted, so what it has learnt of the response would "
                "pass for a signal. Pass the estimator itself."
            )
        hashes = sorted((name, described(value)) for name, value in settings.items())
        description = f"{type(copy).__name__} {digest(hashes)[:8]}"
        return cls(copy, is_classifier(copy), all(map(_is_stock, parts)), description)

    def seeded(self, seed: int) -> "Procedure":
        """With every random state that was left unset taken from `seed`."""
        from sklearn.base import clone

        settings = self.estimator.get_params()
        states = [name for name in settings if name.split("__")[-1] == "random_state"]
        unset = {name: seed % 2**32 for name in states if settings[name] is None}
        return replace(self, estimator=clone(self.estimator).set_params(**unset))

    def suited(self, study: Study) -> Study:
        """The study, with only the nulls whose replicates this estimator can be fitted to."""
        if np.prod(study.design.shape, dtype=float) > _MOST_CELLS:
            raise InputError(
                f"A scikit-learn estimator needs the design in memory, up to {_MOST_CELLS:,} "
                "values. dspur's own search, LASSO and ridge have no such limit."
            )
        usable = tuple(null for null in study.null_types if null.keeps_values)
        if not self.classifies or usable == study.null_types:
            return study
        if not usable:
            raise InputError(
                "A classifier needs class labels, which only permuting or shifting keeps. Use a "
                f"regressor, or {option('method', 'permutation')}."
            )
        why = "The wild null was not used: a classifier needs class labels, which it does not keep."
        return study.with_nulls(usable, why)

    def hold_matrix(self, run: Run, trait: Trait) -> Node:
        """The `Matrix` that it is fitted to, kept on the workers."""
        whole = run.shards.take(np.arange(run.shards.p))
        return hold(run.runner, _matrix, whole, trait.layout, self._names(run.study.design))

    def refit(
        self,
        run: Run,
        null: Null,
        function: Callable[..., Array],
        *shared: object,
        key: object = (),
    ) -> Array:
        """The rows of `function(numbers, null, *shared)` for each replicate after the observed.

        They are checkpointed; `key` covers what they depend on beyond the null and the estimator.
        """
        # A thread may put back another's filter of warnings; this puts back the caller's.
        with warnings.catch_warnings():
            return map_replicates(
                run.runner,
                f"Refitting ({null.name})",
                _quietly,
                null.spread(run.study.n_resamples)[1:],
                *(function, null, *shared),
                each=_EACH,
                key=Key("refits", (run.shards.identity, null, self.description, key), lasting=True),
            )

    def fit(self, X: Any, y: Array, model: Any = None) -> Any:
        """A fitted copy of the estimator, or of `model`, which is a part of it."""
        from sklearn.base import clone

        fitted = clone(self.estimator if model is None else model)
        fitted.fit(self.lent(X), y)
        return fitted

    def lent(self, X: Any) -> Any:
        """Data that the estimator cannot spoil. scikit-learn copies a read-only array at need."""
        if not (self.stock and isinstance(X, np.ndarray)):
            return X.copy()
        view = X.view()
        view.flags.writeable = False
        return view

    def _names(self, design: Design) -> pd.Index | None:
        """scikit-learn checks a wide frame slowly, so it gets one only if names could matter."""
        named = not self.stock and design.labels.readers and design.features.is_unique
        return design.features if named else None


def _is_stock(part: object) -> bool:
    kind = type(part)
    return kind.__module__.startswith("sklearn.") and not kind.__name__.startswith(_NAMING)


def _quietly(numbers: Array, function: Callable[..., Array], null: Null, *shared: object) -> Array:
    """Fits to noise rarely converge without a warning, and the observed fit has had its checks."""
    from sklearn import config_context

    unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
    try:
        with warnings.catch_warnings(action="ignore"), unchecked:
            return function(numbers, null, *shared)
    except ValueError as error:
        if null.keeps_values:
            raise
        raise InputError(
            f"The estimator fits the response but not a {null.name} replicate of it. If it needs "
            f"values like the response's, use {option('method', 'permutation')}. It said: {error}"
        ) from error


def described(setting: object) -> str:
    """A hash that is the same for equal settings. One lambda's `repr` is like another's."""
    if isinstance(setting, np.ndarray):
        return digest(setting)
    if isinstance(setting, types.FunctionType):
        return digest(cloudpickle.dumps(setting))
    return digest(re.sub(r" at 0x\w+", "", repr(setting)))


def _matrix(block: Block, layout: Layout, names: pd.Index | None) -> Matrix:
    every = np.arange(block.shape[1])
    status = statuses_of(block, every, layout)
    positions = np.flatnonzero(status <= CONSTANT)
    columns = finite_columns(block, every, layout)[positions]
    missing = np.isnan(columns)
    if missing.any():
        means = np.ma.masked_array(columns, missing).mean(axis=1, keepdims=True).filled(0)
        columns = np.where(missing, means, columns)
    names = None if names is None else names[positions]
    return Matrix(columns, positions, names, np.bincount(status, minlength=len(STATUSES)))
