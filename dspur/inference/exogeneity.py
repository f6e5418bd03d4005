"""The test that the regression error is uncorrelated with every column."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.engine.fitting import Fitter, Request
from dspur.errors import InputError, listed
from dspur.inference import marginals, verdicts
from dspur.inference.absorption import absorbed, enough_to_end, no_room, strong_model
from dspur.inference.checks import Checker, leader
from dspur.inference.models import Model, penalised, selected_model
from dspur.inference.null import NullDistribution, collect
from dspur.inference.runs import Run, carry_out
from dspur.inference.verdicts import INCONCLUSIVE, Test
from dspur.kernels.blocks import Array
from dspur.kernels.families import Projected
from dspur.kernels.layout import COLLINEAR
from dspur.kernels.panels import CONSTANT, USED
from dspur.kernels.scan import Top
from dspur.study.cases import Case, Study
from dspur.study.options import Options, with_options

REJECTED, NOT_REJECTED = "rejected", "not rejected"
_LISTED = 20
_REASONS = {
    REJECTED: (
        "The residuals correlate with other features by more than chance, and no one or two of "
        "them account for it. Methods that assume exogeneity, such as the LASSO, may select "
        "wrongly here."
    ),
    NOT_REJECTED: (
        "No feature correlates with the residuals by more than chance. That is not proof of "
        "exogeneity."
    ),
}
_BLIND = (
    "The selected features themselves are untested: least squares makes the residuals "
    "uncorrelated with them, whether or not they are endogenous."
)


@dataclass(kw_only=True, repr=False, eq=False)
class Exogeneity(Test, kind="exogeneity"):
    """Whether exogeneity is "rejected", "not rejected", or the test is "inconclusive".

    Attributes
    ----------
    statistic, threshold, threshold_interval
        √n times the largest |correlation| with the residuals, its critical value, and that
        value's 95% Monte Carlo interval.
    gumbel_pvalue
        The analytic p-value of the limit for independent columns, which is only a rough guide.
    selected
        The features that were fitted and projected out.
    culprits, leaders
        The features beyond the threshold, and a table of the most correlated ones.
    peaks
        What the plot needs of all the other features.
    """

    statistic: float
    threshold: float
    threshold_interval: list[float]
    gumbel_pvalue: float
    selected: list[Any]
    culprits: list[Any]
    leaders: pd.DataFrame
    peaks: pd.DataFrame


@with_options
def exogeneity_test(
    X: Any,
    y: Any = None,
    selected: Any = None,
    *,
    residuals: Any = None,
    rescale: bool = True,
    **options: Any,
) -> Any:
    """Test that the error of a sparse linear model of `y` is uncorrelated with every column of `X`.

    Parameters
    ----------
    X
        The design, samples × features: anything that `dspur.open` takes.
    y
        The response, a table of several, a file, or the name of a column of the design.
    selected
        The model's features, in any form that `discovery_test` takes; they are refitted by least
        squares. None takes dspur's own fit: one-step SCAD at the noise level, less weak features.
    residuals
        The residuals of a fit of your own, in place of `y`. Give its features too, if you can.
    rescale
        True uses partial correlations given the selection. False gives the statistic of Fan, Shao
        and Zhou (2018), in which columns keep their scale.
    """
    if y is not None and residuals is not None:
        raise InputError("Give the response y or the residuals, not both.")
    study = Study(X, y if residuals is None else residuals, Options(**options))
    fitted = residuals is not None
    chosen = None
    if selected is not None or fitted:
        chosen = np.sort(selections.positions([] if selected is None else selected, study.design))

    def compute(run: Run) -> list[Exogeneity]:
        return [_test(run, case, chosen, fitted, rescale) for case in run.cases]

    return carry_out(
        study, "exogeneity", {"rescale": rescale, "residuals": fitted}, compute, [chosen]
    )


def _test(run: Run, case: Case, chosen: Array | None, fitted: bool, rescale: bool) -> Exogeneity:
    study, alpha, labels = run.study, run.study.options.alpha, run.study.design.labels
    model = _fit(run, case, chosen)
    errors = case.given(model.columns) if model.rank else case
    seen = errors if rescale else replace(errors, layout=case.layout)
    top, null = _scan(run, errors, seen, model.rank)
    measured = marginals.ranked(marginals.exact(run.shards, seen, top.columns[top.columns >= 0]))
    leaders = marginals.annotated(measured, labels.take(measured.index.to_numpy()), null, False)
    leaders = leaders.drop(columns=["missing", "n", "beta", "se", "pvalue"]).reset_index(drop=True)
    best, suspects = abs(leaders["correlation"][0]), leaders["column"].to_numpy()
    pvalues, values = null.pvalues(best), run.columns(case, suspects[:5])

    checker = Checker(run, [case, errors])
    checks = checker.check(errors, values[:1], screening=None if fitted else case)
    at_top = verdicts.tied_at_top(null, best)
    reasons = verdicts.doubts(study, errors, null, pvalues, at_top, checks)
    rejected = max(pvalues.values()) <= alpha
    culprits = leaders["feature"][leaders["significant"]].tolist()
    if rejected and not reasons and (few := enough_to_end(run, errors, suspects[0])):
        culprits = labels.names(np.array(few))
        reasons = [
            f"Adding {listed(culprits)} to the model ends the rejection. That may be endogeneity, "
            "or a true effect too weak to have been selected; the data cannot tell which."
        ]
    if not rejected and not reasons and chosen is not None:
        reasons = no_room(seen, null, values) if fitted else absorbed(run, case, model)
    verdict = INCONCLUSIVE if reasons else REJECTED if rejected else NOT_REJECTED
    root, tested = math.sqrt(case.layout.n), null.n_features - sum(null.skipped.values())
    return Exogeneity(
        verdict=verdict,
        reasons=[*(reasons or [_REASONS[verdict]]), _BLIND],
        **verdicts.evidence(null, pvalues),
        pvalue_estimate=null.tail_pvalue(best) if verdicts.out_of_reach(null, pvalues) else None,
        checks=checks,
        statistic=root * best,
        threshold=root * null.quantile(1 - alpha),
        threshold_interval=[root * end for end in null.quantile_interval(1 - alpha)],
        gumbel_pvalue=_gumbel((root * best) ** 2, tested - model.rank),
        selected=labels.names(model.positions),
        culprits=culprits,
        leaders=leaders,
        peaks=marginals.peaks(top, labels),
        **null.record(),
    )


def _fit(run: Run, case: Case, chosen: Array | None) -> Model:
    if chosen is None:
        model = strong_model(run, case, penalised(run, case, "scad"))
    else:
        model = selected_model(run, case, chosen)
    run.study.require_freedom(case, model.rank)
    leader(run, case, model.positions[: min(model.rank, 1)])
    if model.rank and model.squares[-1] < COLLINEAR:
        raise InputError(
            "The selected features fit the response perfectly: there is no error to test."
        )
    return model


def _scan(run: Run, errors: Case, seen: Case, rank: int) -> tuple[Top, NullDistribution]:
    """The residuals of `errors`, and their replicates, against the columns as `seen` has them."""
    nulls, rescaled = run.study.nulls(errors), seen is errors
    requests = run.requests(nulls)
    if not rescaled:
        counts = [null.families(run.study.resamples) * null.shifts for null in nulls]
        requests = [
            Request(Projected(null, seen.layout), count)
            for null, count in zip(nulls, counts, strict=True)
        ]
    fitter = Fitter(run.shards, 1, "Scanning residuals")
    first, *fits = fitter.fit([Request(seen.observed, profile=_LISTED), *requests])
    fates = first.fates.copy()
    fates[[USED, CONSTANT]] += (
        rank * rescaled * np.array([1, -1])
    )  # the selected only seem constant
    if fates[USED] <= rank or first.top is None:
        raise InputError("No feature is left to test: all are selected, constant or explained.")
    return first.top, collect(run, seen, [replace(each, fates=fates) for each in fits])


def _gumbel(square: float, p: int) -> float:
    from dspur.inference.laws import limit_law

    return max(float(limit_law(max(p, 2), asymptotic=True).sf(square)), 1e-300)
