"""AnnData files: cells are the samples, and the columns of `obs` can be responses."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design, index_ids
from dspur.data.features import Features
from dspur.data.files import File, Scratch, extra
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
        import h5py

        with self.files[0].open() as stream, h5py.File(stream) as root:
            block = _lazy(root[self.path])[:, int(start) : int(stop)]
        return block.toarray(order="F") if hasattr(block, "toarray") else block


class Stripes(Source):
    """A row-compressed matrix, copied once into column-compressed stripes of rows."""

    def __init__(self, file: File, matrix: Any, height: int) -> None:
        self.files, self.shape, self.dtype = [file], matrix.shape, matrix.dtype
        self.scratch, self.height = Scratch(), height
        for row in range(0, self.shape[0], height):
            stripe = matrix[row : row + height].tocsc()
            for part in ("indptr", "indices", "data"):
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


def read_h5ad(file: File, layer: str | None) -> Design:
    anndata = extra("anndata", "h5ad")
    import h5py

    path = {None: "X", "raw": "raw/X"}.get(layer, f"layers/{layer}")
    try:
        with file.open() as stream, h5py.File(stream) as root:
            if isinstance(root["obs"], h5py.Group) and "encoding-type" in root.attrs:
                if path not in root:
                    layers = [*root.get("layers", ()), *(["raw"] if "raw/X" in root else [])]
                    raise InputError(f"{file} has no matrix {path}. Its layers are {layers}.")
                names = anndata.io.read_elem(root["raw/var" if layer == "raw" else "var"]).index
                return _design(
                    file, _source(file, path, root), anndata.io.read_elem(root["obs"]), names
                )
        with warnings.catch_warnings(action="ignore"):  # a file from before 2021 is read whole
            return from_anndata(anndata.read_h5ad(file.url), layer, file)
    except (OSError, KeyError) as error:
        raise InputError(f"{file} is truncated, or is not an AnnData file: {error}") from None


def from_anndata(data: Any, layer: str | None, file: File | None = None) -> Design:
    part = data.raw if layer == "raw" else data
    if part is None or layer not in (None, "raw", *data.layers):
        raise InputError(f"There is no layer {layer!r} in {file or 'the AnnData'}.")
    matrix = part.X if layer in (None, "raw") else data.layers[layer]
    source = Sparse(matrix) if hasattr(matrix, "tocsc") else Dense(np.asarray(matrix))
    return _design(file, source, data.obs, part.var_names)


def _design(file: File | None, source: Source, cells: pd.DataFrame, names: pd.Index) -> Design:
    ids, name = index_ids(cells.index), str(file or "the design")
    return Design(source, Features.of(names), ids, name, phenotypes=cells.reset_index(drop=True))


def _lazy(node: Any) -> Any:
    return node if hasattr(node, "shape") else extra("anndata", "h5ad").io.sparse_dataset(node)


def _source(file: File, path: str, root: Any) -> Source:
    matrix = _lazy(root[path])
    n, p = matrix.shape
    if getattr(matrix, "format", None) == "csr":
        per_row = 12 * len(root[path]["data"]) // max(n, 1) + 1
        if n * per_row <= MEMORY_BYTES:
            return Sparse(matrix.to_memory())
        return Stripes(file, matrix, max(1, MEMORY_BYTES // 4 // per_row))
    source = Dataset(file, path, matrix)
    if source.grain * source.column_bytes <= MEMORY_BYTES:
        return source
    height = max(matrix.chunks[0], 2**22 // p)
    return Spool(matrix[row : row + height] for row in range(0, n, height)).source(file, False)
