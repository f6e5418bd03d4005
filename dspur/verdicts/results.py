"""What every result has: its record, its ways of being shown, and its form as plain data."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array
from dspur.nulls import NULLS
from dspur.options.keywords import phrases
from dspur.report import figures, page, text
from dspur.report.figures import Plot
from dspur.report.text import Line
from dspur.study.outcomes import FAMILIES
from dspur.verdicts.records import Record, Tree, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SKIPPED = {"rare": "too rare", "missing": "too often missing"}
_CITATION = (
    "Fan J, Shao Q-M, Zhou W-X (2018). Are discoveries spurious? Distributions of maximum "
    "spurious correlations and their applications. Annals of Statistics 46(3)."
)


@dataclass(kw_only=True, repr=False, eq=False)
class Result:
    """The record that comes with every answer.

    Attributes
    ----------
    response
        The response's name.
    n_samples, n_features
        The samples used, and the features of the design.
    skipped
        How many features were left out, by reason.
    notes
        How samples were matched, and what was dropped or recoded.
    seed, options, versions
        What it takes to get the same answer again.
    """

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Result"]]] = {}

    response: str | int | None = None
    n_samples: int
    n_features: int
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seed: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls.kind = kind
            Result.kinds[kind] = cls

    # Each analysis says these for itself.

    def findings(self) -> Iterator[Line]:
        """The answer, starting with one headline."""
        raise NotImplementedError

    def aim(self) -> str:
        """What was done, for the methods paragraph."""
        raise NotImplementedError

    def plots(self) -> dict[str, Plot]:
        """The plots by name, the main one first."""
        return {}

    def page_parts(self) -> dict[str, list[Line]]:
        """The tables and lists of its page, by heading."""
        return {}

    def replicates(self) -> Mapping[str, Array]:
        """The replicates of each null behind it."""
        return {}

    # The rest follows from those.

    def __repr__(self) -> str:
        return text.render(self.summary())

    def _repr_html_(self) -> str:
        return page.fragment(self.summary())

    @property
    def family(self) -> str:
        """The model of the response: "gaussian", "binomial", "cox" or "multiclass"."""
        return str(self.options.get("family", "gaussian"))

    @property
    def n_tested(self) -> int:
        """The features that were not left out."""
        return self.n_features - sum(self.skipped.values())

    def summary(self) -> list[Line]:
        return [*self.findings(), *self.provenance()]

    def provenance(self) -> Iterator[str]:
        """What was analysed, and how."""
        yield from self.notes
        line = f"Data: {self.n_samples:,} samples × {self.n_features:,} features"
        if self.skipped:
            counts = (f"{count:,} {_SKIPPED.get(why, why)}" for why, count in self.skipped.items())
            line += f" (left out: {', '.join(counts)})"
        if self.plot_title:
            line += f", against {self.plot_title!r}"
        if covariates := self.options.get("covariates"):
            line += f", given {text.names(covariates)}"
        if replicates := self.replicates():
            drawn = " and ".join(f"{len(null):,} {method}" for method, null in replicates.items())
            line += f". {drawn} replicates, seed {self.seed}"
        yield f"{line}."

    def methods(self) -> str:
        """A paragraph for a paper: the null, the replicates, the seed, versions and citation."""
        others = [f"{name} {number}" for name, number in self.versions.items() if name != "dspur"]
        credit = (
            f"Computations used dspur {self.versions['dspur']} ({', '.join(others)}), "
            f"following {_CITATION}"
        )
        return " ".join([*self._methods(), credit])

    def plot(self, kind: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the result with matplotlib, and return the axes. `kind` picks among its plots."""
        plot, *_ = self.chosen_plots(kind)
        return figures.draw(plot, self.plot_title, ax)

    def figure(self, kind: str | None = None) -> "Figure":
        """A figure of all its plots, or of one, that needs no display."""
        return figures.figure([(plot, self.plot_title) for plot in self.chosen_plots(kind)])

    @property
    def plot_title(self) -> str:
        return "" if self.response in (None, "response") else str(self.response)

    def to_html(self) -> str:
        """A self-contained page with the answer, plots, tables, checks and a methods paragraph."""
        return page.page([self.section()])

    def section(self) -> page.Section:
        headline, *answer = self.findings()
        title = f"{self.plot_title}. {headline}" if self.plot_title else str(headline)
        parts = self.page_parts() | {
            "What was used, and what was dropped": list(self.provenance()),
            "Methods": [self.methods()],
        }
        return page.Section(title, answer, False, self.plots(), self.plot_title, parts)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as data that JSON can hold, with tables as lists of records."""
        return {"kind": self.kind, "family": self.family} | {
            name: value.to_dict() if isinstance(value, Result) else plain(value)
            for name, value in self._attributes()
        }

    def record(self) -> Record:
        """The fields that every result has, for another result of the same run."""
        return Record(
            response=self.response,
            n_samples=self.n_samples,
            n_features=self.n_features,
            skipped=copy.copy(self.skipped),
            notes=copy.copy(self.notes),
            seed=self.seed,
            options=copy.copy(self.options),
            versions=self.versions,
        )

    def tree(self) -> Tree:
        """The attributes for a store: results as dicts, and arrays and tables as they are."""
        tree: Tree = {"kind": self.kind}
        for name, value in self._attributes():
            if isinstance(value, Result):
                tree[name] = value.tree()
            elif isinstance(value, np.ndarray | pd.DataFrame | dict):
                tree[name] = value
            else:
                tree[name] = plain(value)
        return tree

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        values = {name: value for name, value in tree.items() if name != "kind"}
        for name, value in values.items():
            if isinstance(value, dict) and "kind" in value:
                values[name] = Result.kinds[value["kind"]].from_tree(value)
        return cls(**values)

    def _attributes(self) -> Iterator[tuple[str, object]]:
        return ((item.name, getattr(self, item.name)) for item in fields(self))

    def chosen_plots(self, kind: str | None) -> list[Plot]:
        plots = self.plots()
        if kind is None:
            return list(plots.values())
        if kind not in plots:
            raise InputError(f"This result has the plots {listed(plots, 10)}, not {kind!r}.")
        return [plots[kind]]

    def _methods(self) -> Iterator[str]:
        yield f"We analysed {self.n_samples:,} samples and {self.n_features:,} features."
        yield self.aim()
        if model := FAMILIES[self.family].methods:
            yield model
        adjustments = list(phrases(self.options))
        if covariates := self.options.get("covariates"):
            adjustments.insert(0, f"projecting out {text.names(covariates, 30)}")
        if adjustments:
            yield f"The analysis included {'; '.join(adjustments)}."
        if replicates := self.replicates():
            drawn = " and ".join(
                f"{len(null):,} {_described(method)}" for method, null in replicates.items()
            )
            if len(replicates) > 1:
                drawn += ", taking the larger p-value and threshold of the two"
            level = f"seed {self.seed}, level {self.options['alpha']:g}"
            yield f"The null distribution came from {drawn} ({level})."


def _described(method: str) -> str:
    if method in NULLS:
        return NULLS[method].description
    return "simulations with independent Gaussian features"
