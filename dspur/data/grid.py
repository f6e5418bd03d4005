"""The rows of a text file or spreadsheet, from its header on, whatever separates the cells."""

import csv
import datetime
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from dspur.data.cells import is_number
from dspur.data.files import File
from dspur.errors import InputError

Row = tuple[int, list[str]]  # the line number and the cells
SEPARATORS = "\t;,| "
_LOOK = 40  # lines that decide the layout
_UNIT = re.compile(r"|-+|units?|\(.*[^\d.)].*\)|\[.*\]", re.IGNORECASE)
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_COMMENT = re.compile(r'"?(##|![A-Za-z]+_|# |#\s*$|#\d|```|sep=.\s*$)')


def rows(file: File) -> Iterator[Row]:
    """Every row that is not empty, a title, units, totals or a comment, each as long as the first.

    A header that is one cell short, as R writes it, gains an empty first cell.
    """
    found: Iterator[Row] = (row for row in cells(file) if any(cell.strip() for cell in row[1]))
    head = _head(found)
    if not head:
        raise InputError(f"{file} is empty.")
    head = [row for number, row in enumerate(head) if not (number and _is_units(row[1]))]
    head = head[_titles([row for _, row in head]) :]
    header, body = head[0][1], [row for _, row in head[1:]]
    if body and len(header) == _usual(map(len, body)) - 1 and any(row[-1] for row in body):
        header.insert(0, "")
    used = [_filled(row) for _, row in head]
    width, margin = max(high for _, high in used), min(low for low, _ in used)
    found = _without_totals(itertools.chain(head, found))
    for line, row in found:
        if len(row) != width:
            if len(row) < width and _filled(row)[1] <= 1 and not is_number(row[0][:1]):
                if any(True for _ in found):
                    raise InputError(f"{file}, line {line}: only one cell, {row[0][:40]!r}.")
                if " " in row[0].strip():
                    return  # a note under the table
            if len(row) < width or _filled(row)[1] > width:
                raise InputError(
                    f"{file}, line {line}: {len(row)} cells where the table has {width}. "
                    "Is the file truncated, or does a value hold the separator?"
                )
            del row[width:]
        if margin and _filled(row)[0] < margin:
            raise InputError(f"{file}, line {line}: {row[0]!r} is in a column with no header.")
        yield line, row[margin:] if margin else row


def cells(file: File, separators: str = SEPARATORS) -> Iterator[Row]:
    """Every row as it stands, split at whichever of `separators` gives the most even table."""
    if file.suffix in (".xlsx", ".xlsm"):
        yield from _sheet(file)
        return
    if file.suffix in (".xls", ".ods"):
        raise InputError(f"{file}: save this spreadsheet as .xlsx or .csv.")
    with file.text() as stream:
        lines = ("" if _COMMENT.match(line) else line for line in stream)
        head: list[str] = []
        for line in lines:
            head.append(line)
            if len(head) > 10 * _LOOK or (len(head) > 8 and sum(map(len, head)) > 2**20):
                break
        separator = max(separators, key=lambda mark: _evenness(head, mark))
        reader = _reader(itertools.chain(head, lines), separator)
        try:
            for row in reader:
                yield reader.line_num, row
        except csv.Error as error:
            raise InputError(f"{file}, line {reader.line_num}: {error}.") from None


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _evenness(lines: list[str], separator: str) -> float:
    """The share of lines with the usual number of cells, if that is more than one."""
    if not any(separator in line for line in lines):
        return 0
    try:
        widths = [len(row) for row in _reader(lines, separator) if any(row)]
    except csv.Error:
        return -1
    usual = _usual(widths)
    # Spaces also part the words of titles and names, so any other separator that fits wins.
    return widths.count(usual) / len(widths) * (0.7 if separator == " " else 1) if usual > 1 else -1


def _usual(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _head(found: Iterator[Row]) -> list[Row]:
    head: list[Row] = []
    for row in found:
        head.append(row)
        if len(head) >= _LOOK or (len(head) > 8 and len(head) * len(row[1]) > 2**20):
            break
    return head


def _is_units(row: list[str]) -> bool:
    """Whether a row has no label and only units, such as (kg) or [%], or FRED's codes."""
    if row[0].strip().casefold() in ("transform:", "transform", "factors"):
        return all(len(cell.strip()) < 2 for cell in row[1:])
    return len(row) > 1 and all(_UNIT.fullmatch(cell.strip()) for cell in row)


def _without_totals(found: Iterator[Row]) -> Iterator[Row]:
    """Rows of totals and means under a table are not samples."""
    held: list[Row] = []
    for row in found:
        held.append(row)
        if not _TOTAL.fullmatch(row[1][0].strip()):
            yield from held
            held.clear()


def _filled(row: list[str]) -> tuple[int, int]:
    """The span of the cells that are not empty."""
    low = next(i for i, cell in enumerate(row) if cell.strip())
    return low, next(i for i in range(len(row), 0, -1) if row[i - 1].strip())


def _titles(head: list[list[str]]) -> int:
    """How many rows stand above the header."""
    length = _usual(map(len, head))
    width = max(_filled(row)[1] for row in head if len(row) == length)
    margin = min(_filled(row)[0] for row in head)
    lasts = [row[min(width, len(row)) - 1].strip() for row in head]
    numeric = sum(map(is_number, lasts[-5:])) > 2
    for count, (row, below) in enumerate(itertools.pairwise(head)):
        used, word = _filled(row)[1], not is_number(lasts[count + 1])
        # A word that stands once in the last column, below this row, is the header's.
        shapes = [re.sub(r"\d+", "0", other[0]) for other in head[count + 1 : count + 3]]
        heading = word and lasts.count(lasts[count + 1]) == 1 and len(set(shapes)) == len(shapes)
        ragged = not length - 1 <= len(row) <= length + 1
        brief = used < width - 1 and used <= margin + 2 and _filled(below)[1] == width
        alone = used == margin + 1 < width and len(row) == length and word
        if not (ragged or brief or (heading and numeric) or (alone and (heading or not numeric))):
            return count
    return 0


def _sheet(file: File) -> Iterator[Row]:
    import openpyxl

    with file.require().open() as stream:
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError):
            raise InputError(f"{file} is not an Excel workbook.") from None
        sheets = [
            s for s in book.worksheets if s.sheet_state == "visible" and any(map(any, s.values))
        ]
        tables = [s for s in sheets if sum(1 for _ in itertools.islice(s.values, 6)) > 5] or sheets
        if len(tables) > 1:
            names = ", ".join(repr(sheet.title) for sheet in tables)
            raise InputError(f"{file} has several sheets ({names}). Save the one to use by itself.")
        for sheet in tables:
            sheet.calculate_dimension(force=True)
            for line, row in enumerate(sheet.iter_rows(), 1):
                yield line, [_shown(cell.value, cell.number_format) for cell in row]


def _shown(value: object, style: str | None) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        return str(int(value)).zfill(len(style) if style and not style.strip("0") else 0)
    return "" if value is None else str(value)
