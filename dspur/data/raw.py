"""Uncompressed matrices on disk: .npy files, and the copies made of formats that go row by row."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dspur.data.files import File, Scratch
from dspur.data.sources import Dense, Source
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block

MEMORY_BYTES = 2**28  # a converted matrix goes to a temporary file beyond this
_MAPPED_BYTES = 2**26


class Raw(Source):
    """Numbers from byte `offset` of a file, feature by feature or sample by sample."""

    def __init__(
        self, file: File, offset: int, shape: tuple[int, int], dtype: Any, by_feature: bool
    ) -> None:
        self.file = file
        self.offset = offset
        self.by_feature = by_feature
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.files = [file]

    def read(self, start: int, stop: int) -> Block:
        n, p = self.shape
        size = self.dtype.itemsize
        if self.by_feature:
            data = self.file.read(self.offset + start * n * size, self.offset + stop * n * size)
            return np.frombuffer(data, self.dtype).reshape(-1, n).T
        if not self.file.local:
            firsts = [self.offset + (row * p + start) * size for row in range(n)]
            lasts = [first + (stop - start) * size for first in firsts]
            with self.file.reaching() as (system, path):
                rows = system.cat_ranges([path] * n, firsts, lasts, on_error="raise")
            return np.frombuffer(b"".join(rows), self.dtype).reshape(n, -1)
        # Mapped pages count as the process's memory, so only a stripe of rows is mapped at once.
        block = np.empty((n, stop - start), self.dtype)
        height = max(1, _MAPPED_BYTES // (p * size))
        for row in range(0, n, height):
            offset = self.offset + row * p * size
            stripe = np.memmap(self.file.url, self.dtype, "r", offset, (min(height, n - row), p))
            block[row : row + height] = stripe[:, start:stop]
        return block


def read_npy(file: File, transposed: bool) -> Source:
    with file.open() as stream:
        try:
            major, _ = np.lib.format.read_magic(stream)
            header = getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")
            shape, fortran, dtype = header(stream)
        except ValueError as error:
            raise InputError(f"{file} is not a .npy file: {error}.") from None
        offset = stream.tell()
    if len(shape) != 2 or dtype.kind not in "biuf":
        raise InputError(f"{file} holds {dtype} of shape {shape}, not a matrix of real numbers.")
    if file.size() < offset + shape[0] * shape[1] * dtype.itemsize:
        raise InputError(f"{file} is truncated: it is too short for its shape, {shape}.")
    return Raw(file, offset, shape[::-1] if transposed else shape, dtype, fortran != transposed)


class Spool:
    """Stripes of rows gathered into one matrix, in memory or, if it is large, in a file."""

    def __init__(self, stripes: Iterable[Array]) -> None:
        self.held: list[Array] = []
        self.scratch: Scratch | None = None
        self.height = 0
        for stripe in stripes:
            self.held.append(stripe)
            self.height += len(stripe)
            self.breadth = stripe.shape[1]
            self.dtype = stripe.dtype
            if self.scratch or self.height * stripe[0].nbytes > MEMORY_BYTES:
                self.scratch = self.scratch or Scratch()
                copy = self.scratch.folder.child("values")
                with self.scratch.writing(), copy.open("ab") as stream:
                    while self.held:
                        stream.write(np.ascontiguousarray(self.held.pop(0)).data)

    def source(self, origin: File | None, transposed: bool) -> Source:
        """The matrix, whose rows are features if `transposed`. `origin` is where it came from."""
        source: Source
        if self.scratch:
            shape = (self.breadth, self.height) if transposed else (self.height, self.breadth)
            source = Raw(self.scratch.folder.child("values"), 0, shape, self.dtype, transposed)
            source.scratch = self.scratch
        else:
            values = np.concatenate(self.held)
            source = Dense(values.T if transposed else values)
        source.files = [origin] if origin else []
        return source
