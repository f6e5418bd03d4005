"""The one rule from p-values and checks to a verdict, with advice where they do not settle it."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypedDict

from dspur.errors import option
from dspur.nulls import Null, Permutation
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.checks import Check
from dspur.verdicts.null import NullDistribution

BEATS = "beats chance"
CHANCE = "chance"
INCONCLUSIVE = "inconclusive"
_CLEARLY = 5  # times as large: two p-values on opposite sides of alpha that are not just unlucky


@dataclass(frozen=True)
class Evidence:
    """An observed statistic against each null."""

    null: NullDistribution
    pvalues: dict[str, float]
    unbeaten: Collection[str]  # the nulls in which no replicate does better, ties aside
    tail: float | None = None  # the p-value by a fitted tail

    @classmethod
    def of(cls, null: NullDistribution, r: float, size: int = 1) -> "Evidence":
        """For a correlation at a size that was not chosen by looking at the data."""
        pvalues = {method: float(p) for method, p in null.pvalues(r, size).items()}
        unbeaten = [
            method
            for method, samples in null.samples.items()
            if samples[:, size - 1].max() <= r * (1 + 1e-5)
        ]
        tail = null.tail_pvalue(r, size) if out_of_reach(null, pvalues) else None
        return cls(null, pvalues, unbeaten, tail)

    @property
    def pvalue(self) -> float:
        return max(self.pvalues.values())


@dataclass(frozen=True)
class Answer:
    """An analysis's words for one side of alpha."""

    verdict: str
    reason: str


class Verdict(TypedDict):
    """The keywords of `Test`, beside a result's record."""

    verdict: str
    reasons: list[str]
    pvalue: float
    pvalue_interval: list[float]
    pvalues: dict[str, float]
    pvalue_estimate: float | None
    checks: list[Check]
    null: NullDistribution


def decide(
    study: Study,
    trait: Trait,
    evidence: Evidence,
    checks: list[Check],
    *,
    significant: Answer,
    otherwise: Answer,
    objections: Callable[[bool], list[str]] | None = None,
) -> Verdict:
    """Where nothing else is in doubt, `objections(is significant)` may give the analysis's own."""
    is_significant = evidence.pvalue <= study.alpha
    doubts = _doubts(study, trait, evidence, checks)
    if objections and not doubts:
        doubts = objections(is_significant)
    answer = significant if is_significant else otherwise
    return Verdict(
        verdict=INCONCLUSIVE if doubts else answer.verdict,
        reasons=doubts or [answer.reason],
        pvalue=evidence.pvalue,
        pvalue_interval=evidence.null.interval_of(evidence.pvalues),
        pvalues=evidence.pvalues,
        pvalue_estimate=evidence.tail,
        checks=checks,
        null=evidence.null,
    )


def out_of_reach(null: NullDistribution, pvalues: dict[str, float]) -> bool:
    """Whether fewer than ten replicates of every null did as well, out of enough to fit a tail."""
    counts = {method: len(samples) for method, samples in null.samples.items()}
    return all(count >= 200 and pvalues[m] * (count + 1) < 10.5 for m, count in counts.items())


def _doubts(study: Study, trait: Trait, evidence: Evidence, checks: Sequence[Check]) -> list[str]:
    alpha, pvalues = study.alpha, evidence.pvalues
    failed = [check.finding for check in checks if check.outcome == "failed"]
    if evidence.pvalue <= alpha:
        return failed
    for null in study.nulls(trait):
        if shortage := _shortage(null, evidence, alpha):
            return [shortage]
    lowest = min(pvalues, key=pvalues.__getitem__)
    if pvalues[lowest] <= alpha and evidence.pvalue >= _CLEARLY * pvalues[lowest]:
        return [f"The two nulls disagree. {_disagreement(lowest)}", *failed]
    return []


def _shortage(null: Null, evidence: Evidence, alpha: float) -> str:
    """Why this null could not have reached alpha, if it could not."""
    count = len(evidence.null.samples[null.name])
    tied = evidence.pvalues[null.name] > max(alpha, 1.5 / (count + 1))
    if (tied and null.name in evidence.unbeaten) or null.log_arrangements() < -math.log(alpha):
        exchange = null.exchange
        if (
            isinstance(null, Permutation)
            and exchange.clusters is not None
            and len(exchange.kinds) > 2
        ):
            remedy = (
                "A cluster changes places only with one of its own size. "
                f"Use {option('method', 'wild')}, which takes any sizes but is approximate, or "
                "make one row of each cluster."
            )
        else:
            remedy = (
                "Use more samples, larger strata or more clusters, or leave out very rare "
                f"features with {option('min_mac', ...)}."
            )
        return (
            f"The {null.name} null has too few distinct replicates to reach alpha = {alpha:g}: "
            f"even the best possible fit would be matched too often. {remedy}"
        )
    if (count + 1) * alpha < 1 - 1e-9:
        return (
            f"{count} replicates are too few to reach alpha = {alpha:g}. "
            f"Use {option('n_resamples', math.ceil(10 / alpha))} or more."
        )
    return ""


def _disagreement(lowest: str) -> str:
    if lowest == Permutation.name:
        return (
            "The permutation null finds a signal and the wild null does not. Either the noise "
            "varies in size from sample to sample, which fools permutations, or the fit rests on "
            "a few samples, such as the carriers of a rare variant. Plot the response against the "
            f"features; if its spread is even, use {option('method', 'permutation')}."
        )
    return (
        "The wild null finds a signal and the permutation null does not. Outliers or rare values "
        f"probably dominate the permutations. Try {option('rank_normal', True)}, or leave out rare "
        f"variants with {option('min_mac', 20)}, and repeat the selection on the same footing."
    )
