"""A gene's independent signals, by forward selection and then a backward pass (as in GTEx)."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dspur.analyses.cis.counting import Tally, totals
from dspur.analyses.cis.genes import Gene, Segment, Windows
from dspur.analyses.cis.rounds import Finding, tasks_of
from dspur.analyses.cis.sweep import PAIR, Nulls, Sweep, lead_of
from dspur.data.sources import Source
from dspur.engine.journal import Key
from dspur.engine.ranges import Arrays, map_ranges
from dspur.kernels.blocks import Array
from dspur.study.run import Run
from dspur.study.trait import Trait

_STEPS = 8  # about as much work, for each gene, as this many first rounds


@dataclass(frozen=True)
class Rule:
    """A signal must reach the genes' own boundary, with as many replicates as they could have."""

    nulls: Nulls
    totals: Sequence[int]
    boundary: float


@dataclass(frozen=True)
class Signal:
    """The lead pair given some variants, and its trait with those as covariates."""

    lead: Array
    trait: Trait
    tally: Tally

    @property
    def column(self) -> int:
        return int(self.lead["column"][0])


def independent_signals(
    run: Run, windows: Windows, discoveries: Sequence[Finding], nulls: Nulls, boundary: float
) -> Arrays:
    """An entry for each signal of each of the genes."""
    most = max((finding.tally.n_resamples for finding in discoveries), default=0)
    n_resamples = run.study.n_resamples
    rule = Rule(nulls, [total for total in totals(n_resamples) if total <= most], boundary)
    segments = tasks_of(windows, [finding.gene for finding in discoveries], _STEPS * most)
    items = [(segment.span, segment) for segment in segments]
    key = Key("cis-signals", (n_resamples,))
    found = map_ranges(run.shards, "Independent signals", _signals, items, rule, key=key)
    parts = [_as_arrays([], nulls), *found]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _signals(source: Source, segment: Segment, rule: Rule) -> Arrays:
    sweep = Sweep(source, segment)
    ranked = [each for gene in sweep for each in enumerate(_stepwise(sweep, gene, rule), 1)]
    return _as_arrays(ranked, rule.nulls)


def _as_arrays(ranked: list[tuple[int, Signal]], nulls: Nulls) -> Arrays:
    signals = [signal for _, signal in ranked]
    return {
        "rank": np.array([rank for rank, _ in ranked], np.int64),
        "lead": np.array([each.lead[0] for each in signals], PAIR),
        "length": np.array([each.trait.length for each in signals]),
        "freedom": np.array([each.trait.layout.freedom for each in signals], np.int64),
        "n_resamples": np.array([each.tally.n_resamples for each in signals], np.int64),
        "pvalues": np.reshape([each.tally.pvalues for each in signals], (-1, len(nulls.types))),
    }


def _stepwise(sweep: Sweep, gene: Gene, rule: Rule) -> Iterator[Signal]:
    best_given = functools.cache(functools.partial(_best_given, sweep, gene, rule))
    forward: list[int] = []
    while signal := best_given(frozenset(forward)):
        forward.append(signal.column)
    seen = set()
    for column in forward:
        signal = best_given(frozenset(forward) - {column})
        if signal and signal.column not in seen:
            seen.add(signal.column)
            yield signal


def _best_given(sweep: Sweep, gene: Gene, rule: Rule, columns: frozenset[int]) -> Signal | None:
    """None if nothing is significant given the variants."""
    if gene.layout.freedom - len(columns) < 2:
        return None
    if columns:
        gene = gene.given(sweep.values(np.array(sorted(columns)), gene.layout))
    lead = lead_of(sweep.pairs(gene))
    if not len(lead):
        return None
    tally = rule.nulls.empty
    for total in rule.totals:
        if tally.is_open:
            tally = sweep.count(gene, lead, tally, total, rule.nulls)
    sweep.release()
    if tally.pvalue > rule.boundary:
        return None
    (trait,) = (each.trait for each in gene.phenotypes if each.row == lead["row"][0])
    return Signal(lead, trait, tally)
