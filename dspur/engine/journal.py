"""Checkpoints of a run: named bundles of arrays, each replaced whole or not at all."""

import io
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.layout import digest

_PASSING = "passing-"


@dataclass(frozen=True, eq=False)
class Key:
    """Names a checkpoint by its purpose and by all that its content depends on.

    A part is an array, a value with a stable `repr`, or anything with a `key`. A `lasting`
    checkpoint outlives its run, for one with more replicates to build on.
    """

    purpose: str
    parts: tuple[object, ...]
    lasting: bool = False

    def child(self, *parts: object) -> "Key":
        return Key(self.purpose, (self, *parts), self.lasting)

    @cached_property
    def key(self) -> str:
        """Hashed only if a store asks for it."""
        hashed = digest(*(getattr(part, "key", part) for part in self.parts))
        return f"{'' if self.lasting else _PASSING}{self.purpose}-{hashed}"


class Journal:
    """Entries in a Zarr group. With no group it forgets everything."""

    def __init__(
        self, group: Any = None, writing: Callable[[], AbstractContextManager[Any]] = nullcontext
    ) -> None:
        self.group, self.writing, self.keeps = group, writing, group is not None
        self.names = set(group.array_keys()) if self.keeps else set()

    def load(self, key: Key) -> dict[str, Array] | None:
        if not self.keeps or key.key not in self.names:
            return None
        try:
            return dict(np.load(io.BytesIO(self.group[key.key][:].tobytes())))
        except (ValueError, KeyError, zipfile.BadZipFile):  # its one chunk was never written
            return None

    def save(self, key: Key, /, **arrays: Any) -> None:
        if not self.keeps:
            return
        name = key.key
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        data = np.frombuffer(buffer.getbuffer(), np.uint8)
        with self.writing():
            if name not in self.names or self.group[name].shape != data.shape:
                shape = {"shape": data.shape, "chunks": data.shape, "dimension_names": [name]}
                self.group.create_array(name, dtype=np.uint8, overwrite=True, **shape)
                self.names.add(name)
            self.group[name][:] = data

    def tidy(self) -> None:
        """Drop the checkpoints that a finished run has no use for."""
        for name in [name for name in self.names if name.startswith(_PASSING)]:
            with self.writing():
                del self.group[name]
            self.names.remove(name)
