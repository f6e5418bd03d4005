"""A design whose ranges of columns each go through transforms of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import dask
import numpy as np

from dspur.data.sources import Mapped, Source, Transform
from dspur.engine.shards import Shards
from dspur.engine.tasks import Node

Piece = tuple[int, Sequence[Node]]  # its first column, and the parts of its transform


def mapped_piecewise(
    shards: Shards, pieces: Sequence[Piece], combine: Callable[..., Transform], key: str
) -> Shards:
    """Each piece through `combine(*parts)`; one with no parts stays as it is.

    A worker thus holds only the parts for the columns that it reads.
    """
    starts = [start for start, _ in pieces]
    bounds = np.union1d(shards.bounds, starts)
    nodes = []
    for low, high in pairwise(bounds.tolist()):
        holder = int(np.searchsorted(shards.bounds, low, side="right")) - 1
        _, parts = pieces[int(np.searchsorted(starts, low, side="right")) - 1]
        where = shards.nodes[holder], int(shards.bounds[holder]), low, high
        nodes.append(dask.delayed(_piece)(*where, combine, *parts))
    return replace(
        shards, nodes=nodes, bounds=bounds, column_bytes=8 * shards.n, key=shards.key + key
    )


def _piece(
    source: Source,
    origin: int,
    start: int,
    stop: int,
    combine: Callable[..., Transform],
    *parts: object,
) -> Source:
    if stop - start < source.shape[1]:
        source = source.part(start - origin, stop - origin)
    return Mapped(source, combine(*parts), source.shape[0], start) if parts else source
