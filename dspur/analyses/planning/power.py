"""How often `discovery_test` would find a true model, by simulating its search."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dspur.analyses.discovery.sizes import SizeTest
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.theory.chains import best_paths

SEARCHED_SIZE = 10  # `discovery_test`'s default
MOST_SAMPLES = 10**9
_STUDIES = 4000
_KNOTS_PER_DOUBLING = 4
_MOST_POINTS = 12
# Taking the larger p-value of two nulls costs as much power as keeping only this share of alpha.
_LEVEL_KEPT = 0.8


@dataclass
class PowerCurve:
    """Power against the number of samples, when `size` of `p` independent features are real.

    Together they have the multiple `correlation` with the response, in equal parts. Studies are
    simulated at fixed knots and joined by lines, so that every question gets the same curve.
    """

    p: int
    correlation: float
    size: int
    alpha: float
    max_size: int = SEARCHED_SIZE
    _known: dict[int, float] = field(default_factory=dict)

    @property
    def fewest_samples(self) -> int:
        return self.size + 4

    def power(self, n: int) -> float:
        knot = self._knot_below(n)
        ends = [self._samples(knot), self._samples(knot + 1)]
        return float(np.interp(n, ends, [self._simulated(end) for end in ends]))

    def least_samples(self, power: float) -> int:
        knot = self._knot_below(max(self._guess(power), self.fewest_samples))
        while self._simulated(self._samples(knot + 1)) < power:
            knot += 1
        while knot and self._simulated(self._samples(knot)) >= power:
            knot -= 1
        low, high = self._samples(knot), self._samples(knot + 1)
        below, above = self._simulated(low), self._simulated(high)
        if below >= power:
            return low
        return low + math.ceil((high - low) * (power - below) / (above - below) - 1e-9)

    def table(self, low: int, high: int) -> pd.DataFrame:
        """The `n` and `power` at the knots that span `low` to `high`."""
        first = self._knot_below(max(low, self.fewest_samples))
        knots = np.unique(np.linspace(first, self._knot_below(high) + 1, _MOST_POINTS).round())
        sizes = sorted({self._samples(int(knot)) for knot in knots})
        return pd.DataFrame({"n": sizes, "power": map(self._simulated, sizes)})

    def _samples(self, knot: int) -> int:
        return round(self.fewest_samples * 2 ** (knot / _KNOTS_PER_DOUBLING))

    def _knot_below(self, n: int) -> int:
        knot = 0
        while self._samples(knot + 1) <= n:
            knot += 1
        return knot

    def _guess(self, power: float) -> int:
        """Fisher's z for the first true feature to pass Bonferroni's threshold."""
        z = ndtri(1 - (1 - power) ** (1 / self.size)) - ndtri(self.alpha / 2 / self.p)
        effect = math.atanh(self.correlation / math.sqrt(self.size))
        z = max(z, 0.1)
        if z > effect * math.sqrt(MOST_SAMPLES):
            raise InputError(
                f"A correlation of {self.correlation:g} takes over {MOST_SAMPLES:,} samples."
            )
        return round(3 + (z / effect) ** 2)

    def _simulated(self, n: int) -> float:
        if n not in self._known:
            rng = np.random.default_rng(n)
            shape = n - 1, self.p, min(self.max_size, self.p, n - 3)
            null = best_paths(rng, *shape, max(_STUDIES, math.ceil(40 / self.alpha)))
            effects = np.full(self.size, self.correlation / math.sqrt(self.size))
            found = best_paths(rng, *shape, min(_STUDIES, 100_000 // self.size), effects)
            self._known[n] = _share_passing(found, null, self.alpha * _LEVEL_KEPT)
        return self._known[n]


def _share_passing(found: Array, null: Array, alpha: float) -> float:
    return float(np.mean(SizeTest.of(null[1:], null[0]).pvalues(found).min(axis=1) <= alpha))
