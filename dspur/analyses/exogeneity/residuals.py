"""Hold the residuals of one model against every column."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dspur.analyses.exogeneity.absorption import enough_to_end, no_room
from dspur.analyses.exogeneity.result import Exogeneity
from dspur.engine.waves import Request
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array
from dspur.kernels.panels import CONSTANT, USED
from dspur.kernels.scan import Top
from dspur.nulls.base import OneByOne
from dspur.study import marginals
from dspur.study.models import Model
from dspur.study.outcomes import LeastSquares
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.theory.laws import limit_law
from dspur.verdicts.checks import Check, Checker, diffuse, screening
from dspur.verdicts.checks.base import Finding
from dspur.verdicts.features import feature_table, peak_table
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import null_of
from dspur.verdicts.rule import Answer, Evidence, decide

REJECTED = "rejected"
NOT_REJECTED = "not rejected"
_LISTED = 20
_NO_SIGN = (
    "No feature correlates with the residuals by more than chance. That is not proof of exogeneity."
)
_BLIND = (
    "The selected features themselves are untested: least squares makes the residuals "
    "uncorrelated with them, whether or not they are endogenous."
)


@dataclass(frozen=True)
class Judge:
    """What the tests of a run's traits share."""

    run: Run
    checker: Checker
    fitted: bool  # whether the response is already the residuals of the caller's fit
    rescale: bool

    def test(self, trait: Trait, model: Model) -> Exogeneity:
        run, study, labels = self.run, self.run.study, self.run.study.design.labels
        errors = trait.given(model.columns)
        seen = errors if self.rescale else replace(trait, outcome=LeastSquares(errors.response))
        top, null = _scan(run, errors, seen, model.rank)
        measured = marginals.exact(run, seen, top.columns[top.columns >= 0]).ranked()
        suspects = measured.position
        leaders = feature_table(replace(measured, effects={}), labels.take(suspects), null, False)
        best = abs(float(measured.correlation[0]))
        evidence = Evidence.of(null, best)
        threshold = null.quantile(1 - study.alpha)
        culprits = leaders["feature"][leaders["significant"]].tolist()
        if len(culprits) == _LISTED:
            culprits = run.names(_beyond(run, seen, threshold))

        def objections(rejected: bool) -> list[str]:
            if rejected and (few := enough_to_end(run, errors, suspects[0])):
                culprits[:] = run.names(np.array(few))
                return [_ambiguous(culprits)]
            if self.fitted and not rejected:
                return no_room(seen, null, run.columns(trait, suspects[:5]))
            return []

        verdict = decide(
            study,
            errors,
            evidence,
            self._checks(trait, errors, suspects, evidence, threshold),
            significant=Answer(REJECTED, _rejection(len(culprits))),
            otherwise=Answer(NOT_REJECTED, _NO_SIGN),
            objections=objections,
        )
        verdict["reasons"].append(_BLIND)
        root = math.sqrt(trait.layout.n)
        return Exogeneity(
            statistic=root * best,
            threshold=root * threshold,
            threshold_interval=[root * end for end in null.quantile_interval(1 - study.alpha)],
            gumbel_pvalue=_gumbel((root * best) ** 2, null.n_tested - model.rank),
            selected=run.names(model.positions),
            culprits=culprits,
            leaders=leaders.drop(columns=["missing", "n"]),
            peaks=peak_table(top, labels),
            **verdict,
            **null.record(),
        )

    def _checks(
        self, trait: Trait, errors: Trait, suspects: Array, evidence: Evidence, threshold: float
    ) -> list[Check]:
        """Any screening was on the response, and not on these errors."""
        found = self.checker.check(errors, suspects, evidence.pvalues, threshold=threshold)
        checks = [check for check in found if check.name not in (screening.NAME, diffuse.NAME)]
        if self.fitted and not self.run.study.options["screened"]:
            return checks
        finding = Finding(self.run, trait, suspects[:0], evidence.pvalues, None, searched=True)
        screened = screening.check(self.checker.observed(trait), finding)
        return [*checks, screened] if screened else checks


def _rejection(n_culprits: int) -> str:
    if n_culprits > 2:
        spread = "no one or two of them account for it"
    else:
        spread = "it does not end with the strongest: together, weaker ones are beyond chance too"
    return (
        f"The residuals correlate with other features by more than chance, and {spread}. "
        "Methods that assume exogeneity, such as the LASSO, may select wrongly here."
    )


def _ambiguous(culprits: list[str | int]) -> str:
    return (
        f"Adding {listed(culprits)} to the model ends the rejection. That may be endogeneity, or "
        "a true effect too weak to have been selected; the data cannot tell which. If you judge it "
        "a cause of the response, add it to the selection and test again. If it could share the "
        "response's shocks, treat it as endogenous and look for an instrument."
    )


def _beyond(run: Run, trait: Trait, threshold: float) -> Array:
    """Every column past the threshold, strongest first."""
    pieces = marginals.everything(run, trait, "Collecting culprits")
    found = [piece.take(np.abs(piece.correlation) > threshold) for piece in pieces]
    return marginals.Marginals.concatenate(found).ranked().position


def _scan(run: Run, errors: Trait, seen: Trait, rank: int) -> tuple[Top, NullDistribution]:
    """The residuals of `errors`, and their replicates, against the columns as `seen` has them."""
    nulls = run.study.nulls(errors)
    requests = run.requests(nulls)
    if seen is not errors:
        count = run.study.n_resamples
        requests = [Request(OneByOne(null, seen.layout), null.count(count)) for null in nulls]
    observed = Request(seen.observed, keep=_LISTED, profile=True)
    ((profile, *tops),) = run.scan([[observed, *requests]], "Scanning residuals")
    status_counts = profile.status_counts.copy()
    if seen is errors:  # the selected features only seem constant
        status_counts[USED] += rank
        status_counts[CONSTANT] -= rank
    if status_counts[USED] <= rank:
        raise InputError("No feature is left to test: all are selected, constant or explained.")
    return profile, null_of(run, seen, [top.correlations for top in tops], status_counts)


def _gumbel(square: float, p: int) -> float:
    return max(float(limit_law(max(p, 2), asymptotic=True).sf(square)), 1e-300)
