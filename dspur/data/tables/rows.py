"""From the rows of a text file or a sheet to a table, a stripe of rows at a time."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from dspur.data.files import File
from dspur.data.raw import Spool
from dspur.data.tables import names
from dspur.data.tables.cells import parse
from dspur.data.tables.header import Heading, find_heading, usual
from dspur.data.tables.table import HEAD, Table, is_spelt
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array

MARK = "\x1f"  # parts the cells of a row, whatever parted them in the file
Row = tuple[int, str]  # a line's number, and its cells

_STRIPE_CELLS = 2**17
_BLANK = re.compile(rf"[\s{MARK}]*|[\s{MARK}:-]*---[\s{MARK}:-]*")  # or a ruled line
_TOTAL = re.compile(rf"{MARK}*\s*((grand )?totals?|sum|mean|average):?\s*{MARK}", re.IGNORECASE)


def leading(rows: Iterator[Row]) -> list[Row]:
    """Enough rows to show a table's layout."""
    head, size = [], 0
    for row in rows:
        head.append(row)
        size += len(row[1])
        if len(head) >= 100 or (len(head) > 10 and size > 2**19):
            break
    return head


def filled(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if not _BLANK.fullmatch(row[1]))


def from_rows(
    file: File, read: Callable[[], Iterator[Row]], na_words: Sequence[str], headed: bool | None
) -> Table:
    """`read` gives the rows, and is called again if the first ones mislead about the types."""
    rows = filled(read())
    head = leading(rows)
    if not head:
        raise InputError(f"{file} is empty.")
    grid = _Grid.of(file, head, headed)
    text = set(names.matching(names.LABEL, grid.header)) if grid.headed else set()
    stripes = _Stripes(grid, text, np.int8, na_words)
    spool = Spool(stripes.read(itertools.chain(head, rows)))
    if stripes.late or (spool.scratch and stripes.dtypes[1] != stripes.dtypes[-1]):
        stripes = _Stripes(grid, stripes.text | stripes.late, stripes.dtypes[-1], na_words)
        spool = Spool(stripes.read(filled(read())))
    if not spool.height:
        raise InputError(f"{file} has a header and no rows.")
    positions = sorted(stripes.text)
    cells = np.concatenate(stripes.cells)
    return Table(
        str(file),
        grid.header,
        spool.source(file, False),
        {position: pd.Series(cells[:, k], dtype=object) for k, position in enumerate(positions)},
        headed=grid.headed,
        subheads=grid.subheads,
        notes=tuple(grid.notes),
        narrowed=True,
        top=np.concatenate(stripes.top),
    )


@dataclass
class _Grid:
    """Where a table lies among the rows and cells of its file."""

    file: File
    header: list[str]
    headed: bool
    subheads: list[list[str]]
    start: int  # the rows above the body
    margin: int  # the empty columns at the left
    notes: list[str]

    @classmethod
    def of(cls, file: File, head: list[Row], headed: bool | None) -> "_Grid":
        length = usual([text.count(MARK) for _, text in head])
        even = [text for _, text in head if text.count(MARK) == length]
        margin = min(len(text) - len(text.lstrip(MARK)) for _, text in head)
        width = max(text.rstrip(MARK + " ").count(MARK) for text in even) + 1 - margin
        rows = [_fitted(text[margin:].split(MARK), width) for _, text in head]
        gaps = [i for i in range(1, len(head)) if head[i][0] > head[i - 1][0] + 1]
        if headed is None:
            heading = find_heading(rows, gaps)
        else:
            heading = Heading(0, 1) if headed else Heading(None, 0)
        notes = []
        if heading.header is None:
            header = [f"column{i + 1}" for i in range(width)]
            above = heading.body - 1
            if above >= 0 and heading.body not in gaps and 2 * head[above][1].count(MARK) > width:
                raise _misfit(file, head[above], width)
        else:
            line, text = head[heading.header]
            header = [cell.strip() for cell in rows[heading.header] or ()]
            is_short = text.count(MARK) + 1 < margin + width
            if is_short and sum(" " in name for name in header) == 1:
                raise _misfit(file, (line, text), width)
            if header[-1].replace(".", "").isdigit() and not names.LABEL.fullmatch(header[0]):
                notes.append(f"Line {line} of {file} is the header: {listed(header, 3)}.")
        under = range(heading.body if heading.header is None else heading.header + 1, heading.body)
        subheads = [[cell.strip() for cell in rows[i] or ()] for i in under]
        for i, row in zip(under, subheads, strict=True):
            notes.append(f"Line {head[i][0]} of {file} describes the columns: {listed(row, 3)}.")
        return cls(file, header, heading.header is not None, subheads, heading.body, margin, notes)

    def body(self, rows: Iterator[Row]) -> Iterator[str]:
        """Each row with just the table's cells. Totals and a note under the table are left out."""
        width = len(self.header)
        again = MARK.join(self.header) if self.headed and width > 1 else None
        totals: list[str] = []
        for line, text in rows:
            if text[: self.margin].strip(MARK):
                raise InputError(f"{self.file}, line {line}: a cell is in a column with no header.")
            text = text[self.margin :]
            extra = text.count(MARK) + 1 - width
            if extra > 0 and not "".join(text.rsplit(MARK, extra)[1:]).strip():
                text = text.rsplit(MARK, extra)[0]
            elif extra or text == again:
                is_remark = extra < 0 and MARK not in text.strip(MARK) and not text[0].isdigit()
                if text == again or (is_remark and next(rows, None)):
                    raise InputError(
                        f"{self.file}, line {line}: a second table seems to start here, with "
                        f"{text.replace(MARK, ' ').strip()[:40]!r}. Keep one table in the file."
                    )
                if not (is_remark and " " in text.strip()):
                    raise _uneven(self.file, (line, text), width)
                break
            totals.append(text)
            if not _TOTAL.match(text):
                yield from totals
                totals.clear()
        labels = [text.split(MARK, 1)[0] for text in totals]
        note = f"Left out the last rows of {self.file}, which are totals: {listed(labels)}."
        if totals and note not in self.notes:
            self.notes.append(note)


