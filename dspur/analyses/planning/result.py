"""The result of `plan_study`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from dspur.errors import counted
from dspur.report.figures import ACCENT, INK, Plot
from dspur.report.text import Line
from dspur.verdicts.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class StudyPlan(Result, kind="planning"):
    """The size of a study, and its power.

    Attributes
    ----------
    n, power
        The samples, and the chance that so many give the verdict "beats chance".
    n_needed
        The least samples with the power that was asked for.
    curve
        A table of `n` and `power`.
    """

    n: int
    power: float
    n_needed: int
    curve: pd.DataFrame

    def findings(self) -> Iterator[Line]:
        yield f"{self.n:,} samples give a power of {_percent(self.power)}."
        yield f"That is the chance that {self._model} beats chance, {self._search}."
        if self.n != self.n_needed:
            yield f"A power of {self.options['power']:.0%} takes {self.n_needed:,} samples."
        yield self.curve.assign(power=self.curve["power"].map(_percent))

    def provenance(self) -> Iterator[str]:
        yield from self.notes

    def aim(self) -> str:
        return (
            f"We found the power to detect {self._model}, {self._search}, by simulating forward "
            "selection among independent Gaussian features."
        )

    def plots(self) -> dict[str, Plot]:
        return {"power": self._draw_curve}

    def _methods(self) -> Iterator[str]:
        yield self.aim()
        yield from self.notes
        yield f"With {self.n:,} samples, the power is {_percent(self.power)}."

    @property
    def _model(self) -> str:
        size = counted(self.options["size"], "feature")
        return f"a true model of {size} with R = {self.options['correlation']:g}"

    @property
    def _search(self) -> str:
        return f"in a search of {self.n_features:,} at level {self.options['alpha']:g}"

    def _draw_curve(self, ax: "Axes") -> None:
        ax.plot(self.curve["n"], self.curve["power"], color=INK)
        ax.axhline(self.options["power"], color=ACCENT, linestyle="--", linewidth=1, label="aim")
        ax.plot(self.n, self.power, "o", color=INK, label=f"{self.n:,} samples")
        ax.set(xlabel="samples", ylabel="power", ylim=(0, 1.02))


def _percent(power: float) -> str:
    return f"{power:.0%}" if power < 0.995 else "over 99%"
