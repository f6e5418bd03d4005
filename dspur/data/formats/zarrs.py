"""Designs in Zarr: a plain array, VCF Zarr, or the store that `dspur convert` writes."""

import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dspur.data.design import Design, as_text
from dspur.data.features import CHUNK, Features
from dspur.data.files import File
from dspur.data.raw import MEMORY_BYTES, Spool
from dspur.data.sources import Source
from dspur.errors import InputError
from dspur.kernels.blocks import Block, Packed

DESIGN_FORMAT = 1


class Stored(Source):
    """An array in a store that each task opens for itself, or an array that is already open."""

    def __init__(self, file: File | None, array: Any, shape: tuple[int, int], axis: int) -> None:
        self.files, self.shape, self.dtype = [file] if file else [], shape, array.dtype
        self.grain, self.path, self.opened = array.chunks[axis], array.path, None if file else array

    @property
    def array(self) -> Any:
        if self.opened is not None:
            return self.opened
        root = open_store(self.files[0])
        return root[self.path] if self.path else root


class Matrix(Stored):
    transposed = False

    def read(self, start: int, stop: int) -> Block:
        return self.array[start:stop].T if self.transposed else self.array[:, start:stop]


class Calls(Stored):
    """Variants × bytes of PLINK's 2-bit codes."""

    packed = True

    def read(self, start: int, stop: int) -> Block:
        return Packed(self.array[start:stop], self.shape[0])


def open_store(file: File) -> Any:
    """The array or group at the root of a store, read-only."""
    store: Any = file.require().url
    try:
        if file.url.endswith(".zip"):
            if not file.local:
                raise InputError(f"{file}: a zipped store must be a local file. Unzip it there.")
            store = zarr.storage.ZipStore(file.url, mode="r")
        return zarr.open(store, mode="r")
    except (FileNotFoundError, zipfile.BadZipFile, zarr.errors.BaseZarrError):
        raise InputError(f"{file} is not a Zarr store, or it is truncated.") from None


def matrix(file: File | None, array: Any, transposed: bool = False) -> Source:
    """A two-dimensional Zarr array. One whose chunks span too many features is copied once."""
    if array.ndim != 2:
        raise InputError(f"The design must have two dimensions; this array has {array.ndim}.")
    source = Matrix(file, array, array.shape[::-1] if transposed else array.shape, 1 - transposed)
    source.transposed = transposed
    source.in_memory = isinstance(array.store, zarr.storage.MemoryStore)
    if min(source.grain, source.shape[1]) * source.column_bytes <= MEMORY_BYTES:
        return source
    height = array.chunks[0]
    stripes = (array[row : row + height] for row in range(0, array.shape[0], height))
    return Spool(stripes).source(file, transposed)


def read_zarr(file: File, transposed: bool) -> Design:
    root = open_store(file)
    if isinstance(root, zarr.Array):
        source = matrix(file, root, transposed)
        return Design(source, Features(source.shape[1]), name=str(file))
    if "dspur_design" in root.attrs:
        return _converted(file, root)
    if "call_genotype" in root:
        from dspur.data.formats.vcz import read_vcz

        return read_vcz(file, root)
    if "dspur" in root.attrs:
        raise InputError(f"{file} holds results, not a design. Read it with dspur report.")
    matrices = [name for name, array in root.arrays() if array.ndim == 2]
    if len(matrices) != 1:
        raise InputError(f"{file} holds {len(matrices)} matrices. Give the path of one array.")
    source = matrix(file, root[matrices[0]], transposed)
    # xarray keeps the labels of each dimension in an array of the same name.
    array = root[matrices[0]]
    axes = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    labels = [as_text(root[axis][:]) if axis in root else None for axis in axes or ("?", "?")]
    samples, names = labels[::-1] if transposed else labels
    ids = pd.DataFrame({"ID": samples}) if samples else None
    return Design(
        source, Features.of(names) if names else Features(source.shape[1]), ids, str(file)
    )


def _converted(file: File, root: Any) -> Design:
    about = root.attrs["dspur_design"]
    if about["format_version"] > DESIGN_FORMAT:
        raise InputError(f"{file} was written by a later dspur. Upgrade dspur to read it.")
    if not about["complete"]:
        raise InputError(f"{file} is an unfinished conversion. Run dspur convert again.")
    n, p = about["shape"]
    source: Source
    if "calls" in root:
        source = Calls(file, root["calls"], (n, p), 0)
        source.dtype = np.dtype(np.float32)
    else:
        source = matrix(file, root["values"])

    def chunks() -> Iterator[pd.DataFrame]:
        for start in range(0, p, CHUNK):
            yield read_table(root["features"], slice(start, start + CHUNK))

    ids = read_table(root["samples"]) if "samples" in root else None
    features = Features(p, [chunks] if "features" in root else [])
    traits = read_table(root["phenotypes"])
    return Design(source, features, ids, str(file), about["genotypes"], traits)


def read_table(group: Any, rows: slice = slice(None)) -> pd.DataFrame:
    """A table that `write_table` stored."""
    columns = {}
    for name, path in group.attrs["columns"]:
        values = group[path][rows]
        columns[name] = values.astype(object) if values.dtype.kind == "T" else values
    return pd.DataFrame(columns)


def write_table(group: Any, table: pd.DataFrame, start: int = 0, total: int | None = None) -> None:
    """Store a table, or rows of one with `total` rows, as a group with an array for each column."""
    if start == 0:
        length = len(table) if total is None else total
        plain = all(str(name).isidentifier() and str(name).islower() for name in table)
        paths = [str(name) if plain else f"column_{i}" for i, name in enumerate(table)]
        group.attrs["columns"] = list(zip(map(str, table), paths, strict=True))
        for path, dtype in zip(paths, table.dtypes, strict=True):
            numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
            group.create_array(
                path,
                shape=(length,),
                chunks=(max(1, min(length, CHUNK)),),
                dtype=dtype if numeric else str,
                dimension_names=["row"],
            )
    for (_, path), (_, column) in zip(group.attrs["columns"], table.items(), strict=True):
        array = group[path]
        if array.dtype.kind not in "biuf":
            column = column.astype(object).where(column.notna(), "").astype(str)
        if len(table):
            array[start : start + len(table)] = column.to_numpy()
