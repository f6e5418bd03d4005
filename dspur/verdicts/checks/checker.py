"""Cheap checks, on a sample of columns, of the ways in which real studies break the assumptions."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dspur.engine.tasks import read_block
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array, Block, select, unpack
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.nulls import Null, Permutation, Wild
from dspur.options.sets import Options
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.checks.base import Check

_REPLICATES = 199  # beating them all is a p-value of 0.005
_FEWEST_COLUMNS = 20
_SUSPECT = ("smallest", "median")
_CHI2_MEDIAN = 0.4549364231195724
_ORDERS = np.linspace(0, 1, 41)[1:-1] ** 0.25


class Checker:
    """Checks each trait of a run against one sample of the design's columns."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._measured: dict[Trait, dict[str, Any]] = {}

    def envelope(self, trait: Trait) -> Array:
        """Rows of: a quantile of |r| over the columns, and its null 2.5% and 97.5% points."""
        return self._found(trait)["envelope"]

    def check(
        self,
        trait: Trait,
        leading: Array,
        pvalues: Mapping[str, float],
        searched: bool = True,
        screening: Trait | bool = True,
    ) -> list[Check]:
        """`leading` holds the positions of the columns that fit best, strongest first.

        `screening` is the trait whose response the columns might have been screened on.
        """
        study, found = self.run.study, self._found(trait)
        options = study.options
        best = trait.layout.standardise(self.run.columns(trait, leading[:1]))[0]
        own = _autocorrelations(best, trait.response, trait.exchange.times)
        checks = [_serial(trait, found, own - found["induced"], options)]
        if found["columns"] < _FEWEST_COLUMNS:
            return checks
        if searched and screening and options["screened"] is not False:
            suspect = self._found(screening) if isinstance(screening, Trait) else found
            checks.append(_screening(suspect, trait.layout.n, options["screened"]))
        genotypes = study.design.genotypes or found["genotypes"]
        checks.append(_inflation(found, genotypes and searched and study.kinship is None))
        return checks

    @cached_property
    def _sample(self) -> tuple[Block, Array]:
        shards = self.run.shards
        positions = shards.sample(min(8192, max(256, 2**23 // shards.n)), 8)
        return read_block(shards, positions), positions

    def _found(self, trait: Trait) -> dict[str, Any]:
        if trait not in self._measured:
            # The wild null if there is one: it alone allows for noise of unequal size.
            null = self.run.study.nulls(trait, largest_family=32)[-1]
            self._measured[trait] = _measure(*self._sample, null)
        return self._measured[trait]


def refuse_copy(run: Run, trait: Trait, leading: Array) -> None:
    """The first of the leading columns must not be the response itself."""
    if run.unwhitened:
        run = run.unwhitened
        (trait,) = run.traits
    for values in run.columns(trait, leading[:1]):
        if np.allclose(values, trait.values, rtol=1e-7, atol=0):
            (name,) = run.names(leading[:1])
            raise InputError(
                f"The feature {name!r} is an exact copy of the response, so it fits perfectly. "
                f"Remove it from the design, or leave it out with {option('exclude', ...)}."
            )


def _measure(
    block: Block,
    positions: Array,
    null: Null,
) -> dict[str, Any]:
    layout, response = null.layout, null.response
    columns = aligned((len(positions), padded(layout.n)))
    used = unit_columns(block, positions, layout, columns).fate == USED
    columns, time = (columns if used.all() else columns[used])[:, : layout.n], null.exchange.times
    found: dict[str, Any] = {"columns": len(columns), "envelope": np.empty((0, 3)), "serial": 0.0}
    order = np.argsort(time)
    ordered, found["induced"] = response[order], _induced(layout, order)
    found["response"] = float(ordered[1:] @ ordered[:-1]) - found["induced"]
    if not len(columns):
        return found
    few = columns[:: -(-len(columns) // max(15, min(128, 2**21 // layout.n)))]
    found["serial"] = float(np.median(_autocorrelations(few, response, time))) - found["induced"]
    some = unpack(select(block, slice(0, None, -(-len(positions) // 64))))[:2000]
    found["genotypes"] = bool(np.isin(some[some == some], (0, 1, 2)).all() and (some == 2).any())
    found |= _against(null, columns)
    if isinstance(null, Wild) and any(found[key][0] > found[key][1:].max() for key in _SUSPECT):
        # Sign flips blur the few values that rare features can take against a binary response.
        second = _against(Permutation(layout, null.exchange, response, null.seed, 32), columns)
        found |= {key: max(found[key], second[key], key=lambda v: v[1:].max()) for key in _SUSPECT}
    return found


def _against(null: Null, columns: Array) -> dict[str, Array]:
    """Summaries over the columns of |r|, first for the response and then for each replicate."""
    layout, response = null.layout, null.response
    numbers = null.spread(_REPLICATES)
    parts = np.array_split(numbers, -(-_REPLICATES * layout.n // 2**22))
    sizes = np.vstack([null.explicit(part).astype(np.float32) @ columns.T for part in parts])
    sizes[0] = columns @ response.astype(np.float32)
    np.abs(sizes, out=sizes).sort(axis=1)
    band = np.quantile(sizes[1:, (_ORDERS * len(columns)).astype(int)], [0.025, 0.975], axis=0)
    middle = sizes[:, len(columns) // 2].astype(np.float64)
    return {
        "envelope": np.column_stack([_ORDERS, *band]).astype(np.float64),
        "smallest": sizes[:, 0].astype(np.float64),
        "median": middle**2 * layout.freedom / _CHI2_MEDIAN,
    }


def _induced(layout: Layout, order: Array) -> float:
    """The autocorrelation that adjusting gives to white noise: −½ for pairs in adjacent rows."""
    group = np.searchsorted(layout.groups, order, side="right")
    shared = (group[1:] == group[:-1]) @ (1 / layout.group_sizes[order[1:]])
    basis = layout.basis[order]
    return -float(shared + np.einsum("ij,ij->", basis[1:], basis[:-1])) / layout.freedom


def _autocorrelations(columns: Array, response: Array, time: Array) -> Array:
    """At lag 1, with the response projected out: a file sorted by the response is not a series."""
    left = np.take(columns - np.outer(columns @ response, response), np.argsort(time), axis=1)
    squares = np.einsum("ij,ij->i", left, left)
    return np.einsum("ij,ij->i", left[:, 1:], left[:, :-1]) / np.where(
        squares > 1e-8, squares, np.inf
    )


def _serial(trait: Trait, found: dict[str, Any], own: Array, options: Options) -> Check:
    n, response = trait.layout.n, found["response"]
    columns = max([found["serial"], *own], key=lambda value: value * response)
    dependent = min(abs(response), abs(columns)) > 3 / math.sqrt(n) and response * columns > 0.01
    # So persistent that the series holds only a few independent stretches.
    drifting = dependent and min(response, columns) > max(0.5, 1 - 20 / n) and response > 1 - 12 / n
    # Blocks this long keep all but a twentieth of the variance of a correlation.
    joint = min(response * columns, 0.999)
    needed = math.ceil(40 * joint / (1 - joint**2))
    handled = (
        options["method"] == "shift"
        or options["clusters"] is not None
        or (options["block_length"] or 0) >= needed
    )
    finding = (
        f"Lag-1 autocorrelation is {response:.2f} in the response "
        f"and {columns:.2f} in the features."
    )
    if drifting:
        finding += " Series that wander like this correlate by accident. Use --difference 1."
    elif dependent and options["block_length"] and not handled:
        finding += (
            " Blocks that short cut the dependence. "
            f"Use --block-length {needed}, or --method shift."
        )
    elif dependent and not handled:
        finding += (
            " Neighbouring samples are alike, which fools a test that reshuffles them. For a time "
            "series use --method shift (or --difference 1 if it trends); for batches or repeated "
            "measures, --clusters."
        )
    passed = not dependent or (handled and not drifting)
    return _entry("serial dependence", passed, finding, response)


def _screening(found: dict[str, Any], n: int, stated: bool | None) -> Check:
    smallest, chance = found["smallest"][0], found["smallest"][1:].max()
    # Screening leaves a gap round zero; one narrower than a tenth of a standard error is luck.
    screened = bool(stated) or smallest > chance + 0.1 / math.sqrt(n)
    finding = f"The weakest feature has |r| = {smallest:.2g}; by chance it is at most {chance:.2g}."
    if screened:
        finding += (
            " The features look screened on this response, and the null must cover all that were "
            "searched. Pass the full matrix or, if they were not screened, --not-screened."
        )
    return _entry("screened features", not screened, finding, smallest)


def _inflation(found: dict[str, Any], decisive: bool) -> Check:
    observed, null = found["median"][0], found["median"][1:]
    inflated = observed > max(null.max(), 1.1 * np.median(null)) * (1 + 1e-4)
    low, high = np.quantile(null, [0.025, 0.975])
    finding = f"Genomic inflation is {observed:.2f}, against {low:.2f} to {high:.2f} in replicates."
    if inflated:
        finding += " That means structure or widespread signal."
        finding += (
            " If samples are related or stratified, use --kinship auto or --pcs 10." * decisive
        )
    return _entry("inflation", not inflated, finding, observed, decisive)


def _entry(name: str, passed: bool, finding: str, value: float, decisive: bool = True) -> Check:
    return Check(name, bool(passed), bool(decisive), float(value), finding)
