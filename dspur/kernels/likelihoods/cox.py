"""Cox's partial likelihood, with Efron's rule for ties and a baseline for each stratum."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.likelihoods.newton import Point
from dspur.kernels.simd import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Cox:
    """Each stratum's samples stand latest first, so a sum over those at risk is a running sum.

    Under Efron's rule the j-th of d tied events has j/d of each of them out of its risk set. Its
    sum is therefore a blend of the running sums before the tied events and after them.
    """

    rows: Array
    strata: Array  # boundaries
    events: Array
    blend: "csr_array"  # events × samples

    @classmethod
    def of(cls, times: Array, events: Array, strata: Array) -> "Cox":
        """From a time, 1 for an event or 0 if censored, and a stratum's number for each sample."""
        from scipy.sparse import csr_array

        rows = np.lexsort((events, -times, strata))
        times, events, strata = times[rows], events[rows], strata[rows]
        bounds = np.flatnonzero(np.diff(strata, prepend=-1, append=-1))
        at = np.flatnonzero(events)
        keys = np.column_stack([strata[at], -times[at]])
        _, first, tied = np.unique(keys, axis=0, return_index=True, return_counts=True)
        start, tied = np.repeat(at[first], tied), np.repeat(tied, tied)
        gone = (at - start) / tied
        before = np.where(np.isin(start, bounds), 0, gone)
        places = (
            np.tile(np.arange(len(at)), 2),
            np.append(np.maximum(start - 1, 0), start + tied - 1),
        )
        blend = csr_array((np.append(before, 1 - gone), places), (len(at), len(rows)))
        blend.eliminate_zeros()
        return cls(rows, bounds, events, blend)

    def at(self, predictors: Array) -> Point:
        shifted = predictors - predictors.max(axis=1, keepdims=True)
        risks = np.exp(shifted)
        totals = self._over_risk_sets(risks.copy())
        expected = risks * self._over_events(1 / totals)

        def weigh(vectors: Array) -> Array:
            means = self._over_risk_sets(risks[:, None] * vectors) / totals[:, None]
            weighed = self._over_events(means / totals[:, None])
            weighed *= -risks[:, None]
            weighed += expected[:, None] * vectors
            return weighed

        def loglik() -> Array:
            return shifted @ self.events - np.log(totals).sum(axis=1)

        return Point(predictors, loglik, self.events - expected, weigh)

    def _over_risk_sets(self, values: Array) -> Array:
        """For each event, the sum over the samples at risk. It overwrites `values`."""
        rows = np.ascontiguousarray(values.reshape(-1, values.shape[-1]))
        _running_sums(rows, self.strata, 1)
        return (rows @ self.blend.T).reshape(*values.shape[:-1], self.blend.shape[0])

    def _over_events(self, values: Array) -> Array:
        """For each sample, the sum over the events at which it was at risk."""
        rows = np.ascontiguousarray(values.reshape(-1, values.shape[-1]) @ self.blend)
        _running_sums(rows, self.strata, -1)
        return rows.reshape(*values.shape[:-1], self.blend.shape[1])


@kernel
def _running_sums(rows: Array, bounds: Array, direction: int) -> None:
    """In place, from the start (1) or the end (−1) of each run between `bounds`."""
    for row in range(len(rows)):
        for run in range(len(bounds) - 1):
            total, i = 0.0, bounds[run] if direction > 0 else bounds[run + 1] - 1
            for _ in range(bounds[run + 1] - bounds[run]):
                total += rows[row, i]
                rows[row, i] = total
                i += direction
