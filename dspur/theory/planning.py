"""What chance gives with no data: forward selection among independent Gaussian columns, simulated.

No design is drawn. Taking a column moves every other column's partial correlation with the
residual by one step of a Markov chain, whose law depends only on the degrees of freedom.
"""

from typing import Any, Unpack

import numpy as np
from scipy.special import betainccinv

from dspur.errors import InputError, option
from dspur.kernels.blocks import Array
from dspur.options.keywords import completed, with_options
from dspur.options.option import MOST_SIZE, whole
from dspur.options.sets import PlanningOptions
from dspur.study.study import seed_of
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
    n, p = whole("n", n, 3, 10**12), whole("p", p, 1, 10**12)
    freedom, size = (
        n - 1 - whole("n_covariates", n_covariates, 0, n - 3),
        whole("max_size", max_size, 1, MOST_SIZE),
    )
    if size >= freedom or size > p:
        raise InputError(
            f"{option('max_size', size)} is too large for {n} samples and {p} features."
        )
    generator = np.random.default_rng(seed := seed_of(checked))
    simulate = _every_column if size > 1 and p < 50 * size else _best_columns
    counts = np.diff([*range(0, n_resamples, 4000), n_resamples])
    steps = np.concatenate([simulate(generator, freedom, p, size, count) for count in counts])
    return NullDistribution(
        samples={
            "simulated": np.sqrt(
                -np.expm1(np.cumsum(np.log1p(-np.minimum(steps**2, 1 - 1e-16)), axis=1))
            )
        },
        n_samples=n,
        n_features=p,
        notes=[
            "These figures suppose independent features; correlated ones give lower thresholds."
        ],
        seed=seed,
        options={"alpha": checked["alpha"], "degrees_of_freedom": freedom, "planned": True},
        versions=versions(),
    )


def _coordinate(rng: np.random.Generator, dimensions: int, shape: Any) -> Array:
    """One coordinate of a random direction."""
    z = rng.standard_normal(shape)
    return z / np.sqrt(z * z + rng.chisquare(dimensions - 1, shape))


def _every_column(rng: np.random.Generator, freedom: int, p: int, size: int, count: int) -> Array:
    steps, r = np.empty((count, size)), _coordinate(rng, freedom, (count, p))
    for step in range(size):
        rows, best = np.arange(count), np.abs(r).argmax(axis=1)
        steps[:, step] = np.abs(r[rows, best])
        if step < size - 1:
            r[rows, best] = r[:, -1]
            r, taken = r[:, :-1], steps[:, step, None]
            aside, rest = (
                np.sqrt(1 - r * r) * _coordinate(rng, freedom - step - 1, r.shape),
                np.sqrt(1 - taken**2),
            )
            r = (r * rest - aside * taken) / np.sqrt(1 - (r * taken + aside * rest) ** 2)
    return steps


def _best_columns(rng: np.random.Generator, freedom: int, p: int, size: int, count: int) -> Array:
    """For many columns: draw each step's correlations from the largest down, run the chain of each
    backwards, and take the first that would not have won an earlier step."""
    steps = np.empty((count, size))
    for step in range(size):
        rows, log_below, rank = np.arange(count), np.zeros(count), 0
        while len(rows):
            log_below[rows] -= rng.exponential(size=len(rows)) / max(p - rank, 1)
            r = steps[rows, step] = np.sqrt(
                betainccinv(0.5, (freedom - step - 1) / 2, -np.expm1(log_below[rows]))
            )
            won, rank = np.zeros(len(rows), bool), rank + 1
            for earlier in reversed(range(step)):
                taken, along = steps[rows, earlier], _coordinate(rng, freedom - earlier, len(rows))
                r = along * taken + r * np.sqrt((1 - along**2) * (1 - taken**2))
                won |= np.abs(r) > taken
            rows = rows[won]
    return steps
