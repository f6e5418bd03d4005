"""The one rule from p-values and checks to a verdict, with advice where they do not settle it."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from dspur.errors import option
from dspur.nulls import Null, Permutation
from dspur.study.outcomes import LeastSquares
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.advice import try_one
from dspur.verdicts.checks import Check, diffuse, noise_size
from dspur.verdicts.null import NullDistribution

BEATS = "beats chance"
CHANCE = "chance"
INCONCLUSIVE = "inconclusive"
_CLEARLY = 5  # times as large: two p-values on opposite sides of alpha that are not just unlucky
_FEW_UNITS = 12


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
    remarks = _noted(checks, noise_size.NAME, diffuse.NAME)
    return Verdict(
        verdict=INCONCLUSIVE if doubts else answer.verdict,
        reasons=doubts or [answer.reason, *remarks],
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
        if shortage := _shortage(study, null, evidence):
            return [shortage]
    lowest = min(pvalues, key=pvalues.__getitem__)
    disagree = pvalues[lowest] <= alpha and evidence.pvalue >= _CLEARLY * pvalues[lowest]
    if disagree and not _noted(checks, noise_size.NAME):
        return [f"The two nulls disagree. {_disagreement(study, trait, lowest)}", *failed]
    return []


def _noted(checks: Sequence[Check], *names: str) -> list[str]:
    return [check.finding for check in checks if check.name in names and not check.passed]


def _shortage(study: Study, null: Null, evidence: Evidence) -> str:
    """Why this null could not have reached alpha, if it could not."""
    alpha, count = study.alpha, len(evidence.null.samples[null.name])
    if _too_coarse(null, evidence, alpha):
        return (
            f"The {null.name} null has too few distinct replicates to reach alpha = {alpha:g}: "
            f"even the best possible fit would be matched too often. {_finer(study, null)}"
        )
    if (count + 1) * alpha < 1 - 1e-9:
        return (
            f"{count} replicates are too few to reach alpha = {alpha:g}. "
            f"Ask for {math.ceil(10 / alpha):,} or more."
        )
    return ""


def _too_coarse(null: Null, evidence: Evidence, alpha: float) -> bool:
    best = evidence.null.samples[null.name][:, 0]
    often = max(alpha, 1.5 / (len(best) + 1))
    if null.name in evidence.unbeaten and evidence.pvalues[null.name] > often:
        return True
    if null.log_arrangements() < -math.log(alpha):
        return True
    # Mirror images and like clusters tie too. With so few units, replicates include the best fit.
    tied = np.mean(best >= best.max() * (1 - 1e-5))
    return null.exchange.n_units <= _FEW_UNITS and bool(tied > often)


def _finer(study: Study, null: Null) -> str:
    exchange = null.exchange
    if exchange.clusters is None:
        if exchange.n_units <= _FEW_UNITS:
            return "It takes more samples: four against four, or six pairs, at 0.05."
        if len(exchange.strata) > 2:
            return "Use more samples or larger strata, or leave out very rare features."
        return "Use more samples, or leave out very rare features."
    if isinstance(null, Permutation) and len(exchange.kinds) > 2:
        wild = try_one(study, {"method": "wild"}, "Use the wild null.")
        return (
            f"A cluster changes places only with one of its own size. {wild} That takes any sizes "
            "but is approximate. Or make one row of each cluster."
        )
    return "It takes more clusters."


def _disagreement(study: Study, trait: Trait, lowest: str) -> str:
    if lowest == Permutation.name:
        few = "the carriers of a rare variant" if study.design.genotypes else "outliers"
        return (
            "The permutation null finds a signal and the wild null does not. Either the noise "
            "varies in size from sample to sample, which fools permutations, or the fit rests on "
            f"a few samples, such as {few}. Plot the response against the features; if its spread "
            f"is even, use {option('method', 'permutation')}."
        )
    remedies: dict[str, object] = {}
    if isinstance(trait.outcome, LeastSquares):
        remedies["rank_normal"] = True
    if study.design.genotypes and not study.recorded.get("min_mac"):
        remedies["min_mac"] = 20
    advice = try_one(study, remedies, "Leave out the features that only a few samples have.")
    return (
        "The wild null finds a signal and the permutation null does not. Outliers or rare values "
        f"probably dominate the permutations. {advice} Repeat any selection on the same footing."
    )
