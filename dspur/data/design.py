"""The design: a lazy samples × features matrix with its labels."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.features import Features
from dspur.data.sources import Chunked, Source
from dspur.errors import InputError
from dspur.kernels.blocks import Array, unpack

MOST_SAMPLES = 2**24  # float32 counts them
MOST_FEATURES = 2**31 - 1


@dataclass(eq=False, repr=False)
class Design:
    """A samples × features matrix that is read only as it is needed. `dspur.open` makes one.

    Attributes
    ----------
    shape
        The number of samples and of features.
    samples, features
        Their labels, or their positions if they have none.
    array
        The matrix as a Dask array, in chunks of all samples, with NaN for a missing value.
    phenotypes
        Columns about the samples that came with the file, such as those of a .fam or of `obs`.
    """

    source: Source
    labels: Features
    ids: pd.DataFrame | None = None  # text: one column, or FID and IID
    name: str = "the design"
    genotypes: bool = False
    phenotypes: pd.DataFrame = field(default_factory=pd.DataFrame)
    numbered: bool = False  # `ids` are a DataFrame's default index, which may mean nothing
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        n, p = self.shape
        if not n or not p:
            raise InputError(f"There is nothing in {self.name}: {n} samples × {p} features.")
        if n > MOST_SAMPLES or p > MOST_FEATURES:
            raise InputError(
                f"{n:,} samples × {p:,} features is past the limit of "
                f"{MOST_SAMPLES:,} × {MOST_FEATURES:,}."
            )
        if self.source.dtype.kind not in "biuf":
            raise InputError(
                f"The values of {self.name} are {self.source.dtype}, not real numbers."
            )

    def __repr__(self) -> str:
        return f"<Design: {self.shape[0]:,} samples × {self.shape[1]:,} features>"

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.source.shape[0]), int(self.source.shape[1])

    @cached_property
    def samples(self) -> pd.Index:
        if self.ids is None or self.numbered:
            return pd.RangeIndex(self.shape[0])
        for column in reversed(self.ids.columns):
            if self.ids[column].is_unique or self.ids.shape[1] == 1:
                return pd.Index(self.ids[column])
        return pd.Index(self.ids["FID"] + "_" + self.ids["IID"])

    @cached_property
    def features(self) -> pd.Index:
        if not self.labels.readers:
            return pd.RangeIndex(self.shape[1])
        return pd.Index(pd.concat(table["feature"] for table in self.labels.chunks()))

    @cached_property
    def array(self) -> Any:
        import dask.array

        source, (n, p) = self.source, self.shape
        if isinstance(source, Chunked):
            return source.array.rechunk({0: -1})
        width = max(1, 2**25 // n // source.grain) * source.grain
        widths = (width,) * (math.ceil(p / width) - 1) + ((p - 1) % width + 1,)
        shared = dask.delayed(source, traverse=False)
        meta = np.empty((0, 0), source.dtype)
        return dask.array.map_blocks(_chunk, shared, chunks=((n,), widths), meta=meta)


def _chunk(source: Source, block_info: Any = None) -> Array:
    start, stop = block_info[None]["array-location"][1]
    return unpack(source.read(start, stop)).astype(source.dtype, copy=False)


def as_text(labels: Any) -> list[str]:
    """Labels as text, with whole numbers and dates spelt as a file would have them."""
    index = pd.Index(labels, tupleize_cols=False)
    if index.dtype.kind == "f" and (index.to_numpy() % 1 == 0).all():
        index = index.astype(np.int64)
    if index.dtype.kind in "Miu":
        return list(index.astype(str))
    return [label.decode() if isinstance(label, bytes) else str(label).strip() for label in index]


def index_ids(index: pd.Index) -> pd.DataFrame:
    """A pandas index as a table of IDs."""
    if index.nlevels == 2:
        names = ("FID", "IID")
        return pd.DataFrame({k: as_text(index.get_level_values(i)) for i, k in enumerate(names)})
    return pd.DataFrame({str(index.name or "index"): as_text(index)})


def is_counted(index: pd.Index) -> bool:
    """Whether an index is pandas' row numbers, perhaps since sorted or filtered."""
    return index.dtype.kind == "i" and index.name is None


def is_default(index: pd.Index) -> bool:
    """Whether an index only counts its rows from zero."""
    return is_counted(index) and index.equals(pd.RangeIndex(len(index)))
