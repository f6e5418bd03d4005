"""The table that every container becomes: named columns, each of numbers or of something else."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dspur.data import views
from dspur.data.design import as_text, is_default
from dspur.data.sources import Dense, Source, Sparse
from dspur.data.tables import names
from dspur.data.tables.cells import parse
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array, unpack

HEAD = 32  # rows that are enough to show most columns not to be IDs
EXACT = 2**53  # whole numbers from here on do not fit a float, so they are kept as text
_POWERS = np.array([0, 0, *10.0 ** np.arange(1, 17)])  # the least number of each length


@dataclass(frozen=True, eq=False)
class Table:
    """`values` has the columns of numbers, in order, and `text` the others, by their position."""

    name: str
    header: list[Any]
    values: Source
    text: dict[int, pd.Series]
    levels: int = 0  # the leading columns that were an index
    headed: bool = True  # if not, the names are made up
    subheads: Sequence[list[str]] = ()  # rows of text between the header and the numbers
    upright: bool = False  # the rows are known to be samples
    keyed: bool = True  # if not, as in an array or a Series, only an index can hold IDs
    plink: bool = False  # the format says that −9 is missing
    places: pd.DataFrame | None = None  # where on the genome each column of values lies
    notes: tuple[str, ...] = ()
    narrowed: bool = False  # `values` are float64, but may be held in a smaller type
    top: Array | None = None  # the first rows of `values`, where those are slow to get

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def names(self) -> list[str]:
        return list(map(str, self.header))

    @cached_property
    def numeric(self) -> Array:
        """The position of each column of `values`."""
        return np.delete(np.arange(len(self.header)), list(self.text))

    @cached_property
    def head(self) -> Array:
        """The first rows of `values`."""
        if self.top is not None:
            return self.top[:HEAD]
        if isinstance(self.values, Sparse):
            return self.values.matrix[:HEAD].toarray()
        blocks = self.values.blocks(0, len(self.numeric))
        return np.hstack([unpack(block)[:HEAD].copy() for _, block in blocks])

    @cached_property
    def first(self) -> int:
        """The first column that does not just count the rows."""
        for position, name in enumerate(self.names):
            if not (names.COUNTER.fullmatch(name) and all(map(str.isdigit, self.labels(position)))):
                return position
        return 0

    def find(self, name: object) -> int | None:
        """A column's position. Letter case matters only where it tells columns apart."""
        wanted = str(name)
        found = [i for i, own in enumerate(self.names) if own == wanted]
        found = found or [i for i, own in enumerate(self.names) if own.lower() == wanted.lower()]
        if len(found) > 1:
            raise InputError(f"There are several columns named {wanted!r} in {self.name}.")
        return found[0] if found else None

    def column(self, position: int) -> pd.Series:
        if position in self.text:
            return self.text[position]
        return pd.Series(self.matrix([position])[:, 0])

    def labels(self, position: int) -> pd.Index:
        """A column as text."""
        if position not in self._labels:
            self._labels[position] = pd.Index(as_text(self.column(position)), dtype=object)
        return self._labels[position]

    @cached_property
    def _labels(self) -> dict[int, pd.Index]:
        return {}

    def source(self, positions: Sequence[int] | Array) -> Source:
        """Some of the columns of numbers."""
        return views.picked(self.values, np.searchsorted(self.numeric, positions))

    def matrix(self, positions: Sequence[int] | Array) -> Array:
        return unpack(self.source(positions).read(0, len(positions)))

    def frame(self, positions: Iterable[int] | None = None) -> pd.DataFrame:
        wanted = list(range(len(self.header)) if positions is None else positions)
        numeric = [i for i in wanted if i not in self.text]
        frame = pd.DataFrame(self.matrix(numeric), columns=numeric)
        parts = [self.text[i].rename(i) for i in wanted if i in self.text]
        frame = pd.concat([frame, *parts] if numeric or not parts else parts, axis=1)[wanted]
        return frame.set_axis([self.header[i] for i in wanted], axis=1)

    def turned(self, label: int | None, samples: Array) -> "Table":
        """The columns `samples` as rows, under the column `label` as their header."""
        ids = pd.Index([self.names[i] for i in samples], name="ID")
        header = list(range(len(self))) if label is None else list(self.labels(label))
        if np.isin(samples, list(self.text)).any():
            cells = self.frame(samples).astype(object).to_numpy().T
            body = from_columns(pd.DataFrame(cells, columns=header), self.name)
        else:
            body = Table(self.name, header, views.transposed(self.source(samples)), {})
        leading = [ids] if self.headed else []
        for row in self.subheads:
            leading.append(pd.Index([row[i] for i in samples], name=row[label or 0]))
        return replace(
            body.after(leading),
            levels=int(self.headed),
            headed=label is not None,
            upright=True,
            notes=self.notes,
            narrowed=self.narrowed,
        )

    def after(self, leading: list[pd.Index]) -> "Table":
        """The table with more columns of labels in front."""
        text = {i: pd.Series(labels.array) for i, labels in enumerate(leading)}
        text |= {i + len(leading): column for i, column in self.text.items()}
        header = ["" if labels.name is None else labels.name for labels in leading]
        return replace(self, header=header + self.header, text=text, levels=len(leading))


