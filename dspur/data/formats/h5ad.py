"""AnnData in HDF5, Zarr or memory: cells are the samples, and `obs` can hold responses."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dspur.data.design import Design, index_ids
from dspur.data.features import Features
from dspur.data.files import File, Scratch, extra
from dspur.data.formats import zarrs
from dspur.data.raw import MEMORY_BYTES, Spool
from dspur.data.sources import Dense, Source, Sparse
from dspur.errors import InputError
from dspur.kernels.blocks import Block


class Dataset(Source):
    """A dense or column-compressed matrix, read where it lies."""

    def __init__(self, file: File, path: str, matrix: Any) -> None:
        self.files, self.path, self.shape, self.dtype = [file], path, matrix.shape, matrix.dtype
        self.grain = (getattr(matrix, "chunks", None) or (1, 1))[1]

    def read(self, start: int, stop: int) -> Block:
        with _opened(self.files[0]) as root:
            block = _lazy(root[self.path])[:, int(start) : int(stop)]
        return block.toarray(order="F") if hasattr(block, "toarray") else block


class Stripes(Source):
    """A row-compressed matrix, copied once into column-compressed stripes of rows."""

    scratch: Scratch

    def __init__(self, file: File, matrix: Any, height: int) -> None:
        self.files, self.shape, self.dtype = [file], matrix.shape, matrix.dtype
        self.scratch, self.height = Scratch(), height
        for row in range(0, self.shape[0], height):
            stripe = matrix[row : row + height].tocsc()
            for part in ("indptr", "indices", "data"):
                with self.scratch.writing():
                    np.save(self._file(row, part).url, getattr(stripe, part))

    def _file(self, row: int, part: str) -> File:
        return self.scratch.folder.child(f"{row}-{part}.npy")

    def read(self, start: int, stop: int) -> Block:
        block = np.zeros((self.shape[0], stop - start), self.dtype, order="F")
        for row in range(0, self.shape[0], self.height):
            bounds, rows, data = (
                np.load(self._file(row, part).url, mmap_mode="r")
                for part in ("indptr", "indices", "data")
            )
            entries = slice(bounds[start], bounds[stop])
            columns = np.repeat(np.arange(stop - start), np.diff(bounds[start : stop + 1]))
            block[row + rows[entries], columns] = data[entries]
        return block


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    """The root group, of either kind of store."""
    if file.suffix == ".zarr" or file.is_folder():
        yield zarrs.open_store(file)
        return
    import h5py

    with file.open() as stream, h5py.File(stream) as root:
        yield root


def read_h5ad(file: File, layer: str | None) -> Design:
    anndata = extra("anndata", "h5ad")
    try:
        with _opened(file) as root:
            if "encoding-type" in root.attrs:
                return read_anndata(file, root, layer)
        with warnings.catch_warnings(action="ignore"):  # a file from before 2021 is read whole
            return from_anndata(anndata.read_h5ad(file.url), layer, file)
    except (OSError, KeyError) as error:
        raise InputError(f"{file} is truncated, or is not an AnnData file: {error}") from None


def read_anndata(file: File, root: Any, layer: str | None) -> Design:
    """`root` is the open file's group, in Zarr or HDF5."""
    read = extra("anndata", "h5ad").io.read_elem
    path = _path(layer)
    if path not in root:
        layers = list(root.get("layers", ()))
        if "raw/X" in root:
            layers.append("raw")
        raise InputError(f"{file} has no matrix {path}. Its layers are {layers}.")
    names = read(root["raw/var" if layer == "raw" else "var"]).index
    return _design(file, _source(file, path, root), read(root["obs"]), names)


def from_anndata(data: Any, layer: str | None, file: File | None = None) -> Design:
    part = data.raw if layer == "raw" else data
    if part is None or layer not in (None, "raw", *data.layers):
        raise InputError(f"There is no layer {layer!r} in {file or 'the AnnData'}.")
    matrix = part.X if layer in (None, "raw") else data.layers[layer]
    source: Source
    if hasattr(matrix, "tocsc"):
        source = Sparse(matrix)
    elif data.isbacked and not isinstance(matrix, np.ndarray):
        backing = File.at(data.filename)
        with _opened(backing) as root:
            source = _source(backing, _path(layer), root)
    else:
        source = Dense(np.asarray(matrix))
    return _design(file, source, data.obs, part.var_names)


def _path(layer: str | None) -> str:
    return {None: "X", "raw": "raw/X"}.get(layer, f"layers/{layer}")


def _design(file: File | None, source: Source, cells: pd.DataFrame, names: pd.Index) -> Design:
    ids, name = index_ids(cells.index), str(file or "the design")
    return Design(source, Features.of(names), ids, name, phenotypes=cells.reset_index(drop=True))


def _lazy(node: Any) -> Any:
    return node if hasattr(node, "shape") else extra("anndata", "h5ad").io.sparse_dataset(node)


def _source(file: File, path: str, root: Any) -> Source:
    if isinstance(root[path], zarr.Array):
        return zarrs.matrix(file, root[path])
    matrix = _lazy(root[path])
    n, p = matrix.shape
    if getattr(matrix, "format", None) == "csr":
        per_row = 12 * root[path]["data"].shape[0] // max(n, 1) + 1
        if n * per_row <= MEMORY_BYTES:
            return Sparse(matrix.to_memory())
        return Stripes(file, matrix, max(1, MEMORY_BYTES // 4 // per_row))
    source = Dataset(file, path, matrix)
    if source.grain * source.column_bytes <= MEMORY_BYTES:
        return source
    height = max(matrix.chunks[0], 2**22 // p)
    return Spool(matrix[row : row + height] for row in range(0, n, height)).source(file, False)
