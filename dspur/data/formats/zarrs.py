"""Designs in Zarr: a plain array, VCF Zarr, or the store that `dspur convert` writes."""

import json
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dspur.data import zarr_arrays
from dspur.data.design import Design, as_text
from dspur.data.features import CHUNK, Features
from dspur.data.files import File
from dspur.data.raw import MEMORY_BYTES, Spool
from dspur.data.sources import Source
from dspur.data.zarr_tables import read_table
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block, Packed

DESIGN_FORMAT = 1
_NEARBY = 16  # features on each side of an absent chunk
_MOST_BLANK_CALLS = 10_000  # in one chunk of VCF Zarr, without a single other allele


@dataclass(frozen=True)
class _Checked:
    """An array to slice, which notices if it is `whole` no longer."""

    array: Any
    whole: bool

    def __getitem__(self, where: Any) -> Array:
        return zarr_arrays.read(self.array, where, self.whole)


class Stored(Source):
    """An array in a store that each task opens for itself, or an array that is already open.

    Features run along `axis`. With `wary`, an absent chunk needs evidence that it was blank.
    """

    def __init__(
        self, file: File | None, array: Any, shape: tuple[int, int], axis: int, wary: bool = True
    ) -> None:
        self.files = [file] if file else []
        if not file and isinstance(array.store, zarr.storage.LocalStore):
            self.files = [File.at(array.store.root / array.path)]
        self.shape = shape
        self.dtype = array.dtype
        self.grain = array.chunks[axis]
        self.path = array.path
        self.opened = None if file else array
        absent = zarr_arrays.absent_chunks(array)
        self.whole = not absent
        if absent:
            if wary or zarr_arrays.has_every_chunk(array) or array.fill_value is None:
                _refuse_lost(array, absent, axis)
            self.notes = (
                f"Chunks absent from {file or 'the Zarr array'} were read as its fill value, "
                f"{array.fill_value or 0}: {len(absent):,} of them. Zarr leaves out such chunks, "
                "but so does an interrupted copy.",
            )

    @property
    def array(self) -> _Checked:
        if self.opened is not None:
            return _Checked(self.opened, self.whole)
        root = open_store(self.files[0])
        return _Checked(root[self.path] if self.path else root, self.whole)


def _refuse_lost(array: Any, absent: list[zarr_arrays.Chunk], axis: int) -> None:
    """Blank features come in runs, which seldom start and end just where a chunk does."""
    if zarr_arrays.has_every_chunk(array):
        raise zarr_arrays.damaged(array, absent[0])
    advice = " If that chunk truly holds only zeros, docs/stores.md says how to declare so."
    gaps = set(absent)
    for chunk in absent:
        before = (*chunk[:axis], chunk[axis] - 1, *chunk[axis + 1 :])
        if before in gaps:
            continue
        last = list(chunk)
        while (*last[:axis], last[axis] + 1, *last[axis + 1 :]) in gaps:
            last[axis] += 1
        where = zarr_arrays.extent(array, chunk)
        start, stop = where[axis].start, zarr_arrays.extent(array, tuple(last))[axis].stop
        size = math.prod(part.stop - part.start for part in where[:2])
        is_vast = array.basename == "call_genotype" and size > _MOST_BLANK_CALLS
        sides = slice(max(0, start - _NEARBY), start), slice(stop, stop + _NEARBY)
        if is_vast or not any(_has_blank_feature(array, where, axis, side) for side in sides):
            raise zarr_arrays.damaged(array, chunk, advice)


def _has_blank_feature(array: Any, where: list[slice], axis: int, features: slice) -> bool:
    values = zarr_arrays.read(array, (*where[:axis], features, *where[axis + 1 :]))
    is_blank = np.isclose(values, array.fill_value or 0, rtol=0, atol=0, equal_nan=True)
    return any(feature.all() for feature in np.moveaxis(is_blank, axis, 0))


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
        if file.compression == "zip":
            if not file.local:
                raise InputError(f"{file}: a zipped store must be a local file. Unzip it there.")
            store = zarr.storage.ZipStore(file.url, mode="r")
        return zarr.open(store, mode="r")
    except (FileNotFoundError, zipfile.BadZipFile, json.JSONDecodeError, zarr.errors.BaseZarrError):
        raise InputError(f"{file} is not a Zarr store, or it is truncated.") from None


