"""Each of many phenotypes against its nearby variants: cis-QTL mapping."""

import itertools
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from dspur.analyses.cis.counting import Tally, boundary, undecided
from dspur.analyses.cis.export import write_pairs
from dspur.analyses.cis.genes import Gene, Windows
from dspur.analyses.cis.groups import with_genes
from dspur.analyses.cis.result import CisScan
from dspur.analyses.cis.rounds import Finding, count_genes
from dspur.analyses.cis.signals import independent_signals
from dspur.analyses.cis.sweep import Nulls
from dspur.analyses.cis.tables import Tables
from dspur.errors import InputError, counted, option
from dspur.options.keywords import with_options
from dspur.options.option import MOST_RESAMPLES, whole
from dspur.options.sets import CisOptions
from dspur.options.shared import Location
from dspur.study.run import Run
from dspur.study.study import Study, prepare
from dspur.verdicts.fdr import qvalues
from dspur.verdicts.jobs import Job
from dspur.verdicts.records import versions
from dspur.verdicts.several import unpackaged


@with_options
def cis_scan(
    X: object,
    phenotypes: object,
    *,
    window: float = 1_000_000,
    fdr: float = 0.05,
    groups: object = None,
    independent: bool = False,
    export: Location | None = None,
    **options: Unpack[CisOptions],
) -> CisScan:
    """Test each phenotype against the variants near it, and find the genes that have a QTL.

    Parameters
    ----------
    X
        The genotypes: anything that `dspur.open` takes, with chromosomes and positions.
    phenotypes
        A BED with four or six leading columns and then the samples, or a table of that shape.
    window
        How many bases before a phenotype's start, and after its end, a variant may lie.
    fdr
        The false discovery rate among genes.
    groups
        Each phenotype's gene, to test the best of a gene's junctions or probes: a mapping, a
        table or file of two columns, or the name of one of the BED's leading columns.
    independent
        Also find each significant gene's conditionally independent signals.
    export
        A .parquet (or .tsv or .csv) file to which every pair is written.
    """
    if isinstance(window, float) and window.is_integer():  # as in 1e6
        window = int(window)
    window = whole("window", window, 0, 10**10)
    if not (isinstance(fdr, numbers.Real) and 0 < fdr < 1):
        raise InputError(f"{option('fdr')} must lie between 0 and 1, not {fdr!r}.")
    adjust = partial(with_genes, groups=groups)
    study = prepare(X, phenotypes, options, adjust=adjust, skip_unusable=True)
    study = replace(study, several=False)  # all the phenotypes make one result
    grouped = groups is not None
    _require_fitting_nulls(study, grouped)
    file = None if export is None else study.destination(export, phenotypes, groups)
    windows = Windows.of(study, window)
    own = {"window": window, "fdr": fdr, "groups": grouped, "independent": bool(independent)}
    job = Job(study, CisScan, own, [windows.key])
    answer = job.stored
    if answer is None or file:
        with job.running() as run:
            genes = windows.genes(run)
            tables = Tables(study, windows, genes, grouped)
            if answer is None:
                answer = job.keep([_scan(run, windows, genes, tables, fdr, independent)])
            if file:
                write_pairs(file, run, windows, genes, tables)
    return unpackaged(answer)[0]


def _require_fitting_nulls(study: Study, grouped: bool) -> None:
    for null in study.null_types:
        method = option("method", null.name)
        if null.in_time_order:
            raise InputError(f"{method} is for time series, not for genes.")
        if grouped and not null.needs_response:
            raise InputError(
                f"{method} cannot be used with {option('groups')}: its replicates ignore the "
                "phenotypes, and so how they differ within a group."
            )


def _scan(
    run: Run, windows: Windows, genes: Sequence[Gene], tables: Tables, fdr: float, independent: bool
) -> CisScan:
    study = run.study
    empty = Tally.empty(len(study.null_types), study.n_resamples, fdr)
    nulls = Nulls(study.null_types, study.seed, empty)
    findings = count_genes(run, windows, genes, nulls, fdr)
    if not findings:
        raise InputError(
            "No phenotype can be tested: every variant in a window is constant or filtered out."
        )
    qvals = qvalues([finding.tally.pvalue for finding in findings])
    level = boundary(qvals, fdr)
    discoveries = list(itertools.compress(findings, qvals <= fdr))
    signals = None
    if independent:
        signals = tables.signals(independent_signals(run, windows, discoveries, nulls, level))
    return CisScan(
        genes=tables.genes(findings, qvals, level),
        pairs=tables.significant_pairs(discoveries, level),
        independent=signals,
        threshold_pvalue=level,
        n_samples=max(finding.gene.layout.n for finding in findings),
        n_features=run.shards.p,
        notes=list(_notes(study, findings, fdr)),
        seed=study.seed,
        options=dict(run.settings),
        versions=versions(),
    )


def _notes(study: Study, findings: Sequence[Finding], fdr: float) -> Iterator[str]:
    """What holds for every phenotype, and what the tables alone would not make plain."""
    traits = [each.trait for finding in findings for each in finding.gene.phenotypes]
    shared = set.intersection(*(set(trait.notes) for trait in traits))
    yield from (note for note in traits[0].notes if note in shared)
    sizes = [trait.layout.n for trait in traits]
    if min(sizes) < max(sizes):
        yield f"Missing values leave the phenotypes {min(sizes):,} to {max(sizes):,} samples each."
    if study.genome.sex is not None:
        yield "Any genes on the sex chromosomes were adjusted for sex."
    tallies = [finding.tally for finding in findings]
    if unresolved := len(undecided(tallies, fdr)):
        yield (
            f"{MOST_RESAMPLES:,} replicates, the most there can be, leave the p-value of "
            f"{counted(unresolved, 'gene')} rough or too high at this false discovery rate."
        )
    n_found = np.count_nonzero(qvalues([tally.pvalue for tally in tallies]) <= fdr)
    by_null = np.transpose([tally.pvalues for tally in tallies])
    for method, pvalues in zip(study.methods, by_null, strict=True):
        alone = int(np.sum(qvalues(pvalues) <= fdr))
        if alone > 1.25 * n_found + 2:
            yield (
                f"The {method} null alone would pass about {counted(alone, 'gene')}. Nulls "
                "disagree where noise is skewed or uneven, or variants are rare: try "
                f"{option('rank_normal', True)} or {option('maf', 0.05)}."
            )
