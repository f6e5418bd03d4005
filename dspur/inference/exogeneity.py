"""The test that the regression error is uncorrelated with every column."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.engine.fitting import Fitter, Request
from dspur.engine.passes import Scan, scan_pass
from dspur.errors import InputError
from dspur.inference import marginals, verdicts
from dspur.inference.checks import Checker, refuse_copy
from dspur.inference.models import Model, selected_model
from dspur.inference.null import NullDistribution, collect, correlations
from dspur.inference.runs import Run, carry_out
from dspur.inference.sizes import PERFECT
from dspur.inference.verdicts import INCONCLUSIVE, Test
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given, Projected, Resamples
from dspur.kernels.layout import digest
from dspur.kernels.scan import positions as peak_positions
from dspur.kernels.scan import scores
from dspur.study.cases import RESAMPLES, Case, Study
from dspur.study.options import Options, with_options

REJECTED, NOT_REJECTED = "rejected", "not rejected"
_KEEP = 1.4  # times the chance threshold: the |t| that a feature needs to stay in the fit
_LISTED = 20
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
        squares. None takes dspur's own fit: one-step SCAD at the noise level, less its weak features.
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
    study, alpha = run.study, run.study.options.alpha
    model = (
        _strong(run, case, _scad(run, case))
        if chosen is None
        else selected_model(run, case, chosen)
    )
    study.require_freedom(case, model.rank)
    for position in model.positions[: min(model.rank, 1)]:
        refuse_copy(run, case, position, run.columns(case, np.array([position]))[0])
    if model.rank and model.squares[-1] < PERFECT**2:
        raise InputError(
            "The selected features fit the response perfectly, so there is no error to test."
        )
    errors = case.given(model.columns) if model.rank else case
    seen = errors if rescale else replace(errors, layout=case.layout)
    requests = run.requests(study.nulls(errors))
    if not rescale:
        requests = [
            Request(Projected(r.replicates, case.layout), r.families * r.replicates.shifts)
            for r in requests
        ]  # type: ignore[arg-type]
    first, *fits = Fitter(run.shards, 1, "Scanning residuals").fit(
        [Request(seen.observed, profile=_LISTED), *requests]
    )
    assert first.top is not None
    record = first.fates.copy()
    record[:2] += model.rank * rescale * np.array([1, -1])  # the selected are not constant
    if not first.fates[0] - model.rank * (not rescale):
        raise InputError(
            "The selected features explain every other column, so none is left to test."
        )
    null = collect(run, seen, [replace(each, fates=record) for each in fits])
    measured = marginals.ranked(
        marginals.exact(run.shards, seen, first.top.columns[first.top.columns >= 0])
    )
    labels = study.design.labels
    leaders = marginals.annotated(measured, labels.take(measured.index.to_numpy()), null, False)
    leaders = leaders.drop(columns=["missing", "n", "beta", "se", "pvalue"]).reset_index(drop=True)
    best, suspects = abs(leaders["correlation"][0]), leaders["column"].to_numpy()
    pvalues, values = null.pvalues(best), run.columns(case, suspects[:5])

    checker = Checker(run, [case, errors])
    checks = checker.check(errors, values[:1], screening=None if fitted else case)
    reasons = verdicts.doubts(
        study, errors, null, pvalues, verdicts.tied_at_top(null, best), checks
    )
    rejected = max(pvalues.values()) <= alpha
    culprits = leaders["feature"][leaders["significant"]].tolist()
    if rejected and not reasons and (few := _enough_to_end(run, errors, suspects[0])):
        culprits = labels.names(np.array(few))
        reasons = [
            f"The rejection ends once {' and '.join(map(str, culprits))} joins the model. That may be "
            "endogeneity, or a true effect too weak to have been selected; the data cannot tell which."
        ]
    if not rejected and not reasons and chosen is not None:
        reasons = (
            _no_room(run, case, model, seen, null, values)
            if fitted
            else _absorbed(run, case, model)
        )
    verdict = INCONCLUSIVE if reasons else REJECTED if rejected else NOT_REJECTED
    plain = (
        "The residuals correlate with other features by more than chance, and no one or two of them "
        "account for it. Methods that assume exogeneity, such as the LASSO, may select wrongly here."
        if rejected
        else "No feature correlates with the residuals by more than chance. That is not proof of exogeneity."
    )
    root, keys = math.sqrt(case.layout.n), first.top.peaks[first.top.peaks > 0]
    return Exogeneity(
        verdict=verdict,
        reasons=[*(reasons or [plain]), _BLIND],
        **verdicts.evidence(null, pvalues),
        pvalue_estimate=null.tail_pvalue(best) if verdicts.out_of_reach(null, pvalues) else None,
        checks=checks,
        statistic=root * best,
        threshold=root * null.quantile(1 - alpha),
        threshold_interval=[root * end for end in null.quantile_interval(1 - alpha)],
        gumbel_pvalue=_gumbel(case.layout.n * best**2, int(record[0]) - model.rank),
        selected=labels.names(model.positions),
        culprits=culprits,
        leaders=leaders,
        peaks=pd.DataFrame(
            {"column": peak_positions(keys).astype(np.int64), "correlation": scores(keys)}
        ),
        **null.record(),
    )


def _gumbel(square: float, p: int) -> float:
    from dspur.inference.laws import limit_law

    return max(float(limit_law(max(p, 2), asymptotic=True).sf(square)), 1e-300)


def _scad(run: Run, case: Case) -> Array:
    from dspur.selection.estimators import SCAD
    from dspur.selection.problem import Problem

    problem = Problem(run.shards, case)
    return problem.support(SCAD().solve(problem, [problem.noise_alpha()])[0])


def _strong(run: Run, case: Case, positions: Array) -> Model:
    """Drop the weakest feature until every refitted |t| is well past what chance gives."""
    values = run.columns(case, positions)
    model = Model.of(case, positions, values)
    if not model.rank:
        return Model.of(case, positions[:0], values[:0])
    gaussian = Resamples(
        replace(case.layout, clusters=None), case.response, "multiplier", run.study.seed
    )
    (fits,) = Fitter(run.shards, 1, "Finding the noise level").fit(
        run.requests([gaussian], RESAMPLES)
    )
    r = float(np.quantile(correlations(fits.squares), 0.95))
    bar = _KEEP * r * math.sqrt((case.layout.freedom - 1) / max(1 - r * r, 1e-12))
    count = min(model.rank, case.layout.freedom - 2)
    kept, columns = model.positions[:count], model.columns[:count]
    while len(kept):
        inverse = np.linalg.inv(columns @ columns.T)
        slopes = inverse @ (columns @ case.response)
        variance = np.sum((case.response - slopes @ columns) ** 2) / (
            case.layout.freedom - len(kept)
        )
        ratios = np.abs(slopes) / np.sqrt(np.diag(inverse) * max(variance, 1e-30))
        if ratios.min() > bar:
            break
        kept, columns = (
            np.delete(kept, ratios.argmin()),
            np.delete(columns, ratios.argmin(), axis=0),
        )
    return Model.of(case, kept, values[pd.Index(positions).get_indexer(kept)])


def _look(run: Run, case: Case) -> tuple[bool, bool, int]:
    """Whether the largest correlation is beyond chance, whether the largest few together are, and its column."""
    keep, alpha = max(2, min(_LISTED, run.shards.p // 10)), run.study.options.alpha
    resamples = min(run.study.resamples, max(RESAMPLES, math.ceil(20 / alpha)))
    nulls: list[Any] = [Given(case.layout, case.response[None]), *run.study.nulls(case)]
    scans = [
        Scan.of(null, range(null.families(resamples) if i else 1), keep)
        for i, null in enumerate(nulls)
    ]
    name = "wave-" + digest(nulls[0].key, run.shards.key, resamples)
    observed, *tops = scan_pass(run.shards, scans, name, "Adding back culprits")

    def beyond(measure: Any) -> bool:
        mine = measure(observed.correlations**2, axis=1)[0] * (1 - 1e-5)
        return all(
            (1 + np.sum(measure(top.correlations[1:] ** 2, axis=1) >= mine)) / len(top.keys)
            <= alpha
            for top in tops
        )

    return beyond(np.max), beyond(np.sum), int(observed.columns[0, observed.keys[0].argmax()])


def _enough_to_end(run: Run, errors: Case, leader: int) -> list[int]:
    """The one or two columns whose return to the model leaves no sign of endogeneity, if any do."""
    added: list[int] = []
    for _ in range(2):
        added.append(int(leader))
        errors = errors.given(run.columns(errors, np.array(added[-1:])))
        if errors.layout.freedom < 2 or not errors.length:
            return added
        alone, together, leader = _look(run, errors)
        if not alone and not together:
            return added
    return []


def _absorbed(run: Run, case: Case, model: Model) -> list[str]:
    """A fit that takes in weak features may have taken in the endogenous ones."""
    strong = _strong(run, case, model.positions)
    if strong.rank == model.rank:
        return []
    errors = case.given(strong.columns) if strong.rank else case
    alone, _, leader = _look(run, errors)
    if not alone or _enough_to_end(run, errors, leader):
        return []
    return [
        f"Your fit leaves no room to reject: {model.rank - strong.rank} of its features are weak, and "
        "without them exogeneity is rejected. They may be endogenous columns that the fit absorbed. "
        "Leave out the selection to use dspur's own fit."
    ]


def _no_room(
    run: Run, case: Case, model: Model, seen: Case, null: NullDistribution, values: Array
) -> list[str]:
    """A penalised fit caps every correlation with its residuals, and its own features sit at the cap."""
    unit, lengths = seen.layout.standardise(values)
    distinct = ~np.tril(np.abs(unit @ unit.T) > 0.99, -1).any(axis=1)
    sizes = np.abs(unit @ seen.response)[distinct]
    capped = any(np.sum(v > 0.998 * v.max()) >= 3 for v in (sizes, sizes * lengths[distinct]))
    if not capped and sizes.max() >= min(samples.min() for samples in null.samples.values()):
        return []
    return [
        "These residuals leave no room to reject: the fit that made them has capped their correlations, "
        "as a LASSO does. Pass the response in their place, to use dspur's own fit."
    ]
