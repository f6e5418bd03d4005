"""Counted p-values for many genes, with replicates spent only where the FDR needs them.

A gene is *open* while fewer than `ENOUGH` replicates of every null have matched its lead variant,
and only open genes go on to the next round (Besag and Clifford 1991). Rounds end once being open is
enough to be a discovery. That looks at which genes are open, never at how strong they are, so each
gene's p-value is as valid as if the number of rounds had been fixed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dspur.kernels.blocks import Array
from dspur.options.option import MOST_RESAMPLES
from dspur.verdicts.fdr import qvalues

ENOUGH = 30  # a p-value at the boundary then has a standard error of at most about a fifth
GROWTH = 4  # of the replicates, from one round to the next


@dataclass(frozen=True)
class Tally:
    """What one gene's replicates have shown, with a row for each null."""

    n_resamples: int
    matched: Array  # how many were at least as large as the observed maximum
    tail: Array  # the largest, in falling order

    @classmethod
    def empty(cls, n_nulls: int, n_resamples: int, fdr: float) -> "Tally":
        """With room for all that can lie beyond the boundary, in the first round or the last."""
        size = max(math.ceil(fdr * (n_resamples + 1)), GROWTH * ENOUGH)
        return cls(0, np.zeros(n_nulls, np.int64), np.zeros((n_nulls, size)))

    @property
    def pvalues(self) -> Array:
        return (self.matched + 1) / (self.n_resamples + 1)

    @property
    def pvalue(self) -> float:
        return float(self.pvalues.max())

    @property
    def is_open(self) -> bool:
        return bool(self.matched.max() < ENOUGH)

    def threshold(self, level: float) -> float:
        """The |r| beyond which the p-value is at most `level`, or NaN if it cannot be so low."""
        rank = min(math.floor(level * (self.n_resamples + 1) + 1e-9), self.tail.shape[1])
        return float(self.tail[:, rank - 1].max()) if rank else math.nan


def totals(n_resamples: int) -> Iterator[int]:
    """The replicates of an open gene after each round."""
    while n_resamples < MOST_RESAMPLES:
        yield n_resamples
        n_resamples = GROWTH * (n_resamples + 1) - 1
    yield MOST_RESAMPLES


def undecided(tallies: Sequence[Tally], fdr: float) -> Array:
    """The genes that need another round."""
    is_open = np.array([tally.is_open for tally in tallies], bool)
    at_most = [ENOUGH / (t.n_resamples + 1) if t.is_open else t.pvalue for t in tallies]
    return np.flatnonzero(is_open & (qvalues(np.minimum(at_most, 1)) > fdr))


def boundary(qvals: Array, fdr: float) -> float:
    """The p-value up to which a gene is a discovery; with none, what a first one would need."""
    share = max(int(np.sum(qvals <= fdr)), 1) / len(qvals)
    return fdr * share * (1 + 1e-12)  # a counted p-value may be exactly on it
