"""Checkpoints of a run: named bundles of arrays, each replaced whole or not at all."""

import io
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from dspur.kernels.blocks import Array


class Journal:
    """Entries in a Zarr group. With no group it forgets everything."""

    def __init__(
        self, group: Any = None, writing: Callable[[], AbstractContextManager[Any]] = nullcontext
    ) -> None:
        self.group, self.writing, self.keeps = group, writing, group is not None
        self.names = set(group.array_keys()) if self.keeps else set()

    def load(self, name: str) -> dict[str, Array] | None:
        if name not in self.names:
            return None
        try:
            return dict(np.load(io.BytesIO(self.group[name][:].tobytes())))
        except (ValueError, KeyError, zipfile.BadZipFile):  # its one chunk was never written
            return None

    def save(self, name: str, **arrays: Any) -> None:
        if not self.keeps:
            return
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        data = np.frombuffer(buffer.getbuffer(), np.uint8)
        with self.writing():
            if name not in self.names or self.group[name].shape != data.shape:
                shape = {"shape": data.shape, "chunks": data.shape, "dimension_names": [name]}
                self.group.create_array(name, dtype=np.uint8, overwrite=True, **shape)
                self.names.add(name)
            self.group[name][:] = data

    def drop(self, prefix: str) -> None:
        for name in [name for name in self.names if name.startswith(prefix)]:
            with self.writing():
                del self.group[name]
            self.names.remove(name)
