"""The choice between the ordinary subset search and the exact one."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass

from dspur.engine.shards import Shards
from dspur.engine.subsets import ExactFitter, Fitter, require_room
from dspur.errors import InputError, option
from dspur.study.study import Study


@dataclass(frozen=True)
class Searcher:
    size: int
    exact: bool
    seconds: float

    @classmethod
    def of(cls, study: Study, size: int) -> "Searcher":
        limit = study.options["time_limit"]
        if limit is not None and not (isinstance(limit, numbers.Real) and limit > 0):
            raise InputError(
                f"{option('time_limit')} must be a positive number of seconds, not {limit!r}."
            )
        exact = study.options["search"] == "exact"
        if exact:
            require_room(*study.design.shape, size)
        return cls(size, exact, math.inf if limit is None else float(limit))

    @property
    def settings(self) -> dict[str, object]:
        if self.exact:
            return {"max_size": self.size, "search": "exact", "time_limit": self.seconds}
        return {"max_size": self.size}

    def fitter(self, shards: Shards, label: str, thorough: bool = False) -> Fitter:
        if self.exact:
            return ExactFitter(shards, self.size, label, thorough, self.seconds)
        return Fitter(shards, self.size, label, thorough)


def search_name(settings: Mapping[str, object]) -> str:
    """The search of a result's `options`, for a methods paragraph."""
    return "exact search" if settings.get("search") == "exact" else "forward selection with swaps"
