"""When a test's p-values settle the question, and what to do next when they do not."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from dspur.inference.null import NullDistribution
from dspur.inference.results import Result
from dspur.study.cases import Case, Study

BEATS, CHANCE, INCONCLUSIVE = "beats chance", "chance", "inconclusive"
_CLEARLY = 5  # times as large: two p-values on opposite sides of alpha that are not just unlucky

_TOO_FEW = (
    "Use more samples, larger strata or more clusters, or leave out very rare features with "
    "--min-mac."
)
_UNEVEN = (
    "A cluster changes places only with one of its own size. Use --method wild, which takes any "
    "sizes but is approximate, or make one row of each cluster."
)
_DISAGREEMENT = {
    "permutation": (
        "The permutation null finds a signal and the wild null does not. Either the noise varies "
        "in size from sample to sample, which fools permutations, or the fit rests on a few "
        "samples, such as the carriers of a rare variant. Plot the response against the features; "
        "if its spread is even, use --method permutation."
    ),
    "wild": (
        "The wild null finds a signal and the permutation null does not. Outliers or rare values "
        "probably dominate the permutations. Try --rank-normal, or leave out rare variants with "
        "--min-mac 20, and repeat the selection on the same footing."
    ),
}


@dataclass(kw_only=True, repr=False, eq=False)
class Test(Result, kind="test"):
    """What the three tests share.

    Attributes
    ----------
    verdict, reasons
        The answer, and why, with what to do next.
    pvalue, pvalue_interval, pvalues
        The larger of the nulls' p-values, its 95% Monte Carlo interval, and each null's own.
    pvalue_estimate
        A fitted estimate where the p-value is beyond the replicates' reach, and otherwise None.
    checks
        Each check of the assumptions: its name, whether it passed, and what it found.
    null
        The null distribution.
    """

    __test__ = False  # for pytest, in projects that import it

    verdict: str
    reasons: list[str]
    pvalue: float
    pvalue_interval: list[float]
    pvalues: dict[str, float]
    pvalue_estimate: float | None = None
    checks: list[dict[str, Any]] = field(default_factory=list)
    null: NullDistribution


def doubts(
    study: Study,
    case: Case,
    null: NullDistribution,
    pvalues: dict[str, float],
    at_top: Collection[str],
    checks: Sequence[dict[str, Any]],
) -> list[str]:
    """Why the verdict is inconclusive, if it is. `at_top`: the nulls with no better replicate."""
    alpha, largest = study.options.alpha, max(pvalues.values())
    failed = [check["finding"] for check in checks if not check["passed"] and check["decisive"]]
    if largest <= alpha:
        return failed
    for resamples in study.nulls(case):
        method, count = resamples.method, len(null.samples[resamples.method])
        if resamples.log_arrangements() < -math.log(alpha) or (
            method in at_top and pvalues[method] > max(alpha, 1.5 / (count + 1))
        ):
            uneven = method == "permutation" and len(case.layout.kinds) > 2
            return [
                f"The {method} null has too few distinct replicates to reach alpha = {alpha:g}: "
                "even the best possible fit would be matched too often. "
                + (_UNEVEN if uneven and case.layout.clusters is not None else _TOO_FEW)
            ]
        if (count + 1) * alpha < 1 - 1e-9:
            return [
                f"{count} replicates are too few to reach alpha = {alpha:g}. "
                f"Use --resamples {math.ceil(10 / alpha)} or more."
            ]
    keenest = min(pvalues, key=pvalues.__getitem__)
    if pvalues[keenest] <= alpha and largest >= _CLEARLY * pvalues[keenest]:
        return [f"The two nulls disagree. {_DISAGREEMENT[keenest]}", *failed]
    return []


def evidence(null: NullDistribution, pvalues: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Test` that follow from its p-values."""
    pvalues = {method: float(p) for method, p in pvalues.items()}
    interval = null.interval_of(pvalues)
    return {
        "pvalue": max(pvalues.values()),
        "pvalues": pvalues,
        "pvalue_interval": interval,
        "null": null,
    }


def out_of_reach(null: NullDistribution, pvalues: dict[str, Any]) -> bool:
    """Whether fewer than ten replicates of every null did as well, out of enough to fit a tail."""
    counts = {method: len(samples) for method, samples in null.samples.items()}
    return all(count >= 200 and pvalues[m] * (count + 1) < 10.5 for m, count in counts.items())


def tied_at_top(null: NullDistribution, r: float, size: int = 1) -> list[str]:
    """The nulls in which no replicate beats `r`."""
    return [
        m for m, samples in null.samples.items() if samples[:, size - 1].max() <= r * (1 + 1e-5)
    ]
