"""The test that the regression error is uncorrelated with every column."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np

from dspur.analyses.exogeneity.absorption import absorbed, enough_to_end, no_room, strong_model
from dspur.analyses.exogeneity.result import Exogeneity
from dspur.data import selections
from dspur.engine.waves import Request
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import COLLINEAR
from dspur.kernels.panels import CONSTANT, USED
from dspur.kernels.scan import Top
from dspur.nulls.base import OneByOne
from dspur.options.keywords import with_options
from dspur.options.sets import LinearTestOptions
from dspur.selection.support import penalised_support
from dspur.study import marginals
from dspur.study.models import Model, selected_model
from dspur.study.outcomes import LeastSquares
from dspur.study.run import Run
from dspur.study.study import prepare
from dspur.study.trait import Trait
from dspur.theory.laws import limit_law
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.features import feature_table, peak_table
from dspur.verdicts.jobs import Job
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import null_of
from dspur.verdicts.rule import Answer, Evidence, decide
from dspur.verdicts.several import Results

_LISTED = 20
_REJECTED = Answer(
    "rejected",
    "The residuals correlate with other features by more than chance, and no one or two of "
    "them account for it. Methods that assume exogeneity, such as the LASSO, may select "
    "wrongly here.",
)
_NOT_REJECTED = Answer(
    "not rejected",
    "No feature correlates with the residuals by more than chance. That is not proof of "
    "exogeneity.",
)
_BLIND = (
    "The selected features themselves are untested: least squares makes the residuals "
    "uncorrelated with them, whether or not they are endogenous."
)


@with_options
def exogeneity_test(
    X: object,
    y: object = None,
    selected: object = None,
    *,
    residuals: object = None,
    rescale: bool = True,
    **options: Unpack[LinearTestOptions],
) -> Exogeneity | Results[Exogeneity]:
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
        raise InputError(f"Give the response {option('y')} or {option('residuals')}, not both.")
    fitted = residuals is not None
    study = prepare(X, residuals if fitted else y, options)
    chosen = None
    if selected is not None or fitted:
        chosen = np.sort(selections.positions([] if selected is None else selected, study.design))

    def compute(run: Run) -> Iterator[Exogeneity]:
        checker = Checker(run)
        return (_test(run, trait, chosen, fitted, rescale, checker) for trait in run.traits)

    own = {"rescale": rescale, "residuals": fitted}
    return Job(study, Exogeneity, own, [chosen]).answer(compute)


def _test(
    run: Run, trait: Trait, chosen: Array | None, fitted: bool, rescale: bool, checker: Checker
) -> Exogeneity:
    study, labels = run.study, run.study.design.labels
    model = _fit(run, trait, chosen)
    errors = trait.given(model.columns)
    seen = errors if rescale else replace(trait, outcome=LeastSquares(errors.response))
    top, null = _scan(run, errors, seen, model.rank)
    measured = marginals.exact(run, seen, top.columns[top.columns >= 0]).ranked()
    leaders = feature_table(
        replace(measured, effects={}), labels.take(measured.position), null, False
    )
    suspects = measured.position
    best = abs(float(measured.correlation[0]))
    evidence = Evidence.of(null, best)
    culprits = leaders["feature"][leaders["significant"]].tolist()

    def objections(rejected: bool) -> list[str]:
        if rejected and (few := enough_to_end(run, errors, suspects[0])):
            culprits[:] = run.names(np.array(few))
            return [
                f"Adding {listed(culprits)} to the model ends the rejection. That may be "
                "endogeneity, or a true effect too weak to have been selected; the data cannot "
                "tell which."
            ]
        if rejected or chosen is None:
            return []
        if fitted:
            return no_room(seen, null, run.columns(trait, suspects[:5]))
        return absorbed(run, trait, model)

    verdict = decide(
        study,
        errors,
        evidence,
        checker.check(errors, suspects, evidence.pvalues, screening=False if fitted else trait),
        significant=_REJECTED,
        otherwise=_NOT_REJECTED,
        objections=objections,
    )
    verdict["reasons"].append(_BLIND)
    root = math.sqrt(trait.layout.n)
    return Exogeneity(
        statistic=root * best,
        threshold=root * null.quantile(1 - study.alpha),
        threshold_interval=[root * end for end in null.quantile_interval(1 - study.alpha)],
        gumbel_pvalue=_gumbel((root * best) ** 2, null.n_tested - model.rank),
        selected=run.names(model.positions),
        culprits=culprits,
        leaders=leaders.drop(columns=["missing", "n"]),
        peaks=peak_table(top, labels),
        **verdict,
        **null.record(),
    )


def _fit(run: Run, trait: Trait, chosen: Array | None) -> Model:
    if chosen is None:
        model = strong_model(run, trait, penalised_support(run, trait, "scad"))
    else:
        model = selected_model(run, trait, chosen)
    trait.require_freedom(model.rank)
    refuse_copy(run, trait, model.leading)
    if model.rank and model.squares[-1] < COLLINEAR:
        raise InputError(
            "The selected features fit the response perfectly: there is no error to test."
        )
    return model


def _scan(run: Run, errors: Trait, seen: Trait, rank: int) -> tuple[Top, NullDistribution]:
    """The residuals of `errors`, and their replicates, against the columns as `seen` has them."""
    nulls = run.study.nulls(errors)
    requests = run.requests(nulls)
    if seen is not errors:
        count = run.study.n_resamples
        requests = [Request(OneByOne(null, seen.layout), null.count(count)) for null in nulls]
    observed = Request(seen.observed, keep=_LISTED, profile=True)
    ((profile, *tops),) = run.scan([[observed, *requests]], "Scanning residuals")
    fates = profile.fates.copy()
    if seen is errors:  # the selected features only seem constant
        fates[USED] += rank
        fates[CONSTANT] -= rank
    if fates[USED] <= rank:
        raise InputError("No feature is left to test: all are selected, constant or explained.")
    return profile, null_of(run, seen, [top.correlations for top in tops], fates)


def _gumbel(square: float, p: int) -> float:
    return max(float(limit_law(max(p, 2), asymptotic=True).sf(square)), 1e-300)
