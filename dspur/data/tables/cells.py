"""Numbers from the cells of a table, as people and spreadsheets write them."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dspur.kernels.blocks import Array

_TCGA = ("not available", "not applicable", "not evaluated", "unknown", "discrepancy")
MISSING = {"", "na", "n/a", "nan", "#n/a", "#na", "<na>", ".", "?", "missing", "'--"}
MISSING |= {f"[{reason}]" for reason in _TCGA}
# These can also be categories, so they are missing only among numbers.
ABSENT = MISSING | {"null", "none", "-", "--", "–", "—", "not reported", *_TCGA}
FEW = 6  # distinct values that are likelier to be categories than measurements

_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_COMMA_GROUPS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_COMMA_DECIMAL = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+(e[+-]?\d+)?$"
_POINT_GROUPS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_AMOUNT = re.compile(
    r"([-−+]?) ?([$€£¥]?) ?([-−+]?[\d.,][\d.,'’ ]*?) ?([%‰€£$°]?[^\W\d_]*[²³]?(?:/\w+)?)\.?"
)
_QUALIFIED = re.compile(r"[(<>]? ?\d*[.,]\d+[-)*]?")  # as in <0.05 or (1.5)
_NUMBERED = re.compile(r"\d+[A-Za-z]")  # a label, such as cage 12F


class CellError(ValueError):
    """Cell number `index` is not a number. `share` of the cells that are present are numbers."""

    def __init__(self, index: int, problem: str, share: float = 1) -> None:
        super().__init__(problem)
        self.index = index
        self.share = share


def parse(cells: Any, na_words: Sequence[str] = ()) -> tuple[Array, Array]:
    """An Arrow array of cells as float64, and a mask of those that are text, which give NaN."""
    # Each step costs more than the last, and most tables need only the first or second.
    for step in (None, _without_na, _blanked, _respelt):
        cells = step(cells, na_words) if step else cells
        try:
            cells[:256].cast(pa.float64())  # a cast that fails is slow for each bad cell
            return _floats(cells), np.zeros(len(cells), bool)
        except pa.ArrowInvalid:
            continue
    text = _matches(cells, "") & ~_matches(cells, _NUMBER)
    return _floats(pc.if_else(text, None, cells)), text


def numbers(cells: Sequence[str], na_words: Sequence[str] = ()) -> Array:
    """The cells of one variable, less any unit that all of them carry: 12%, $1,200 or 45 kg."""
    values, text = parse(pa.array(cells, pa.string()), na_words)
    if text.any():
        present = list(itertools.compress(cells, text | ~np.isnan(values)))
        plain = _without_unit(cells, present)
        values, text = parse(pa.array(plain, pa.string()), na_words)
    if not text.any():
        return values
    index = int(text.argmax())
    if re.match(_COMMA_GROUPS, plain[index]):
        raise CellError(
            index,
            f"the comma in {cells[index]!r} could mark decimals or thousands. "
            "Write numbers with a decimal point and no other mark",
        )
    odd = [cell for cell in itertools.compress(cells, text) if not _QUALIFIED.fullmatch(cell)]
    # One word, such as ND, may fill most of a column of measurements.
    share = 1 - min(len(odd) / len(present), len(set(odd)) / len(set(present)))
    raise CellError(index, f"{cells[index]!r} is not a number", share)


def share_of_numbers(cells: Iterable[str]) -> float:
    """Of the cells that are present. Near 1, the rest are likelier to be typos than labels."""
    try:
        return float(not np.isnan(numbers(list(cells))).all())
    except CellError as error:
        return error.share


def _without_unit(cells: Sequence[str], present: list[str]) -> Sequence[str]:
    distinct = dict.fromkeys(present)
    found = {cell: parts for cell in distinct if (parts := _AMOUNT.fullmatch(cell.strip()))}
    units = {cell: (parts[2] + parts[4]).casefold() for cell, parts in found.items()}
    kinds = set(units.values())
    if not any(kinds) or 2 * len(found) <= len(distinct):
        return cells
    # Doses and wells, such as 10mg and 20mg or 1a and 1b, are the levels of a factor.
    lettered = any(unit.isalpha() for unit in kinds) and (len(found) <= FEW or len(kinds) > 1)
    numbered = all(_NUMBERED.fullmatch(cell.strip()) for cell in found)
    spaced = all(" " in cell.strip() for cell in units if units[cell])
    if (lettered or numbered) and not (spaced and len(found) > max(FEW, 2 * len(kinds))):
        return cells
    if len(kinds) > 1:
        first = next(iter(units))
        other = next(cell for cell in units if units[cell] != units[first])
        raise CellError(cells.index(other), f"{first!r} and {other!r} differ in their unit")
    return [found[cell][1] + found[cell][3] if cell in found else cell for cell in cells]


def _floats(cells: Any) -> Array:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _matches(cells: Any, pattern: str) -> Array:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _without_na(cells: Any, _: Sequence[str]) -> Any:
    return pc.if_else(pc.is_in(cells, pa.array(["NA", ""], cells.type)), None, cells)


def _blanked(cells: Any, na_words: Sequence[str]) -> Any:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    return pc.if_else(pc.is_in(cells, pa.array([*ABSENT, *na_words], cells.type)), None, cells)


def _respelt(cells: Any, _: Sequence[str]) -> Any:
    """Plain signs, truth values and decimal points. A comma that could be either mark stays."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    for truth, digit in (("^true$", "1"), ("^false$", "0")):
        cells = pc.replace_substring_regex(cells, truth, digit)
    cells = pc.replace_substring_regex(cells, r"(\d)[ '’\x{a0}\x{202f}](\d{3})", r"\1\2")
    groups = _matches(cells, _COMMA_GROUPS)
    decimal = _matches(cells, _COMMA_DECIMAL)
    if not (groups | decimal).any():
        return cells
    pointed = _matches(cells, _POINT_GROUPS)
    point = _matches(cells, r"\.") & _matches(cells, _NUMBER) & ~pointed
    surely_decimal = (decimal & ~groups).any()
    surely_groups = (groups & ~decimal).any() or point.any()
    if surely_decimal and not surely_groups:
        plain = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
        return pc.if_else(decimal | pointed, plain, cells)
    if surely_groups and not surely_decimal:
        return pc.if_else(groups, pc.replace_substring(cells, ",", ""), cells)
    return cells
