"""Genes, their windows along the genome, and the segments of them that make a task each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.data.regions import chromosome_key
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout, digest
from dspur.study.run import Run
from dspur.study.sex import sex_covariates
from dspur.study.study import Study
from dspur.study.trait import Trait

_CHROMOSOME = 2.0**36  # longer than any, so that one number gives a place in the genome


@dataclass(frozen=True)
class Phenotype:
    """A trait, its row in the caller's table, and its window: a range of variants in order."""

    row: int
    trait: Trait
    window: range


@dataclass(frozen=True)
class Gene:
    """What gets one p-value: a phenotype, or a group of them on the same samples."""

    number: int
    phenotypes: tuple[Phenotype, ...]

    @property
    def layout(self) -> Layout:
        return self.phenotypes[0].trait.layout

    @property
    def start(self) -> int:
        return min(phenotype.window.start for phenotype in self.phenotypes)

    @property
    def n_pairs(self) -> int:
        return sum(len(phenotype.window) for phenotype in self.phenotypes)

    def given(self, variants: Array) -> "Gene":
        """The same gene with more covariates (vectors × n)."""
        adjusted = [replace(each, trait=each.trait.given(variants)) for each in self.phenotypes]
        return Gene(self.number, tuple(each for each in adjusted if each.trait.length))


@dataclass(frozen=True)
class Segment:
    """Genes in order, and the variants in any of their windows."""

    genes: Sequence[Gene]
    ranks: Array  # of the variants along the genome, rising
    columns: Array  # of the same variants in the design

    @property
    def span(self) -> range:
        return range(int(self.columns.min()), int(self.columns.max()) + 1)

    def index(self, rank: int) -> int:
        """Where a variant is among its own."""
        return int(np.searchsorted(self.ranks, np.int32(rank)))


@dataclass(frozen=True, eq=False)
class Windows:
    """Each phenotype's window, as a range of the variants in order of chromosome and position."""

    places: pd.DataFrame  # a row for each phenotype: its chromosome, start, end and gene
    chromosomes: Array  # of the same rows, as the design names them
    starts: Array
    stops: Array
    columns: Array  # of the design, in that order

    @classmethod
    def of(cls, study: Study, window: int) -> "Windows":
        design, places, runs = study.design, study.inputs.places, study.genome.chromosomes
        assert places is not None
        if runs is None or "position" not in next(design.labels.chunks()):
            raise InputError(
                f"Windows need each variant's chromosome and position, and {design.name} has none. "
                f"Use a genotype file, or give them with {option('feature_map')}."
            )
        if len(backwards := places.index[places["start"] > places["end"] + 1]):
            raise InputError(f"These phenotypes end before they start: {listed(backwards)}.")
        known = pd.Index(runs.distinct)
        codes, names = pd.factorize(chromosome_key(places["chromosome"]))
        chromosomes = np.array([runs.named(name) for name in names], object)[codes]
        offsets = known.get_indexer(chromosomes) * _CHROMOSOME
        if (offsets < 0).all():
            raise InputError(
                f"The phenotypes lie on the chromosomes {listed(places['chromosome'].unique())}, "
                f"and the variants of {design.name} on {listed(known)}."
            )
        tables = design.labels.chunks()
        variants = np.concatenate([table["position"].to_numpy(np.float64) for table in tables])
        variants += np.repeat(known.get_indexer(runs.names) * _CHROMOSOME, np.diff(runs.bounds))
        columns = np.argsort(variants, kind="stable").astype(np.int32)  # NaN sorts last
        variants = variants[columns]
        low = np.maximum(places["start"].to_numpy(np.float64) - window, 0)
        high = np.minimum(places["end"].to_numpy(np.float64) + window, _CHROMOSOME - 1)
        starts = np.searchsorted(variants, offsets + low)
        stops = np.searchsorted(variants, offsets + high, side="right")
        if (starts == stops).all():
            raise InputError(
                f"No variant lies within {option('window', window)} of a phenotype. "
                "Are their positions of the same genome build?"
            )
        return cls(places, chromosomes, starts, stops, columns)

    @property
    def key(self) -> str:
        return digest(self.places.to_csv(), self.starts, self.stops, self.columns)

    @cached_property
    def numbers(self) -> Array:
        """Of each phenotype's gene."""
        return pd.factorize(self.places["gene"])[0]

    def genes(self, run: Run) -> list[Gene]:
        """Those that have any variant, in order. On X and Y, they are adjusted for sex."""
        rows = {name: row for row, name in enumerate(self.places.index)}
        sex_linked = set(self.numbers[np.isin(self.chromosomes, run.study.genome.sex_linked)])
        members: dict[int, list[Phenotype]] = {}
        for trait in run.traits:
            row = rows[trait.name]
            number = int(self.numbers[row])
            if number in sex_linked:
                trait = trait.given(sex_covariates(run, trait).T)
            if window := range(self.starts[row], self.stops[row]):
                members.setdefault(number, []).append(Phenotype(row, trait, window))
        genes = [Gene(number, tuple(own)) for number, own in members.items()]
        return sorted(genes, key=lambda gene: gene.start)

    def segments(self, genes: Sequence[Gene], n_pairs: float) -> Iterator[Segment]:
        """Runs of neighbouring genes, with about `n_pairs` of a phenotype and a variant in each."""
        before = np.cumsum([0, *(gene.n_pairs for gene in genes[:-1])])
        cuts = np.flatnonzero(np.diff(before // n_pairs)) + 1
        for numbers in np.split(np.arange(len(genes)), cuts) if genes else ():
            own = [genes[number] for number in numbers]
            ranks = _union([each.window for gene in own for each in gene.phenotypes])
            yield Segment(own, ranks, self.columns[ranks])


def _union(windows: list[range]) -> Array:
    parts = []
    reached = 0
    for window in sorted(windows, key=lambda window: window.start):
        parts.append(np.arange(max(window.start, reached), window.stop, dtype=np.int32))
        reached = max(reached, window.stop)
    return np.concatenate(parts)
