"""The main test: does a selection of features fit better than a search through noise would?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.engine.fitting import Fits, Fitter, Request
from dspur.errors import InputError, listed
from dspur.inference import verdicts
from dspur.inference.checks import Check, Checker, refuse_copy
from dspur.inference.models import Model
from dspur.inference.null import NullDistribution, collect, correlations
from dspur.inference.runs import Run, carry_out
from dspur.inference.sizes import SizeTest
from dspur.inference.steps import step_through
from dspur.inference.verdicts import BEATS, CHANCE, INCONCLUSIVE, Test
from dspur.kernels.blocks import Array
from dspur.kernels.panels import CONSTANT, Panels
from dspur.study.cases import Case, Study
from dspur.study.options import MOST_SIZE, Options, with_options

_WHOLE_RESAMPLES = 99


@dataclass(kw_only=True, repr=False, eq=False)
class Discovery(Test, kind="discovery"):
    """Whether a selection beats chance: "beats chance", "chance" or "inconclusive".

    Attributes
    ----------
    selected, correlation
        The selection in forward order, and its multiple correlation when refitted whole.
    path, thresholds
        The correlation of each prefix, and the one to beat at each size.
    size, threshold, threshold_interval
        The prefix that stands out most, its threshold, and that one's 95% Monte Carlo interval.
    steps, supported
        Each feature's p-value given those before it, up to the first failure, and those that pass.
    whole_pvalue, whole_threshold
        The whole selection against chance at its own size; None if that is too large to search.
    """

    selected: list[Any]
    correlation: float
    path: Array
    thresholds: Array
    size: int
    threshold: float
    threshold_interval: list[float]
    steps: pd.DataFrame
    supported: list[Any]
    whole_pvalue: float | None = None
    whole_threshold: float | None = None


@with_options
def discovery_test(
    X: Any, y: Any, selected: Any = None, *, max_size: int | None = None, **options: Any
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
    """
    study = Study(X, y, Options(**options))
    size = study.size("max_size", max_size, usual=10)
    chosen = None if selected is None else np.sort(selections.positions(selected, study.design))

    def compute(run: Run) -> list[Discovery]:
        models = [
            None if chosen is None else selected_model(run, case, chosen) for case in run.cases
        ]
        fitter, checker = Fitter(run.shards, size, "Searching noise"), Checker(run)
        checker.measure(run.cases)
        requests = [
            [Request(case.observed), *run.requests(study.nulls(case))] for case in run.cases
        ]
        return [
            _test(run, case, model, fitter, fits, checker)
            for case, model, fits in zip(run.cases, models, run.fit(fitter, requests), strict=True)
        ]

    return carry_out(study, "discovery", {"max_size": size}, compute, [chosen])


def selected_model(run: Run, case: Case, positions: Array) -> Model:
    """The caller's selection, which must lie among the columns that the null covers."""
    values = run.columns(case, positions)
    panels = Panels(values.T, positions, replace(case.layout, rows=np.arange(case.layout.n)))
    for _ in panels:
        pass
    outside = positions[panels.columns.fate > CONSTANT]
    if len(outside):
        raise InputError(
            f"The selected features {listed(run.study.design.labels.names(outside))} are left out "
            "of the design, by a filter or as the response. The null must cover all that was searched."
        )
    return Model.of(case, positions, values)


