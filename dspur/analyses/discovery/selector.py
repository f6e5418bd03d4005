"""The null of the user's own selector: refit it to every replicate of the response."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dspur.analyses.discovery.prefixes import judge_prefixes
from dspur.analyses.discovery.result import Discovery
from dspur.data.fitted import support
from dspur.engine.journal import Key
from dspur.engine.tasks import call, hold, map_replicates
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block
from dspur.kernels.layout import digest
from dspur.kernels.panels import CONSTANT, FATES, fates_of, finite_columns
from dspur.nulls import Null
from dspur.study.models import Model, selected_model
from dspur.study.outcomes import LeastSquares
from dspur.study.run import Run
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.replicates import null_of

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

SELECTOR_RESAMPLES = 199
_MOST_CELLS = 2**28


@dataclass(frozen=True)
class Selector:
    estimator: "BaseEstimator"
    size: int
    classifies: bool
    description: str

    @classmethod
    def of(cls, estimator: object, size: int) -> "Selector":
        from sklearn.base import clone, is_classifier

        if not hasattr(estimator, "get_params") or not hasattr(estimator, "fit"):
            raise InputError(f"The selector must be a scikit-learn estimator, not {estimator!r}.")
        settings = sorted(
            (key, re.sub(r" at 0x\w+", "", repr(value)))
            for key, value in estimator.get_params().items()
        )
        description = f"{type(estimator).__name__} {digest(settings)[:8]}"
        return cls(clone(estimator), size, is_classifier(estimator), description)

    def suited(self, study: Study) -> Study:
        """The study, with only the nulls whose replicates this selector can be fitted to."""
        if np.prod(study.design.shape, dtype=float) > _MOST_CELLS:
            raise InputError(
                f"A selector needs the design in memory, up to {_MOST_CELLS:,} values. "
                "Pass its selection as selected=, or use select='lasso'."
            )
        if not self.classifies:
            return study
        usable = tuple(null for null in study.null_types if null.keeps_values)
        adjusted = any(trait.layout.basis.size for trait in study.traits)
        if not usable or adjusted or study.options["pcs"] or study.kinship:
            raise InputError(
                "A classifier needs class labels, which only permuting or shifting keeps, and "
                "only with strata in place of covariates. Use a regressor as the selector."
            )
        if usable == study.null_types:
            return study
        why = "The wild null was not used: a classifier needs class labels, which it does not keep."
        return study.with_nulls(usable, why)


@dataclass(frozen=True)
class _Candidates:
    """What the selector sees, with samples in the design's order."""

    X: Array | pd.DataFrame
    positions: Array
    fates: Array


def judge_refitted(run: Run, selector: Selector) -> Iterator[Discovery]:
    checker = Checker(run)
    for trait in run.traits:
        yield _judge(run, trait, selector, checker)


def _judge(run: Run, trait: Trait, selector: Selector, checker: Checker) -> Discovery:
    study, runner, design = run.study, run.runner, run.study.design
    names = design.features if design.labels.readers and design.features.is_unique else None
    whole = run.shards.take(np.arange(run.shards.p))
    candidates = hold(runner, _candidates, whole, trait, names, selector.classifies)
    positions, own = call(runner, _select, trait.response, selector, candidates, trait)
    paths = []
    for null in study.nulls(trait, largest_family=1):
        refitted = map_replicates(
            runner,
            f"Refitting ({null.name})",
            _paths,
            np.arange(1, null.count(study.n_resamples)),
            *(null, selector, candidates, trait),
            each=8,
            key=Key("refits", (run.shards.identity, null, selector.description), lasting=True),
        )
        paths.append(np.vstack([own, refitted]))
    distribution = null_of(run, trait, paths, call(runner, attrgetter("fates"), candidates))
    distribution.certified = False
    model = selected_model(run, trait, positions)
    refuse_copy(run, trait, model.leading)
    return judge_prefixes(run, trait, model, distribution, own, checker, model.leading, None)


def _candidates(block: Block, trait: Trait, names: pd.Index | None, raw: bool) -> _Candidates:
    layout = trait.layout
    everything = np.arange(block.shape[1])
    fate = fates_of(block, everything, layout)
    positions = np.flatnonzero(fate <= CONSTANT)
    values = finite_columns(block, everything, layout)[positions]
    missing = np.isnan(values)
    present = np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    means = np.nansum(values, axis=1, keepdims=True) / present
    values = np.where(missing, means, values)
    if not raw and layout.freedom < layout.n - 1:
        values = layout.residuals(values) + means
    X = np.asfortranarray(values[:, np.argsort(layout.rows)].T)
    labelled = X if names is None else pd.DataFrame(X, columns=names[positions], copy=False)
    return _Candidates(labelled, positions, np.bincount(fate, minlength=len(FATES)))


def _paths(
    numbers: Array, null: Null, selector: Selector, candidates: _Candidates, trait: Trait
) -> Array:
    return np.array([_select(row, selector, candidates, trait)[1] for row in null.raw(numbers)])


def _select(
    replicate: Array, selector: Selector, candidates: _Candidates, trait: Trait
) -> tuple[Array, Array]:
    """The selection for one replicate, and its correlation at each size."""
    from sklearn.base import clone

    layout = trait.layout
    order = np.argsort(layout.rows)
    if selector.classifies:
        levels = np.unique(trait.values)
        y = trait.values + trait.length * (replicate - trait.response)
        y = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, y)]
    else:
        left = layout.residuals(replicate)
        y = trait.values.mean() + trait.length * left / max(float(np.linalg.norm(left)), 1e-300)
    with warnings.catch_warnings(action="ignore"):  # fits to noise rarely converge quietly
        fitted = clone(selector.estimator).fit(candidates.X.copy(), y[order])
    kept = np.sort(support(fitted, len(candidates.positions)))
    values = np.asarray(candidates.X)[:, kept].T[:, np.argsort(order)]
    path = Model.of(replace(trait, outcome=LeastSquares(y)), kept, values).path[: selector.size]
    last = path[-1] if len(path) else 0
    padded = np.pad(path, (0, selector.size - len(path)), constant_values=last)
    return candidates.positions[kept], padded
