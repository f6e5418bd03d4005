"""The passes over the genome: one for every gene, and more for those that are still open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dspur.analyses.cis.counting import Tally, totals, undecided
from dspur.analyses.cis.genes import Gene, Segment, Windows
from dspur.analyses.cis.sweep import PAIR, Nulls, Sweep, lead_of, strengths
from dspur.data.sources import Source
from dspur.engine.journal import Key
from dspur.engine.ranges import Arrays, map_ranges
from dspur.errors import counted
from dspur.kernels.blocks import Array
from dspur.study.run import Run

_TASK_SCORES = 2**31  # pairs × replicates: a few seconds


@dataclass(frozen=True)
class Finding:
    """A gene's lead pair, and those that are significant if every gene is."""

    gene: Gene
    lead: Array
    n_variants: int
    tally: Tally
    pairs: Array


def count_genes(
    run: Run, windows: Windows, genes: Sequence[Gene], nulls: Nulls, fdr: float
) -> list[Finding]:
    """The findings for those of the genes that have a variant to test."""
    findings: dict[int, Finding] = {}
    waiting = [(gene, nulls.empty) for gene in genes]
    for total in totals(run.study.n_resamples):
        for finding in _round(run, windows, waiting, total, nulls, fdr):
            findings[finding.gene.number] = finding
        tested = list(findings.values())
        numbers = undecided([finding.tally for finding in tested], fdr)
        waiting = [(tested[number].gene, tested[number].tally) for number in numbers]
        if not waiting:
            break
    return tested


def _round(
    run: Run,
    windows: Windows,
    waiting: Sequence[tuple[Gene, Tally]],
    total: int,
    nulls: Nulls,
    fdr: float,
) -> Iterator[Finding]:
    genes = {gene.number: gene for gene, _ in waiting}
    earlier = {gene.number: tally for gene, tally in waiting}
    items = [
        (segment.span, (segment, [earlier[gene.number] for gene in segment.genes]))
        for segment in tasks_of(windows, list(genes.values()), total)
    ]
    label = f"{counted(len(genes), 'gene')} to {total:,} replicates"
    key = Key("cis-round", (run.study.n_resamples, total, np.array(list(genes))))
    for found in map_ranges(run.shards, label, _count, items, total, nulls, fdr, key=key):
        pairs = np.split(found["pairs"], np.cumsum(found["n_pairs"]))
        for i, number in enumerate(found["number"]):
            tally = Tally(total, found["matched"][i], found["tail"][i])
            n_variants = int(found["n_variants"][i])
            yield Finding(genes[number], found["lead"][i], n_variants, tally, pairs[i])


def tasks_of(windows: Windows, genes: Sequence[Gene], n_resamples: int) -> Iterator[Segment]:
    """The same on any cluster, so that any can resume a run."""
    return windows.segments(genes, _TASK_SCORES / max(n_resamples, 1000))


def _count(
    source: Source, item: tuple[Segment, list[Tally]], total: int, nulls: Nulls, fdr: float
) -> Arrays:
    segment, tallies = item
    sweep = Sweep(source, segment)
    found = []
    for gene, earlier in zip(sweep, tallies, strict=True):
        pairs = sweep.pairs(gene)
        if len(lead := lead_of(pairs)):
            tally = sweep.count(gene, lead, earlier, total, nulls)
            n_variants = len(np.unique(pairs["column"]) if len(gene.phenotypes) > 1 else pairs)
            strong = pairs[strengths(pairs) > tally.threshold(fdr)]
            found.append(Finding(gene, lead, n_variants, tally, strong))
    return {
        "number": np.array([each.gene.number for each in found], np.int64),
        "lead": np.array([each.lead for each in found], PAIR),
        "n_variants": np.array([each.n_variants for each in found]),
        "matched": np.array([each.tally.matched for each in found]),
        "tail": np.array([each.tally.tail for each in found]),
        "n_pairs": np.array([len(each.pairs) for each in found], np.int64),
        "pairs": np.concatenate([np.empty(0, PAIR), *(each.pairs for each in found)]),
    }
