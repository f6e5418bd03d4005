"""A list of results that keeps only the first few in memory."""

import pickle
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar, overload

from dspur.data.files import Scratch

T = TypeVar("T")
IN_MEMORY = 1000  # a scan's result takes about 250 kB


class Shelf(Sequence[T]):
    """The rest wait in a temporary file, and each reading of one gives a new copy."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._held: list[T] = []
        self._offsets: list[int] = []
        self._scratch: Scratch | None = None
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        if len(self._held) < IN_MEMORY:
            self._held.append(item)
            return
        self._scratch = self._scratch or Scratch()
        with self._scratch.writing(), self._path.open("ab") as stream:
            self._offsets.append(stream.tell())
            pickle.dump(item, stream, pickle.HIGHEST_PROTOCOL)

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[each] for each in place]
        if place < len(self._held):
            return self._held[place]
        with self._path.open("rb") as stream:
            stream.seek(self._offsets[place - len(self._held)])
            item: T = pickle.load(stream)
        return item

    def __reduce__(self) -> tuple[object, ...]:
        """A copy must not depend on this one's file."""
        return Shelf, (), None, iter(self)

    @property
    def _path(self) -> Path:
        assert self._scratch
        return Path(self._scratch.folder.url) / "results"
