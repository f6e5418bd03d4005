"""From the engine's scans and fits of a trait's replicates to its null distribution."""

from collections.abc import Sequence

import numpy as np

from dspur.engine.fitting import Fits
from dspur.errors import option
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top
from dspur.study.models import correlations
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.records import record_of

_LENGTHS_KEY = 9  # beside the nulls' own seed keys


def null_of(run: Run, trait: Trait, best: Sequence[Array], fates: Array) -> NullDistribution:
    """From replicates × sizes for each of the study's nulls, starting with the observed one's."""
    samples = {method: null[1:] for method, null in zip(run.study.methods, best, strict=True)}
    null = NullDistribution(samples=samples, **record_of(run, trait, fates))
    null.certified = null.max_size == 1
    return null


def scanned_null(run: Run, trait: Trait, tops: Sequence[Top]) -> NullDistribution:
    return null_of(run, trait, [top.correlations for top in tops], tops[0].fates)


def searched_null(run: Run, trait: Trait, fits: Sequence[Fits]) -> NullDistribution:
    null = null_of(run, trait, [correlations(each.squares) for each in fits], fits[0].fates)
    null.certified |= all(each.certified for each in fits)
    if null.options.get("search") == "exact" and not null.certified:
        null.notes.append(
            "The exact search ran out of time, so some fits are only the best found. "
            f"Raise {option('time_limit')}."
        )
    return null


def single_feature_null(run: Run, trait: Trait, label: str) -> NullDistribution:
    """The null at size 1, from a pass of its own."""
    (tops,) = run.scan([run.requests(run.study.nulls(trait))], label)
    return scanned_null(run, trait, tops)


def multiplier_lengths(trait: Trait, seed: int, count: int) -> Array:
    """The lengths of Gaussian replicates, which are independent of their directions."""
    return np.sqrt(
        np.random.default_rng([seed, _LENGTHS_KEY]).chisquare(trait.layout.freedom, count)
    )
