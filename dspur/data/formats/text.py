"""CSV and its kin, whatever separates the cells."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial

from dspur.data.files import File
from dspur.data.tables.header import usual
from dspur.data.tables.rows import MARK, Row, filled, from_rows, leading
from dspur.data.tables.table import Table
from dspur.errors import InputError

SEPARATORS = "\t;,| "  # a space stands for any run of spaces and tabs
COMMENT = re.compile(r'"?(##|![A-Za-z]+_|# |#\s*$|#\d|```|sep=.\s*$)')
_OPEN_QUOTE = re.compile(r'(^|[\t;,| ])"[^"]*$')
_PLINK = re.compile(r"\s*#?(FID|IID)\s")


def read_text(file: File, na_words: Sequence[str] = (), headed: bool | None = None) -> Table:
    return from_rows(file, partial(rows, file), na_words, headed)


def cells(file: File, separators: str = SEPARATORS) -> list[list[str]]:
    """The cells of each row of a small file or workbook, but for empty rows and comments."""
    return [
        [cell.strip() for cell in text.split(MARK)] for _, text in filled(rows(file, separators))
    ]


def rows(file: File, separators: str = SEPARATORS) -> Iterator[Row]:
    if file.suffix in (".xlsx", ".xlsm"):
        from dspur.data.formats import excel

        yield from (row for row in excel.rows(file) if not COMMENT.match(row[1]))
        return
    lines = _records(file)
    head = leading(lines)
    separator = _separator([text for _, text in head], separators)
    for line, text in itertools.chain(head, lines):
        try:
            yield line, _marked(text, separator)
        except csv.Error as error:
            raise InputError(f"{file}, line {line}: {error}.") from None


def _records(file: File) -> Iterator[Row]:
    """The lines but for comments. A line break between quotes does not end one."""
    with file.text() as stream:
        lines = enumerate(stream, 1)
        for line, text in lines:
            if '"' in text and text.count('"') % 2 and _OPEN_QUOTE.search(text):
                parts = [text]
                quotes = 1
                while quotes % 2 and (more := next(lines, None)):
                    parts.append(more[1])
                    quotes += more[1].count('"')
                if quotes % 2:
                    raise InputError(f"{file}, line {line}: a quotation mark is never closed.")
                text = "".join(parts)
            if not (text.isspace() or COMMENT.match(text)):
                yield line, text.rstrip("\r\n")


def _marked(text: str, separator: str) -> str:
    """The line with MARK between its cells. Only the part with quotes needs the csv module."""
    if separator == " ":
        text = text.replace("\t", " ").strip()
    quoted = []
    if '"' in text:
        cut = text.find(separator, text.rindex('"'))
        start = text if cut < 0 else text[:cut]
        quoted = next(csv.reader([start], delimiter=separator, skipinitialspace=True))
        if cut < 0:
            return MARK.join(quoted)
        text = text[cut + 1 :]
    if separator == " " and (text.startswith(" ") or "  " in text):
        return MARK.join(quoted + text.split())
    return MARK.join([*quoted, text.replace(separator, MARK)])


def _separator(lines: list[str], separators: str) -> str:
    """The first of the separators that cuts the most lines into the same number of cells."""
    even = {}
    for separator in separators:
        if not any(separator in line for line in lines):
            continue
        try:
            rows = [_marked(line, separator) for line in lines]
        except csv.Error:
            continue
        marks = [row.count(MARK) for row in rows]
        # Under one name, as R writes it, two cells start with an ID; 12,5 and "no tumour" do not.
        starts = {row.partition(MARK)[0] for row in rows}
        if usual(marks) > 1 or (usual(marks) and (marks[0] or len(starts) > 0.9 * len(rows))):
            even[separator] = marks.count(usual(marks))
    if not even:
        return MARK
    best = max(even, key=even.__getitem__)
    if _PLINK.match(lines[0]) and even.get(" ") == len(lines):
        return " "
    # Spaces also part the words of titles and names, so they give way if only those differ.
    close = [
        key for key in even if even[key] >= even[best] - 3 and (key != "\t" or key in lines[0])
    ]
    return close[0] if best == " " else best
