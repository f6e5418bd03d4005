"""Results as Zarr. A result is a tree: nested dicts of small values, arrays and tables.

A few results get a group each. Many are stacked: their arrays lie end to end, so that the number
of files does not grow with the number of results.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import zarr

from dspur.data import zarr_arrays, zarr_tables
from dspur.data.features import CHUNK
from dspur.engine import format1
from dspur.kernels.blocks import Array

Tree = dict[str, Any]
_STACK_CHUNK = 2**21


@dataclass
class _Nodes:
    """A tree as Zarr holds it: the attributes of each group, and each array, by path."""

    groups: dict[str, Tree] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def add(self, path: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self.arrays[path] = value
        elif isinstance(value, pd.DataFrame):
            index = [name for name in value.index.names if name is not None]
            attributes, columns = zarr_tables.encode(value.reset_index() if index else value)
            self.groups[path] = attributes | {"index": index}
            self.arrays |= {_join(path, name): values for name, values in columns.items()}
        else:
            members = [key for key in value if _is_bulky(value[key])]
            small = {key: item for key, item in value.items() if key not in members}
            self.groups[path] = small | {"members": members}
            for key in members:
                self.add(_join(path, key), value[key])


def _is_bulky(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_is_bulky, value.values()))
    return isinstance(value, np.ndarray | pd.DataFrame)


def _join(path: str, name: object) -> str:
    return f"{path}/{quote(str(name), safe='')}".lstrip("/")


def _tree(path: str, node_at: Callable[[str], Any]) -> Any:
    """The inverse of `_Nodes.add`. A node is an array, or the attributes of a group."""
    node = node_at(path)
    if not isinstance(node, Mapping):
        return node
    if "members" not in node:
        table = zarr_tables.decode(node, lambda name: node_at(_join(path, name)))
        return table.set_index(node["index"]) if node.get("index") else table
    small = {key: value for key, value in node.items() if key != "members"}
    return small | {key: _tree(_join(path, key), node_at) for key in node["members"]}


def write_apart(parent: zarr.Group, trees: Iterable[Tree]) -> None:
    nodes = _Nodes()
    for number, tree in enumerate(trees):
        nodes.add(str(number), tree)
    groups = {path: parent.create_group(path, attributes=a) for path, a in nodes.groups.items()}
    for path, values in nodes.arrays.items():
        folder, _, name = path.rpartition("/")
        if "members" not in nodes.groups[folder]:
            axes = ["row"]
        elif folder.endswith("/samples"):  # the nulls differ in their number of replicates
            axes = [f"{name}_replicate", "size"]
        else:
            axes = [f"{name}_{axis}" for axis in range(values.ndim)]
        chunks = [CHUNK] * values.ndim
        array = zarr_arrays.create(groups[folder], name, values.shape, values.dtype, chunks, axes)
        array[...] = values


def read_apart(parent: Any, count: int) -> list[Tree]:
    unmarked = []

    def node_at(path: str) -> Any:
        node = parent[path]
        if isinstance(node, zarr.Group):
            return node.attrs
        if not zarr_arrays.has_every_chunk(node):
            unmarked.append(node)
        return zarr_arrays.read(node)

    trees = [_tree(str(number), node_at) for number in range(count)]
    for array in unmarked:
        format1.refuse_lost(array, trees)
    return trees


class _StackWriter:
    """An array that grows a chunk at a time, so that all the results are never in memory."""

    def __init__(self, group: zarr.Group, name: str, dtype: np.dtype[Any]) -> None:
        self.group = group
        self.name = name
        self.dtype = dtype
        self.length = 0
        self._held: list[Array] = []
        self._array: Any = None

    def append(self, values: Array) -> None:
        self._held.append(values.ravel())
        self.length += values.size
        if self.length - self._written >= _STACK_CHUNK:
            self._write(self.length // _STACK_CHUNK * _STACK_CHUNK)

    def close(self) -> None:
        self._write(self.length)

    @property
    def _written(self) -> int:
        return 0 if self._array is None else int(self._array.shape[0])

    def _write(self, stop: int) -> None:
        start, values = self._written, np.concatenate(self._held)
        if self._array is None:
            shape, axes = [stop], [f"{self.name}_0"]
            self._array = zarr_arrays.create(
                self.group, self.name, shape, self.dtype, [_STACK_CHUNK], axes
            )
        else:
            self._array.resize((stop,))
        self._array[start:stop] = values[: stop - start]
        self._held = [values[stop - start :].copy()]


class _StackReader:
    """Reads consecutive parts of a stack, and holds only their chunks."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self._start = 0
        self._held = np.empty(0, array.dtype)

    def read(self, start: int, shape: list[int]) -> Array:
        stop = start + math.prod(shape)
        held_to = self._start + len(self._held)
        if stop > held_to:
            rows = slice(held_to, math.ceil(stop / _STACK_CHUNK) * _STACK_CHUNK)
            more = zarr_arrays.read(self.array, rows)
            self._held = np.concatenate([self._held[start - self._start :], more])
            self._start = start
        return self._held[start - self._start : stop - self._start].reshape(shape).copy()


def write_stacked(parent: zarr.Group, trees: Iterable[Tree]) -> None:
    group = parent.create_group("stacks")
    stacks: dict[str, _StackWriter] = {}
    records = _StackWriter(parent, "records", np.dtype(object))
    for tree in trees:
        nodes = _Nodes()
        nodes.add("", tree)
        places = {}
        for path, values in nodes.arrays.items():
            name = path.replace("/", ".")
            if name in stacks and stacks[name].dtype != values.dtype:
                name += f"-{values.dtype.name}"
            stack = stacks.setdefault(name, _StackWriter(group, name, values.dtype))
            places[path] = {"stack": name, "start": stack.length, "shape": values.shape}
            stack.append(values)
        records.append(np.array([json.dumps({"groups": nodes.groups, "arrays": places})], object))
    for stack in (records, *stacks.values()):
        stack.close()


def read_stacked(parent: Any) -> Iterator[Tree]:
    stacks: dict[str, _StackReader] = {}
    for record in map(json.loads, zarr_arrays.read(parent["records"])):
        nodes = record["groups"]
        for path, place in record["arrays"].items():
            name = place["stack"]
            if name not in stacks:
                stacks[name] = _StackReader(parent["stacks"][name])
            nodes[path] = stacks[name].read(place["start"], place["shape"])
        yield dict(_tree("", nodes.__getitem__))
