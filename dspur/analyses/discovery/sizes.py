"""One p-value for a fit whose size was chosen by looking at the data.

Each replicate takes its best over the sizes, compared on −log(1 − R²) standardised size by size.
"""

from dataclasses import dataclass, replace

import numpy as np

from dspur.kernels.blocks import Array
from dspur.verdicts import montecarlo
from dspur.verdicts.null import NullDistribution

PERFECT = 1e-6  # a fit that leaves less of the sum of squares than this is perfect
_FLOOR = 0.02  # of a size's mean: the least that its standard deviation counts as


@dataclass(frozen=True)
class SizeTest:
    """One null, standardised together with the observed response's own search."""

    centre: Array
    spread: Array  # infinite at sizes that are left out
    replicates: Array  # each one's best standardised fit

    @classmethod
    def of(cls, samples: Array, searched: Array) -> "SizeTest":
        """From correlations: `samples` is replicates × sizes; `searched` has one a size."""
        fits = _log_fit(np.vstack([searched, samples]))
        perfect = np.count_nonzero(fits >= -np.log(PERFECT) - 1e-3, axis=0)
        useless = perfect > max(1, 0.005 * len(fits))
        useless[0] = False
        centre = fits.mean(axis=0)
        spread = np.maximum(fits.std(axis=0), np.maximum(_FLOOR * centre, 1e-12))
        scale = cls(centre, np.where(useless, np.inf, spread), np.empty(0))
        return replace(scale, replicates=scale.standardised(samples).max(axis=1))

    def standardised(self, correlations: Array) -> Array:
        """For sizes 1, 2, … along the last axis; −∞ at a size that is left out."""
        centre, spread = (values[: correlations.shape[-1]] for values in (self.centre, self.spread))
        return np.where(np.isinf(spread), -np.inf, (_log_fit(correlations) - centre) / spread)

    def pvalues(self, correlations: Array) -> Array:
        """The p-value of each prefix, allowing for the choice among all sizes."""
        return montecarlo.pvalue(
            self.replicates, self.standardised(correlations * (1 - montecarlo.TIE))
        )

    def unbeaten(self, correlations: Array) -> bool:
        """Whether no replicate does better, ties aside."""
        best = self.standardised(np.minimum(correlations * (1 + montecarlo.TIE), 1)).max()
        return bool(best >= self.replicates.max())

    def thresholds(self, alpha: float) -> Array:
        """The correlation to beat at each size, and the two ends of its Monte Carlo interval."""
        levels = (
            montecarlo.threshold(self.replicates, alpha),
            *montecarlo.threshold_interval(self.replicates, alpha),
        )
        kept = np.isfinite(self.spread)
        fits = self.centre + np.where(kept, self.spread, 0) * np.array(levels)[:, None]
        return np.where(kept, np.sqrt(-np.expm1(-np.maximum(fits, 0))), 1)


def size_tests(null: NullDistribution, searched: Array) -> dict[str, SizeTest]:
    return {method: SizeTest.of(samples, searched) for method, samples in null.samples.items()}


def best_size(tests: dict[str, SizeTest], path: Array) -> int:
    """The prefix that does best against the null it does worst against."""
    worst = np.max([test.pvalues(path) for test in tests.values()], axis=0)
    lead = np.min([test.standardised(path) for test in tests.values()], axis=0)
    return int(np.lexsort((-lead.round(4), worst))[0]) + 1


def _log_fit(correlations: Array) -> Array:
    return -np.log(np.maximum(1 - correlations**2, PERFECT))
