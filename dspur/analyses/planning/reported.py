"""For a referee: is a fit that someone reports within what chance gives?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dspur.analyses.planning import independent_features
from dspur.analyses.planning.power import PowerCurve
from dspur.errors import InputError, counted, option
from dspur.kernels.blocks import Array
from dspur.report.figures import INK, Plot
from dspur.report.text import Line
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.results import Result
from dspur.verdicts.rule import BEATS, CHANCE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POWER = 0.8
_LOW_POWER = 0.5
_LARGEST_R = 0.9999  # that a true model is simulated with


@dataclass(kw_only=True, repr=False, eq=False)
class ReportedFit(Result, kind="reported_fit"):
    """A reported correlation against the null at its size.

    Attributes
    ----------
    verdict, pvalue, threshold
        "beats chance" or "chance"; how often noise fits as well; and the correlation to beat.
    power, n_needed
        How often a true model of that size and correlation would beat chance in such a study, and
        the samples at which 80% would.
    """

    verdict: str
    correlation: float
    size: int
    pvalue: float
    threshold: float
    power: float
    n_needed: int
    null: NullDistribution

    @classmethod
    def of(cls, null: NullDistribution, r: float) -> "ReportedFit":
        """For a model of the null's largest size."""
        if not 0 < abs(r) <= 1:
            raise InputError(f"{option('r')} is a multiple correlation, above 0 and at most 1.")
        alpha, size = null.options["alpha"], null.max_size
        pvalue = float(null.pvalue(r, size))
        planned = null.options.get("planned")
        p = null.n_features if planned else max(independent_features(null, alpha), size)
        curve = PowerCurve(p, min(abs(r), _LARGEST_R), size, alpha)
        spent = null.n_samples - 1 - null.options["degrees_of_freedom"]
        return cls(
            verdict=BEATS if pvalue <= alpha else CHANCE,
            correlation=abs(r),
            size=size,
            pvalue=pvalue,
            threshold=null.quantile(1 - alpha, size),
            power=curve.power(max(null.n_samples - spent, curve.fewest_samples)),
            n_needed=curve.least_samples(_POWER) + spent,
            null=null,
            **null.record(),
        )

    def replicates(self) -> Mapping[str, Array]:
        return self.null.samples

    def findings(self) -> Iterator[Line]:
        fit = f"R = {self.correlation:g} with {counted(self.size, 'feature')}"
        side = "within chance" if self.verdict == CHANCE else "beyond chance"
        yield f"{fit} is {side} (p = {self.pvalue:.2g})."
        yield (
            f"A search of noise reaches {self.null.quantile(0.5, self.size):.3f} at that size, and "
            f"to beat chance takes {self.threshold:.3f}."
        )
        if self.verdict == CHANCE and self.power < _LOW_POWER:
            yield (
                "This study is too small to tell: a true model of that size and correlation would "
                f"be within chance too, {1 - self.power:.0%} of the time. A power of {_POWER:.0%} "
                f"takes about {self.n_needed:,} samples."
            )
        yield from self.null.findings()

    def aim(self) -> str:
        return "We compared a reported correlation with the maximum spurious correlation."

    def plots(self) -> dict[str, Plot]:
        return {"sizes": self._draw_sizes, "null": self._draw_null}

    def _draw_sizes(self, ax: "Axes") -> None:
        self.null.draw_band(ax)
        ax.plot(self.size, self.correlation, "o", color=INK, label="reported")

    def _draw_null(self, ax: "Axes") -> None:
        self.null.draw_histogram(ax, self.correlation, self.size)
