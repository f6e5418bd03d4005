"""A source with its columns picked or turned into rows, copied only where that is cheap."""

import numpy as np

from dspur.data.raw import Raw, Spool
from dspur.data.sources import Dense, Source, Sparse
from dspur.kernels.blocks import Array, Block, select, unpack
from dspur.kernels.layout import digest


class View(Source):
    """A source that reads through another."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.shape = source.shape
        for name in ("dtype", "files", "notes", "grain", "packed", "in_memory"):
            setattr(self, name, getattr(source, name))


class Picked(View):
    """Some columns of another source, in any order."""

    def __init__(self, source: Source, columns: Array) -> None:
        super().__init__(source)
        self.columns = columns
        self.shape = source.shape[0], len(columns)

    def read(self, start: int, stop: int) -> Block:
        rising, order = np.unique(self.columns[start:stop], return_inverse=True)
        return select(self.source.take(rising), order)

    def fingerprint(self, thorough: bool = False) -> str:
        return digest(self.source.fingerprint(thorough), self.columns)


def picked(source: Source, columns: Array) -> Source:
    if np.array_equal(columns, np.arange(source.shape[1])):
        return source
    if not len(columns):
        return Dense(np.empty((source.shape[0], 0)))
    view: Source = Picked(source, columns)
    if (np.diff(columns) == 1).all():
        view = source.part(int(columns[0]), int(columns[-1]) + 1)
    elif isinstance(source, Sparse):
        view = Sparse(source.matrix[:, columns])
    elif source.in_memory:
        view = Dense(unpack(view.read(0, len(columns))))
    view.files = source.files
    return view


def transposed(source: Source) -> Source:
    view: Source
    if isinstance(source, Dense):
        view = Dense(source.values.T)
    elif isinstance(source, Sparse):
        view = Sparse(source.matrix.T)
    elif isinstance(source, Raw):
        shape = source.shape[::-1]
        view = Raw(source.file, source.offset, shape, source.dtype, not source.by_feature)
        view.scratch = source.scratch
    else:
        stripes = (unpack(block).T for _, block in source.blocks(0, source.shape[1]))
        view = Spool(stripes).source(None, False)
    view.files = source.files
    return view
