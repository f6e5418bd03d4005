"""A LASSO or SCAD path held against chance at each size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dspur.engine.fitting import Fitter
from dspur.inference.checks import Checker, leader
from dspur.inference.models import Model
from dspur.inference.null import NullDistribution, collect
from dspur.inference.results import Result
from dspur.inference.runs import Run, carry_out
from dspur.inference.steps import step_through
from dspur.selection.estimators import PENALTIES
from dspur.selection.problem import Problem
from dspur.study.cases import Case, Study
from dspur.study.options import Options, one_of, with_options


@dataclass(kw_only=True, repr=False, eq=False)
class ChancePath(Result, kind="path"):
    """Where a penalised path stops doing better than chance.

    Attributes
    ----------
    path
        For each penalty: `alpha`, the model's `size`, the `correlation` of its fitted values with
        the response, chance's `threshold` at that size, and whether it `beats` that.
    stop, selected
        The last penalty whose model beats chance, and its features; None and empty if none does.
    supported
        The leading features of that model that each beat chance given those before them.
    checks, null
        As for `discovery_test`.
    """

    path: pd.DataFrame
    stop: float | None
    selected: list[Any]
    supported: list[Any]
    checks: list[dict[str, Any]]
    null: NullDistribution


@with_options
def chance_path(
    X: Any, y: Any, *, penalty: str = "lasso", max_size: int | None = None, **options: Any
) -> Any:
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
    one_of("penalty", penalty, tuple(PENALTIES))
    study = Study(X, y, Options(**options))
    size = study.size("max_size", max_size, usual=30)

    def compute(run: Run) -> list[ChancePath]:
        fits = run.fit(
            Fitter(run.shards, size, "Searching noise"),
            [run.requests(study.nulls(c)) for c in run.cases],
        )
        checker = Checker(run, run.cases)
        return [
            _follow(run, case, penalty, collect(run, case, mine), checker)
            for case, mine in zip(run.cases, fits, strict=True)
        ]

    return carry_out(study, "path", {"penalty": penalty, "max_size": size}, compute)


def _follow(
    run: Run, case: Case, penalty: str, null: NullDistribution, checker: Checker
) -> ChancePath:
    problem, level = Problem(run.shards, case), 1 - run.study.options.alpha
    rows, supports = [], []
    for alphas in np.array_split(problem.grid()[1:], 9):
        for alpha, theta in zip(alphas, PENALTIES[penalty]().solve(problem, alphas), strict=True):
            fitted, size = (
                problem.solver.response - problem.solver.residual(theta),
                int(np.count_nonzero(theta)),
            )
            if 0 < size <= null.max_size:
                rows.append(
                    (
                        alpha,
                        size,
                        fitted @ case.response / np.linalg.norm(fitted),
                        null.quantile(level, size),
                    )
                )
                supports.append(problem.support(theta))
        if size > null.max_size:
            break
    path = pd.DataFrame(rows, columns=["alpha", "size", "correlation", "threshold"])
    path["beats"] = path["correlation"] > path["threshold"]
    last = path.index[path["beats"]][-1:]
    positions = supports[last[0]] if len(last) else np.empty(0, np.int64)
    model = Model.of(case, positions, run.columns(case, positions))
    steps = step_through(run, case, model, null)
    return ChancePath(
        path=path,
        stop=float(path["alpha"][last[0]]) if len(last) else None,
        selected=run.study.design.labels.names(model.positions),
        supported=steps["feature"][steps["passes"]].tolist(),
        checks=checker.check(case, leader(run, case, model.positions[:1])),
        null=null,
        **null.record(),
    )
