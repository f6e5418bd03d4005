"""Where a design's numbers come from: anything that can read a range of columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dspur.data.files import File, Scratch, fingerprint
from dspur.kernels.blocks import Array, Block, Packed, concatenate, select
from dspur.kernels.layout import digest

BLOCK_BYTES = 2**24
Transform = Callable[[Block, Array], Array]


class Source(ABC):
    """A lazy n × p matrix. One that is not `in_memory` pickles small, and workers read it."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    files: Sequence[File] = ()  # where it came from
    scratch: Scratch | None = None  # a temporary copy, which is read in place of the files
    notes: tuple[str, ...] = ()  # for the user, on how it is read
    in_memory = False
    packed = False
    grain = 1  # columns that are stored, and so best read, together

    @abstractmethod
    def read(self, start: int, stop: int) -> Block:
        """Columns start..stop."""

    @property
    def column_bytes(self) -> int:
        return max(1, self.shape[0] // 4 if self.packed else self.shape[0] * self.dtype.itemsize)

    @property
    def width(self) -> int:
        """The columns in one read."""
        return max(1, max(BLOCK_BYTES // self.column_bytes, 16) // self.grain) * self.grain

    def blocks(self, start: int, stop: int) -> Iterator[tuple[int, Block]]:
        """Each read of columns start..stop, with its first column."""
        width = self.width
        for low, high in pairwise([start, *range((start // width + 1) * width, stop, width), stop]):
            yield low, self.read(low, high)

    def take(self, columns: Array) -> Block:
        """Some columns, in rising order. Each block that holds any is read once."""
        runs = np.split(columns, np.flatnonzero(np.diff(columns // self.width)) + 1)
        parts: Iterator[Any] = (select(self.read(r[0], r[-1] + 1), r - r[0]) for r in runs)
        if not self.packed:
            return concatenate(list(parts))
        # Pools gather a good share of a task's memory, so they are not held twice.
        codes = np.empty((len(columns), -(-self.shape[0] // 4)), np.uint8)
        done = 0
        for part in parts:
            codes[done : done + part.shape[1]] = part.codes
            done += part.shape[1]
        return Packed(codes, self.shape[0])

    def part(self, start: int, stop: int) -> "Source":
        """Columns start..stop as a source of their own."""
        return Window(self, start, stop)

    def fingerprint(self, thorough: bool = False) -> str:
        """A hash of what `read` reads. With `thorough`, even large files are hashed whole."""
        if self.in_memory or not (self.files or self.scratch):
            p = self.shape[1]
            width = max(1, BLOCK_BYTES // self.column_bytes // self.grain) * self.grain
            blocks = (self.read(low, min(low + width, p)) for low in range(0, p, width))
            return digest(*map(digest_of, blocks))
        # One file can be read in several ways: another layer, or the other way round.
        settings = sorted(item for item in vars(self).items() if isinstance(item[1], int | str))
        if self.scratch:
            return digest(fingerprint([self.scratch.folder], thorough=True), self.dtype, settings)
        return digest(fingerprint(self.files, thorough), self.dtype, settings)


class Dense(Source):
    """A NumPy array."""

    in_memory = True

    def __init__(self, values: Array) -> None:
        self.values = values
        self.shape = len(values), values.shape[1]
        self.dtype = values.dtype

    def read(self, start: int, stop: int) -> Block:
        return self.values[:, start:stop]

    @property
    def width(self) -> int:
        return 16 * super().width  # a read is a view

    def take(self, columns: Array) -> Block:
        return select(self.values, columns)

    def part(self, start: int, stop: int) -> Source:
        return Dense(self.values[:, start:stop])


class Sparse(Source):
    """A SciPy sparse matrix, held by column. Entries that are not stored are zero."""

    in_memory = True

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix.tocsc()
        self.shape = matrix.shape
        self.dtype = matrix.dtype

    def read(self, start: int, stop: int) -> Block:
        return self.matrix[:, start:stop].toarray(order="F")

    def take(self, columns: Array) -> Block:
        return self.matrix[:, columns].toarray(order="F")

    def part(self, start: int, stop: int) -> Source:
        return Sparse(self.matrix[:, start:stop])

    def fingerprint(self, thorough: bool = False) -> str:
        matrix = self.matrix
        return digest(matrix.indptr, matrix.indices, matrix.data)


class Chunked(Source):
    """A Dask array. The engine takes its chunks as tasks, and never calls `read`."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape = array.shape
        self.dtype = array.dtype
        self.grain = max(array.chunks[1])

    def read(self, start: int, stop: int) -> Block:
        return dense(self.array[:, start:stop].compute())


class Window(Source):
    """A range of another source's columns."""

    def __init__(self, source: Source, start: int, stop: int) -> None:
        self.source = source
        self.start = start
        self.shape = source.shape[0], stop - start
        self.dtype = source.dtype
        self.packed = source.packed
        self.grain = source.grain
        self.files = source.files
        self.notes = source.notes

    def read(self, start: int, stop: int) -> Block:
        return self.source.read(self.start + start, self.start + stop)

    def fingerprint(self, thorough: bool = False) -> str:
        return digest(self.source.fingerprint(thorough), self.start, self.shape)


class Mapped(Source):
    """Another source's columns through `function(block, positions)`, which gives `n` rows."""

    dtype = np.dtype(np.float64)

    def __init__(self, source: Source, function: Transform, n: int, first: int) -> None:
        self.source = source
        self.function = function
        self.first = first
        self.shape = n, source.shape[1]
        self.grain = source.grain

    def read(self, start: int, stop: int) -> Block:
        return self.function(self.source.read(start, stop), self.first + np.arange(start, stop))

    def take(self, columns: Array) -> Block:
        return self.function(self.source.take(columns), self.first + columns)


class SideBySide(Source):
    """Sources with the same samples, one after another along the features."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self.parts = parts
        self.bounds = np.cumsum([0, *(part.shape[1] for part in parts)])
        self.shape = parts[0].shape[0], int(self.bounds[-1])
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.packed = all(part.packed for part in parts)
        self.in_memory = any(part.in_memory for part in parts)
        self.grain = max(part.grain for part in parts)
        self.files = [file for part in parts for file in part.files]
        self.notes = tuple(note for part in parts for note in part.notes)

    def _cut(self, start: int, stop: int) -> Iterator[tuple[Source, int, int]]:
        for part, (low, high) in zip(self.parts, pairwise(self.bounds), strict=True):
            if max(start, low) < min(stop, high):
                yield part, int(max(start, low) - low), int(min(stop, high) - low)

    def read(self, start: int, stop: int) -> Block:
        return concatenate([part.read(low, high) for part, low, high in self._cut(start, stop)])

    def part(self, start: int, stop: int) -> Source:
        return SideBySide([part.part(low, high) for part, low, high in self._cut(start, stop)])

    def fingerprint(self, thorough: bool = False) -> str:
        return digest(*(part.fingerprint(thorough) for part in self.parts))


def digest_of(block: Block) -> str:
    """A hash of a block's values, whatever their order in memory."""
    if isinstance(block, Packed):
        return digest(block.codes)
    return digest(block.T, block.dtype.str)


def dense(values: Any) -> Array:
    """A sparse, masked or ordinary array as an ordinary one, with NaN where it was masked."""
    if hasattr(values, "toarray"):
        return values.toarray()
    if np.ma.is_masked(values):
        return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
    return np.asarray(values)
