"""A second wild null, for when a strong signal has inflated the first and would hide the next."""

from dataclasses import replace

import numpy as np

from dspur.analyses.scan.maxima import Maxima, requests_for
from dspur.kernels.blocks import Array
from dspur.nulls import Permutation, Wild
from dspur.study.marginals import Marginals
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts import montecarlo
from dspur.verdicts.null import NullDistribution

_WORTH_A_PASS = 1.02  # the wild threshold over the permutations', beyond Monte Carlo error


def given_the_lead(
    run: Run, trait: Trait, leaders: Marginals, null: NullDistribution, maxima: list[Maxima]
) -> tuple[NullDistribution, list[Maxima]]:
    """Once the lead feature has passed, hold the others to the wild null of the residuals given it.

    That null is used only if its threshold is the lower. Under unequal row scales it is not.
    """
    study = run.study
    if study.null_types != (Permutation, Wild) or len(trait.contrasts) > 1:
        return null, maxima
    first = null.samples[Wild.name][:, 0]
    floor = montecarlo.threshold(null.samples[Permutation.name][:, 0], study.alpha)
    threshold = montecarlo.threshold(first, study.alpha)
    sizes = np.abs(leaders.correlation)
    undecided = ((sizes > floor) & (sizes <= threshold)).any() or floor < threshold < sizes[-1]
    if not undecided and threshold < _WORTH_A_PASS * floor:
        return null, maxima
    given = trait.given(run.columns(trait, leaders.position[:1]))
    if given.layout.freedom < 3 or not given.length:
        return null, maxima
    _, wild = study.nulls(given)
    (tops,) = run.scan([requests_for(wild, study.n_resamples)], "Scanning given the lead")
    second = Maxima.of(tops)
    if montecarlo.threshold(second.best[1:, 0], study.alpha) >= threshold:
        return null, maxima
    (lead,) = run.names(leaders.position[:1])
    lowered = _lowered(first, second.best[1:, 0], sizes[0])
    samples = null.samples | {Wild.name: lowered[:, None]}
    note = f"Below the lead feature, {lead}, the wild null is that of the residuals given it."
    return replace(null, samples=samples, notes=[*null.notes, note]), [maxima[0], second]


def _lowered(first: Array, second: Array, lead: float) -> Array:
    """`first`, each lowered to the value of the same rank in `second`.

    Those that match the lead stay, so no feature gets a smaller p-value than the lead's own.
    """
    same_rank = np.sort(second)[np.argsort(np.argsort(first))]
    return np.where(first >= lead * (1 - montecarlo.TIE), first, np.minimum(first, same_rank))
