"""From covariates and groups to a layout: what is projected out, and what may be permuted."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.study.inputs import Column

_MOST_CELLS = 2**28  # samples × covariates, once categories are dummies


def arrange(
    rows: Array,
    covariates: dict[str, Column],
    strata: Array | None,
    clusters: Array | None,
    seed: int | None,
) -> tuple[Layout, list[str]]:
    """The layout of the design rows `rows`, and notes on it. With no seed they keep their order."""
    n, notes = len(rows), []
    factors: dict[str, Array] = {}
    numeric: list[Array] = []
    for name, column in covariates.items():
        values = column.codes[rows] if isinstance(column, pd.Categorical) else column[rows]
        levels, codes = np.unique(values, return_inverse=True)
        if isinstance(column, pd.Categorical) and len(levels) > 2:
            shown = listed(column.categories[levels], 4)
            if 2 * np.count_nonzero(np.bincount(codes) == 1) > n:
                raise InputError(
                    f"The covariate {name!r} is text with a different value for most samples "
                    f"({shown}), so it would explain nearly everything. If it is an ID, name the "
                    "covariates with --covariate. If it is a quantity or a date, write it as plain "
                    "numbers. If these are groups, pass it as --strata."
                )
            notes.append(f"The covariate {name!r} has {len(levels):,} categories: {shown}.")
        if isinstance(column, pd.Categorical) or len(levels) == 2:
            factors[name] = codes
        else:
            numeric.append(values)

    # The factor with the most levels costs nothing as a set of intercepts; others are dummies.
    group = np.zeros(n, np.int64) if strata is None else _crossed(strata[rows])
    if seed is not None and strata is None and factors:
        group = _crossed(factors.pop(max(factors, key=lambda name: factors[name].max())))
    stratum = group
    for name, codes in factors.items():
        if n * (len(numeric) + codes.max()) > _MOST_CELLS:
            raise InputError(f"The covariate {name!r} has too many levels. Pass it as the strata.")
        numeric += [codes == level for level in range(1, codes.max() + 1)]
        finer = _crossed(stratum, codes)
        if seed is not None and (finer.max() < n // 2 or finer.max() == stratum.max()):
            stratum = finer
        elif seed is not None:
            notes.append(
                f"The covariate {name!r} is projected out, but permutations ignore it: as further "
                "strata it would leave too little to permute."
            )

    order = np.arange(n) if seed is None else np.random.default_rng([seed, 0]).permutation(n)
    cluster = None if clusters is None else pd.factorize(clusters[rows])[0]
    if cluster is not None and _crossed(group, cluster).max() == group.max():
        # Each cluster has its own intercepts, as with fixed effects, and takes them along.
        stratum, size = group, np.bincount(group)[group]
        order = np.lexsort((group, size, order[cluster], _kinds(cluster, size)))
    elif cluster is not None:
        # Members keep their turns, so that a first visit moves to a first visit, and the
        # dependence within a block of time stays as it was.
        turn = pd.Series(cluster).groupby([cluster, stratum]).cumcount()
        order = np.lexsort((order[cluster], turn, _kinds(cluster, stratum), stratum))
    else:
        order = order[np.argsort(stratum[order], kind="stable")]
    layout = Layout(rows[order], _bounds(group[order]), _bounds(stratum[order]), np.empty((n, 0)))
    if cluster is not None:
        layout = replace(layout, clusters=pd.factorize(cluster[order])[0])
    return (layout.given(np.array(numeric, np.float64)[:, order]) if numeric else layout), notes


def _kinds(cluster: Array, labels: Array) -> Array:
    """A number for each sample, the same in clusters whose members have the same labels."""
    members = np.split(labels[np.lexsort((labels, cluster))], np.cumsum(np.bincount(cluster)))
    return pd.factorize(np.array([own.tobytes() for own in members[:-1]], object))[0][cluster]


def _crossed(*factors: Array) -> Array:
    """Number the combinations from 0, nested in the first factor, whatever their names."""
    codes = np.zeros(len(factors[0]), np.int64)
    for factor in factors:
        codes = np.unique(codes * len(factor) + pd.factorize(factor)[0], return_inverse=True)[1]
    return codes


def _bounds(labels: Array) -> Array:
    return np.concatenate([[0], np.flatnonzero(np.diff(labels)) + 1, [len(labels)]])
