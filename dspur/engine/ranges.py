"""Tasks that each read a range of the design's columns. Ranges may overlap, and cross shards."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import dask

from dspur.data.sources import SideBySide, Source
from dspur.engine.journal import Key
from dspur.engine.runner import share
from dspur.engine.shards import Shards
from dspur.engine.tasks import Node
from dspur.kernels.blocks import Array

Arrays = dict[str, Array]


def map_ranges(
    shards: Shards,
    label: str,
    function: Callable[..., Arrays],
    items: Sequence[tuple[range, object]],
    *shared: object,
    key: Key | None = None,
) -> Iterator[Arrays]:
    """`function(source, item, *shared)` for each range and item, in order.

    The source's first column is the range's. With a `key`, which must cover the items, a resumed
    run does only what it lacks. Without one, results are taken to be large, and come few at a time.
    """
    runner = shards.runner
    nodes = list(map(share, shared))
    most = 0 if key else runner.workers
    for graph in runner.graphs(label, len(items), most=most):
        numbers = range(len(items))[graph]
        keys = {number: key.child(number, items[number][0]) for number in numbers if key}
        found = {number: key and runner.journal.load(keys[number]) for number in numbers}
        missing = [number for number in numbers if not found[number]]
        tasks = [
            dask.delayed(function)(_source(shards, columns), share(item), *nodes)
            for columns, item in (items[number] for number in missing)
        ]
        for number, arrays in zip(missing, runner.compute(tasks, tasks), strict=True):
            found[number] = arrays
            if key:
                runner.journal.save(keys[number], **arrays)
        yield from filter(None, found.values())


def _source(shards: Shards, columns: range) -> Node:
    parts = [
        dask.delayed(_part)(node, max(columns.start, low) - low, min(columns.stop, high) - low)
        for node, (low, high) in zip(shards.nodes, pairwise(shards.bounds.tolist()), strict=True)
        if low < columns.stop and columns.start < high
    ]
    return parts[0] if len(parts) == 1 else dask.delayed(SideBySide)(parts)


def _part(source: Source, start: int, stop: int) -> Source:
    return source.part(start, stop)
