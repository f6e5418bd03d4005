"""The result of `discovery_test`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dspur.errors import counted
from dspur.kernels.blocks import Array
from dspur.report.figures import ACCENT, Plot, correlation_path
from dspur.report.text import Line, names, with_interval
from dspur.study.searches import search_name
from dspur.verdicts.features import for_page
from dspur.verdicts.rule import INCONCLUSIVE
from dspur.verdicts.tests import Test

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class Discovery(Test, kind="discovery"):
    """Whether a selection beats chance: "beats chance", "chance" or "inconclusive".

    Attributes
    ----------
    selected, correlation
        The selection in forward order, and its multiple correlation when refitted whole.
    path, thresholds
        The correlation of each prefix, and the one to beat at each size.
    size, threshold, threshold_interval
        The prefix that stands out most, its threshold, and that one's 95% Monte Carlo interval.
    steps, supported
        Each feature's p-value given those before it, up to the first failure, and those that pass.
    whole_pvalue, whole_threshold
        The whole selection against chance at its own size; None if that is too large to search.
    """

    selected: list[str | int]
    correlation: float
    path: Array
    thresholds: Array
    size: int
    threshold: float
    threshold_interval: list[float]
    steps: pd.DataFrame
    supported: list[str | int]
    whole_pvalue: float | None = None
    whole_threshold: float | None = None

    def findings(self) -> Iterator[Line]:
        yield from self.verdict_lines()
        if not self.size:
            return
        best = names(self.selected[: self.size])
        yield (
            f"Best fit: R = {self.path[self.size - 1]:.3f} with {best}. "
            f"To beat chance takes {with_interval(self.threshold, self.threshold_interval)}."
        )
        if not self.options.get("prespecified"):
            yield from self._supported_lines()
        if len(self.selected) > self.size:
            yield self._whole_line()
        yield self.pvalues_line()

    def aim(self) -> str:
        if self.options.get("prespecified"):
            return "We tested the multiple correlation of a prespecified set of features."
        search = search_name(self.options)
        if self.options.get("selector"):
            search = "the same selection procedure, refitted"
        return (
            "We compared the best prefix of the selected features, in forward order, with the "
            f"maximum spurious correlation over models of 1 to {self.options['max_size']} features "
            f"({search})."
        )

    def page_parts(self) -> dict[str, list[Line]]:
        return {
            "Each feature, given those before it": [for_page(self.steps)],
            "Selected features": [names(self.selected, 1000)],
            **super().page_parts(),
        }

    def plots(self) -> dict[str, Plot]:
        return {"sizes": self._draw_sizes, "null": self._draw_null}

    def _supported_lines(self) -> Iterator[str]:
        doubt = " (in doubt, as above)" if self.verdict == INCONCLUSIVE else ""
        yield f"Supported one at a time{doubt}: {names(self.supported) or 'none'}."
        steps = self.steps[self.steps["passes"] & (self.steps["near_duplicates"] != "")]
        for _, step in steps[:3].iterrows():
            others = names(step["near_duplicates"].split(", "), 4, step.get("n_near_duplicates"))
            yield f"{step['feature']} is hard to tell from {others}."

    def _whole_line(self) -> str:
        size = counted(len(self.selected), "feature")
        whole = f"Whole selection: R = {self.correlation:.3f} with {size}"
        if self.whole_pvalue is None:
            return f"{whole}, too many to compare with chance at that size."
        chance = f"chance reaches {self.whole_threshold:.3f} (p = {self.whole_pvalue:.2g})"
        return f"{whole}; at that size {chance}."

    def _draw_sizes(self, ax: "Axes") -> None:
        self.null.draw_band(ax)
        shown = np.where(self.thresholds < 1, self.thresholds, np.nan)
        ax.plot(1 + np.arange(len(shown)), shown, "_--", color=ACCENT, linewidth=1, label="to beat")
        correlation_path(ax, self.path)

    def _draw_null(self, ax: "Axes") -> None:
        observed = self.path[self.size - 1] if self.size else None
        self.null.draw_histogram(ax, observed, max(self.size, 1), self.threshold)
