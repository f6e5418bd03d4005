"""A LASSO or SCAD path held against chance at each size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from dspur.analyses.discovery.steps import step_through
from dspur.analyses.path.result import ChancePath
from dspur.engine.subsets import Fitter
from dspur.kernels.blocks import Array
from dspur.options.keywords import with_options
from dspur.options.option import one_of
from dspur.options.sets import LinearTestOptions
from dspur.selection.estimators import PENALTIES
from dspur.selection.problem import Problem
from dspur.study.models import Model
from dspur.study.run import Run
from dspur.study.study import prepare
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.jobs import Job
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import searched_null
from dspur.verdicts.rule import Evidence
from dspur.verdicts.several import Results


@with_options
def chance_path(
    X: object,
    y: object,
    *,
    penalty: Literal["lasso", "scad"] = "lasso",
    max_size: int | None = None,
    **options: Unpack[LinearTestOptions],
) -> ChancePath | Results[ChancePath]:
    """Follow a penalised path until its models fit no better than chance at their size.

    The thresholds are for each size by itself; `discovery_test` gives one verdict over all sizes.

    Parameters
    ----------
    X, y
        As for `discovery_test`.
    penalty
        "lasso" or "scad".
    max_size
        The path ends where models grow larger than this: 30, or less if there are few samples.
    """
    one_of("penalty", penalty, PENALTIES)
    study = prepare(X, y, options)
    size = study.size("max_size", max_size, usual=30)

    def compute(run: Run) -> Iterator[ChancePath]:
        fitter = Fitter(run.shards, size, "Searching noise")
        requests = [run.requests(study.nulls(trait)) for trait in run.traits]
        checker = Checker(run)
        for trait, fits in zip(run.traits, run.fit(fitter, requests), strict=True):
            points = list(_follow(run, trait, penalty, size))
            yield _judge(run, trait, points, searched_null(run, trait, fits), checker)

    return Job(study, ChancePath, {"penalty": penalty, "max_size": size}).answer(compute)


@dataclass(frozen=True)
class _Point:
    alpha: float
    support: Array
    correlation: float


def _follow(run: Run, trait: Trait, penalty: str, max_size: int) -> Iterator[_Point]:
    problem = Problem(run.shards, trait)
    for alphas in np.array_split(problem.grid()[1:], 9):
        for alpha, theta in zip(alphas, PENALTIES[penalty]().solve(problem, alphas), strict=True):
            support = problem.support(theta)
            if 0 < len(support) <= max_size:
                fitted = problem.solver.response - problem.solver.residual(theta)
                yield _Point(alpha, support, fitted @ trait.response / np.linalg.norm(fitted))
        if len(support) > max_size:
            return


def _judge(
    run: Run, trait: Trait, points: list[_Point], null: NullDistribution, checker: Checker
) -> ChancePath:
    level = 1 - run.study.alpha
    rows = [
        (
            point.alpha,
            len(point.support),
            point.correlation,
            null.quantile(level, len(point.support)),
        )
        for point in points
    ]
    path = pd.DataFrame(rows, columns=["alpha", "size", "correlation", "threshold"])
    path["beats"] = path["correlation"] > path["threshold"]
    last = points[path.index[path["beats"]][-1]] if path["beats"].any() else None
    positions = last.support if last else np.empty(0, np.int64)
    model = Model.of(trait, positions, run.columns(trait, positions))
    refuse_copy(run, trait, model.leading)
    size = max(len(positions), 1)
    pvalues = Evidence.of(null, last.correlation if last else 0, size).pvalues
    threshold = null.quantile(1 - run.study.alpha, size)
    steps = step_through(run, trait, model, null)
    return ChancePath(
        path=path,
        stop=float(last.alpha) if last else None,
        selected=run.names(model.positions),
        supported=steps["feature"][steps["passes"]].tolist(),
        checks=checker.check(trait, model.leading, pvalues, threshold=threshold, size=model.rank),
        null=null,
        **null.record(),
    )
