"""From the engine's scans and fits of a trait's replicates to its null distribution."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dspur.engine.subsets import Fits
from dspur.errors import option
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top, merge, positions
from dspur.study.models import correlations
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.records import record_of

_LENGTHS_KEY = 9  # beside the nulls' own seed keys


def null_of(
    run: Run, trait: Trait, best: Sequence[Array], status_counts: Array
) -> NullDistribution:
    """From replicates × sizes for each of the study's nulls, starting with the observed one's."""
    samples = {method: null[1:] for method, null in zip(run.study.methods, best, strict=True)}
    null = NullDistribution(samples=samples, **record_of(run, trait, status_counts))
    null.options["family"] = trait.outcome.family
    null.certified = null.max_size == 1
    return null


def over_classes(best: Iterable[Sequence[Array]]) -> list[Array]:
    """The joint null of a trait's contrasts, from each one's replicates × sizes for each null.

    They share their replicates, so each replicate takes its best over the contrasts.
    """
    return [np.max(null, axis=0) for null in zip(*best, strict=True)]


def profile_over_classes(profiles: Sequence[Top]) -> Top:
    """One profile of every contrast's tests, with each column once among the best."""
    if len(profiles) == 1:
        return profiles[0]
    keys = np.sort(np.hstack([profile.keys[0] for profile in profiles]))[::-1]
    _, first = np.unique(positions(keys), return_index=True)
    best = keys[np.sort(first)][: profiles[0].keys.shape[1]]
    return replace(merge(profiles), keys=best[None], status_counts=profiles[0].status_counts)


def scanned_null(run: Run, trait: Trait, *tops: Sequence[Top]) -> NullDistribution:
    """From the scans of each null, for each of the trait's contrasts."""
    best = over_classes([top.correlations for top in own] for own in tops)
    return null_of(run, trait, best, tops[0][0].status_counts)


def searched_null(run: Run, trait: Trait, *fits: Sequence[Fits]) -> NullDistribution:
    """From the fits of each null, for each of the trait's contrasts."""
    best = over_classes([correlations(each.squares) for each in own] for own in fits)
    null = null_of(run, trait, best, fits[0][0].status_counts)
    null.certified |= all(each.certified for own in fits for each in own)
    if null.options.get("search") == "exact" and not null.certified:
        null.notes.append(
            "The exact search ran out of time, so some fits are only the best found. "
            f"Raise {option('time_limit')}."
        )
    return null


def single_feature_null(run: Run, trait: Trait, label: str) -> NullDistribution:
    """The null at size 1, from a pass of its own."""
    requests = [run.requests(run.study.nulls(contrast)) for contrast in trait.contrasts]
    return scanned_null(run, trait, *run.scan(requests, label))


def multiplier_lengths(trait: Trait, seed: int, count: int) -> Array:
    """The lengths of Gaussian replicates, which are independent of their directions."""
    return np.sqrt(
        np.random.default_rng([seed, _LENGTHS_KEY]).chisquare(trait.layout.freedom, count)
    )