def _fitted(cells: list[str], width: int) -> list[str] | None:
    """The row at the table's width. A header that is a cell short, as R writes it, gains one."""
    if len(cells) == width - 1:
        return ["", *cells]
    return cells[:width] if len(cells) >= width and not "".join(cells[width:]).strip() else None


def _misfit(file: File, header: Row, width: int) -> InputError:
    cells = header[1].split(MARK)
    spaced = [cell for cell in cells if " " in cell.strip()]
    hint = f" Is there a space in place of a separator in {listed(spaced, 3)}?" if spaced else ""
    return InputError(
        f"{file}, line {header[0]}: the header has {len(cells)} names for {width} columns.{hint} "
        "Give each column one name."
    )


def _uneven(file: File, row: Row, width: int) -> InputError:
    return InputError(
        f"{file}, line {row[0]}: {row[1].count(MARK) + 1} cells where the table has {width}. "
        "Is the file truncated, does a value hold the separator, or does a second table start?"
    )


class _Stripes:
    """One reading of the body. The first stripe settles which columns are kept as text."""

    def __init__(self, grid: _Grid, text: set[int], dtype: DTypeLike, na_words: Sequence[str]):
        self.grid = grid
        self.width = len(grid.header)
        self.text = set(text)
        self.late: set[int] = set()  # columns with text only in later stripes
        self.dtypes = [np.dtype(dtype)]  # of each stripe, and never narrower than the last
        self.na_words = na_words
        self.cells: list[Array] = []
        self.top: list[Array] = []

    def read(self, rows: Iterator[Row]) -> Iterator[Array]:
        body = self.grid.body(itertools.islice(rows, self.grid.start, None))
        while stripe := list(itertools.islice(body, max(1, _STRIPE_CELLS // self.width))):
            cells, digits = _split(stripe)
            if not self.cells:  # one row first, which spares the rest the slow ways to parse
                self.text |= self._numbers(cells[: self.width], digits[: self.width])[1]
            values, failed = self._numbers(cells, digits)
            (self.late if self.cells else self.text).update(failed)
            text = np.array(sorted(self.text), np.int64)
            places = np.arange(len(stripe))[:, None] * self.width + text
            kept = _unmarked(cells.take(places.ravel())).to_numpy(zero_copy_only=False)
            self.cells.append(kept.reshape(places.shape))
            at_left = not len(text) or text[-1] == len(text) - 1
            values = values[:, len(text) :] if at_left else np.delete(values, text, axis=1)
            self.dtypes.append(np.result_type(self.dtypes[-1], values))
            if sum(map(len, self.top)) < HEAD:
                self.top.append(values[:HEAD])
            yield values.astype(self.dtypes[-1], copy=False)

    def _numbers(self, cells: pa.Array, digits: Array) -> tuple[Array, set[int]]:
        """The cells as a matrix, and the further columns that turn out to hold text."""
        others = (digits > 9).reshape(-1, self.width)
        others[:, list(self.text | self.late)] = False
        places = np.flatnonzero(others)
        if not len(places):
            return digits.view(np.int8).reshape(others.shape), set()
        rest = _unmarked(cells.filter(others.ravel()))
        parsed, text = parse(rest, self.na_words)
        values = digits.astype(np.float32 if np.isnan(parsed).all() else np.float64)
        values[places] = parsed
        failed = places[text | is_spelt(rest, parsed)] % self.width
        return values.reshape(others.shape), set(failed.tolist())


def _split(stripe: list[str]) -> tuple[pa.Array, Array]:
    """The cells, each still ending in MARK, and the value of each that is one digit.

    Most genotypes and many counts are, and need no parser. Other cells get a number above 9.
    """
    data = MARK.join(["", *stripe, ""]).encode()
    octets = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero(octets == ord(MARK))
    offsets = marks.astype(np.int32)
    digits = octets[1:].take(marks[:-1]) - np.uint8(ord("0"))
    digits |= (np.diff(offsets) != 2).view(np.uint8) * np.uint8(16)
    buffers = pa.py_buffer(offsets), pa.py_buffer(data)[1:]
    return pa.BinaryArray.from_buffers(pa.binary(), len(digits), [None, *buffers]), digits


def _unmarked(cells: pa.Array) -> pa.Array:
    return pc.binary_slice(cells, 0, -1).view(pa.string())
