"""What chance alone achieves on a design."""

from collections.abc import Iterator
from typing import Unpack

import numpy as np

from dspur.errors import InputError, option
from dspur.nulls import Multiplier
from dspur.options.keywords import with_options
from dspur.options.sets import NullOptions
from dspur.study.outcomes import FAMILIES
from dspur.study.run import Run
from dspur.study.searches import Searcher
from dspur.study.study import prepare
from dspur.verdicts.jobs import Job
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import multiplier_lengths, searched_null
from dspur.verdicts.several import Results


@with_options
def null_distribution(
    X: object,
    y: object = None,
    *,
    max_size: int = 1,
    studentised: bool = True,
    **options: Unpack[NullOptions],
) -> NullDistribution | Results[NullDistribution]:
    """The distribution of the best correlation with noise, for subsets of 1 to `max_size` columns.

    Parameters
    ----------
    X
        The design, samples × features: anything that `dspur.open` takes.
    y
        A response to permute and flip. Without one, the noise is Gaussian (the multiplier null).
    max_size
        The largest subset.
    studentised
        False gives the raw multiplier bootstrap of Fan, Shao and Zhou (2018), which is wider.
    """
    study = prepare(X, y, options, families=FAMILIES, needs_response=False)
    searcher = Searcher.of(study, study.size("max_size", max_size))
    if not studentised and study.null_types != (Multiplier,):
        raise InputError(
            f"With {option('studentised', False)}, {option('method')} must be 'multiplier'."
        )

    def compute(run: Run) -> Iterator[NullDistribution]:
        fitter = searcher.fitter(run.shards, "Searching noise")
        contrasts = [contrast for trait in run.traits for contrast in trait.contrasts]
        fits = iter(run.fit(fitter, [run.requests(study.nulls(each)) for each in contrasts]))
        for trait in run.traits:
            null = searched_null(run, trait, *(next(fits) for _ in trait.contrasts))
            if not studentised:
                samples = null.samples[Multiplier.name]
                lengths = multiplier_lengths(trait, study.seed, len(samples))
                samples *= lengths[:, None] / np.sqrt(trait.layout.n)
            yield null

    own = searcher.settings | {"studentised": studentised}
    return Job(study, NullDistribution, own).answer(compute)
