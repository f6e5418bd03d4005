"""Responses, covariates and other columns about samples, from files and from Python objects."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import grid
from dspur.data.cells import is_number
from dspur.data.design import Design, as_text, index_ids, is_counted, is_default
from dspur.data.files import File
from dspur.data.formats.plink import read_samples
from dspur.data.opening import is_path
from dspur.data.sources import dense
from dspur.data.wide import NEUTRAL_NAME, SAMPLE_NAME, names_ids, word
from dspur.errors import InputError, listed

_PLINK_SUFFIXES = (".phe", ".pheno", ".cov", ".covar", ".eigenvec")
_NOT_TRAITS = ("pat", "mat", "sid")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns about samples, and the IDs of their rows if they have any."""

    name: str
    columns: pd.DataFrame
    ids: pd.DataFrame | None = None  # text: one column, or FID and IID
    numbered: bool = False  # `ids` are pandas' default index
    plink: bool = False  # −9 is missing
    aligned: bool = False  # the rows are the design's own

    def select(self, names: list[str]) -> "Table":
        """The named columns. Letter case matters only where it tells columns apart."""
        found = []
        for name in names:
            places = self.places(name)
            if len(places) != 1:
                problem = "several columns" if places else "no column"
                raise InputError(
                    f"There is {problem} named {name!r} in {self.name}. ".replace("is s", "are s")
                    + f"Its columns are {listed(self.columns, 12)}."
                )
            found += places
        return replace(self, columns=self.columns.iloc[:, found])

    def places(self, name: str) -> list[int]:
        labels = [str(label) for label in self.columns]
        exact = [i for i, label in enumerate(labels) if label == name]
        return exact or [i for i, label in enumerate(labels) if label.casefold() == name.casefold()]


class Sheet:
    """A file of such columns, read but not yet interpreted: that takes the design's sample IDs."""

    def __init__(self, path: Any) -> None:
        self.file = file = File.at(path).require()
        self.plink = file.suffix in (".fam", ".psam", *_PLINK_SUFFIXES)
        if file.suffix in (".fam", ".psam", ".parquet", ".pq"):
            table = read_samples(file) if self.plink else _parquet(file)
            rows = [list(map(str, table)), *table.to_numpy().tolist()]
        elif file.suffix == ".cls":
            rows = _classes(file)
        elif file.suffix == ".npy":
            with file.open() as stream:
                values = np.load(stream)
            rows = values.reshape(len(values), -1).astype(str).tolist()
        else:
            rows = [[cell.strip() for cell in row] for _, row in grid.rows(file)]
        self.cells = np.array(rows, object)
        if word(rows[0][0]) in ("chr", "chrom") and word(rows[0][1:2]) == "start":
            # A QTL-style BED: a phenotype a row, and its place before the samples.
            first = 6 if "strand" in map(word, rows[0][4:6]) else 4
            self.cells = np.hstack([self.cells[:, 3:4], self.cells[:, first:]]).T
            self.cells[0, 0] = "sample"

    @property
    def labels(self) -> frozenset[str]:
        """The cells that could be sample IDs."""
        named = [i for i, name in enumerate(self.cells[0]) if SAMPLE_NAME.fullmatch(word(name))]
        down = self.cells[1:, named or [0]].ravel()
        return frozenset(down if len(self.cells) > self.cells.shape[1] else [*down, *self.cells[0]])

    def table(self, design: Design, id_column: str | None) -> Table:
        known = set() if design.ids is None else {*design.ids.to_numpy().ravel(), *design.samples}
        known = {str(label).casefold() for label in known}

        def matches(labels: Any) -> int:
            return len(known.intersection(label.casefold() for label in labels))

        cells, n = self.cells, design.shape[0]
        across = matches(cells[0]) > max(2, *(matches(column) for column in cells.T[:6]))
        if across or (not known and cells.shape[1] - n in (0, 1) and len(cells) - n not in (0, 1)):
            cells = cells.T
        header, body = cells[0].tolist(), cells[1:]
        named = any(_is_key(name) for name in header[:2] if name)
        headless = not named and (matches(header[:2]) > 0 or all(map(is_number, header)))
        if headless and (header[0] or len(header) == 1):
            body, paired = cells, len(header) > 1 and design.ids is not None and "IID" in design.ids
            paired = paired and matches(cells[:, 1]) * 2 > min(len(set(cells[:, 1])), n) > 1
            paired = paired and (len(header) > 2 or matches(cells[:, 1]) == len(cells))
            keys = ["FID", "IID"] if paired else ["ID"] if matches(header[:1]) else []
            keys = keys if len(header) > 1 or not is_number(header[0]) else []
            header = [*keys, *(f"column{i + 1}" for i in range(len(header) - len(keys)))]
        frame = pd.DataFrame(body, columns=header, dtype=object)
        if not len(frame):
            raise InputError(f"{self.file} has a header and no rows.")
        return self._keyed(frame, id_column, matches, bool(known))

    def _keyed(self, frame: pd.DataFrame, id_column: str | None, matches: Any, join: bool) -> Table:
        words = [word(name) for name in frame]
        plink = self.plink or "iid" in words or "fid" in words
        chosen = word(id_column) if id_column is not None and word(id_column) in words else None
        if chosen is not None:
            keys = [words.index(chosen)]
        elif plink:
            keys = [words.index(name) for name in ("fid", "iid") if name in words]
        elif self.file.suffix in (".cls", ".npy") or (len(words) == 1 and not _is_key(words[0])):
            keys = [0] if len(words) == 1 and matches(frame.iloc[:, 0]) == len(frame) > 3 else []
            keys = keys if keys and not is_number(frame.iloc[0, 0]) else []
        else:
            keys = _likeliest_key(frame, matches, join)
        if (
            id_column is not None
            and chosen is None
            and not (keys and matches(frame.iloc[:, keys[-1]]))
        ):
            raise InputError(f"{self.file} has no column {id_column!r}, only {listed(frame, 12)}.")
        ids = frame.iloc[:, keys]
        ids = ids.set_axis(["FID", "IID"], axis=1) if len(keys) == 2 else ids
        labels = {"", "fid", "iid", "unnamed0", *(_NOT_TRAITS if plink else ())}
        rest = [i for i, name in enumerate(words) if i not in keys and name not in labels]
        return Table(str(self.file), frame.iloc[:, rest], ids if keys else None, plink=plink)


