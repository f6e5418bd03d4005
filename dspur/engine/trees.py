"""Results as Zarr. A result is a tree: nested dicts of small values, arrays and tables.

A few results get a group each. Many are stacked: their arrays lie end to end, so that the number
of files does not grow with the number of results.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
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


def write_apart(parent: zarr.Group, trees: Sequence[Tree]) -> None:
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


def write_stacked(parent: zarr.Group, trees: Sequence[Tree]) -> None:
    stacks: dict[str, list[Array]] = defaultdict(list)
    lengths: dict[str, int] = defaultdict(int)
    dtypes: dict[str, np.dtype[Any]] = {}
    records = []
    for tree in trees:
        nodes = _Nodes()
        nodes.add("", tree)
        places = {}
        for path, values in nodes.arrays.items():
            stack = path.replace("/", ".")
            if dtypes.setdefault(stack, values.dtype) != values.dtype:
                stack += f"-{values.dtype.name}"
            places[path] = {"stack": stack, "start": lengths[stack], "shape": values.shape}
            stacks[stack].append(values)
            lengths[stack] += values.size
        records.append(json.dumps({"groups": nodes.groups, "arrays": places}))
    _write_stack(parent, "records", [np.array(records, object)])
    group = parent.create_group("stacks")
    for stack, pieces in stacks.items():
        _write_stack(group, stack, pieces)


def _write_stack(group: zarr.Group, name: str, pieces: list[Array]) -> None:
    length = sum(piece.size for piece in pieces)
    array = zarr_arrays.create(
        group, name, [length], pieces[0].dtype, [_STACK_CHUNK], [f"{name}_0"]
    )
    for rows, values in zarr_arrays.in_whole_chunks(map(np.ravel, pieces), _STACK_CHUNK):
        array[rows] = values


def read_stacked(parent: Any) -> list[Tree]:
    stacks: dict[str, Array] = {}

    def tree(record: Tree) -> Tree:
        nodes = record["groups"]
        for path, place in record["arrays"].items():
            name, start, shape = place["stack"], place["start"], place["shape"]
            if name not in stacks:
                stacks[name] = zarr_arrays.read(parent["stacks"][name])
            nodes[path] = stacks[name][start : start + math.prod(shape)].reshape(shape)
        return dict(_tree("", nodes.__getitem__))

    return [tree(json.loads(record)) for record in zarr_arrays.read(parent["records"])]
