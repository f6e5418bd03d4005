"""The null of the user's own selector: refit it to every replicate of the response."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import pandas as pd

from dspur.analyses.discovery.classes import Judged
from dspur.analyses.discovery.prefixes import judge_prefixes
from dspur.analyses.refitting import Matrix, Procedure
from dspur.data.fitted import require_selection, support
from dspur.engine.tasks import call
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.kernels.panels import USED
from dspur.nulls import Null
from dspur.study.models import Model, selected_model
from dspur.study.outcomes import LeastSquares
from dspur.study.run import Run
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.replicates import null_of


@dataclass(frozen=True)
class Selector:
    procedure: Procedure
    size: int

    @classmethod
    def of(cls, estimator: object, size: int) -> "Selector":
        return cls(Procedure.of(estimator), size)

    @property
    def description(self) -> str:
        return self.procedure.description

    def suited(self, study: Study) -> Study:
        """The study, with only the nulls whose replicates this selector can be fitted to."""
        for family in {trait.outcome.family for trait in study.traits} - {"gaussian", "binomial"}:
            raise InputError(
                f"selector= does not support the {family} family. Pass the features that it chose "
                "as selected=, or test the estimator with dspur.prediction_test."
            )
        adjusted = any(trait.layout.basis.size for trait in study.traits)
        if self.procedure.classifies and (adjusted or study.options["pcs"] or study.kinship):
            raise InputError(
                "A classifier as the selector needs class labels, which replicates keep only with "
                "strata in place of covariates. Use a regressor."
            )
        return self.procedure.suited(study)


def judge_refitted(run: Run, selector: Selector) -> Iterator[Judged]:
    checker = Checker(run)
    selector = replace(selector, procedure=selector.procedure.seeded(run.study.seed))
    for trait in run.traits:
        yield _judge(run, trait, selector, checker)


def _judge(run: Run, trait: Trait, selector: Selector, checker: Checker) -> Judged:
    procedure = selector.procedure
    matrix = procedure.hold_matrix(run, trait)
    status_counts = call(run.runner, attrgetter("status_counts"), matrix)
    positions, own = call(run.runner, _observed, selector, matrix, trait)
    require_selection(procedure.estimator, len(positions), status_counts[USED])
    paths = [
        np.vstack([own, procedure.refit(run, null, _paths, selector, matrix, trait)])
        for null in run.study.nulls(trait, largest_family=1)
    ]
    distribution = null_of(run, trait, paths, status_counts)
    distribution.certified = False
    model = selected_model(run, trait, positions)
    refuse_copy(run, trait, model.leading)
    return judge_prefixes(run, trait, model, distribution, own, checker, None)


def _observed(selector: Selector, matrix: Matrix, trait: Trait) -> tuple[Array, Array]:
    X = _table(selector, matrix, trait)
    return _select(trait.response, trait.values, X, selector, matrix, trait)


def _paths(numbers: Array, null: Null, selector: Selector, matrix: Matrix, trait: Trait) -> Array:
    X = _table(selector, matrix, trait)
    classifies = selector.procedure.classifies
    labels = trait.values[null.sources(numbers)] if classifies else [None] * len(numbers)
    pairs = zip(null.explicit(numbers), labels, strict=True)
    return np.array([_select(*pair, X, selector, matrix, trait)[1] for pair in pairs])


def _table(selector: Selector, matrix: Matrix, trait: Trait) -> Array | pd.DataFrame:
    """What the selector sees: the samples in the design's order, given the covariates."""
    layout, columns = trait.layout, matrix.columns
    if not selector.procedure.classifies and layout.freedom < layout.n - 1:
        columns = layout.residuals(columns) + columns.mean(axis=1, keepdims=True)
    return matrix.table(np.take(columns, np.argsort(layout.rows), axis=1))


def _select(
    residuals: Array,
    labels: Array | None,
    X: Array | pd.DataFrame,
    selector: Selector,
    matrix: Matrix,
    trait: Trait,
) -> tuple[Array, Array]:
    """The selection for one replicate, and its correlation at each size."""
    y = trait.values.mean() + trait.length * residuals
    target = labels if selector.procedure.classifies and labels is not None else y
    fitted = selector.procedure.fit(X, target[np.argsort(trait.layout.rows)])
    kept = support(fitted, len(matrix.positions))
    model = Model.of(replace(trait, outcome=LeastSquares(y)), kept, matrix.columns[kept])
    path = np.pad(np.append(0, model.path), (0, selector.size), "edge")[1 : selector.size + 1]
    return matrix.positions[kept], path