def _is_key(name: str) -> bool:
    plain = word(name)
    known = SAMPLE_NAME.fullmatch(plain) or NEUTRAL_NAME.fullmatch(plain)
    return plain == "fid" or bool(known) or names_ids(name)


def _likeliest_key(frame: pd.DataFrame, matches: Any, join: bool) -> list[int]:
    """The column of IDs: one named so, the first, or one of text; of those, the best matching."""
    columns = [column for _, column in frame.items()]
    named = [i for i, name in enumerate(frame) if name and _is_key(name) and word(name) != "index"]
    text = [i for i, column in enumerate(columns) if not is_number(column.iloc[0])]
    # Row numbers under an empty header can match numeric IDs by accident.
    first = [] if _is_key(frame.columns[0]) and any(matches(columns[i]) for i in named) else [0]
    if join:
        return [max([*named, *first, *text], key=lambda i: matches(columns[i]))]
    unique = [i for i in [*named, *text[:1]] if columns[i].is_unique]
    return unique[:1] or ([0] if _is_key(frame.columns[0]) else [])


def _parquet(file: File) -> pd.DataFrame:
    with file.open() as stream:
        table = pd.read_parquet(stream)
    table = table if is_default(table.index) else table.reset_index()
    return table.apply(lambda column: pd.Series(as_text(column)).where(column.notna(), ""))


def _classes(file: File) -> list[list[str]]:
    """A GSEA .cls file: classes or numbers, in the order of the design's samples."""
    with file.text() as stream:
        lines = [re.split(r"[\s,;]+", line.strip(" \t\r\n,;")) for line in stream if line.strip()]
    if lines and lines[0] == ["#numeric"]:
        pairs = zip(lines[1::2], lines[2::2], strict=False)
        columns = [[" ".join(name).lstrip("# "), *values] for name, values in pairs]
        if columns and len(set(map(len, columns))) == 1:
            return [list(row) for row in zip(*columns, strict=True)]
    elif len(lines) == 3 and lines[0][0] == str(len(lines[2])):
        names, labels = " ".join(lines[1]).lstrip("# ").split(), lines[2]
        if not set(labels) <= set(names):  # other labels take the names in order of appearance
            meaning = dict(zip(dict.fromkeys(labels), names, strict=False))
            labels = [meaning.get(label, label) for label in labels]
        return [["class"], *([label] for label in labels)]
    raise InputError(f"{file} is not a .cls file, or has fewer labels than its first line states.")


def _own_key(frame: pd.DataFrame, design: Design) -> list[Any]:
    """The column of IDs in a frame that was read with no index, if the design has IDs."""
    if design.ids is None or design.numbered or frame.shape[1] < 2 or not is_counted(frame.index):
        return []
    known, best, most = design.samples.astype(str).str.casefold(), [], 0.0
    for name, column in frame.items():
        text = column.dtype.kind not in "biuf"
        if text or _is_key(str(name)):
            labels = pd.Index(as_text(column)).str.casefold().unique()
            share = labels.isin(known).sum() / min(len(frame), len(known))
            # IDs that match nothing must lead to an error, not to the order of the rows.
            named = len(labels) == len(frame) and (_is_key(str(name)) if text else names_ids(name))
            if (score := share * (share > 0.5) + named * (share + 0.01)) > most:
                best, most = [name], score
    return best


def as_table(values: Any, role: str, design: Design, id_column: str | None) -> Table:
    """Whatever a caller passed as `role`, such as "response", as a table."""
    if is_path(values):
        values = Sheet(values)
    if isinstance(values, Sheet):
        return values.table(design, id_column)
    if isinstance(values, Table):
        return values
    name = f"the {role}"
    if isinstance(values, pd.Series):
        values = values.to_frame(role if values.name is None else values.name)
    if isinstance(values, Mapping):
        labelled = [value for value in values.values() if isinstance(value, pd.Series)]
        if 0 < len(labelled) < len(values) or (
            not labelled and len(set(map(len, values.values()))) > 1
        ):
            raise InputError(f"The columns of {name} differ in length, or only some have labels.")
        values = pd.DataFrame(dict(values))
    if isinstance(values, pd.DataFrame):
        keys = [id_column] if id_column in values.columns else ["FID", "IID"]
        if keys := [key for key in keys if key in values.columns] or _own_key(values, design):
            values = values.set_index(keys)
        if values.index.nlevels > 1 and set(values.index.names) == set(design.phenotypes):
            values = values.reorder_levels(list(design.phenotypes))
        columns = values.reset_index(drop=True)
        return Table(name, columns, index_ids(values.index), is_default(values.index))
    if isinstance(values, pd.Categorical | pd.Index):
        return Table(name, pd.DataFrame({role: values}))
    array = dense(values)
    if array.ndim not in (1, 2):
        raise InputError(f"{name.capitalize()} must have one or two dimensions, not {array.ndim}.")
    if array.ndim == 1 or array.shape[1] == 1:
        return Table(name, pd.DataFrame({role: array.ravel()}).infer_objects())
    return Table(name, pd.DataFrame(array).infer_objects())
