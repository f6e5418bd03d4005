"""The errors that dspur raises on purpose. The command line prints them without a traceback."""

import itertools
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar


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


def _as_keyword(name: str, value: object) -> str:
    if value is None:
        return name
    return f"{name}=" if value is ... else f"{name}={value!r}"


# The command line sets its own.
spelling: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=_as_keyword)


def option(name: str, value: object = None) -> str:
    """An option for a message, as its reader types it: `min_mac=20`, or `--min-mac 20`.

    With no value it is `min_mac`, and with `...` it is `min_mac=`; both are `--min-mac` as a flag.
    """
    return spelling.get()(name, value)


def counted(count: int, noun: str) -> str:
    """Such as "1 sample" or "1,200 samples"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def redact(text: str) -> str:
    """The text without the user, password and query of any URL in it."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://[^\s/]*@", "://", text))


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, for a message."""
    shown = [repr(str(item)) for item in itertools.islice(items, most + 1)]
    if len(shown) > most:
        shown[most] = "…"
    return ", ".join(shown)
