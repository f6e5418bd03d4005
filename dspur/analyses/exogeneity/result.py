"""The result of `exogeneity_test`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dspur.report.figures import Plot
from dspur.report.skyline import skyline
from dspur.report.text import Line, names, with_interval
from dspur.verdicts.features import for_page
from dspur.verdicts.joint import Statistic
from dspur.verdicts.tests import Test

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class Exogeneity(Test, kind="exogeneity"):
    """Whether exogeneity is "rejected", "not rejected", or the test is "inconclusive".

    Attributes
    ----------
    statistic, threshold, threshold_interval
        √n times the largest |correlation| with the residuals, its critical value, and that
        value's 95% Monte Carlo interval.
    gumbel_pvalue
        The analytic p-value of the limit for independent columns, which is only a rough guide.
    selected, dropped
        The features that were fitted and projected out, and those of yours that were pruned.
    culprits, leaders
        The features beyond the threshold, and a table of the most correlated ones.
    peaks
        What the plot needs of all the other features.
    """

    statistic: float
    threshold: float
    threshold_interval: list[float]
    gumbel_pvalue: float
    selected: list[str | int]
    dropped: list[str | int] = field(default_factory=list)
    culprits: list[str | int]
    leaders: pd.DataFrame
    peaks: pd.DataFrame

    verdicts = ("rejected", "not rejected")

    @property
    def lead(self) -> str | int | None:
        return self.leaders["feature"].iloc[0]

    def statistic_of(self, method: str) -> Statistic:
        return self._correlation_statistic(method, self.leaders["correlation"].iloc[0])

    def findings(self) -> Iterator[Line]:
        yield from self.verdict_lines("Verdict on exogeneity")
        yield f"Fitted features: {names(self.selected) or 'none'}."
        bar = with_interval(self.threshold, self.threshold_interval)
        yield f"Statistic: T = {self.statistic:.3f}. To reject takes {bar}."
        if self.culprits:
            yield f"Columns beyond chance: {names(self.culprits)}."
        yield f"{self.pvalues_line()} The Gumbel limit gives {self.gumbel_pvalue:.2g}."

    def aim(self) -> str:
        form = "partial correlation" if self.options["rescale"] else "correlation"
        return (
            f"We tested exogeneity with the largest absolute {form} between the residuals and the "
            "unselected features."
        )

    def page_parts(self) -> dict[str, list[Line]]:
        return {
            "Features most correlated with the residuals": [for_page(self.leaders)],
            "Selected features": [names(self.selected, 1000)],
            **super().page_parts(),
        }

    def plots(self) -> dict[str, Plot]:
        return {
            "residuals": self._draw_residuals,
            "null": partial(self.null.draw_histogram, observed=self.leaders["correlation"].iloc[0]),
        }

    def _draw_residuals(self, ax: "Axes") -> None:
        threshold = self.threshold / math.sqrt(self.n_samples)
        skyline(ax, self.peaks, self.leaders, threshold, self.n_features, np.asarray)
        ax.set_ylabel("|correlation| with the residuals")