def matrix(file: File | None, array: Any, transposed: bool = False, wary: bool = False) -> Source:
    """A two-dimensional Zarr array. One whose chunks span too many features is copied once."""
    if array.ndim != 2:
        raise InputError(f"The design must have two dimensions; this array has {array.ndim}.")
    shape = array.shape[::-1] if transposed else array.shape
    source = Matrix(file, array, shape, 0 if transposed else 1, wary)
    source.transposed = transposed
    source.in_memory = isinstance(array.store, zarr.storage.MemoryStore)
    if min(source.grain, source.shape[1]) * source.column_bytes <= MEMORY_BYTES:
        return source
    height = array.chunks[0]
    stripes = (source.array[row : row + height] for row in range(0, array.shape[0], height))
    copy = Spool(stripes).source(file, transposed)
    copy.notes = source.notes
    return copy


def read_zarr(file: File, transposed: bool, layer: str | None = None) -> Design:
    root = open_store(file)
    if layer and root.attrs.get("encoding-type") != "anndata":
        raise InputError(f"Only AnnData has layers, and {file} is not that.")
    if isinstance(root, zarr.Array):
        source = matrix(file, root, transposed)
        return Design(source, Features(source.shape[1]), name=str(file))
    if "dspur_design" in root.attrs:
        try:
            return _converted(file, root)
        except (KeyError, json.JSONDecodeError) as error:
            raise InputError(f"{file} is damaged: part of it is missing ({error}).") from None
    if "call_genotype" in root or "call_DS" in root:
        from dspur.data.formats.vcz import read_vcz

        zarr_arrays.require_whole(
            root, ["sample_id", "contig_id", "variant_position", "variant_allele"]
        )
        return read_vcz(file, root)
    if root.attrs.get("encoding-type") == "anndata":
        from dspur.data.formats.h5ad import read_anndata

        return read_anndata(file, root, layer)
    if "dspur" in root.attrs:
        raise InputError(f"{file} holds results, not a design. Read it with dspur report.")
    return _labelled(file, root, transposed)


def _labelled(file: File, root: Any, transposed: bool) -> Design:
    """A group's one matrix. xarray keeps each dimension's labels in an array of the same name."""
    matrices = [array for _, array in root.arrays() if array.ndim == 2]
    if len(matrices) != 1:
        raise InputError(f"{file} holds {len(matrices)} matrices. Give the path of one array.")
    (array,) = matrices
    source = matrix(file, array, transposed)
    axes = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    labels = [
        as_text(zarr_arrays.read(root[axis], whole=root[axis].chunks[0] > 1))
        if axis in root
        else None
        for axis in axes or ("?", "?")
    ]
    samples, names = labels[::-1] if transposed else labels
    ids = pd.DataFrame({"ID": samples}) if samples else None
    features = Features.of(names) if names else Features(source.shape[1])
    return Design(source, features, ids, str(file))


def _converted(file: File, root: Any) -> Design:
    about = root.attrs["dspur_design"]
    if about["format_version"] > DESIGN_FORMAT:
        raise InputError(f"{file} was written by a later dspur. Upgrade dspur to read it.")
    if not about["complete"]:
        raise InputError(f"{file} is an unfinished conversion. Run dspur convert again.")
    # The first release did not list the tables, but a table's folder shows that it was there.
    tables = about.get("tables") or [
        name for name in ("samples", "features") if name in root or file.child(name).exists()
    ]
    n, p = about["shape"]
    source: Source
    if "calls" in root:
        source = Calls(file, root["calls"], (n, p), 0)
        source.dtype = np.dtype(np.float32)
    else:
        source = matrix(file, root["values"], wary=True)

    def chunks() -> Iterator[pd.DataFrame]:
        for start in range(0, p, CHUNK):
            yield read_table(root["features"], slice(start, start + CHUNK))

    for name in tables:
        columns = [root[name][path] for _, path in root[name].attrs["columns"]]
        labels = [array.basename for array in columns if array.dtype.kind == "T"]
        marked = [array.basename for array in columns if zarr_arrays.has_every_chunk(array)]
        zarr_arrays.require_whole(root[name], marked or labels)
    ids = read_table(root["samples"]) if "samples" in tables else None
    features = Features(p, [chunks] if "features" in tables else [])
    traits = read_table(root["phenotypes"])
    notes = tuple(about.get("notes", ()))
    return Design(source, features, ids, str(file), about["genotypes"], traits, notes=notes)
