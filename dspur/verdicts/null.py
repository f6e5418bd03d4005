"""What chance alone achieves on a design: the null distribution of the maximum correlation."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.report.figures import ACCENT, BAND, INK, SERIES, Plot, size_axes
from dspur.report.text import Line, percent
from dspur.study.outcomes.least_squares import nominal_pvalue
from dspur.verdicts import montecarlo
from dspur.verdicts.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class NullDistribution(Result, kind="null"):
    """The best correlations that replicates of noise reach.

    With two nulls, each method below gives the larger of their answers.

    Attributes
    ----------
    samples
        For each null, an array of replicates × sizes, as correlations. The observed response is
        not among them, but every p-value counts it.
    certified
        Whether every replicate's fit is proven to be its best.
    """

    samples: dict[str, Array]
    certified: bool = False

    @property
    def max_size(self) -> int:
        return int(next(iter(self.samples.values())).shape[1])

    def quantile(self, q: float, size: int = 1) -> float:
        """The correlation that chance stays under with probability `q`."""
        return max(montecarlo.threshold(null, _alpha(q)) for null in self._at(size).values())

    def quantile_interval(self, q: float, size: int = 1) -> list[float]:
        """The 95% Monte Carlo interval of `quantile`."""
        nulls = self._at(size).values()
        return montecarlo.widest([montecarlo.threshold_interval(null, _alpha(q)) for null in nulls])

    def pvalues(self, r: ArrayLike, size: int = 1) -> dict[str, Array]:
        """Each null's probability of a correlation at least as large as `r`."""
        observed = np.abs(r) * (1 - montecarlo.TIE)
        if np.isnan(observed).any():
            raise InputError("The correlation is NaN, which has no p-value.")
        return {name: montecarlo.pvalue(null, observed) for name, null in self._at(size).items()}

    def pvalue(self, r: ArrayLike, size: int = 1) -> Any:
        """The probability that chance gives a correlation at least as large as `r`."""
        return np.max(list(self.pvalues(r, size).values()), axis=0)

    def pvalue_interval(self, r: float, size: int = 1) -> list[float]:
        """The 95% Monte Carlo interval of `pvalue`."""
        return self.interval_of(self.pvalues(r, size))

    def interval_of(self, pvalues: Mapping[str, SupportsFloat]) -> list[float]:
        """The 95% Monte Carlo interval of the larger of some p-values counted on these nulls."""
        intervals = [
            montecarlo.pvalue_interval(float(p), len(self.samples[m])) for m, p in pvalues.items()
        ]
        return montecarlo.widest(intervals)

    def tail_pvalue(self, r: float, size: int = 1) -> float:
        """An estimate of `pvalue` that reaches beyond the replicates, from a fitted tail.

        The top tenth of the replicates is fitted by a power of the p-value that one model of
        this size would have. Below them, and with under 200 replicates, it is `pvalue` itself.
        """
        counted = self.pvalues(r, size)
        estimates = [
            self._fitted_tail(null, abs(r), size) or float(counted[name])
            for name, null in self._at(size).items()
        ]
        return max(estimates)

    def effective_features(self, alpha: float = 0.05) -> float:
        """How many independent Gaussian features would have this threshold at size 1."""
        nominal = float(self.nominal_pvalue(self.quantile(1 - alpha)))
        return math.log1p(-alpha) / math.log1p(-min(nominal, 1 - 1e-16))

    def nominal_pvalue(self, r: ArrayLike, size: int = 1) -> Array:
        """The p-value that `r` would have in one model of that size, fixed in advance."""
        return nominal_pvalue(r, self.options["degrees_of_freedom"], size)

    def to_dict(self) -> dict[str, Any]:
        level = 1 - self.options["alpha"]
        return super().to_dict() | {
            "thresholds": [self.quantile(level, size) for size in self._sizes],
            "threshold_intervals": [self.quantile_interval(level, size) for size in self._sizes],
        }

    def replicates(self) -> Mapping[str, Array]:
        return self.samples

    def findings(self) -> Iterator[Line]:
        alpha = self.options["alpha"]
        yield f"What chance gives: noise passes each threshold in {percent(alpha)} of searches."
        rows = [
            {
                "size": size,
                "median R": f"{self.quantile(0.5, size):.4f}",
                "threshold": f"{self.quantile(1 - alpha, size):.4f}",
                "Monte Carlo interval": "{:.4f} to {:.4f}".format(
                    *self.quantile_interval(1 - alpha, size)
                ),
            }
            for size in self._sizes
        ]
        yield pd.DataFrame(rows)
        if self.options.get("studentised") and self.quantile(1 - alpha) < 1:
            effective = self.effective_features(alpha)
            yield f"At size 1 the design acts like {effective:,.0f} independent features."

    def aim(self) -> str:
        return "We estimated the distribution of the maximum spurious correlation."

    def plots(self) -> dict[str, Plot]:
        if self.max_size == 1:
            return {"null": self.draw_histogram}
        return {"sizes": self.draw_band, "null": self.draw_histogram}

    def draw_band(self, ax: "Axes") -> None:
        """What chance gives at each size."""
        alpha = self.options["alpha"]
        across = [0.75, 1.25] if self.max_size == 1 else list(self._sizes)
        low, middle, high = (
            [self.quantile(q, round(size)) for size in across] for q in (alpha, 0.5, 1 - alpha)
        )
        ax.fill_between(across, low, high, color=BAND, label=f"chance ({1 - 2 * alpha:.0%} band)")
        ax.plot(across, middle, color="white", linewidth=1)
        size_axes(ax)

    def draw_histogram(
        self,
        ax: "Axes",
        observed: float | None = None,
        size: int = 1,
        threshold: float | None = None,
    ) -> None:
        """Each null at one size, with the threshold and any observed correlation."""
        nulls = self._at(size)
        edges = np.histogram_bin_edges(np.concatenate(list(nulls.values())), 45).tolist()
        for (method, null), colour in zip(nulls.items(), SERIES, strict=False):
            ax.hist(null, edges, density=True, color=colour, alpha=0.55, label=f"{method} null")
        if threshold is None:
            threshold = self.quantile(1 - self.options["alpha"], size)
        ax.axvline(threshold, color=ACCENT, linestyle="--", linewidth=1, label="to beat")
        if observed is not None:
            ax.axvline(abs(observed), color=INK, linewidth=2, label="your data")
        label = "largest |r|" if size == 1 else f"best R with {size} features"
        ax.set(xlabel=label, ylabel="density", yticks=[])

    @property
    def _sizes(self) -> range:
        return range(1, self.max_size + 1)

    def _fitted_tail(self, null: Array, r: float, size: int) -> float | None:
        """None where there is no tail to fit, or `r` is not in it."""
        count = min(len(null) // 10, 1000)
        tail = -np.log(self.nominal_pvalue(np.sort(null)[-count - 1 :], size))
        beyond = -math.log(self.nominal_pvalue(r, size)) - tail[0]
        if count < 20 or beyond <= 0 or len(np.unique(tail)) <= 10:
            return None
        spread = (tail[1:] - tail[0]).mean()
        return max(count / len(null) * math.exp(-beyond / spread), 1e-300)

    def _at(self, size: int) -> dict[str, Array]:
        if not 1 <= size <= self.max_size:
            raise InputError(f"This null covers sizes 1 to {self.max_size}, not {size}.")
        return {name: null[:, size - 1] for name, null in self.samples.items()}


def _alpha(q: float) -> float:
    if not 0 <= q <= 1:
        raise InputError(f"A quantile lies between 0 and 1, not {q!r}.")
    return 1 - q
