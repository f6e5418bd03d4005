"""Two halves of a genome, which are independent unless the samples are related or stratified."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.kernels.blocks import Array
from dspur.verdicts.checks.base import Observed
from dspur.verdicts.checks.sample import ColumnSample, cosine, thinned

_REGION = 10**7  # base pairs
_MOST_EXCESS = 0.05  # of the mean z² across the halves, over 1
_MOST_Z = 3


@dataclass(frozen=True)
class Halves:
    """Two sets of unit columns that no linkage joins."""

    first: Array  # which of the sampled columns
    second: Array
    across: Array  # the z of each correlation between some of the one and some of the other
    error: float  # of the mean z², in unrelated samples

    def are_related(self, observed: Observed) -> bool:
        """By either sign. Relatives show in the first, and faint ancestry in the second."""
        return self._correlate(observed.study.options["pcs"]) or self._agreement(observed) > _MOST_Z

    def _correlate(self, pcs: int) -> bool:
        """Whether the halves correlate more than those of unrelated samples would.

        Each principal component mixes the halves, and leaves one direction of correlation behind.
        """
        squares = np.sum(self._singular_values[pcs:] ** 2) if pcs else np.sum(self.across**2)
        return bool(squares / self.across.size - 1 > max(_MOST_EXCESS, 3 * self.error))

    def _agreement(self, observed: Observed) -> float:
        """A z for how alike the halves' fits to the response are, beyond the response itself."""
        response = observed.trait.response
        weights = np.array([self.first, self.second]) * observed.correlations
        fits = weights @ observed.sample.columns
        first, second = fits - np.outer(fits @ response, response)
        return math.sqrt(observed.trait.layout.freedom) * cosine(first, second)

    @cached_property
    def _singular_values(self) -> Array:
        return np.linalg.svdvals(self.across)


def halves_of(sample: ColumnSample) -> Halves | None:
    """Odd and even chromosomes or else the two outer thirds. None for one region."""
    labels, count = sample.labels.take(sample.positions), len(sample.positions)
    chromosomes = pd.factorize(labels.get("chromosome", pd.Series(np.zeros(count))))[0]
    first = chromosomes % 2 == 0
    second = ~first
    apart = min(first.sum(), second.sum()) >= count // 10
    if not apart:
        first = np.arange(count) < count // 3
        second = first[::-1]
    ours, theirs = (sample.columns[thinned(np.flatnonzero(half), 256)] for half in (first, second))
    across = ours @ theirs.T
    freedom = sample.layout.freedom
    if not apart and _is_region(labels, sample.columns, float(np.mean(across**2)) - 1 / freedom):
        return None
    error = math.sqrt(2 * _unevenness(ours, freedom) * _unevenness(theirs, freedom))
    return Halves(first, second, math.sqrt(freedom) * across, error)


def _is_region(labels: pd.DataFrame, columns: Array, across: float) -> bool:
    """Linked neighbours, in a short span or with linkage (an r² of `across`) from end to end."""
    adjacent = np.mean(np.einsum("ij,ij->i", columns[1:], columns[:-1]) ** 2)
    linked = adjacent - 1 / columns.shape[1] > max(2 * across, 0.05) or across > 0.2
    span = np.ptp(labels["position"].to_numpy()) if "position" in labels else 0
    return bool(linked and (span < _REGION if span else across > 0.03))


def _unevenness(columns: Array, freedom: int) -> float:
    """The mean r² of pairs of columns, beyond what columns spread over every direction have."""
    return max(float(np.mean((columns @ columns.T) ** 2)) - 1 / freedom, 0)
