"""What every result has, and how results turn into plain data and back."""

import copy
import math
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import dspur

_MAKERS = {
    "null": "null_distribution",
    "max_correlation": "max_correlation",
    "discovery": "discovery_test",
    "scan": "association_scan",
    "exogeneity": "exogeneity_test",
    "path": "chance_path",
    "diagnosis": "diagnose",
}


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

    response: Any = None
    n_samples: int
    n_features: int
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seed: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind, Result.kinds[kind] = kind, cls

    def __repr__(self) -> str:
        from dspur.report.text import summary

        return summary(self)

    def _repr_html_(self) -> str:
        from dspur.report.page import fragment

        return fragment(self)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the result with matplotlib, and return the axes. `kind` picks among its plots."""
        from dspur.report.plots import draw

        return draw(self, kind, ax)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as data that JSON can hold, with tables as lists of records."""
        nested = {
            key: value.to_dict() for key, value in vars(self).items() if isinstance(value, Result)
        }
        return {key: nested.get(key) or plain(value) for key, value in self.tree().items()}

    def to_html(self) -> str:
        """A self-contained page with the answer, plots, tables, checks and a methods paragraph."""
        from dspur.report.page import page

        return page([self])

    def record(self) -> dict[str, Any]:
        """The fields that every result has, for another result of the same run."""
        return {item.name: copy.copy(getattr(self, item.name)) for item in fields(Result)}

    def tree(self) -> dict[str, Any]:
        """The attributes, with results nested as dicts and arrays and tables as they are."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        nested = {key: value.tree() for key, value in values.items() if isinstance(value, Result)}
        bulky = (np.ndarray, pd.DataFrame, dict)
        small = {key: plain(value) for key, value in values.items() if not isinstance(value, bulky)}
        return {"kind": self.kind} | values | small | nested

    @staticmethod
    def from_tree(tree: dict[str, Any]) -> "Result":
        values: dict[str, Any] = {
            key: Result.from_tree(value) if isinstance(value, dict) and "kind" in value else value
            for key, value in tree.items()
        }
        kind = values.pop("kind")
        getattr(dspur, _MAKERS[kind])  # its module defines the class
        return Result.kinds[kind](**values)


class Results(dict[Any, Any]):
    """A result for each of several responses, by name."""

    def __repr__(self) -> str:
        return "\n\n".join(f"== {name} ==\n{result}" for name, result in self.items())

    def _repr_html_(self) -> str:
        return "".join(result._repr_html_() for result in self.values())

    def to_html(self) -> str:
        from dspur.report.page import page

        return page(list(self.values()))

    def to_dict(self) -> dict[str, Any]:
        return {str(name): result.to_dict() for name, result in self.items()}


def plain(value: Any) -> Any:
    """The value in JSON's types. NaN and infinity become None."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float | Result) else str(value)
