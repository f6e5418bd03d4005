"""Numbers from the cells of a table, as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dspur.kernels.blocks import Array

MISSING = ("", "na", "n/a", "nan", "#n/a", "#na", "<na>", "null", ".")
# These can also be categories, so they are missing only among numbers.
_ABSENT = (*MISSING, "none", "missing", "-", "--", "–", "—", "?")
_MISSING_NUMBERS = pa.array(_ABSENT)
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_COMMA_GROUPS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_COMMA_DECIMAL = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+(e[+-]?\d+)?$"
_POINT_GROUPS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_AMOUNT = re.compile(
    r"([-−+]?) ?([$€£¥]?) ?([-−+]?[\d.,][\d.,'’ ]*?) ?([%‰€£$°]?[^\W\d_]*[²³]?(?:/\w+)?)\.?"
)
_NUMBERED = re.compile(r"\d+[A-Za-z]")  # a label, such as cage 12F
FEW = 6  # distinct values that are likelier to be categories than measurements


class CellError(ValueError):
    """Cell number `index` is not a number. `share` of the cells that are present are numbers."""

    def __init__(self, index: int, problem: str, share: float) -> None:
        super().__init__(problem)
        self.index, self.share = index, share


def numbers(cells: Sequence[str]) -> Array:
    """The cells as float64, with NaN for the usual spellings of a missing value."""
    text = pa.array(cells, pa.string())
    for attempt in (lambda: text, lambda: _blanked(text), lambda: _normalised(text)):
        try:
            return np.array(attempt().cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            continue
    text = _normalised(text)
    bad = _matches(text, r"") & ~_matches(text, _NUMBER)
    index = int(bad.argmax())
    share = 1 - bad.sum() / (len(text) - text.null_count)
    raise CellError(index, f"{cells[index]!r} is not a number", share)


def without_unit(cells: list[str]) -> list[str]:
    """The cells of one variable, less a unit that all its numbers carry: 12%, $1,200 or 45 kg."""
    present = [cell for cell in dict.fromkeys(cells) if cell.strip().casefold() not in _ABSENT]
    found = {cell: parts for cell in present if (parts := _AMOUNT.fullmatch(cell.strip()))}
    units = {cell: (parts[2] + parts[4]).casefold() for cell, parts in found.items()}
    kinds = set(units.values())
    # Doses and wells, such as 10mg and 20mg or 1a and 1b, are the levels of a factor.
    factor = any(unit.isalpha() and (len(found) <= FEW or len(kinds) > 1) for unit in kinds)
    spaced = all(" " in cell.strip() for cell in units if units[cell])
    spaced &= len(found) > max(FEW, 2 * len(kinds))
    factor |= all(_NUMBERED.fullmatch(cell.strip()) for cell in found)
    if not any(kinds) or 2 * len(found) <= len(present) or (factor and not spaced):
        return cells
    if len(kinds) > 1:
        first = next(iter(units))
        other = next(cell for cell in units if units[cell] != units[first])
        raise CellError(cells.index(other), f"{first!r} and {other!r} differ in their unit", 1)
    return [found[cell][1] + found[cell][3] if cell in found else cell for cell in cells]


def is_number(cell: str) -> bool:
    """Whether a cell is a number or a missing one."""
    try:
        numbers([cell])
    except CellError as error:
        return error.share == 1
    return True


def is_text(cells: Sequence[str]) -> bool:
    """Whether some of the cells are present and none of those is a number."""
    try:
        numbers(cells)
    except CellError as error:
        return error.share == 0
    return False


def _blanked(text: Any) -> Any:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, _MISSING_NUMBERS), None, text)


def _matches(text: Any, pattern: str) -> Array:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _normalised(cells: Any) -> Any:
    """Plain spellings of signs, truth values, decimal commas and separators of thousands."""
    text = pc.replace_substring(pc.utf8_normalize(_blanked(cells), "NFKC"), "−", "-")
    for truth, digit in (("^true$", "1"), ("^false$", "0")):
        text = pc.replace_substring_regex(text, truth, digit)
    text = pc.replace_substring_regex(text, r"(\d)[ '’\x{a0}\x{202f}](\d{3})", r"\1\2")
    groups, decimal = _matches(text, _COMMA_GROUPS), _matches(text, _COMMA_DECIMAL)
    point = _matches(text, r"\.") & _matches(text, _NUMBER)
    surely_decimal = (decimal & ~groups).any()
    surely_groups = (groups & ~decimal).any() or (point & ~_matches(text, _POINT_GROUPS)).any()
    if surely_decimal and not surely_groups:
        plain = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        return pc.if_else(decimal | _matches(text, _POINT_GROUPS), plain, text)
    if surely_groups and not surely_decimal:
        return pc.if_else(groups, pc.replace_substring(text, ",", ""), text)
    if decimal.any():
        index = int(decimal.argmax())
        raise CellError(
            index,
            f"the comma in {cells[index].as_py()!r} could mark decimals or thousands. "
            "Write numbers with a decimal point and no other mark",
            1,
        )
    return text