def from_frame(frame: pd.DataFrame, name: str, na_words: Sequence[str] = ()) -> Table:
    """The index is one more column, as it is once the frame is saved."""
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    return from_columns(frame, name, na_words).after(levels)


def from_columns(frame: pd.DataFrame, name: str, na_words: Sequence[str] = ()) -> Table:
    """Text that holds only numbers is numbers, as in a file."""
    if frame.columns.nlevels > 1:
        frame = frame.set_axis(frame.columns.to_flat_index(), axis=1)
    header = frame.columns.tolist()
    text: dict[int, pd.Series] = {}
    source: Source
    kinds = set(frame.dtypes)
    if kinds and all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in kinds):
        source = Sparse(frame.sparse.to_coo())
    elif len(kinds) == 1 and _is_plain(next(iter(kinds))) and not _has_long_integers(frame):
        source = Dense(frame.to_numpy())
    else:
        values, text = _typed(frame.reset_index(drop=True), na_words)
        source = Dense(values)
    return Table(name, header, source, text, headed=not is_default(frame.columns))


def _is_plain(kind: Any) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "biuf"


def _has_long_integers(frame: pd.DataFrame) -> bool:
    top = frame.iloc[:HEAD].to_numpy()
    return top.dtype.kind in "iu" and int(top.max(initial=0)) >= EXACT


def _typed(frame: pd.DataFrame, na_words: Sequence[str]) -> tuple[Array, dict[int, pd.Series]]:
    kinds = np.array([kind.kind for kind in frame.dtypes], "U1")
    plain = np.isin(kinds, list("biuf"))
    values = np.empty(frame.shape, order="F")
    values[:, plain] = frame.loc[:, plain].to_numpy(np.float64, na_value=np.nan)
    plain &= ~(np.isin(kinds, list("iu")) & (values[:HEAD] >= EXACT).any(axis=0))
    text = {}
    for position in np.flatnonzero(~plain).tolist():
        column = frame.iloc[:, position]
        parsed = _parsed(column, str(column.name), na_words)
        if parsed is None:
            text[position] = column
        else:
            values[:, position] = parsed
    return np.delete(values, list(text), axis=1) if text else values, text


def _parsed(column: pd.Series, name: str, na_words: Sequence[str]) -> Array | None:
    """A column of objects as numbers, unless that would lose a spelling."""
    if column.dtype.kind != "O" or column.dtype == "category" or names.LABEL.fullmatch(name):
        return None
    cells = pa.array(as_text(column), pa.string())
    values, text = parse(cells, na_words)
    return None if text.any() or is_spelt(cells, values).any() else values


def is_spelt(cells: Any, values: Array) -> Array:
    """Which cells are digits that their number does not give back: 00731, or a long barcode."""
    least = _POWERS[np.minimum(pc.binary_length(cells).to_numpy(), len(_POWERS) - 1)]
    spelt = (values == np.rint(values)) & ((values < least) | (values >= EXACT))
    spelt[spelt] = pc.match_substring_regex(cells.filter(spelt), r"^\s*(0\d+|\d{16,})\s*$")
    return spelt


def require(table: Table, name: object) -> int:
    position = table.find(name)
    if position is None:
        raise InputError(
            f"There is no column named {str(name)!r} in {table.name}. "
            f"Its columns are {listed(filter(None, table.names), 12)}."
        )
    return position
