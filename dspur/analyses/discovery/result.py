"""The result of `discovery_test`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dspur.analyses.discovery.sizes import SizeTest
from dspur.errors import counted
from dspur.kernels.blocks import Array
from dspur.report.figures import ACCENT, BAND, INK, Plot, correlation_path
from dspur.report.text import Line, names, with_interval
from dspur.study.outcomes import FAMILIES, Outcome
from dspur.study.searches import search_name
from dspur.verdicts.features import for_page
from dspur.verdicts.joint import Statistic
from dspur.verdicts.rule import BEATS, INCONCLUSIVE
from dspur.verdicts.tests import Test

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 12  # coefficients, in a summary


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
    random_pvalue
        How often a random list of as many features does as well; None for dspur's own selection.
    coefficients, deviance_gained, optimistic
        The family's model of the supported (or prespecified) features, with 95% intervals; twice
        the log likelihood that they add to the covariates'; and whether selection inflates both.
    curves
        What the plot of that model's fit draws.
    classes
        For several classes, how well the selection separates each from the rest, best first. The
        tables above then have every class, and the other attributes describe the first.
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
    random_pvalue: float | None = None
    coefficients: pd.DataFrame = field(default_factory=pd.DataFrame)
    deviance_gained: float | None = None
    optimistic: bool = True
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    classes: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def lead(self) -> str | int | None:
        return self.selected[0] if self.size else None

    def statistic_of(self, method: str) -> Statistic:
        if self.options.get("prespecified"):
            return self._correlation_statistic(method, self.correlation)
        path = self.path if self.size else np.zeros(1)
        at_every_size = np.pad(path, (0, self.null.max_size - len(path)), "edge")
        test = SizeTest.of(self.null.samples[method], at_every_size)
        return Statistic(test.standardised(path).max(), test.replicates, self.pvalues[method])

    def findings(self) -> Iterator[Line]:
        yield from self.verdict_lines()
        if self.options.get("fitted") or self.options.get("selector"):
            yield (
                "The model's features were tested, and not its weights. To test its predictions, "
                "use dspur.prediction_test."
            )
        if not self.size:
            return
        best = names(self.selected[: self.size])
        if len(self.classes):
            best += f", for the class {self.classes['class'][0]!r} against the rest"
        yield (
            f"Best fit: R = {self.path[self.size - 1]:.3f} with {best}. "
            f"To beat chance takes {with_interval(self.threshold, self.threshold_interval)}."
        )
        if len(self.classes):
            yield self.classes.drop(columns=[] if self.supported else "supported")
        if not self.options.get("prespecified"):
            yield from self._supported_lines()
        if len(self.coefficients):
            yield self._model_line()
            yield self.coefficients.drop(columns=["se", "fit"])[:_SHOWN]
        if len(self.selected) > self.size:
            yield self._whole_line()
        if self.random_pvalue is not None:
            yield self._random_line(self.random_pvalue)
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
            "Each class against the rest": [self.classes],
            "Each feature, given those before it": [for_page(self.steps)],
            "The refitted model": [self.coefficients],
            "Selected features": [names(self.selected, 1000)],
            **super().page_parts(),
        }

    def plots(self) -> dict[str, Plot]:
        plots: dict[str, Plot] = {"sizes": self._draw_sizes, "null": self._draw_null}
        if len(self.curves):
            plots[self._outcome.plot.name] = self._draw_fit
        return plots

    @property
    def _outcome(self) -> type[Outcome]:
        return FAMILIES[self.options["family"]]

    def _supported_lines(self) -> Iterator[str]:
        doubt = " (in doubt, as above)" if self.verdict == INCONCLUSIVE else ""
        yield f"Supported one at a time{doubt}: {names(self.supported) or 'none'}."
        steps = self.steps[self.steps["passes"] & (self.steps["near_duplicates"] != "")]
        for _, step in steps[:3].iterrows():
            others = names(step["near_duplicates"].split(", "), 4, step.get("n_near_duplicates"))
            yield f"{step['feature']} is hard to tell from {others}."

    def _model_line(self) -> str:
        line = f"Refitted model: the {self._outcome.effect}, with its 95% interval"
        if (self.coefficients["fit"] == "firth").any():
            line += " (by Firth's method)" if len(self.classes) == 0 else " (Firth's where needed)"
        if self.coefficients["beta"].isna().any():
            line += ", blank where it is infinite"
        if self.deviance_gained is not None and not len(self.classes):
            line += f". Deviance gained: {self.deviance_gained:,.1f}"
        if self.optimistic:
            line += ". These are optimistic, since the same data chose the features"
        if len(self.coefficients) > _SHOWN:
            line += f". The first {_SHOWN} of {len(self.coefficients):,} rows follow"
        return f"{line}."

    def _random_line(self, pvalue: float) -> str:
        size = counted(len(self.selected), "feature")
        line = f"Random lists of {size} do as well with p = {pvalue:.2g}"
        if self.verdict == BEATS and pvalue > self.options["alpha"]:
            line += ": the signal is widespread, and this list is not special"
        return f"{line}."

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

    def _draw_fit(self, ax: "Axes") -> None:
        style = self._outcome.plot
        for name, curve in self.curves.groupby("curve", sort=False):
            if style.drawstyle:
                label = str(name).replace("$", r"\$")  # or a legend takes it for a formula
                ax.plot(curve["x"], curve["y"], drawstyle=style.drawstyle, label=f" {label}")
            else:
                ax.scatter(curve["x"], curve["y"], s=12, color=INK)
        if style.drawstyle:
            ax.set_ylim(0, 1.02)
        if style.diagonal:
            ends = [self.curves["x"].min(), self.curves["x"].max()]
            ax.plot(ends, ends, color=BAND, linewidth=1, zorder=0)
        caveat = "in-sample, and optimistic after selection" if self.optimistic else "in-sample"
        ax.set(xlabel=f"{style.xlabel}\n({caveat})", ylabel=style.ylabel)
