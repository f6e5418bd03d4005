"""The few plain lines that a result prints as."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pandas as pd

Line: TypeAlias = str | pd.DataFrame


def render(lines: Iterable[Line]) -> str:
    return "\n".join(_wrap(line) if isinstance(line, str) else _table(line) for line in lines)


def names(features: Sequence[object], most: int = 8, total: int | None = None) -> str:
    """The first few of some features, of which there are `total`."""
    shown = features[:most]
    rest = (total or len(features)) - len(shown)
    text = ", ".join(map(str, shown))
    return f"{text} and {rest:,} more" if rest else text


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def scientific(neg_log10: float, decimals: int) -> str:
    """A p-value of any size, such as 3.10e-412."""
    exponent = math.ceil(neg_log10)
    return f"{10 ** (exponent - neg_log10):.{decimals}f}e-{exponent:02}"


def with_interval(value: float, interval: Sequence[float]) -> str:
    low, high = interval
    return f"{value:.3f} (Monte Carlo interval {low:.3f} to {high:.3f})"


def _printable(text: str) -> str:
    """A name from a file must not move the cursor or recolour the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _wrap(line: str) -> str:
    return textwrap.fill(
        _printable(line),
        100,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(table: pd.DataFrame) -> str:
    text = table.to_string(index=False, na_rep="", float_format="{:.3g}".format)
    return "\n".join(f"  {_printable(line)}" for line in text.split("\n"))
