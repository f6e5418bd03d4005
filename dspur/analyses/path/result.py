"""The result of `chance_path`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from dspur.errors import counted
from dspur.report.figures import ACCENT, BAND, INK, Plot
from dspur.report.text import Line, names
from dspur.verdicts.tests import Checked

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class ChancePath(Checked, kind="path"):
    """Where a penalised path stops doing better than chance.

    Attributes
    ----------
    path
        For each penalty: `alpha`, the model's `size`, the `correlation` of its fitted values with
        the response, chance's `threshold` at that size, and whether it `beats` that.
    stop, selected
        The last penalty whose model beats chance, and its features; None and empty if none does.
    supported
        The leading features of that model that each beat chance given those before them.
    checks, null
        As for `discovery_test`.
    """

    path: pd.DataFrame
    stop: float | None
    selected: list[str | int]
    supported: list[str | int]

    @property
    def _penalty(self) -> str:
        return str(self.options["penalty"]).upper()

    def findings(self) -> Iterator[Line]:
        if self.stop is None:
            yield f"No model on the {self._penalty} path fits better than chance at its size."
        else:
            why = "smaller penalties fit no better than chance"
            if self.stop == self.path["alpha"].iloc[-1]:
                why = "the path ends, still above chance"
            size = counted(len(self.selected), "feature")
            yield f"Stop the {self._penalty} at alpha = {self.stop:.3g}, with {size}: {why}."
            yield f"Supported one at a time: {names(self.supported) or 'none'}."
        yield self.path.drop_duplicates("size", keep="last")

    def aim(self) -> str:
        return (
            f"We compared a {self._penalty} path with the maximum spurious correlation at each "
            "size."
        )

    def page_parts(self) -> dict[str, list[Line]]:
        own: dict[str, list[Line]] = {
            "The path": [self.path],
            "Selected features": [names(self.selected, 1000)],
        }
        return own | super().page_parts()

    def plots(self) -> dict[str, Plot]:
        return {"path": self._draw_path}

    def _draw_path(self, ax: "Axes") -> None:
        from matplotlib.ticker import LogLocator

        alphas = self.path["alpha"]
        chance = "chance at the model's size"
        ax.fill_between(alphas, 0, self.path["threshold"], step="mid", color=BAND, label=chance)
        ax.plot(alphas, self.path["correlation"], color=INK, label=f"{self._penalty} fit")
        if self.stop is not None:
            label = f"stop: {counted(len(self.selected), 'feature')}"
            ax.axvline(self.stop, color=ACCENT, linestyle="--", linewidth=1, label=label)
        ax.set(
            xscale="log",
            xlabel="penalty (alpha), falling",
            ylabel="correlation of the fit with the response",
            ylim=(0, 1),
        )
        ax.xaxis.set_major_formatter("{x:.2g}")
        ax.xaxis.set_minor_formatter("")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        ax.invert_xaxis()
