"""The errors that dspur raises on purpose. The command line prints them without a traceback."""

import itertools
import re
from collections.abc import Iterable


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


class RunError(RuntimeError):
    """The cluster or the disk let a valid job down. The message says how to go on."""


class InfiniteValueError(InputError):
    """A column holds an infinity. Workers know only its position; the caller adds its name."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column

    def __str__(self) -> str:
        return f"Column {self.column} of the design holds an infinite value."


def redact(text: str) -> str:
    """The text without the user, password and query of any URL in it."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://[^\s/]*@", "://", text))


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, for a message."""
    shown = [repr(str(item)) for item in itertools.islice(items, most + 1)]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))
