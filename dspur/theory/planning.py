"""What chance gives with no data: the null of a study that is yet to be done."""

from typing import Unpack

import numpy as np

from dspur.errors import InputError, option
from dspur.options.keywords import completed, with_options
from dspur.options.option import MOST_SIZE, whole
from dspur.options.sets import PlanningOptions
from dspur.study.study import seed_of
from dspur.theory.chains import best_paths
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.records import versions

RESAMPLES = 3999


@with_options
def planning_null(
    n: int,
    p: int,
    *,
    max_size: int = 1,
    n_covariates: int = 0,
    **options: Unpack[PlanningOptions],
) -> NullDistribution:
    """The null for a study of `n` samples and `p` independent features that is yet to be done.

    It holds for any n, also where `limit_law` is too high because size·log p nears n.

    Parameters
    ----------
    max_size
        The largest subset.
    n_covariates
        How many covariates will be projected out.
    """
    checked = completed(options)
    n_resamples = checked["n_resamples"] or RESAMPLES
    n = whole("n", n, 3, 10**12)
    p = whole("p", p, 1, 10**12)
    freedom = n - 1 - whole("n_covariates", n_covariates, 0, n - 3)
    size = whole("max_size", max_size, 1, MOST_SIZE)
    if size >= freedom or size > p:
        raise InputError(
            f"{option('max_size', size)} is too large for {n} samples and {p} features."
        )
    seed = seed_of(checked)
    followed = 50 * size if size > 1 else 0
    paths = best_paths(
        np.random.default_rng(seed), freedom, p, size, n_resamples, followed=followed
    )
    return NullDistribution(
        samples={"simulated": paths},
        n_samples=n,
        n_features=p,
        notes=[
            "These figures suppose independent features; correlated ones give lower thresholds."
        ],
        seed=seed,
        options={"alpha": checked["alpha"], "degrees_of_freedom": freedom, "planned": True},
        versions=versions(),
    )
