"""What the declaration of an option says, and the checks of a value against it."""

import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from dspur.errors import InputError, option

MOST_SIZE = 100
MOST_RESAMPLES = 10**7


@dataclass(frozen=True)
class Option:
    """The second half of a keyword's `Annotated` type."""

    help: str
    metavar: str | None = None
    default: object = None
    parse: Callable[[str], object] = str  # of the flag's text; `bool` makes it a switch
    bounds: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    flag: str | None = None  # if it is not the keyword with dashes
    repeatable: bool = False
    implied: object = None  # the value of the flag by itself
    # A result's `options`, and so a store's job, hold its value, or only whether it was given.
    recorded: Literal["value", "given"] | None = None
    methods: str = ""  # its phrase in a methods paragraph, with {} for the value

    def checked(self, name: str, value: object) -> object:
        if value is None and self.default is None:
            return None
        if self.choices:
            one_of(name, value, self.choices)
        if self.bounds is None:
            return value
        least, most = self.bounds
        if self.parse is int:
            return whole(name, value, int(least), int(most))
        if not (isinstance(value, numbers.Real) and least <= float(value) <= most):
            raise InputError(f"{option(name)} must lie between {least} and {most}, not {value!r}.")
        return value


def whole(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(
            f"{option(name)} must be a whole number from {least} to {most:,}, not {value!r}."
        )
    return int(value)


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        shown = ", ".join(map(repr, choices))
        raise InputError(f"{option(name)} must be one of {shown}, not {value!r}.")
