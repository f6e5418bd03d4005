"""The results of several responses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from dspur.report import figures, page
from dspur.verdicts.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

R = TypeVar("R", bound=Result)


class Results(dict[Any, R]):
    """A result for each of several responses, by name."""

    def __repr__(self) -> str:
        return "\n\n".join(f"== {name} ==\n{result}" for name, result in self.items())

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"These are the results of {len(self)} responses, which have no {name!r} together. "
            f"Pick one first, as in results[{next(iter(self), '')!r}].{name}."
        )

    def _repr_html_(self) -> str:
        return "".join(result._repr_html_() for result in self.values())

    def figure(self, kind: str | None = None) -> "Figure":
        return figures.figure([(r._chosen_plots(kind)[0], r.plot_title) for r in self.values()])

    def to_html(self) -> str:
        return page.page([result.section() for result in self.values()])

    def to_dict(self) -> dict[str, Any]:
        return {str(name): result.to_dict() for name, result in self.items()}


def packaged(results: Sequence[R], several: bool) -> R | Results[R]:
    return Results((result.response, result) for result in results) if several else results[0]
