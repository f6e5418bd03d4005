"""The default null of a discovery: dspur's own subset search, run on every replicate."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.analyses.discovery.classes import Judged, strongest
from dspur.analyses.discovery.prefixes import judge_prefixes
from dspur.analyses.discovery.result import Discovery
from dspur.analyses.discovery.sizes import best_size, size_tests
from dspur.engine.subsets import Fitter
from dspur.engine.waves import Request
from dspur.kernels.blocks import Array
from dspur.options.option import MOST_SIZE
from dspur.study.models import Model, correlations
from dspur.study.run import Run
from dspur.study.searches import Searcher
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.replicates import searched_null

_WHOLE_RESAMPLES = 99


def judge_searched(
    run: Run, searcher: Searcher, model_of: Callable[[Trait], Model | None]
) -> Iterator[Judged]:
    """Each contrast's model or, where it has none, the one that the search finds."""
    models = {each: model_of(each) for trait in run.traits for each in trait.contrasts}
    fitter = searcher.fitter(run.shards, "Searching noise")
    requests = [[Request(each.observed), *run.requests(run.study.nulls(each))] for each in models]
    found = dict(zip(models, run.fit(fitter, requests), strict=True))
    checker = Checker(run)
    for trait in run.traits:
        null = searched_null(run, trait, *(found[each][1:] for each in trait.contrasts))
        observed = {each: found[each][0] for each in trait.contrasts}
        searched = np.max([correlations(fits.squares[0]) for fits in observed.values()], axis=0)
        judged = []
        for contrast, fits in observed.items():
            picks = fits.picks[0, :, 0]
            refuse_copy(run, trait, picks[picks >= 0])
            model = models[contrast]
            if model is None:
                size = best_size(size_tests(null, searched), correlations(fits.squares[0]))
                supports = fitter.subsets(contrast.observed, fits)[0]
                model = _own_selection(run, contrast, supports, size)
            judged.append(judge_prefixes(run, contrast, model, null, searched, checker, null))
        lead = strongest(trait, judged)
        yield replace(lead, result=_with_whole(run, trait, lead.model, lead.result))


def _own_selection(run: Run, trait: Trait, supports: Array, standing_out: int) -> Model:
    """The subset of the size that stands out most, filled up from the largest subset."""
    best = supports[standing_out - 1]
    positions = pd.unique(np.append(best, supports[-1]))
    positions = positions[positions >= 0]
    model = Model.of(trait, positions, run.columns(trait, positions), int((best >= 0).sum()))
    size = len(supports)
    return replace(
        model,
        positions=model.positions[:size],
        columns=model.columns[:size],
        squares=model.squares[:size],
    )


def _with_whole(run: Run, trait: Trait, model: Model, result: Discovery) -> Discovery:
    """Hold the whole selection against chance at its own size, if that can be searched."""
    if not 0 < model.rank <= MOST_SIZE or len(model.positions) >= trait.layout.freedom:
        return result
    null = result.null
    if model.rank > null.max_size:
        requests = [
            run.requests(run.study.nulls(contrast, largest_family=32), _WHOLE_RESAMPLES)
            for contrast in trait.contrasts
        ]
        fitter = Fitter(run.shards, model.rank, f"Searching noise at size {model.rank}")
        null = searched_null(run, trait, *run.fit(fitter, requests))
    return replace(
        result,
        whole_pvalue=float(null.pvalue(model.correlation, model.rank)),
        whole_threshold=null.quantile(1 - run.study.alpha, model.rank),
    )