def _test(
    run: Run, case: Case, model: Model | None, fitter: Fitter, fits: list[Fits], checker: Checker
) -> Discovery:
    null, searched = collect(run, case, fits[1:]), correlations(fits[0].squares[0])
    leader = fits[0].picks[0, :1, 0]
    values = run.columns(case, leader[leader >= 0])
    if len(values):
        refuse_copy(run, case, leader[0], values[0])
    if model is None:
        supports = fitter.subsets(case.observed, fits[0])[0]
        tests = {method: SizeTest.of(samples, searched) for method, samples in null.samples.items()}
        best = supports[_best_size(tests, searched) - 1]
        positions = pd.unique(np.append(best, supports[-1]))
        positions = positions[positions >= 0]
        model = Model.of(case, positions, run.columns(case, positions), int((best >= 0).sum()))
        kept = model.positions[: fitter.size]
        model = replace(
            model,
            positions=kept,
            columns=model.columns[: len(kept)],
            squares=model.squares[: len(kept)],
        )
    steps = step_through(run, case, model, null)
    result = judge(run, case, model, null, searched, checker.check(case, values), steps)
    if not 0 < model.rank <= MOST_SIZE or len(model.positions) >= case.layout.freedom:
        return result
    if model.rank > null.max_size:
        nulls = run.study.nulls(case, most_shifts=32)
        larger = Fitter(run.shards, model.rank, f"Searching noise at size {model.rank}")
        null = collect(run, case, larger.fit(run.requests(nulls, _WHOLE_RESAMPLES)))
    result.whole_pvalue = float(null.pvalue(model.correlation, model.rank))
    result.whole_threshold = null.quantile(1 - run.study.options.alpha, model.rank)
    return result


def _best_size(tests: dict[str, SizeTest], path: Array) -> int:
    """The prefix that does best against the null it does worst against."""
    worst = np.max([test.pvalues(path) for test in tests.values()], axis=0)
    lead = np.min([test.standardised(path) for test in tests.values()], axis=0)
    return int(np.lexsort((-lead.round(4), worst))[0]) + 1


def judge(
    run: Run,
    case: Case,
    model: Model,
    null: NullDistribution,
    searched: Array,
    checks: list[Check],
    steps: pd.DataFrame,
) -> Discovery:
    """Hold the model's prefixes against the null. `searched` is what the null's search gets on y."""
    alpha = run.study.options.alpha
    path = correlations(model.squares[: null.max_size])
    tested = path if model.rank else np.zeros(1)
    capped = np.minimum(tested, searched[: len(tested)] * (1 + 1e-6))
    tests = {method: SizeTest.of(samples, searched) for method, samples in null.samples.items()}
    size = _best_size(tests, capped)
    pvalues = {method: float(test.pvalues(capped).min()) for method, test in tests.items()}
    pvalue = max(pvalues.values())
    at_top = [method for method, test in tests.items() if model.rank and test.at_top(capped)]
    reasons = verdicts.doubts(run.study, case, null, pvalues, at_top, checks)
    uncapped = max(test.pvalues(tested).min() for test in tests.values())
    if not reasons and uncapped <= alpha < pvalue:
        reasons = [
            "Your selection clears the threshold only where it fits better than dspur's search "
            "does on the same response, and the null is built on that search. To hold it against "
            "an equal, pass your own procedure as selector=, or use search='exact'."
        ]
    verdict = INCONCLUSIVE if reasons else BEATS if pvalue <= alpha else CHANCE
    if not reasons:
        reasons = [_reason(verdict, size, model.rank)]
    thresholds = np.max([test.thresholds(alpha) for test in tests.values()], axis=0)
    estimate = None
    if verdicts.out_of_reach(null, pvalues):
        estimate = min(null.max_size * null.tail_pvalue(capped[size - 1], size), pvalue)
    return Discovery(
        verdict=verdict,
        reasons=reasons,
        **verdicts.evidence(null, pvalues),
        pvalue_estimate=estimate,
        checks=checks,
        selected=run.study.design.labels.names(model.positions),
        correlation=model.correlation,
        path=path,
        thresholds=thresholds[0],
        size=min(size, model.rank),
        threshold=float(thresholds[0, size - 1]),
        threshold_interval=thresholds[1:, size - 1].tolist(),
        steps=steps,
        supported=steps["feature"][steps["passes"]].tolist(),
        **null.record(),
    )


def _reason(verdict: str, size: int, rank: int) -> str:
    if not rank:
        return "Nothing was selected that varies, so there is no discovery to test."
    if verdict == CHANCE:
        return (
            "A search of this design finds as good a fit in noise. Do not report these features "
            "as a finding: it takes more samples, or fewer candidates chosen beforehand."
        )
    lead = "first feature fits" if size == 1 else f"first {size} features fit"
    return (
        f"The {lead} better than a search of this design does on noise. That does not make every "
        "feature real: follow up the supported ones first."
    )
