"""One sweep along a segment of genes: each variant is standardised once, for all its windows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dspur.analyses.cis.counting import Tally
from dspur.analyses.cis.genes import Gene, Phenotype, Segment
from dspur.data.sources import Source
from dspur.kernels.blocks import Array, Block, select
from dspur.kernels.families import GROUP, Batch
from dspur.kernels.layout import Layout
from dspur.kernels.panels import finite_columns
from dspur.kernels.simd import padded
from dspur.kernels.windows import Maxima, Standardised
from dspur.nulls import Null
from dspur.verdicts.montecarlo import TIE

# A phenotype's row, a variant's column, and what `panels.Columns` says of the variant.
PAIR = np.dtype(
    [
        ("row", np.int32),
        ("column", np.int32),
        ("correlation", np.float64),
        ("length", np.float64),
        ("mean", np.float64),
        ("present", np.int32),
    ]
)
_BLOCK_VALUES = 2**22
_HELD_BYTES = 2**29  # a window that needs more is standardised again for each use
_BATCH_REPLICATES = 2**16
_ROUNDING = 1e-5  # float32 may misorder correlations that are this close


@dataclass(frozen=True)
class Nulls:
    """How replicates are drawn. All phenotypes share their permutations and signs."""

    types: Sequence[type[Null]]
    seed: int
    empty: Tally


class Sweep:
    """Iterates over a segment's genes, and holds the blocks of variants that are still needed."""

    def __init__(self, source: Source, segment: Segment) -> None:
        self._source = source
        self._segment = segment
        self._origin = segment.span.start
        self._width = min(4096, padded(_BLOCK_VALUES // source.shape[0] + 1))
        self._held: dict[tuple[int, str], Standardised] = {}  # by their number and layout
        self._first = 0
        self._waiting = Counter(gene.layout.key for gene in segment.genes)

    def __iter__(self) -> Iterator[Gene]:
        for gene in self._segment.genes:
            self._first = self._segment.index(gene.start) // self._width
            self.release()
            yield gene
            self._waiting[gene.layout.key] -= 1

    def release(self) -> None:
        """Let go of the blocks that neither this gene nor a later one has a use for."""
        self._held = {
            (number, layout): block
            for (number, layout), block in self._held.items()
            if number >= self._first and self._waiting[layout]
        }

    def pairs(self, gene: Gene) -> Array:
        """Every pair that is tested, the strongest of them measured in float64."""
        parts = [part for each in gene.phenotypes for part in self._pairs(each)]
        pairs = np.concatenate([np.empty(0, PAIR), *parts])
        sizes = np.abs(pairs["correlation"])
        strongest = np.flatnonzero(sizes >= sizes.max(initial=0) - _ROUNDING)
        for phenotype in gene.phenotypes:
            own = strongest[pairs["row"][strongest] == phenotype.row]
            if own.size:
                trait = phenotype.trait
                values = self.values(pairs["column"][own], trait.layout)
                unit, lengths = trait.layout.standardise(values)
                pairs["correlation"][own] = np.clip(unit @ trait.response, -1, 1)
                pairs["length"][own] = lengths
        return pairs

    def values(self, columns: Array, layout: Layout) -> Array:
        """Some variants as rows of float64 in layout order, with NaN for missing."""
        return finite_columns(self._read(columns), columns, layout)

    def count(self, gene: Gene, lead: Array, earlier: Tally, total: int, nulls: Nulls) -> Tally:
        """The gene's tally, carried on to `total` replicates."""
        numbers = range(earlier.n_resamples + 1, total + 1)
        observed = float(strengths(lead)[0])
        matched = earlier.matched.copy()
        tail = earlier.tail.copy()
        traits = [each.trait for each in gene.phenotypes]
        for index, null_type in enumerate(nulls.types):
            own = [null_type(t.layout, t.exchange, t.response, nulls.seed) for t in traits]
            for families, wanted in _batches(own[0], numbers):
                maxima = Maxima(wanted, observed, tail[index])
                for phenotype, null in zip(gene.phenotypes, own, strict=True):
                    batch = null.batch(families)
                    maxima.scan(batch, self._tiles(phenotype, batch))
                matched[index] += np.count_nonzero(maxima.values >= observed)
                tail[index] = np.sort(np.append(tail[index], maxima.values))[::-1][: tail.shape[1]]
        return Tally(total, matched, tail)

    def _pairs(self, phenotype: Phenotype) -> Iterator[Array]:
        for block, lanes, columns in self._window(phenotype):
            pairs = np.empty(len(lanes), PAIR)
            pairs["row"] = phenotype.row
            pairs["column"] = columns
            pairs["correlation"] = block.correlations(phenotype.trait.response, lanes)
            pairs["length"] = block.length[lanes]
            pairs["mean"] = block.mean[lanes]
            pairs["present"] = block.present[lanes]
            yield pairs

    def _tiles(self, phenotype: Phenotype, batch: Batch) -> Iterator[Array]:
        for block, lanes, _ in self._window(phenotype):
            yield from block.covering(lanes, batch.scheme.widths)

    def _window(self, phenotype: Phenotype) -> Iterator[tuple[Standardised, Array, Array]]:
        """Each block that the window meets, with the lanes and columns of its tested variants."""
        start = self._segment.index(phenotype.window.start)
        stop = start + len(phenotype.window)
        for number in range(start // self._width, (stop - 1) // self._width + 1):
            first = number * self._width
            columns = self._segment.columns[first : first + self._width]
            block = self._standardised(number, columns, phenotype.trait.layout)
            inside = slice(max(start - first, 0), stop - first)
            lanes = block.lane[inside]
            if (tested := lanes >= 0).any():
                yield block, lanes[tested], columns[inside][tested]

    def _standardised(self, number: int, columns: Array, layout: Layout) -> Standardised:
        key = number, layout.key
        block = self._held.get(key) or Standardised(self._read(columns), columns, layout)
        if sum(held.nbytes for held in self._held.values()) < _HELD_BYTES:
            self._held[key] = block
        return block

    def _read(self, columns: Array) -> Block:
        rising, order = np.unique(columns, return_inverse=True)
        block = self._source.take(rising - self._origin)
        return block if np.array_equal(rising, columns) else select(block, order)


def strengths(pairs: Array) -> Array:
    """Their |r|, lowered a little so that a tie with a replicate counts against them."""
    return np.abs(pairs["correlation"]) * (1 - TIE)


def lead_of(pairs: Array) -> Array:
    """The strongest pair, if there is any. Ties go to the first phenotype and variant."""
    sizes = np.abs(pairs["correlation"])
    return pairs[np.flatnonzero(sizes >= sizes.max(initial=0) - 1e-11)[:1]]


def _batches(null: Null, numbers: range) -> Iterator[tuple[range, slice]]:
    """Some families at a time, and which of their replicates have one of the numbers."""
    size = null.family_size
    families = range(numbers.start // size, numbers[-1] // size + 1)
    step = padded(min(_BATCH_REPLICATES // size, _BLOCK_VALUES // null.layout.n + 1), GROUP)
    for start in families[::step]:
        own = range(start, min(start + step, families.stop))
        skipped = start * size
        low = max(numbers.start - skipped, 0)
        high = min(numbers.stop - skipped, len(own) * size)
        yield own, slice(low, high)
