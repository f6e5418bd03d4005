"""The choice between the ordinary subset search and the exact one."""

import numbers
from dataclasses import dataclass
from typing import Any

from dspur.engine.certifying import ExactFitter, require_room
from dspur.engine.fitting import Fitter
from dspur.engine.shards import Shards
from dspur.errors import InputError
from dspur.study.cases import Study
from dspur.study.options import one_of

TIME_LIMIT = 300.0
UNPROVEN = (
    "The exact search ran out of time, so some fits are only the best found. Raise time_limit."
)


@dataclass(frozen=True)
class Searcher:
    size: int
    exact: bool
    seconds: float

    @classmethod
    def of(cls, study: Study, size: int, search: str, time_limit: Any) -> "Searcher":
        one_of("search", search, ("auto", "exact"))
        seconds = float("inf") if time_limit is None else time_limit
        if not (isinstance(seconds, numbers.Real) and float(seconds) > 0):
            raise InputError(
                f"time_limit must be a positive number of seconds, not {time_limit!r}."
            )
        if search == "exact":
            require_room(*study.design.shape, size)
        return cls(size, search == "exact", float(seconds))

    @property
    def settings(self) -> dict[str, Any]:
        exact = {"search": "exact", "time_limit": self.seconds} if self.exact else {}
        return {"max_size": self.size} | exact

    def fitter(self, shards: Shards, label: str, thorough: bool = False) -> Fitter:
        if self.exact:
            return ExactFitter(shards, self.size, label, thorough, self.seconds)
        return Fitter(shards, self.size, label, thorough)
