"""Workers read the design themselves, so each must find at its path what the client does."""

import functools
import socket
import threading
import uuid
from collections.abc import Iterator

from dspur.data.sources import Chunked, SideBySide, Source, Window
from dspur.data.views import View
from dspur.errors import RunError
from dspur.kernels.blocks import Array, Block

_HASHING = threading.Lock()


class ClientFile:
    """A source that reads from disk, with the fingerprints that it has on the client."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.token = uuid.uuid4().hex
        # A temporary copy has a name of its own, so whoever can read it has the right one.
        self.quick = source.fingerprint() if source.files and not source.scratch else None
        self.thorough: str | None = None

    def allow_copies(self) -> bool:
        """Accept the same contents with another time of change. False if it was the contents."""
        self.thorough = self.thorough or self.source.fingerprint(thorough=True)
        return self.thorough != self.quick

    def looks_the_same(self) -> bool:
        return self.quick is None or self._here(thorough=False) == self.quick

    def is_the_same(self) -> bool:
        if self.looks_the_same():
            return True
        return self.thorough is not None and self._here(thorough=True) == self.thorough

    def refusal(self, who: str) -> RunError:
        return RunError(
            f"The {who} reads a different {self.source.files[0]} than the client does. Put the "
            "design where all see one file, or copy it again and keep its time of change (cp -p)."
        )

    def _here(self, thorough: bool) -> str:
        """This process's fingerprint, which it takes once in a run."""
        with _HASHING:
            found = _fingerprints(self.token)
            if thorough not in found:
                found[thorough] = self.source.fingerprint(thorough)
        return found[thorough]


@functools.lru_cache(2**14)
def _fingerprints(token: str) -> dict[bool, str]:
    return {}


def on_disk(source: Source) -> Iterator[Source]:
    """The sources under this one that read files."""
    if isinstance(source, SideBySide):
        for part in source.parts:
            yield from on_disk(part)
    elif isinstance(source, View | Window):
        yield from on_disk(source.source)
    elif not (source.in_memory or isinstance(source, Chunked)):
        yield source


class Compared(View):
    """A source that a worker reads only after comparing its files with the client's."""

    def __init__(self, source: Source, originals: list[ClientFile]) -> None:
        super().__init__(source)
        self.originals = originals

    @property
    def width(self) -> int:
        return self.source.width

    def read(self, start: int, stop: int) -> Block:
        return self._compared().read(start, stop)

    def take(self, columns: Array) -> Block:
        return self._compared().take(columns)

    def part(self, start: int, stop: int) -> Source:
        return Compared(self.source.part(start, stop), self.originals)

    def _compared(self) -> Source:
        for original in self.originals:
            if not original.is_the_same():
                raise original.refusal(f"worker on {socket.gethostname()}")
        return self.source
