"""Which of a table's first rows is its header, from their shape and the types of their cells."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from dspur.data.tables import names
from dspur.data.tables.cells import ABSENT

_NUMERAL = re.compile(r"[-+−]?([\d.,'’ ]*\d\.?(e[+-]?\d+)?%?|inf)|true|false", re.IGNORECASE)
_UNIT = re.compile(r"|-+|units?|\(.*[^\d.)].*\)|\[.*\]", re.IGNORECASE)
_MANY = 8  # numbers that are not distinct or in order by luck
_EDGE = 32  # the columns at each end whose types are looked at


@dataclass(frozen=True)
class Heading:
    """The header's row, if there is one, and the first row of the body. Rows above are titles."""

    header: int | None
    body: int


def usual(widths: list[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_heading(rows: list[list[str] | None], gaps: list[int]) -> Heading:
    """`rows` have one length, but are None where a line does not fit. `gaps` follow empty lines."""
    cut = {i: _ends(row) for i, row in enumerate(rows) if row is not None}
    lower = list(cut.values())[len(cut) // 2 :]
    body = _Body(lower)
    # Details of an export can be as wide as a narrow table, but an empty line ends them.
    titled = [i for i in gaps if i in cut and 2 * i < len(rows) and body.is_heading(cut[i])]
    order = [i for i in cut if i >= max(titled, default=0)]
    first = next((i for i in order if _is_filled(cut[i])), order[0])
    order = [i for i in order if i >= first]

    if not body.numeric:
        header = next((i for i in order[:10] if any(map(names.ID.fullmatch, cut[i]))), first)
        if header == first and body.resembles(cut[first]) and len(order) > 1:
            return Heading(None, first)
    elif body.is_heading(cut[first]) or body.is_numbered_by(cut[first]):
        last = first
        while last + 1 in cut and (body.is_subhead(cut[last + 1]) or _has_corner(cut[last + 1])):
            last += 1
        # Groups above the names and units below them repeat themselves.
        header = max(range(first, last + 1), key=lambda i: _specificity(cut[i]))
    else:
        return Heading(None, first)
    start = header + 1
    while start in cut and (body.is_subhead(cut[start]) or _is_units(cut[start])):
        start += 1
    return Heading(header, start)


class _Body:
    """What the rows of data are like."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows = rows
        self.columns = list(zip(*rows, strict=True))
        self.shapes = {names.shape(cell) for cell in self.columns[0]}
        self.numeric = [
            j
            for j, column in enumerate(self.columns)
            if sum(map(_is_numeral, column)) > sum(map(_is_word, column))
        ]

    def words(self, row: list[str]) -> int:
        """How many of the row's cells are text where the body has numbers."""
        return sum(_is_word(row[j]) for j in self.numeric)

    def has_id_like(self, row: list[str]) -> bool:
        return "0" in names.shape(row[0]) and names.shape(row[0]) in self.shapes

    def resembles(self, row: list[str]) -> bool:
        """Whether the row's ID is spelt like the others, or one of its words comes again."""
        if any(map(names.ID.fullmatch, row)):
            return False
        pairs = zip(row, self.columns, strict=True)
        return self.has_id_like(row) or any(_is_word(cell) and cell in own for cell, own in pairs)

    def is_heading(self, row: list[str]) -> bool:
        if not self.numeric:
            return any(map(names.ID.fullmatch, row))
        return _has_corner(row) or (self.words(row) > 0 and not self.has_id_like(row))

    def is_subhead(self, row: list[str]) -> bool:
        return 2 * self.words(row) > len(self.numeric) and not self.resembles(row)

    def is_numbered_by(self, row: list[str]) -> bool:
        """Whether a row of numbers names the columns, as IDs, years or wavelengths do."""
        if not row[0]:
            return all(self.columns[0])
        cells = [row[j] for j in self.numeric]
        if len(set(cells)) < len(cells) or (self.has_id_like(row) and 0 not in self.numeric):
            return False
        below = [[other[j] for j in self.numeric] for other in self.rows if other is not row]
        if not below:
            return False
        if len(cells) >= _MANY and _rises(cells) and not any(map(_rises, below)):
            return True
        if not all(cell.isdigit() for cell in cells):
            return False
        if 0 not in self.numeric and len(self.shapes) == 1:
            return True
        fractional = np.mean([cell.isdigit() for other in below for cell in other]) < 0.1
        counted = cells == [str(j) for j in range(len(cells))]
        if fractional and len(cells) >= (2 if counted else 3):
            return True
        alike = (all(map(str.isdigit, other)) and len(set(other)) == len(other) for other in below)
        return len(cells) >= _MANY and not any(alike)


def _ends(row: list[str]) -> list[str]:
    kept = row if len(row) <= 2 * _EDGE else row[:_EDGE] + row[-_EDGE:]
    return [cell.strip() for cell in kept]


def _is_numeral(cell: str) -> bool:
    return bool(_NUMERAL.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not _is_numeral(cell) and cell.lower() not in ABSENT


def _rises(cells: list[str]) -> bool:
    try:
        steps = np.diff(np.array(cells, np.float64))
    except ValueError:
        return False
    return bool((steps > 0).all() or (steps < 0).all())


def _is_filled(row: list[str]) -> bool:
    """A title is a cell or two, padded to the table's width."""
    return bool(row[-1]) or 2 * sum(map(bool, row)) > max(len(row), 2)


def _has_corner(row: list[str]) -> bool:
    is_named = names.ID.fullmatch(row[0]) or names.FEATURE.fullmatch(row[0])
    return bool(is_named or row[0].lower() == "name") and any(row[1:])


def _is_units(row: list[str]) -> bool:
    """Whether a row has no label and only units, such as (kg) or [%], or FRED's codes."""
    if names.word(row[0]) in ("transform", "factors"):
        return all(len(cell) < 2 for cell in row[1:])
    return len(row) > 1 and all(_UNIT.fullmatch(cell) for cell in row)


def _specificity(row: list[str]) -> tuple[bool, int, bool]:
    is_aside = _is_units(row) or row[0].endswith(":")
    is_named = any(map(names.ID.fullmatch, row)) and not any(map(_is_numeral, row))
    return not is_aside, len(set(row[1:]) - {""}), is_named
