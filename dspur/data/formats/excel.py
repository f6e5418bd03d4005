"""The one sheet of a workbook, with its cells as they are shown."""

import datetime
import itertools
import zipfile
from collections.abc import Iterator

import openpyxl

from dspur.data.files import File
from dspur.data.tables.rows import MARK, Row
from dspur.errors import InputError, listed


def rows(file: File) -> Iterator[Row]:
    with file.require().open() as stream:
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError):
            raise InputError(f"{file} is not an Excel workbook.") from None
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = [sheet for sheet in visible if any(map(any, sheet.values))]
        tables = [sheet for sheet in sheets if any(itertools.islice(sheet.values, 5, 6))] or sheets
        if len(tables) > 1:
            titles = listed(sheet.title for sheet in tables)
            raise InputError(
                f"{file} has several sheets ({titles}). Save the one to use by itself."
            )
        for sheet in tables:
            sheet.calculate_dimension(force=True)
            for line, row in enumerate(sheet.iter_rows(), 1):
                yield line, MARK.join(_shown(cell.value, cell.number_format) for cell in row)


def _shown(value: object, style: str | None) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        return str(int(value)).zfill(len(style) if style and not style.strip("0") else 0)
    return "" if value is None else str(value)
