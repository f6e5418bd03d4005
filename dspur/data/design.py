"""The design: a lazy samples × features matrix with its labels."""

import functools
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
    ids: pd.DataFrame | None = None  # text: one column, or several such as FID and IID
    name: str = "the design"
    genotypes: bool = False
    phenotypes: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()
    is_checked: bool = False  # known to hold no code for missing, such as −9
    dtype: Any = None  # of `array`, where the source holds the values in a smaller type

    def __post_init__(self) -> None:
        self.notes = tuple(dict.fromkeys([*self.notes, *self.source.notes]))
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
    def numbered(self) -> bool:
        """Whether the IDs only count the rows from 0, as pandas' default index does."""
        if self.ids is None or list(self.ids) not in ([""], ["index"]):
            return False
        return self.ids.iloc[:, 0].tolist() == list(map(str, range(self.shape[0])))

    @cached_property
    def samples(self) -> pd.Index:
        if self.ids is None or self.numbered:
            return pd.RangeIndex(self.shape[0])
        parts = {name: pd.Index(column) for name, column in self.ids.items()}
        single = [part for name, part in parts.items() if name != "SID" and part.is_unique]
        return single[-1] if single else fused(list(parts.values()))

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
        meta = np.empty((0, 0), self.dtype or source.dtype)
        return dask.array.map_blocks(_chunk, shared, meta.dtype, chunks=((n,), widths), meta=meta)


def _chunk(source: Source, dtype: Any, block_info: Any = None) -> Array:
    start, stop = block_info[None]["array-location"][1]
    return unpack(source.read(start, stop)).astype(dtype, copy=False)


def as_text(labels: Any) -> list[str]:
    """Labels as a file would spell them: 7 and not 7.0, and nothing for a missing one."""
    index = pd.Index(labels, tupleize_cols=False)
    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(object)
    if index.dtype.kind == "M":
        text = index.astype(str).tolist()
    else:
        text = [label.strip() if type(label) is str else _spelt(label) for label in index.tolist()]
    for position in np.flatnonzero(index.isna()).tolist():
        text[position] = ""
    return list(text)


def _spelt(label: object) -> str:
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return label.decode() if isinstance(label, bytes) else str(label)


def fused(parts: list[pd.Index]) -> pd.Index:
    """The labels of a key of several columns, joined as PLINK joins FID and IID."""
    return functools.reduce(lambda left, right: left + "_" + right, parts)


def index_ids(index: pd.Index) -> pd.DataFrame:
    """A pandas index as a table of IDs."""
    levels = index.to_frame(index=False)
    names = [str(name or f"level_{i}") for i, name in enumerate(index.names)]
    names = ["index"] if names == ["level_0"] else names
    return pd.DataFrame({name: as_text(levels.iloc[:, i]) for i, name in enumerate(names)})


def is_default(index: pd.Index) -> bool:
    """Whether an index only counts its rows from zero."""
    is_counter = index.dtype.kind == "i" and index.name is None
    return is_counter and index.equals(pd.RangeIndex(len(index)))
