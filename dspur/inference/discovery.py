"""The main test: does a selection of features fit better than a search through noise would?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.engine.fitting import Fits, Fitter, Request
from dspur.errors import InputError
from dspur.inference.checks import Checker, leader
from dspur.inference.judging import Discovery, best_size, judge
from dspur.inference.models import Model, penalised, selected_model
from dspur.inference.null import NullDistribution, collect, correlations
from dspur.inference.prespecified import judge_fixed
from dspur.inference.refitting import SELECTOR_RESAMPLES, Refitter
from dspur.inference.runs import Run, carry_out
from dspur.inference.searches import TIME_LIMIT, Searcher
from dspur.inference.sizes import SizeTest
from dspur.inference.steps import step_through
from dspur.kernels.blocks import Array
from dspur.study.cases import RESAMPLES, Case, Study
from dspur.study.options import MOST_SIZE, Options, one_of, with_options

_WHOLE_RESAMPLES = 99


@with_options
def discovery_test(
    X: Any,
    y: Any,
    selected: Any = None,
    *,
    max_size: int | None = None,
    select: str | None = None,
    selector: Any = None,
    prespecified: bool = False,
    search: str = "auto",
    time_limit: float | None = TIME_LIMIT,
    **options: Any,
) -> Any:
    """Test whether some features, found by searching `X`, fit `y` better than chance.

    Parameters
    ----------
    X
        The whole design that was searched, samples × features: anything that `dspur.open` takes.
    y
        The response, a table of several, a file, or the name of a column of the design.
    selected
        Names, positions, a mask, a file of names, or a fitted scikit-learn estimator, pipeline
        or search. None takes dspur's own search.
    max_size
        The largest prefix of the selection to test: 10, or less if there are few samples.
    select
        "lasso" or "scad": make the selection with that penalty, at the noise level.
    selector
        A scikit-learn estimator or pipeline, to be fitted to the response and refitted to every
        replicate, so that the null is that very procedure's.
    prespecified
        The selection was fixed before these data were seen: give the test of that one model.
    search, time_limit
        As for `max_correlation`; the response and the replicates share the time.
    """
    if sum(way is not None for way in (selected, select, selector)) > 1:
        raise InputError("Give only one of selected, select and selector.")
    if prespecified and selected is None:
        raise InputError("prespecified needs the features that were fixed in advance: selected.")
    if select is not None:
        one_of("select", select, ("lasso", "scad"))
    study = Study(X, y, Options(**options), RESAMPLES if selector is None else SELECTOR_RESAMPLES)
    searcher = Searcher.of(study, study.size("max_size", max_size, usual=10), search, time_limit)
    refitter = None if selector is None else Refitter(study, selector, searcher.size)
    chosen = None if selected is None else np.sort(selections.positions(selected, study.design))

    def compute(run: Run) -> list[Discovery]:
        picks = [penalised(run, case, select) if select else chosen for case in run.cases]
        models = [
            None if at is None else selected_model(run, case, at)
            for case, at in zip(run.cases, picks, strict=True)
        ]
        checker = Checker(run, run.cases)
        if refitter:
            return [_refitted(run, case, refitter, checker) for case in run.cases]
        if prespecified:
            return [
                judge_fixed(run, case, model, checker)
                for case, model in zip(run.cases, models, strict=True)
                if model
            ]
        fitter = searcher.fitter(run.shards, "Searching noise")
        requests = [
            [Request(case.observed), *run.requests(study.nulls(case))] for case in run.cases
        ]
        return [
            _searched(run, case, model, fitter, fits, checker)
            for case, model, fits in zip(run.cases, models, run.fit(fitter, requests), strict=True)
        ]

    ways = {
        "select": select,
        "selector": refitter and refitter.description,
        "prespecified": prespecified or None,
    }
    return carry_out(study, "discovery", searcher.settings | ways, compute, [chosen])


def _refitted(run: Run, case: Case, refitter: Refitter, checker: Checker) -> Discovery:
    positions, null, own = refitter.fit(run, case)
    model = selected_model(run, case, positions)
    checks = checker.check(case, leader(run, case, model.positions[: min(model.rank, 1)]))
    return judge(run, case, model, null, own, checks, step_through(run, case, model, None))


def _searched(
    run: Run, case: Case, model: Model | None, fitter: Fitter, fits: list[Fits], checker: Checker
) -> Discovery:
    null, searched, first = (
        collect(run, case, fits[1:]),
        correlations(fits[0].squares[0]),
        fits[0].picks[0, :1, 0],
    )
    checks = checker.check(case, leader(run, case, first[first >= 0]))
    if model is None:
        model = _own_selection(run, case, fitter.subsets(case.observed, fits[0])[0], null, searched)
    result = judge(run, case, model, null, searched, checks, step_through(run, case, model, null))
    if not 0 < model.rank <= MOST_SIZE or len(model.positions) >= case.layout.freedom:
        return result
    if model.rank > null.max_size:
        nulls = run.study.nulls(case, most_shifts=32)
        larger = Fitter(run.shards, model.rank, f"Searching noise at size {model.rank}")
        null = collect(run, case, larger.fit(run.requests(nulls, _WHOLE_RESAMPLES)))
    result.whole_pvalue = float(null.pvalue(model.correlation, model.rank))
    result.whole_threshold = null.quantile(1 - run.study.options.alpha, model.rank)
    return result


def _own_selection(
    run: Run, case: Case, supports: Array, null: NullDistribution, searched: Array
) -> Model:
    """The subset of the size that stands out most, filled up from the largest subset."""
    tests = {method: SizeTest.of(samples, searched) for method, samples in null.samples.items()}
    best, size = supports[best_size(tests, searched) - 1], len(supports)
    positions = pd.unique(np.append(best, supports[-1]))
    positions = positions[positions >= 0]
    model = Model.of(case, positions, run.columns(case, positions), int((best >= 0).sum()))
    return replace(
        model,
        positions=model.positions[:size],
        columns=model.columns[:size],
        squares=model.squares[:size],
    )
