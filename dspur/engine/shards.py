"""A design as nodes of a Dask graph: each node is a source that holds a range of its columns."""

import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from dspur.data.sources import Chunked, Dense, Mapped, Source, Transform, dense
from dspur.engine.runner import Runner, share
from dspur.kernels.blocks import Array, Block, concatenate

_SHARD_BYTES = 2**26


@dataclass(frozen=True)
class Span:
    """Columns start..stop of the design, which lie in a node whose own first column is `origin`."""

    node: Delayed
    origin: int
    start: int
    stop: int

    def task(self, function: Any, *arguments: Any) -> Delayed:
        """A task that calls `function(blocks, *arguments)`, reading each block as it is needed."""
        where = self.node, self.origin, self.start, self.stop
        name = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        return dask.delayed(_on_blocks)(function, *where, *arguments, dask_key_name=name)


@dataclass(frozen=True)
class Shards:
    """`nodes[i]` holds columns bounds[i]..bounds[i+1]. Passes cover the ranges in `windows`."""

    runner: Runner
    nodes: Sequence[Delayed]
    bounds: Array
    n: int
    grain: int
    column_bytes: int
    windows: Sequence[tuple[int, int]]
    key: str = ""  # tells a transformed design from the original in the journal

    @classmethod
    def of(cls, source: Source, runner: Runner) -> "Shards":
        n, p = source.shape
        if runner.cluster:
            source = runner.cluster.admit(source)
        nodes = [share(source)]
        bounds = [0, p]
        width = max(16, min(_SHARD_BYTES, runner.budget) // source.column_bytes)
        if isinstance(source, Chunked):
            # The array's own chunks are kept unless they are very small or too large for a task.
            width = max(1, min(width, max(source.grain, 2**20 // source.column_bytes)))
            array = source.array.rechunk({0: -1, 1: width // source.grain * source.grain or width})
            nodes = [dask.delayed(_wrap)(chunk) for chunk in array.to_delayed()[0]]
            bounds = [0, *np.cumsum(array.chunks[1])]
        elif runner.cluster and source.in_memory:
            bounds = [*range(0, p, width), p]
            parts = [share(source.part(low, high)) for low, high in pairwise(bounds)]
            nodes = runner.persist([dask.delayed(_same)(part) for part in parts])
        grain = 1 if len(nodes) > 1 or isinstance(source, Chunked) else source.grain
        return cls(runner, nodes, np.array(bounds), n, grain, source.column_bytes, [(0, p)])

    @property
    def p(self) -> int:
        return int(self.bounds[-1])

    @property
    def identity(self) -> tuple[object, ...]:
        """What tells its checkpoints from those of another view of the design."""
        return self.key, tuple(self.windows)

    def mapped(self, function: Transform, n: int, key: str) -> "Shards":
        """The design whose columns, of `n` rows, are `function` of this one's."""
        shared = share(function)
        pairs = zip(self.nodes, self.bounds.tolist(), strict=False)
        nodes = [dask.delayed(Mapped)(node, shared, n, first) for node, first in pairs]
        return replace(self, nodes=nodes, n=n, column_bytes=8 * n, key=self.key + key)

    def spans(self, width: float, after: int = 0) -> list[Span]:
        """Near-equal pieces of at most about `width` columns, from column `after` on."""
        spans = []
        for start, stop in self.windows:
            for node, (origin, end) in zip(self.nodes, pairwise(self.bounds.tolist()), strict=True):
                low = max(origin, start, after)
                high = min(end, stop)
                if low < high:
                    unit = max(16, self.grain)
                    step = math.ceil((high - low) / math.ceil((high - low) / width) / unit) * unit
                    cuts = [low, *range(low // unit * unit + step, high, step), high]
                    spans += [Span(node, origin, a, b) for a, b in pairwise(cuts)]
        return spans

    def take(self, columns: Array) -> Delayed:
        """A node with some columns, which must rise, as one block."""
        cuts = np.searchsorted(columns, self.bounds)
        parts = [
            dask.delayed(_take)(node, share(columns[low:high] - origin))
            for node, origin, low, high in zip(
                self.nodes, self.bounds, cuts, cuts[1:], strict=False
            )
            if low < high
        ]
        if not parts:
            return share(np.empty((self.n, 0)))
        return parts[0] if len(parts) == 1 else dask.delayed(concatenate)(parts)

    def sample(self, count: int, run: int = 1) -> Array:
        """About `count` positions, in runs of neighbours spread evenly over the windows."""
        sizes = np.cumsum([0, *(stop - start for start, stop in self.windows)])
        places = np.arange(sizes[-1]) if sizes[-1] <= count else None
        if places is None:
            starts = np.linspace(0, sizes[-1] - run, count // run).astype(np.int64)
            places = np.unique(starts[:, None] + np.arange(run))
        window = np.searchsorted(sizes, places, side="right") - 1
        return places - sizes[window] + np.array(self.windows)[window, 0]


def _on_blocks(
    function: Any, source: Source, origin: int, start: int, stop: int, *arguments: Any
) -> Any:
    def blocks() -> Iterator[tuple[int, Block]]:
        for low, block in source.blocks(start - origin, stop - origin):
            yield origin + low, block

    return function(blocks(), *arguments)


def _wrap(chunk: Any) -> Source:
    return Dense(dense(chunk))


def _same(source: Source) -> Source:
    return source


def _take(source: Source, columns: Array) -> Block:
    return source.take(columns)
