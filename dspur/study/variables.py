"""Find the named responses, covariates and groups, and line them up with the design."""

import re
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.data.columns import as_response, categories, interpret, is_remark
from dspur.data.design import Design, as_text
from dspur.data.files import File
from dspur.data.join import join
from dspur.data.opening import is_path
from dspur.data.tables import Sheet, Table, as_table
from dspur.data.wide import word
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array, unpack

Column: TypeAlias = Array | pd.Categorical
_TABLE = re.compile(r"\.(csv|tsv|txt|xlsx|fam|psam|phe|pheno|cov|cls|bed|npy|parquet)")


@dataclass(frozen=True)
class Named:
    """Columns by name, to be looked for first in the file at `path`, if there is one."""

    path: Any
    names: list[str]


def as_sheet(value: Any) -> Any:
    """A file of columns, read once. A string that is no file is left to name a column."""
    if is_path(value) and (not isinstance(value, str) or _looks_like_file(value)):
        return Sheet(value)
    return value


def _looks_like_file(text: str) -> bool:
    file = File.at(text)
    return (
        bool(_TABLE.fullmatch(file.suffix))
        or "://" in text
        or (file.exists() and not file.is_folder())
    )


class Variables:
    """Every column comes back with a value, or a missing one, for each row of the design."""

    def __init__(self, design: Design, id_column: str | None) -> None:
        self.design, self.id_column = design, id_column
        self.notes = list(design.notes)
        self.own = Table(design.name, design.phenotypes, plink=design.genotypes, aligned=True)
        self.home: Table | None = None  # the response's table
        self.aside: Table | None = None  # the file of covariates
        self.used: set[str] = set()
        self.rows: dict[int, tuple[Table, Array]] = {}

    def set_home(self, y: Any) -> None:
        if y is not None and not isinstance(y, str):
            self.home = as_table(y, "response", self.design, self.id_column)

    def responses(self, y: Any, column: Any) -> dict[Any, tuple[Array, str]]:
        """Each response with a note on its coding. Call it last: it leaves out columns in use."""
        asked = [column] if isinstance(column, str | int) else () if column is None else column
        names = [y] if isinstance(y, str) else [str(name) for name in asked]
        if self.home is None:
            tables = [self._find(name) for name in names]
        elif names:
            tables = [self.home.select(names)]
        else:
            free = [i for i, name in enumerate(self.home.columns) if str(name) not in self.used]
            names = [str(name) for name in self.home.columns]
            if self.home.plink and len(free) > 1:  # a .fam or .psam also gives the sex
                free = [i for i in free if word(names[i]) != "sex"]
            remarks = (
                [i for i in free if is_remark(self.home.columns.iloc[:, i])]
                if len(free) > 1
                else []
            )
            if 0 < len(remarks) < len(free):
                free = [i for i in free if i not in remarks]
                self.notes.append(f"Did not test the text in {listed(names[i] for i in remarks)}.")
            tables = [replace(self.home, columns=self.home.columns.iloc[:, free])]
        found = {}
        for table in tables:
            for name, cells in table.columns.items():
                if name in found:
                    raise InputError(f"There are two responses named {name!r}.")
                where = self._where(name, table) if table.name != f"the {name}" else table.name
                values, note = as_response(self._lined_up(table, cells), where, table.plink)
                found[name] = values, note
        if not found:
            raise InputError(f"There is no response in {tables[0].name}.")
        return found

    def covariates(self, given: Any) -> dict[str, Column]:
        found: dict[str, Column] = {}
        for table in self._tables(given, "covariates"):
            for name, cells in table.columns.items():
                label = str(name) + "'" * sum(key.rstrip("'") == str(name) for key in found)
                found[label] = interpret(
                    self._lined_up(table, cells), self._where(name, table), table.plink
                )
        if empty := [name for name, column in found.items() if pd.isna(column).all()]:
            raise InputError(f"The covariate {listed(empty)} has no values for these samples.")
        return found

    def labels(self, given: Any, role: str) -> Array | None:
        """A number for each combination of labels, or −1 where one is missing."""
        columns = [
            categories(self._lined_up(table, cells), table.plink).codes
            for table in self._tables(given, role)
            for _, cells in table.columns.items()
        ]
        if not columns:
            return None
        codes = np.column_stack(columns)
        return np.where(
            (codes < 0).any(axis=1), -1, np.unique(codes, axis=0, return_inverse=True)[1]
        )

    def kept(self, keep: Any) -> Array:
        """A mask of the samples to keep."""
        n, ids = self.design.shape[0], self.design.ids
        if keep is None:
            return np.ones(n, bool)
        if is_path(keep):
            file = File.at(keep)
            listing, name = selections.read_sample_ids(file, self.design), str(file)
        elif isinstance(keep, pd.Series) and keep.dropna().isin([0, 1]).all() and len(keep) > 2:
            table = as_table(keep, "mask of samples to keep", self.design, None)
            found = join(self.design, table)[0]
            return keep.to_numpy(bool, na_value=False)[found] & (found >= 0)
        else:
            items = np.asarray(keep if hasattr(keep, "shape") else list(keep))
            if len(items) == n and items.dtype.kind in "iu" and set(items) <= {0, 1}:
                items = items.astype(bool)
            if items.dtype == bool and len(items) != n:
                raise InputError(f"The mask of samples to keep has {len(items)} entries, not {n}.")
            if items.dtype == bool:
                return items
            if items.dtype.kind in "iu" and not isinstance(keep, pd.Index):
                if len(items) and not 0 <= items.min() <= items.max() < n:
                    raise InputError(
                        f"Positions to keep run from 0 to {n - 1}; pass IDs as strings."
                    )
                return np.isin(np.arange(n), items)
            listing, name = pd.DataFrame({"ID": as_text(items)}), "the samples to keep"
        if listing.empty:
            raise InputError(f"There are no samples in {name}.")
        if ids is None:
            raise InputError(f"Samples cannot be kept by ID: {self.design.name} has no IDs.")
        listing = listing.drop_duplicates()
        return join(replace(self.design, numbered=False), Table(name, listing, listing))[0] >= 0

    def _tables(self, given: Any, role: str) -> list[Table]:
        if given is None:
            return []
        if isinstance(given, Named):
            if given.path is None:
                return [self._find(name) for name in given.names]
            self.aside = as_table(File.at(given.path), role, self.design, self.id_column)
            return [self._find(name) for name in given.names]
        given = as_sheet(given)
        names = [given] if isinstance(given, str) else given
        few = isinstance(names, list | tuple) and len(names) < min(self.design.shape[0], 2**10)
        if few and all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
            return [self._find(name) for name in names]
        if few and all(np.ndim(column) == 1 and len(column) > len(names) for column in names):
            return [as_table(column, role, self.design, self.id_column) for column in names]
        table = as_table(given, role, self.design, self.id_column)
        if role == "covariates" and isinstance(given, Sheet):
            self.aside = table
        if not table.columns.shape[1]:
            raise InputError(f"There are no {role} in {table.name}, only sample IDs.")
        return [table]

    def _find(self, name: str) -> Table:
        """A column of the covariates' file, of the response's table, or of the design."""
        tables = [table for table in (self.aside, self.home, self.own) if table is not None]
        for table in tables:
            if table.places(name):
                found = table.select([name])
                self.used.update(map(str, found.columns))
                return found
        if self.home is not None and self.home.ids is not None and name in self.home.ids:
            return replace(self.home, columns=self.home.ids[[name]])
        if self.design.ids is not None and name in self.design.ids:
            return replace(self.own, columns=self.design.ids[[name]])
        if not len(self.design.labels.matching([name], any_case=True)):
            known = "".join(
                f" In {t.name}: {listed(t.columns, 12)}." for t in tables if t.columns.size
            )
            raise InputError(f"There is no file or column named {name!r}.{known}")
        position = self.design.labels.find([name])
        values = unpack(self.design.source.take(position))[:, 0]
        label = self.design.labels.names(position)[0]
        return Table(self.design.name, pd.DataFrame({label: values}), aligned=True)

    def _lined_up(self, table: Table, cells: pd.Series) -> pd.Series:
        key = id(table.ids) + table.aligned
        if key not in self.rows or table.ids is None:
            rows, note = join(self.design, table)
            self.rows[key] = table, rows
            self.notes += [note] * bool(note and note not in self.notes)
        cells = cells.reset_index(drop=True)
        rows = self.rows[key][1]
        if np.array_equal(rows, np.arange(len(cells))):
            return cells
        cells = cells.astype(float) if cells.dtype == bool else cells
        return cells.reindex(rows).reset_index(drop=True)

    @staticmethod
    def _where(name: object, table: Table) -> str:
        return f"column {name!r} of {table.name}"
