"""The kinship matrix of a trait's samples, whole and without each chromosome."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from dspur.data.regions import Chromosomes
from dspur.engine.shards import Shards
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Filters, Layout
from dspur.study.gram import gram_matrix, in_design_order
from dspur.study.run import Run

LEAST_FREQUENCY = 0.01  # rarer alleles, once standardised, add more noise than relatedness
_FEW = 2000  # variants
_LEAST_SHARE = 0.1  # of the variants, that must remain when a chromosome is left out


class Relatedness:
    """For a run of one trait. Matrices are in the design's order, and only their lower half counts.

    `chromosomes` are those of the genotypes behind it, if they are known.
    """

    def __init__(self, run: Run) -> None:
        study, kinship = run.study, run.study.kinship
        assert kinship is not None
        layout = study.genome.whole(in_design_order(run.traits[0].layout))
        places = np.searchsorted(kinship.rows, layout.rows)
        self.left_out: list[str] = []
        self.chromosomes: Chromosomes | None = None
        self.is_given = kinship.matrix is not None
        if kinship.matrix is not None:
            self.total = kinship.matrix[np.ix_(places, places)]
            return
        if kinship.genotypes is None:
            design, shards, filters = study.design, run.shards, layout.filters
            self.chromosomes = study.genome.chromosomes
        else:
            design, filters = kinship.genotypes, Filters()
            shards = Shards.of(design.source, run.runner)
            layout = Layout.plain(kinship.their_rows[places])
            self.chromosomes = study.genome.chromosomes and Chromosomes.of(design.labels)
        if design.genotypes:
            filters = replace(filters, min_mac=0, min_maf=max(filters.min_maf, LEAST_FREQUENCY))
        self.shards = replace(shards, windows=[(0, shards.p)])
        self.layout = replace(layout, filters=filters)
        self.total = gram_matrix(self.shards, self.layout, "Kinship", np.float32)
        if not self.total.trace():
            raise InputError(f"No variant of {design.name} is common enough to show relatedness.")

    def without(self, names: list[str]) -> Array:
        """The matrix of the other chromosomes, or the whole if too little would remain."""
        if self.chromosomes is None:
            return self.total
        own = np.flatnonzero(self.chromosomes.columns(list(map(self.chromosomes.named, names))))
        if len(own) == self.shards.p:
            return self.total
        matrix = self._of(own, f"Leaving out chromosome {names[0]}")
        # A trace counts the variants that passed the filters.
        if matrix.trace() > (1 - _LEAST_SHARE) * self.total.trace():
            return self.total
        self.left_out += names
        return np.subtract(self.total, matrix, out=matrix)

    def _of(self, columns: Array, label: str) -> Array:
        if not len(columns):
            return np.zeros_like(self.total)
        window = int(columns[0]), int(columns[-1]) + 1
        between = np.setdiff1d(np.arange(*window), columns, assume_unique=True)
        filters = self.layout.filters
        filters = replace(filters, excluded=np.union1d(filters.excluded, between))
        layout = replace(self.layout, filters=filters)
        return gram_matrix(replace(self.shards, windows=[window]), layout, label, np.float32)

    def notes(self, whole: float, by_chromosome: Mapping[str, float]) -> Iterator[str]:
        """`whole` is the heritability with every chromosome in."""
        kept = [name for name in by_chromosome if name not in self.left_out]
        if kept:
            yield (
                f"The kinship holds the variants that are tested, which costs power: "
                f"{self._obstacle(kept)}"
            )
        if self.left_out and (count := round(float(self.total.trace()))) < _FEW:
            yield (
                f"The kinship rests on only {count:,} variants, so it may miss some of the "
                "structure. Treat a hit near the threshold with care."
            )
        how = ", leaving each chromosome out" if self.left_out else ""
        yield f"Whitened by a mixed model{how}; heritability {whole:.2f}."

    def _obstacle(self, kept: list[str]) -> str:
        if self.is_given:
            return (
                "no chromosome can be left out of a given matrix. "
                f"Use {option('kinship', 'auto')}, or give the genotypes behind it."
            )
        if self.chromosomes is None:
            return f"their chromosomes are not known. Give them with {option('feature_map', ...)}."
        return (
            f"too few lie outside chromosome {listed(kept)} to leave it out. "
            f"Give genome-wide genotypes as {option('kinship', ...)}."
        )
