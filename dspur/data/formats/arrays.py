"""Arrays with no labels: NumPy, SciPy sparse, Dask and Zarr in memory, and .npy and .npz files."""

import zipfile
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import raw
from dspur.data.design import Design
from dspur.data.features import Features
from dspur.data.files import File
from dspur.data.sources import Chunked, Dense, Source, Sparse, dense
from dspur.errors import InputError


def from_array(values: Any, transposed: bool, name: str = "the design") -> Design:
    source = _source(values, transposed)
    return Design(source, Features(source.shape[1]), name=name)


def read_npy(file: File, transposed: bool) -> Design:
    source = raw.read_npy(file, transposed)
    return Design(source, Features(source.shape[1]), name=str(file))


def read_npz(file: File, transposed: bool) -> Design:
    import scipy.sparse

    with file.open() as stream:
        try:
            matrix = scipy.sparse.load_npz(stream)
        except (ValueError, zipfile.BadZipFile):
            raise InputError(f"{file} is not a matrix from scipy.sparse.save_npz.") from None
    design = from_array(matrix, transposed, str(file))
    design.source.files = [file]
    return design


def as_frame(values: Any, role: str) -> pd.DataFrame:
    """A vector or a matrix about the samples. scikit-survival's pairs become `time` and `event`."""
    if isinstance(values, pd.Categorical | pd.Index):
        return pd.DataFrame({role: values})
    array = dense(values)
    if fields := array.dtype.names:
        if len(fields) == 2 and array.dtype[0] == np.dtype(bool):
            return pd.DataFrame({"time": array[fields[1]], "event": array[fields[0]]})
        return pd.DataFrame(array)
    if array.ndim not in (1, 2):
        raise InputError(f"The {role} must have one or two dimensions, not {array.ndim}.")
    if array.ndim == 1 or array.shape[1] == 1:
        return pd.DataFrame({role: array.ravel()})
    return pd.DataFrame(array)


def _source(values: Any, transposed: bool) -> Source:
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
