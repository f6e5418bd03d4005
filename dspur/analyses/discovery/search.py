"""The default null of a discovery: dspur's own subset search, run on every replicate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.analyses.discovery.prefixes import judge_prefixes
from dspur.analyses.discovery.result import Discovery
from dspur.analyses.discovery.sizes import best_size, size_tests
from dspur.engine.fitting import Fitter
from dspur.engine.waves import Request
from dspur.kernels.blocks import Array
from dspur.options.option import MOST_SIZE
from dspur.study.models import Model, correlations
from dspur.study.run import Run
from dspur.study.searches import Searcher
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import searched_null

_WHOLE_RESAMPLES = 99


def judge_searched(
    run: Run, searcher: Searcher, models: Sequence[Model | None]
) -> Iterator[Discovery]:
    """Each trait's model or, where it has none, the one that the search finds."""
    fitter = searcher.fitter(run.shards, "Searching noise")
    requests = [
        [Request(trait.observed), *run.requests(run.study.nulls(trait))] for trait in run.traits
    ]
    found = run.fit(fitter, requests)
    checker = Checker(run)
    for trait, model, (observed, *fits) in zip(run.traits, models, found, strict=True):
        null = searched_null(run, trait, fits)
        searched = correlations(observed.squares[0])
        picks = observed.picks[0, :, 0]
        leading = picks[picks >= 0]
        refuse_copy(run, trait, leading)
        if model is None:
            supports = fitter.subsets(trait.observed, observed)[0]
            model = _own_selection(run, trait, supports, null, searched)
        result = judge_prefixes(run, trait, model, null, searched, checker, leading, null)
        yield _with_whole(run, trait, model, result)


def _own_selection(
    run: Run, trait: Trait, supports: Array, null: NullDistribution, searched: Array
) -> Model:
    """The subset of the size that stands out most, filled up from the largest subset."""
    best = supports[best_size(size_tests(null, searched), searched) - 1]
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
        requests = run.requests(run.study.nulls(trait, largest_family=32), _WHOLE_RESAMPLES)
        fitter = Fitter(run.shards, model.rank, f"Searching noise at size {model.rank}")
        null = searched_null(run, trait, fitter.fit(requests))
    return replace(
        result,
        whole_pvalue=float(null.pvalue(model.correlation, model.rank)),
        whole_threshold=null.quantile(1 - run.study.alpha, model.rank),
    )
