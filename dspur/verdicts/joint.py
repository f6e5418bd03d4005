"""P-values that allow for all the responses of a study, from the replicates that they share.

A response's replicates are ranked among themselves, so that every response weighs the same. Among
many responses some replicate always ranks first, so ties are broken by how far each stands out.
"""

from dataclasses import dataclass, field

import numpy as np

from dspur.kernels.blocks import Array
from dspur.verdicts import montecarlo


@dataclass(frozen=True)
class Statistic:
    """A response against one null, on any scale on which larger is stronger."""

    observed: float
    replicates: Array
    pvalue: float


@dataclass
class JointNull:
    """One null over the responses so far. It keeps a few numbers for each."""

    best: Array | None = None  # each replicate's best score over the responses
    observed: list[float] = field(default_factory=list)  # each response's score
    tops: list[float] = field(default_factory=list)  # and that of its best replicate
    pvalues: list[float] = field(default_factory=list)

    def add(self, statistic: Statistic) -> None:
        replicates, count = statistic.replicates, len(statistic.replicates)
        order = np.argsort(replicates)
        ordered = replicates[order]
        centre = ordered[count // 2]
        spread = max(ordered[count * 9 // 10] - centre, 1e-12)

        def score(value: Array | float, rank: Array | int) -> Array:
            return np.arctan((value - centre) / spread) / np.pi - rank

        # The observed response is ranked with them, and ties count against it.
        rank = round(statistic.pvalue * (count + 1))
        ranks = count - np.searchsorted(ordered, ordered, side="left")
        ranks += ranks >= rank
        scores = np.empty(count)
        scores[order] = score(ordered, ranks)
        if self.best is not None:
            shared = min(len(self.best), count)
            scores = np.maximum(self.best[:shared], scores[:shared])
        self.best = scores
        self.observed.append(float(score(statistic.observed, rank)))
        self.tops.append(float(score(ordered[-1], 1)))
        self.pvalues.append(statistic.pvalue)

    def adjusted(self) -> Array:
        """For each response, the chance that noise does as well in any of them."""
        assert self.best is not None
        joint = montecarlo.pvalue(self.best, np.array(self.observed) - 1e-6)
        return np.maximum(joint, self.pvalues)

    def pooled(self) -> Array:
        """Each response's own p-value, refined below its floor by the others' best replicates."""
        share = montecarlo.pvalue(np.array(self.tops), np.array(self.observed))
        return share * np.array(self.pvalues)
