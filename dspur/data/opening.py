"""`dspur.open`: choose the reader for a path or an object."""

import glob
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.features import Features
from dspur.data.files import File
from dspur.data.formats.plink import read_fileset
from dspur.data.frames import from_frame, read_parquet
from dspur.data.raw import read_npy
from dspur.data.sources import Chunked, Dense, SideBySide, Source, Sparse, dense
from dspur.data.wide import Hints, read_text
from dspur.errors import InputError, listed

_PLINK = (".bed", ".bim", ".fam", ".pgen", ".pvar", ".psam")
_CONVERT_FIRST = {
    ".ped": "plink --file NAME --make-bed, where {} is NAME.ped",
}


def open_design(
    source: Any,
    *,
    features_in: str | None = None,
    id_column: str | None = None,
    layer: str | None = None,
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
        The column of a table that holds the sample IDs. By default, the first.
    layer
        The AnnData layer to read, or "raw". By default, `X`.
    """
    return as_design(source, Hints(features_in, id_column), layer)


def as_design(source: Any, hints: Hints, layer: str | None = None) -> Design:
    if hints.features_in not in (None, "rows", "columns"):
        raise InputError(f"features_in must be 'rows' or 'columns', not {hints.features_in!r}.")
    if isinstance(source, Design):
        return source
    if is_path(source):
        source = [source]
    if isinstance(source, list | tuple) and source and all(map(is_path, source)):
        files = [file for path in source for file in _expand(path)]
        if len({file.url for file in files}) < len(files):
            raise InputError(f"A file is given twice among {listed(files)}.")
        return _side_by_side([_read(file, hints, layer) for file in files])
    if isinstance(source, pd.DataFrame):
        return from_frame(source, hints)
    if hasattr(source, "obs_names"):
        from dspur.data.formats.h5ad import from_anndata

        return from_anndata(source, layer)
    matrix = _matrix(source, hints.features_in == "rows")
    return Design(matrix, Features(matrix.shape[1]))


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _matrix(values: Any, transposed: bool) -> Source:
    package = type(values).__module__.partition(".")[0]
    if package == "zarr":
        from dspur.data.formats.zarrs import matrix

        return matrix(None, values, transposed)
    if package not in ("dask", "scipy"):
        try:
            values = dense(values)
            values = values.astype(np.float64) if values.dtype == object else values
        except (TypeError, ValueError) as error:
            raise InputError(f"The design is not a matrix of numbers: {error}") from None
    if values.ndim != 2 or not hasattr(values, "dtype"):
        raise InputError(
            f"The design must be an array with two dimensions, samples × features; "
            f"this {type(values).__name__} has {values.ndim}."
        )
    if np.isnan(values.shape).any():
        raise InputError("The Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
    wrap: Any = {"dask": Chunked, "scipy": Sparse}.get(package, Dense)
    return wrap(values.T if transposed else values)


def _expand(path: Any) -> list[File]:
    """The file itself, the PLINK fileset it is the prefix of, or the matches of a glob."""
    file = File.at(path)
    if file.exists():
        return [file]
    for suffix in (".bed", ".pgen"):
        if file.renamed("", suffix).exists():
            return [file.renamed("", suffix)]
    system, pattern = file.located
    names = system.glob(pattern) if glob.has_magic(pattern) else []
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    found = [File.at(name if file.local else system.unstrip_protocol(name)) for name in names]
    return found or [file.require()]


def _read(file: File, hints: Hints, layer: str | None) -> Design:
    suffix, transposed = file.suffix, hints.features_in == "rows"
    if layer and suffix != ".h5ad":
        raise InputError(f"Only an .h5ad file has layers, and {file} is not one.")
    if suffix in _CONVERT_FIRST:
        raise InputError(f"Convert this file first: {_CONVERT_FIRST[suffix].format(file)}.")
    if suffix in _PLINK and file.shown.lower().endswith(suffix):
        return read_fileset(file)
    if suffix in (".zarr", ".vcz", ".vcz3") or file.is_folder():
        from dspur.data.formats.zarrs import read_zarr

        return read_zarr(file, transposed)
    if suffix in (".vcf", ".bcf"):
        from dspur.data.formats.vcf import read_vcf

        return read_vcf(file)
    if suffix == ".bgen":
        from dspur.data.formats.bgen import read_bgen

        return read_bgen(file)
    if suffix == ".h5ad":
        from dspur.data.formats.h5ad import read_h5ad

        return read_h5ad(file, layer)
    if suffix in (".parquet", ".pq"):
        return read_parquet(file, hints)
    if suffix not in (".npy", ".npz"):
        return read_text(file, hints)
    source = read_npy(file, transposed) if suffix == ".npy" else _read_npz(file, transposed)
    return Design(source, Features(source.shape[1]), name=str(file))


def _read_npz(file: File, transposed: bool) -> Source:
    import zipfile

    import scipy.sparse

    with file.open() as stream:
        try:
            return _matrix(scipy.sparse.load_npz(stream), transposed)
        except (ValueError, zipfile.BadZipFile):
            raise InputError(f"{file} is not a matrix from scipy.sparse.save_npz.") from None


def _side_by_side(designs: Sequence[Design]) -> Design:
    first = designs[0]
    if len(designs) == 1:
        return first
    for other in designs[1:]:
        if not first.samples.equals(other.samples):
            raise InputError(
                f"{other.name} does not have the same samples, in the same order, as {first.name} "
                f"({len(other.samples)} and {len(first.samples)} samples)."
            )
        if bool(other.labels.readers) != bool(first.labels.readers):
            raise InputError(f"Only one of {first.name} and {other.name} names its features.")
    source = SideBySide([design.source for design in designs])
    labels = Features(source.shape[1], [r for design in designs for r in design.labels.readers])
    name, genotypes = f"{first.name} and {len(designs) - 1} more", all(d.genotypes for d in designs)
    return Design(source, labels, first.ids, name, genotypes, first.phenotypes)
