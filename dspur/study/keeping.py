"""The samples that `keep` stands for: a mask, positions, IDs, or a file of IDs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import as_text
from dspur.data.files import File
from dspur.data.formats import text
from dspur.data.opening import is_path
from dspur.data.tables import names
from dspur.data.tables.join import Side, join
from dspur.data.tables.joined import with_pedigree
from dspur.data.tables.keys import Kind, candidates
from dspur.data.tables.table import from_columns, from_frame
from dspur.errors import InputError
from dspur.kernels.blocks import Array


def kept(keep: Any, design: Side, id_column: str | None) -> Array:
    n = design.length
    if is_path(keep):
        return _listed(_read(File.at(keep)), str(File.at(keep)), design, id_column)
    if isinstance(keep, pd.DataFrame):
        return _listed(keep, "the samples to keep", design, id_column)
    if isinstance(keep, pd.Series) and keep.dropna().isin([0, 1]).all() and len(keep) > 2:
        table = replace(from_frame(keep.to_frame("keep"), "the mask to keep"), keyed=False)
        rows = join(design, Side(table.name, len(table), candidates(table))).rows
        return keep.to_numpy(bool, na_value=False)[rows] & (rows >= 0)
    items = np.asarray(keep if hasattr(keep, "shape") else list(keep))
    if len(items) == n and items.dtype.kind in "iu" and set(items) <= {0, 1}:
        return items.astype(bool)
    if items.dtype == bool:
        if len(items) != n:
            raise InputError(f"The mask of samples to keep has {len(items)} entries, not {n}.")
        return items
    if items.dtype.kind in "iu" and not isinstance(keep, pd.Index):
        if len(items) and not 0 <= items.min() <= items.max() < n:
            raise InputError(f"Positions to keep run from 0 to {n - 1}; pass IDs as strings.")
        return np.isin(np.arange(n), items)
    return _listed(pd.DataFrame({"ID": as_text(items)}), "the samples to keep", design, None)


def _read(file: File) -> pd.DataFrame:
    """A header that is not recognised does no harm: it matches no sample."""
    frame = pd.DataFrame(text.cells(file), dtype=object)
    first = frame.iloc[0].fillna("").tolist() if len(frame) > 1 else []
    if any(map(names.LABEL.fullmatch, first)):
        return frame[1:].set_axis(first, axis=1)
    return frame


def _listed(listing: pd.DataFrame, name: str, design: Side, id_column: str | None) -> Array:
    if listing.empty:
        raise InputError(f"There are no samples in {name}.")
    if not design.keys:
        raise InputError(f"Samples cannot be kept by ID: {design.name} has no IDs.")
    table = from_columns(listing.drop_duplicates(), name)
    table = with_pedigree(table, design) or table
    keys = candidates(table, id_column, others=design.keys)
    # A list has no order to fall back on, so any of its columns must match as IDs do.
    keys = [replace(key, kind=Kind.IDS) for key in keys if key.kind is not Kind.COUNTER]
    ours = [key for key in design.keys if key.kind is Kind.IDS]
    ours = ours or [replace(key, kind=Kind.IDS) for key in design.keys]
    if not keys:
        raise InputError(f"There is no column of sample IDs in {name}.")
    return join(replace(design, keys=ours), Side(name, -1, keys)).rows >= 0
