"""Choose the reader for a path or an object: `dspur.open` for a design, or one for a table."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import formats
from dspur.data.design import Design
from dspur.data.features import Features
from dspur.data.files import File
from dspur.data.formats.arrays import as_frame, from_array
from dspur.data.formats.plink_tables import as_genotypes
from dspur.data.formats.qtl import as_phenotypes
from dspur.data.sources import SideBySide
from dspur.data.tables import codes
from dspur.data.tables.designs import Reading, from_table
from dspur.data.tables.table import Table, from_columns, from_frame
from dspur.errors import InputError, listed, option


def open_design(
    source: Any,
    *,
    features_in: str | None = None,
    id_column: str | None = None,
    layer: str | None = None,
    na_values: Any = None,
) -> Design:
    """Open a design without reading its values into memory.

    Parameters
    ----------
    source
        A path or fsspec URL; a list or a glob of them, whose features go side by side; or a
        NumPy, SciPy sparse, Dask or Zarr array, a DataFrame or an AnnData.
    features_in
        "columns" or "rows", for a table or array. By default the labels decide, else "columns".
    id_column
        The column of a table that holds the sample IDs. By default, the one that looks it.
    layer
        The AnnData layer to read, or "raw". By default, `X`.
    na_values
        More spellings or codes of a missing value, such as "ND" or [-9, -999].
    """
    return as_design(source, Reading(features_in, id_column, layer, codes.NaValues.of(na_values)))


def as_design(source: Any, reading: Reading) -> Design:
    if reading.features_in not in (None, "rows", "columns"):
        raise InputError(
            f"{option('features_in')} must be 'rows' or 'columns', not {reading.features_in!r}."
        )
    if is_path(source):
        source = [source]
    if isinstance(source, Design):
        design = source
    elif isinstance(source, list | tuple) and source and all(map(is_path, source)):
        files = [file for path in source for file in _expand(path)]
        if any(file.same_as(other) for i, file in enumerate(files) for other in files[:i]):
            raise InputError(f"A file is given twice among {listed(files)}.")
        design = _side_by_side([_read(file, reading) for file in files])
    elif isinstance(source, pd.DataFrame):
        table = from_frame(source, "the design", reading.na_values.words)
        design = as_genotypes(table) or from_table(table, reading)
    elif hasattr(source, "obs_names"):
        from dspur.data.formats.h5ad import from_anndata

        design = from_anndata(source, reading.layer)
    else:
        design = from_array(source, reading.features_in == "rows")
    return codes.declared(design, reading.na_values) if reading.na_values.is_given else design


def as_table(values: Any, role: str, na_values: codes.NaValues) -> Table:
    """Columns about the samples, from whatever a caller passed as `role`, such as "response"."""
    name = f"the {role}"
    if is_path(values):
        file = File.at(values).require()
        if file.suffix != ".npy":
            table = formats.read_table(file, na_values.words)
            return as_phenotypes(table) or table
        name = str(file)
        with file.open() as stream:
            values = np.load(stream)
    if isinstance(values, Mapping):
        labelled = sum(isinstance(column, pd.Series) for column in values.values())
        if 0 < labelled < len(values) or (not labelled and len({*map(len, values.values())}) > 1):
            raise InputError(f"The columns of {name} differ in length, or only some have labels.")
        values = pd.DataFrame(dict(values))
    if isinstance(values, pd.DataFrame):
        table = from_frame(values, name, na_values.words)
        return as_phenotypes(table) or table
    if isinstance(values, pd.Series):
        frame = values.to_frame(role if values.name is None else values.name)
        table = from_frame(frame, name, na_values.words)
    else:
        table = from_columns(as_frame(values, role), name, na_values.words)
    return replace(table, upright=True, keyed=False)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _expand(path: Any) -> list[File]:
    """The file itself, the PLINK fileset it is the prefix of, or the matches of a glob."""
    file = File.at(path)
    if file.exists():
        return [file]
    for suffix in (".bed", ".pgen"):
        if file.renamed("", suffix).exists():
            return [file.renamed("", suffix)]
    system, pattern = file.located
    found = formats.in_order(file, system.glob(pattern) if glob.has_magic(pattern) else [])
    return found or [file.require()]


def _read(file: File, reading: Reading) -> Design:
    transposed = reading.features_in == "rows"
    words = reading.na_values.words
    found = formats.read_design(file, reading.layer, transposed=transposed, na_words=words)
    if isinstance(found, Design):
        return found
    return as_genotypes(found) or from_table(found, reading)


def _side_by_side(designs: Sequence[Design]) -> Design:
    first = designs[0]
    if len(designs) == 1:
        return first
    for other in designs[1:]:
        if not _have_same_samples(first, other):
            raise InputError(
                f"{other.name} does not have the same samples, in the same order, as {first.name} "
                f"({len(other.samples)} and {len(first.samples)} samples)."
            )
        if bool(other.labels.readers) != bool(first.labels.readers):
            raise InputError(f"Only one of {first.name} and {other.name} names its features.")
    source = SideBySide([design.source for design in designs])
    labels = Features(source.shape[1], [r for design in designs for r in design.labels.readers])
    return replace(
        first,
        source=source,
        labels=labels,
        name=f"{first.name} and {len(designs) - 1} more",
        genotypes=all(design.genotypes for design in designs),
        notes=tuple(note for design in designs for note in design.notes),
    )


def _have_same_samples(first: Design, other: Design) -> bool:
    """Without IDs, any other column that the two share may be what a table is joined on."""
    shared = first.phenotypes.columns.intersection(other.phenotypes.columns)
    if (first.ids is None or first.numbered) and len(shared):
        return bool(first.phenotypes[shared].equals(other.phenotypes[shared]))
    return bool(first.samples.equals(other.samples))
