"""The verdict on a selection, from its prefixes and the null."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dspur.inference import verdicts
from dspur.inference.checks import Check
from dspur.inference.models import Model
from dspur.inference.null import NullDistribution, correlations
from dspur.inference.runs import Run
from dspur.inference.sizes import SizeTest
from dspur.inference.verdicts import BEATS, CHANCE, INCONCLUSIVE, Test
from dspur.kernels.blocks import Array
from dspur.study.cases import Case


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


def best_size(tests: dict[str, SizeTest], path: Array) -> int:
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
    """Hold the model's prefixes against the null. `searched` is the null's search on y."""
    alpha = run.study.options.alpha
    path = correlations(model.squares[: null.max_size])
    tested = path if model.rank else np.zeros(1)
    capped = np.minimum(tested, searched[: len(tested)] * (1 + 1e-6))
    tests = {method: SizeTest.of(samples, searched) for method, samples in null.samples.items()}
    size = best_size(tests, capped)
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
