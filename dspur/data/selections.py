"""The features or samples that a caller points at: by name, position, mask, file or estimator."""

import os
import re
from collections.abc import Iterator, KeysView
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dspur.data.design import Design
from dspur.data.files import File
from dspur.data.fitted import columns_of
from dspur.data.formats import text
from dspur.data.tables.cells import parse
from dspur.data.tables.names import word
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array

_HEADER = re.compile(
    r"(selected|top)?(gene|feature|probe|snp|variant|marker|variable|column|term|predictor|rs)?s?"
    r"(id|name|symbol)?s?|x|v1|selection|signature"
)
_COEFFICIENT = re.compile(r"coef|coefs|coefficients?|beta|estimate|weight|s\d|lambda(min|1se)")


def positions(selected: Any, design: Design) -> Array:
    """The distinct column positions that `selected` stands for, in its order."""
    p = design.shape[1]
    if isinstance(selected, os.PathLike) or (isinstance(selected, str) and _is_file(selected)):
        selected = read_names(File.at(selected), design)
    elif hasattr(selected, "fit"):
        return columns_of(selected, design)
    elif isinstance(selected, pd.Series) and _is_mask(selected, p):
        selected = selected.astype(bool)
        by_name = design.labels.readers and selected.index.dtype.kind not in "iu"
        selected = [str(name) for name in selected.index[selected]] if by_name else selected
    if isinstance(selected, set | frozenset | range):
        selected = sorted(selected)
    elif isinstance(selected, Iterator | KeysView):
        selected = list(selected)
    elif isinstance(selected, tuple) and len(selected) == 1:  # as np.where gives
        selected = selected[0]
    items = np.atleast_1d(np.asarray(selected, object))
    if items.ndim != 1:
        raise InputError(f"The selection must have one dimension; it has shape {items.shape}.")
    kind = pd.api.types.infer_dtype(items, skipna=False)
    if _is_mask(items, p):
        if len(items) != p:
            raise InputError(f"The mask has {len(items)} entries and the design {p} features.")
        return np.flatnonzero(items)
    if kind == "string":
        return pd.unique(design.labels.find(items.tolist()))
    if kind not in ("integer", "empty"):
        raise InputError(
            f"Select features by name, by position or with a mask; {listed(items, 3)} are {kind}."
        )
    found = pd.unique(items.astype(np.int64))
    if design.labels.readers and len(found):
        named = design.labels.matching(map(str, found))
        # An index of integer labels is what X.columns[mask] gives.
        if isinstance(selected, pd.Index) and (named.index.astype(str) != named).any():
            raise InputError(
                "The selection is ambiguous: these integers are also the names of other features. "
                "Pass names as strings, or positions as a list."
            )
    outside = found[(found < 0) | (found >= p)]
    if len(outside):
        raise InputError(
            f"The positions {listed(outside)} are out of range: "
            f"the design's run from 0 to {p - 1}. "
            "To select by name, pass strings."
        )
    return found


def _is_mask(items: Any, p: int) -> bool:
    """Truth values, or a 0 or 1 for every feature, which as positions would only repeat."""
    kind = pd.api.types.infer_dtype(items, skipna=False)
    whole = len(items) == p > 2 and kind in ("integer", "floating")
    return kind == "boolean" or (whole and set(items) <= {0, 1})


def excluded(features: Any, design: Design) -> Array:
    """Sorted positions to leave out. A name may match any number of features, as in PLINK."""
    if features is None:
        return np.empty(0, np.int64)
    if isinstance(features, os.PathLike) or (isinstance(features, str) and _is_file(features)):
        features = read_names(File.at(features), design)
    names = [features] if isinstance(features, str) else list(features)
    if not (names and all(isinstance(name, str) for name in names)):
        return np.sort(positions(features, design))
    found = design.labels.matching(names)
    rest = design.labels.matching(set(names) - set(found), any_case=True)
    if not len(found) + len(rest):
        raise InputError(f"The design has none of the features listed: {listed(names)}.")
    return np.union1d(found.index, rest.index).astype(np.int64)


def _is_file(text: str) -> bool:
    return bool(re.search(r"\.(txt|csv|tsv|xlsx|list|gz)$", text)) or File.at(text).exists()


def read_names(file: File, design: Design) -> list[str]:
    """Names from a list, a line, or a column of a table. A zero coefficient is not selected."""
    rows = text.cells(file, text.SEPARATORS.strip(" "))
    rows = [row for row in rows if not any("(Intercept)" in cell for cell in row[:2])]
    spaced = [[part.strip('"') for part in " ".join(row).split()] for row in rows]
    cells = {cell for row in rows + spaced for cell in row}
    known = set(design.labels.matching(cells, any_case=True).str.casefold())

    def hits(table: list[list[str]]) -> int:
        return sum(any(cell.casefold() in known for cell in row) for row in table)

    rows = spaced if hits(spaced) > hits(rows) else rows
    if len(rows) == 1:
        rows = [[name] for cell in rows[0] for name in re.split(r"\s*[,;\t|]\s*", cell) if name]
    if not rows:
        raise InputError(f"{file} names no features.")
    width = len(rows[-1])
    first = next((i for i, row in enumerate(rows) if hits([row]) and len(row) == width), 0)
    while first and not _is_heading(rows[first - 1], rows[first], known):
        first -= 1
    header = [word(cell) for cell in rows[first - 1]] if first else []
    header = ([""] * width + header)[-width:]
    rows = [row + [""] * (width - len(row)) for row in rows[first:]]
    named = [i for i in range(width) if header[i] and _HEADER.fullmatch(header[i])]
    column = max([*named, *range(width)], key=lambda i: hits([row[i : i + 1] for row in rows]))
    for i in (i for i, name in enumerate(header) if _COEFFICIENT.fullmatch(name)):
        sizes, is_text = parse(pa.array([row[i] for row in rows]))
        if not is_text.any():
            rows = [row for row, size in zip(rows, np.nan_to_num(sizes), strict=True) if size]
            break
    return [row[column] for row in rows if row[column]]


def _is_heading(row: list[str], below: list[str], known: set[str]) -> bool:
    """Whether a row above the first known name is a header or a title, not a mistyped name."""
    if any(cell and _HEADER.fullmatch(word(cell)) for cell in row):
        return True
    if len(row) != len(below) or (" " in row[0] and not any(" " in name for name in known)):
        return True
    is_text, is_text_below = (parse(pa.array(cells))[1] for cells in (row, below))
    is_named = np.array([cell.casefold() in known for cell in below])
    return bool((is_text & ~is_text_below & ~is_named).any())
