"""Checkpoints of a run: named bundles of arrays, written a batch to a file."""

import ast
import functools
import json
import re
import time
import zipfile
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from dspur.data.files import File
from dspur.kernels.blocks import Array
from dspur.kernels.layout import digest

Arrays = dict[str, Array]
_PASSING = "passing-"
_BATCH_BYTES = 2**26


def checkpoint_seconds() -> float:
    return float(dask.config.get("dspur.checkpoint-seconds", 20))


@dataclass(frozen=True, eq=False)
class Key:
    """Names a checkpoint by its purpose and by all that its content depends on.

    A part is an array, a value with a stable `repr`, or anything with a `key`. A `lasting`
    checkpoint outlives its run, for one with more replicates to build on.
    """

    purpose: str
    parts: tuple[object, ...]
    lasting: bool = False
    parent: "Key | None" = None

    def child(self, *parts: object) -> "Key":
        return Key(self.purpose, parts, self.lasting, self)

    @cached_property
    def key(self) -> str:
        """Hashed only if a store asks for it. A child's starts with its parent's."""
        hashed = digest(*(getattr(part, "key", part) for part in self.parts))
        if self.parent:
            return f"{self.parent.key}-{hashed}"
        return f"{'' if self.lasting else _PASSING}{self.purpose}-{hashed}"


@dataclass(frozen=True)
class _Entry:
    """Where a checkpoint lies: its batch, and the dtype, shape and offset of each array."""

    batch: str
    arrays: dict[str, tuple[str, list[int], int]]


class Journal:
    """Checkpoints in a folder. With no folder it forgets everything.

    A batch that is cut short, damaged or lost only means that its work is done again.
    """

    def __init__(
        self,
        folder: File | None = None,
        writing: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        self.keeps = folder is not None
        self._folder = folder
        self._writing = writing
        self._unwritten: dict[str, Arrays] = {}
        self._unwritten_bytes = 0
        self._written_at = time.monotonic()
        self._entries: dict[str, _Entry] = {}
        self._batches = self._list()
        self._data = functools.lru_cache(2)(lambda batch: self._member(batch, "data"))
        for batch in self._batches:
            index = self._member(batch, "index")
            for name, arrays in ({} if index is None else json.loads(index.tobytes())).items():
                self._entries[name] = _Entry(batch, arrays)

    def load(self, key: Key) -> Arrays | None:
        if not self.keeps:
            return None
        if key.key in self._unwritten:
            return {name: array.copy() for name, array in self._unwritten[key.key].items()}
        entry = self._entries.get(key.key)
        if entry is None or (data := self._data(entry.batch)) is None:
            return None
        return {
            name: np.ndarray(shape, _dtype(dtype), data, offset).copy()
            for name, (dtype, shape, offset) in entry.arrays.items()
        }

    def save(self, key: Key, /, **arrays: Any) -> None:
        """Keep a copy of the arrays, to be written with the next batch."""
        if not self.keeps:
            return
        copies = {name: np.array(array, order="C") for name, array in arrays.items()}
        if any(array.dtype.hasobject for array in copies.values()):
            raise TypeError("A checkpoint cannot hold objects.")
        self._forget([key.key])
        self._unwritten[key.key] = copies
        self._unwritten_bytes += _size(copies)

    def discard(self, key: Key) -> None:
        """Forget a checkpoint and its children, once later ones have made them needless."""
        if self.keeps:
            self._forget(self._named(key.key))

    def tidy(self) -> None:
        """Drop the checkpoints that a finished run has no use for."""
        self._forget(self._named(_PASSING))
        self.write()

    def write_if_due(self) -> None:
        """Call it between graphs, so that what one graph gave is written together."""
        if not self._unwritten:
            return
        is_late = time.monotonic() - self._written_at >= checkpoint_seconds() / 2
        if is_late or self._unwritten_bytes > _BATCH_BYTES:
            self.write()

    def write(self) -> None:
        """Write what was saved, and then remove the batches that hold nothing current."""
        if not self.keeps:
            return
        passing = [name for name in self._unwritten if name.startswith(_PASSING)]
        lasting = [name for name in self._unwritten if not name.startswith(_PASSING)]
        for names in (deque(lasting), deque(passing)):
            while names:
                self._write_batch(names)
        current = {entry.batch for entry in self._entries.values()}
        for batch in [batch for batch in self._batches if batch not in current]:
            with self._writing():
                self._file(batch).remove()
            self._batches.remove(batch)

    def _write_batch(self, names: deque[str]) -> None:
        """Write as many of the named checkpoints as a batch holds, and take them off the list."""
        last = int(self._batches[-1].removesuffix(".npz")) if self._batches else 0
        batch = f"{last + 1:09}.npz"
        index: dict[str, Any] = {}
        data = bytearray()
        while names and len(data) < _BATCH_BYTES:
            name = names.popleft()
            index[name] = {}
            for field, array in self._unwritten[name].items():
                index[name][field] = repr(dtype_to_descr(array.dtype)), array.shape, len(data)
                data += array.tobytes()
        listing = np.frombuffer(json.dumps(index).encode(), np.uint8)
        self._batches.append(batch)
        self._data.cache_clear()
        with self._writing(), self._file(batch).open("wb") as stream:
            np.savez(stream, index=listing, data=np.frombuffer(data, np.uint8))
        self._forget(list(index))
        self._entries |= {name: _Entry(batch, arrays) for name, arrays in index.items()}
        self._written_at = time.monotonic()

    def _named(self, prefix: str) -> list[str]:
        return [name for name in (*self._unwritten, *self._entries) if name.startswith(prefix)]

    def _forget(self, names: list[str]) -> None:
        for name in names:
            self._entries.pop(name, None)
            self._unwritten_bytes -= _size(self._unwritten.pop(name, {}))

    def _list(self) -> list[str]:
        if self._folder is None:
            return []
        with self._folder.reaching() as (system, path):
            names = [name.rpartition("/")[2] for name in system.ls(path, detail=False)]
        return sorted(name for name in names if re.fullmatch(r"\d{9}\.npz", name))

    def _file(self, batch: str) -> File:
        assert self._folder is not None
        return self._folder.child(batch)

    def _member(self, batch: str, name: str) -> Array | None:
        try:
            with self._file(batch).open() as stream, np.load(stream) as members:
                return members[name]
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return None


@functools.cache
def _dtype(description: str) -> np.dtype[Any]:
    return descr_to_dtype(ast.literal_eval(description))


def _size(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())
