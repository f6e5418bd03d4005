"""The verbs with which the rest of dspur spreads its work. Nothing above the engine sees Dask.

Shared arguments enter a graph once. One may be a `Node`, from `hold` or `Shards.take`; the function
then gets its value, which never leaves the workers.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed

from dspur.engine.journal import Key
from dspur.engine.runner import Runner, share
from dspur.engine.shards import Shards
from dspur.kernels.blocks import Array, Block
from dspur.kernels.layout import Layout
from dspur.kernels.panels import finite_columns

Node: TypeAlias = Delayed
Blocks: TypeAlias = Iterable[tuple[int, Block]]  # each with its first column's place in the design
T = TypeVar("T")


def map_blocks(
    shards: Shards, label: str, function: Callable[..., T], *shared: object, most: int = 2**18
) -> Iterator[T]:
    """`function(blocks, *shared)` for spans of at most `most` columns, in column order."""
    runner = shards.runner
    nodes = list(map(_node, shared))
    n_tasks = runner.task_count(shards.p * shards.n * 1e-9)
    spans = shards.spans(min(most, shards.p / n_tasks))
    for graph in runner.graphs(label, len(spans), most=2 * runner.workers):
        tasks = [span.task(function, *nodes) for span in spans[graph]]
        yield from runner.compute(tasks, tasks)


def map_items(
    runner: Runner,
    label: str,
    function: Callable[..., T],
    items: Sequence[tuple[object, ...]],
    *shared: object,
) -> Iterator[T]:
    """`function(*item, *shared)` for each item, as a task of its own, in order."""
    nodes = list(map(_node, shared))
    for graph in runner.graphs(label, len(items)):
        tasks = [dask.delayed(function)(*map(_node, item), *nodes) for item in items[graph]]
        yield from runner.compute(tasks, tasks)


def map_replicates(
    runner: Runner,
    label: str,
    function: Callable[..., Array],
    numbers: Array,
    *shared: object,
    each: int,
    key: Key | None = None,
) -> Array:
    """The rows that `function(some of the numbers, *shared)` gives, `each` numbers to a task.

    With a `key`, which must cover all that the rows depend on, a resumed or extended run computes
    only the rows that it lacks.
    """
    parts = [numbers[i * each : (i + 1) * each] for i in range(math.ceil(len(numbers) / each))]
    rows: dict[int, Array] = {}
    for index, part in enumerate(parts):
        if key and (saved := runner.journal.load(key.child(part))):
            rows[index] = saved["rows"]
    missing = [index for index in range(len(parts)) if index not in rows]
    found = map_items(runner, label, function, [(parts[index],) for index in missing], *shared)
    for index, computed in zip(missing, found, strict=True):
        rows[index] = computed
        if key:
            runner.journal.save(key.child(parts[index]), rows=computed)
    return np.concatenate([rows[index] for index in range(len(parts))])


def call(runner: Runner, function: Callable[..., T], *shared: object) -> T:
    """`function(*shared)`, computed where the work is done."""
    (result,) = runner.compute([dask.delayed(function)(*map(_node, shared))])
    return result


def hold(runner: Runner, function: Callable[..., Any], *shared: object) -> Node:
    """Compute `function(*shared)` once, and keep it on the workers for later tasks."""
    (node,) = runner.persist([dask.delayed(function)(*map(_node, shared))])
    return node


def read_block(shards: Shards, columns: Array) -> Block:
    """Some columns, which must rise, as the design stores them."""
    runner, node = shards.runner, shards.take(columns)
    return runner.read(node) if len(shards.nodes) == 1 else runner.compute([node])[0]


def gather(shards: Shards, layout: Layout, columns: Array) -> Array:
    """Some columns in any order, as rows of float64 in layout order, with NaN for missing."""
    distinct, order = np.unique(columns, return_inverse=True)
    return finite_columns(read_block(shards, distinct), distinct, layout)[order]


def _node(value: object) -> Node:
    return value if isinstance(value, Delayed) else share(value)
