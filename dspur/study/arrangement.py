"""An order of the samples, from covariates and groups: what is projected out, and what may move."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.nulls import Exchange
from dspur.study.inputs import Column

_MOST_CELLS = 2**28  # samples × covariates, once categories are dummies


@dataclass(frozen=True)
class Grouping:
    """Numbers for each row of the design."""

    strata: Array | None
    clusters: Array | None
    times: Array


@dataclass(frozen=True)
class Arrangement:
    layout: Layout
    exchange: Exchange
    notes: list[str]


def arrange(
    rows: Array, covariates: dict[str, Column], grouping: Grouping, seed: int | None
) -> Arrangement:
    """Arrange the design rows `rows`. With no seed, they keep their order."""
    n = len(rows)
    factors, columns, notes = _split(rows, covariates)

    # The factor with the most levels costs nothing as a set of intercepts; others are dummies.
    group = np.zeros(n, np.int64)
    if grouping.strata is not None:
        group = _crossed(grouping.strata[rows])
    elif seed is not None and factors:
        group = _crossed(factors.pop(max(factors, key=lambda name: factors[name].max())))
    stratum = group
    for name, codes in factors.items():
        if n * (sum(map(len, columns.values())) + codes.max()) > _MOST_CELLS:
            raise InputError(
                f"The covariate {name!r} has too many levels. Pass it as {option('strata', ...)}."
            )
        columns[name] = codes == np.arange(1, codes.max() + 1)[:, None]
        if seed is None:
            continue
        finer = _crossed(stratum, codes)
        if finer.max() < n // 2 or finer.max() == stratum.max():
            stratum = finer
        else:
            notes.append(
                f"The covariate {name!r} is projected out, but permutations ignore it: as further "
                "strata it would leave too little to permute."
            )

    shuffled = np.arange(n) if seed is None else np.random.default_rng([seed, 0]).permutation(n)
    if grouping.clusters is None:
        order = shuffled[np.argsort(stratum[shuffled], kind="stable")]
        clusters = None
    else:
        cluster = pd.factorize(grouping.clusters[rows])[0]
        order, stratum = _by_cluster(cluster, group, stratum, shuffled)
        clusters = pd.factorize(cluster[order])[0]
    exchange = Exchange(_bounds(stratum[order]), grouping.times[rows[order]], clusters)
    intercepts = Layout(rows[order], _bounds(group[order]), np.empty((n, 0)))
    layout, redundant = _adjusted(intercepts, {name: c[:, order] for name, c in columns.items()})
    if redundant:
        notes.append(f"Redundant given the intercepts and other covariates: {listed(redundant)}.")
    return Arrangement(layout, exchange, notes)


def _split(
    rows: Array, covariates: dict[str, Column]
) -> tuple[dict[str, Array], dict[str, Array], list[str]]:
    """The codes of each factor, each quantity as a matrix of one row, and notes."""
    factors, quantities, notes = {}, {}, []
    for name, column in covariates.items():
        values = column.codes[rows] if isinstance(column, pd.Categorical) else column[rows]
        levels, codes = np.unique(values, return_inverse=True)
        if isinstance(column, pd.Categorical) and len(levels) > 2:
            shown = listed(column.categories[levels], 4)
            if 2 * np.count_nonzero(np.bincount(codes) == 1) > len(rows):
                raise InputError(
                    f"The covariate {name!r} is text with a different value for most samples "
                    f"({shown}), so it would explain nearly everything. If it is an ID, name the "
                    "other covariates one by one. If it is a quantity or a date, write it as plain "
                    f"numbers. If these are groups, pass it as {option('strata', ...)}."
                )
            notes.append(f"The covariate {name!r} has {len(levels):,} categories: {shown}.")
        if isinstance(column, pd.Categorical) or len(levels) == 2:
            factors[name] = codes
        else:
            quantities[name] = values[None]
    return factors, quantities, notes


def _adjusted(intercepts: Layout, columns: dict[str, Array]) -> tuple[Layout, list[str]]:
    """The layout with these covariates, and those that add nothing to the ones before them."""
    if not columns:
        return intercepts, []
    stacked = np.vstack(list(columns.values()), dtype=np.float64)
    layout = intercepts.given(stacked) if len(stacked) else intercepts
    redundant = [name for name, vectors in columns.items() if not len(vectors)]
    if layout.basis.shape[1] < len(stacked):
        before = intercepts
        for name, vectors in columns.items():
            after = before.given(vectors) if len(vectors) else before
            if len(vectors) and after.freedom == before.freedom:
                redundant.append(name)
            before = after
    return layout, redundant


def _by_cluster(
    cluster: Array, group: Array, stratum: Array, shuffled: Array
) -> tuple[Array, Array]:
    """The order that `Exchange` describes, and each sample's stratum."""
    if _crossed(group, cluster).max() == group.max():
        # Each cluster has its own intercepts, as with fixed effects, and takes them along.
        size = np.bincount(group)[group]
        return np.lexsort((group, size, shuffled[cluster], _kinds(cluster, size))), group
    # Members keep their turns, so that a first visit moves to a first visit, and the dependence
    # within a block of time stays as it was.
    turn = pd.Series(cluster).groupby([cluster, stratum]).cumcount()
    return np.lexsort((shuffled[cluster], turn, _kinds(cluster, stratum), stratum)), stratum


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
