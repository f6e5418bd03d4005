"""The results of several responses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from dspur.report import figures, page, text
from dspur.report.figures import Plot
from dspur.report.text import Line
from dspur.verdicts.overview import Overview, Tally
from dspur.verdicts.results import Result
from dspur.verdicts.rule import INCONCLUSIVE
from dspur.verdicts.shelf import Shelf
from dspur.verdicts.tests import Test

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

R = TypeVar("R", bound=Result)
_FEW = 3  # responses whose own summaries still print under the table
_SHOWN = 8  # responses with a plot or a section of their own


class Results(Mapping[Any, R]):
    """A result for each of several responses, by name.

    Attributes
    ----------
    verdict, pvalue
        For a test: the answer for the whole study, which allows for the number of responses.
    table
        For a test: each `response` with its own `verdict`, lead `feature`, `n_samples` and
        `pvalue`, that p-value adjusted for all the responses, and its `qvalue`.
    """

    def __init__(self, results: Iterable[R]) -> None:
        self.in_order = Shelf[R]()
        self._places: dict[object, int] = {}
        tally = None
        for result in results:
            self._places[result.response] = len(self.in_order)
            self.in_order.append(result)
            if isinstance(result, Test):
                tally = tally or Tally(result)
                tally.add(result)
        self._overview = tally.overview() if tally else None

    def __getitem__(self, name: object) -> R:
        return self.in_order[self._places[name]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"The results of these responses have no {name!r} together. Pick one first, as in "
            f"results[response].{name}."
        )

    @property
    def verdict(self) -> str:
        return self._whole.verdict

    @property
    def pvalue(self) -> float:
        return self._whole.pvalue

    @property
    def table(self) -> pd.DataFrame:
        return self._whole.table

    def __repr__(self) -> str:
        parts = [f"== {result.response} ==\n{result}" for result in self._printed()]
        if self._overview:
            parts.insert(0, text.render(self._summary()))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        head = page.fragment(self._summary()) if self._overview else ""
        return head + "".join(result._repr_html_() for result in self._printed())

    def plot(self, kind: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the responses' p-values or, given its `kind`, a plot of the strongest response."""
        plot, title = self._panels(kind)[0]
        return figures.draw(plot, title, ax)

    def figure(self, kind: str | None = None) -> "Figure":
        """The responses' p-values, and one plot for each of the strongest few."""
        return figures.figure(self._panels(kind))

    def to_html(self) -> str:
        """A self-contained page: the whole study, then each of its strongest few responses."""
        if not self._overview:
            return page.page([result.section() for result in self.values()])
        headline, *answer = (line for line in self._overview.findings() if isinstance(line, str))
        whole = page.Section(
            title=headline,
            answer=answer[:2],
            doubtful=self._overview.verdict == INCONCLUSIVE,
            plots={"responses": self._overview.draw_pvalues},
            plot_title="",
            parts={"The responses, strongest first": [self._overview.ranked]},
        )
        return page.page([whole, *(result.section() for result in self._strongest())])

    def to_dict(self) -> dict[str, Any]:
        """Each response's own `to_dict`, by name."""
        return {str(name): result.to_dict() for name, result in self.items()}

    @property
    def _whole(self) -> Overview:
        if self._overview is None:
            raise AttributeError  # `__getattr__` has the message
        return self._overview

    def _summary(self) -> list[Line]:
        notes = self._whole.notes if len(self) > _FEW else []
        return [*self._whole.findings(), *notes, f"Seed {self.in_order[0].seed}."]

    def _printed(self) -> list[R]:
        return [] if self._overview and len(self) > _FEW else list(self.values())

    def _strongest(self) -> list[R]:
        places = self._overview.ranked.index if self._overview else range(len(self))
        return [self.in_order[place] for place in places[:_SHOWN]]

    def _panels(self, kind: str | None) -> list[tuple[Plot, str]]:
        if self._overview and kind == "responses":
            return [(self._overview.draw_pvalues, "")]
        own = [(result.chosen_plots(kind)[0], result.plot_title) for result in self._strongest()]
        return self._panels("responses") + own[:_FEW] if self._overview and not kind else own


def packaged(results: Iterable[R], several: bool) -> R | Results[R]:
    if several:
        return Results(results)
    (only,) = results
    return only


def unpackaged(answer: R | Results[R]) -> Sequence[R]:
    return answer.in_order if isinstance(answer, Results) else [answer]
