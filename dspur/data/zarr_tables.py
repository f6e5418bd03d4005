"""A table in Zarr: a group with an array for each column, and attributes that restore its types."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dspur.data import zarr_arrays
from dspur.data.features import CHUNK
from dspur.kernels.blocks import Array

Attributes = dict[str, Any]


def encode(table: pd.DataFrame) -> tuple[Attributes, dict[str, Array]]:
    """The group's attributes, and an array of numbers or text for each column. No index is kept."""
    names = [str(name) for name in table]
    is_plain = all(name.isidentifier() and name.islower() for name in names)
    paths = names if is_plain else [f"column_{i}" for i in range(len(names))]
    arrays, types = {}, {}
    for path, (_, column) in zip(paths, table.items(), strict=True):
        arrays[path], kind = _encoded(column)
        if kind:
            types[path] = kind
    return {"columns": list(zip(names, paths, strict=True)), "types": types}, arrays


def decode(attributes: Mapping[str, Any], array_at: Callable[[str], Array]) -> pd.DataFrame:
    types = attributes.get("types", {})
    columns = {
        name: _decoded(array_at(path), types.get(path)) for name, path in attributes["columns"]
    }
    return pd.DataFrame(columns, copy=False)


def _encoded(column: pd.Series) -> tuple[Array, Attributes | None]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return column.to_numpy(), None
    if dtype.kind in "biuf":  # pandas' own kinds of number, which may be missing
        return column.to_numpy(np.float64, na_value=np.nan), {"dtype": str(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        labels = np.array([*map(str, dtype.categories), ""], object)
        is_numeric = dtype.categories.dtype.kind in "biuf"
        categories = dtype.categories.tolist() if is_numeric else labels[:-1].tolist()
        return labels[column.cat.codes], {"categories": categories, "ordered": dtype.ordered}
    if dtype.kind == "M":
        return column.astype(str).to_numpy(object, na_value="NaT"), {"dtype": str(dtype)}
    values = column.to_numpy(object)
    if pd.api.types.infer_dtype(values, skipna=False) in ("string", "empty"):
        return values, None
    if pd.api.types.infer_dtype(values, skipna=True) == "string":
        return np.where(pd.isna(values), "", values), {"missing": ""}
    return np.array([json.dumps(value, default=_plain) for value in values], object), {"json": True}


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return None if value is pd.NA or value is pd.NaT else str(value)


def _decoded(values: Array, kind: Attributes | None) -> Any:
    if values.dtype.kind == "T":
        values = values.astype(object)
    if not kind:
        return values
    if "categories" in kind:
        codes = pd.Index(map(str, kind["categories"])).get_indexer(values)
        return pd.Categorical.from_codes(codes, kind["categories"], kind["ordered"])
    if "missing" in kind:
        values[values == kind["missing"]] = None
        return values
    if "json" in kind:
        return pd.Series(map(json.loads, values), dtype=object)
    return pd.Series(values).astype(kind["dtype"])


def write_table(parent: zarr.Group, name: str, pieces: Iterable[pd.DataFrame], rows: int) -> None:
    """Store a table that comes in pieces, whose columns have the types of the first piece's."""
    arrays: dict[str, Any] = {}
    start = 0
    for piece in pieces:
        if len(piece) < rows:  # one piece's categories need not be another's
            piece = piece.astype(dict.fromkeys(piece.select_dtypes("category"), object))
        attributes, columns = encode(piece)
        if start == 0:
            group = parent.create_group(name, attributes=attributes)
            for path, values in columns.items():
                arrays[path] = zarr_arrays.create(
                    group, path, [rows], values.dtype, [CHUNK], ["row"]
                )
        for path, values in columns.items():
            arrays[path][start : start + len(piece)] = values
        start += len(piece)


def read_table(group: Any, rows: slice = slice(None)) -> pd.DataFrame:
    return decode(group.attrs, lambda path: zarr_arrays.read(group[path], rows))
