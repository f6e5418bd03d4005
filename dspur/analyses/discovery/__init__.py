"""The main test: does a selection of features fit better than a search through noise would?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, Unpack

import numpy as np

from dspur.analyses.discovery.classes import Judged
from dspur.analyses.discovery.prespecified import judge_prespecified
from dspur.analyses.discovery.random_lists import random_pvalue
from dspur.analyses.discovery.result import Discovery
from dspur.analyses.discovery.search import judge_searched
from dspur.analyses.discovery.selector import Selector, judge_refitted
from dspur.analyses.refitting import REFIT_RESAMPLES
from dspur.data import selections
from dspur.data.fitted import require_selection
from dspur.errors import InputError, option
from dspur.kernels.panels import USED
from dspur.options.keywords import with_options
from dspur.options.option import one_of
from dspur.options.sets import DiscoveryOptions
from dspur.selection.support import penalised_support
from dspur.study.models import Model, selected_model
from dspur.study.outcomes import FAMILIES
from dspur.study.run import Run
from dspur.study.searches import Searcher
from dspur.study.study import RESAMPLES, prepare
from dspur.study.trait import Trait
from dspur.verdicts.jobs import Job
from dspur.verdicts.several import Results


@with_options
def discovery_test(
    X: object,
    y: object,
    selected: object = None,
    *,
    max_size: int | None = None,
    select: Literal["lasso", "scad"] | None = None,
    selector: object = None,
    prespecified: bool = False,
    **options: Unpack[DiscoveryOptions],
) -> Discovery | Results[Discovery]:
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
    select
        "lasso" or "scad": make the selection with that penalty, at the noise level.
    selector
        A scikit-learn estimator or pipeline, to be fitted to the response and refitted to every
        replicate, so that the null is that very procedure's.
    prespecified
        The selection was fixed before these data were seen: give the test of that one model.
    """
    _require_one_way(selected, select, selector, prespecified)
    n_resamples = RESAMPLES if selector is None else REFIT_RESAMPLES
    study = prepare(X, y, options, n_resamples=n_resamples, families=FAMILIES)
    searcher = Searcher.of(study, study.size("max_size", max_size, usual=10))
    procedure = None if selector is None else Selector.of(selector, searcher.size)
    if procedure:
        study = procedure.suited(study)
    chosen = None if selected is None else np.sort(selections.positions(selected, study.design))
    fitted = hasattr(selected, "fit")

    def model_of(run: Run, trait: Trait) -> Model | None:
        positions = penalised_support(run, trait, select) if select else chosen
        return None if positions is None else selected_model(run, trait, positions)

    def judge(run: Run) -> Iterator[Judged]:
        if procedure:
            return judge_refitted(run, procedure)
        if prespecified and chosen is not None:
            return judge_prespecified(run, chosen)
        if fitted and chosen is not None:
            require_selection(selected, len(chosen), run.alone(run.traits[0]).status_counts[USED])
        return judge_searched(run, searcher, partial(model_of, run))

    def compute(run: Run) -> Iterator[Discovery]:
        for judged in judge(run):
            if selected is None and selector is None:
                yield judged.result
            else:
                yield _against_random_lists(run, judged, None if prespecified else searcher.size)

    own = searcher.settings | {
        "select": select,
        "selector": procedure and procedure.description,
        "prespecified": prespecified or None,
        "fitted": fitted or None,
    }
    return Job(study, Discovery, own, [chosen]).answer(compute)


def _against_random_lists(run: Run, judged: Judged, size: int | None) -> Discovery:
    """The best of several classes pays for the choice among them."""
    pvalue = random_pvalue(run, judged.contrast, judged.model, size)
    choices = max(len(judged.result.classes), 1)
    return replace(judged.result, random_pvalue=pvalue and min(choices * pvalue, 1.0))


def _require_one_way(
    selected: object, select: str | None, selector: object, prespecified: bool
) -> None:
    ways = {"selected": selected, "select": select, "selector": selector}
    given = [option(name) for name, way in ways.items() if way is not None]
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(given)}.")
    if prespecified and selected is None:
        raise InputError(
            f"{option('prespecified')} needs the features that were fixed in advance: "
            f"{option('selected')}."
        )
    if select is not None:
        one_of("select", select, ("lasso", "scad"))
