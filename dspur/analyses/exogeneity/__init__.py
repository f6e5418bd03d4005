"""The test that the regression error is uncorrelated with every column."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np

from dspur.analyses.exogeneity.absorption import strong_model
from dspur.analyses.exogeneity.residuals import NOT_REJECTED, REJECTED, Judge
from dspur.analyses.exogeneity.result import Exogeneity
from dspur.data import selections
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import COLLINEAR
from dspur.options.keywords import with_options
from dspur.options.sets import LinearTestOptions
from dspur.report.text import names
from dspur.selection.support import penalised_support
from dspur.study.models import Model, selected_model
from dspur.study.run import Run
from dspur.study.study import prepare
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.jobs import Job
from dspur.verdicts.several import Results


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
        squares, and pruned if weak ones leave no room to reject. None takes dspur's own fit:
        one-step SCAD at the noise level, less weak features.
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
        judge = Judge(run, Checker(run), fitted, rescale)
        return (_test(judge, trait, chosen) for trait in run.traits)

    own = {"rescale": rescale, "residuals": fitted}
    return Job(study, Exogeneity, own, [chosen]).answer(compute)


def _test(judge: Judge, trait: Trait, chosen: Array | None) -> Exogeneity:
    run = judge.run
    model = _fit(run, trait, chosen)
    result = judge.test(trait, model)
    if chosen is None or judge.fitted or result.verdict != NOT_REJECTED:
        return result
    # A fit that takes in weak features may have taken in the endogenous ones.
    strong = strong_model(run, trait, model.positions)
    if strong.rank == model.rank:
        return result
    pruned = judge.test(trait, strong)
    in_doubt = any(check.outcome == "failed" for check in pruned.checks)
    if pruned.verdict != REJECTED and not (in_doubt and pruned.pvalue <= run.study.alpha):
        return result
    dropped = run.names(model.positions[~np.isin(model.positions, strong.positions)])
    why = (
        "Your fit leaves no room to reject, because its weak features can absorb endogeneity. "
        f"This verdict is on its pruned form, without {names(dropped)}."
    )
    return replace(pruned, reasons=[why, *pruned.reasons], dropped=dropped)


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
