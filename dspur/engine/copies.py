"""Workers read the design themselves, so each must find at its path what the client does."""

import functools
import socket
import threading
import uuid

from dspur.data.sources import Source
from dspur.errors import RunError
from dspur.kernels.blocks import Array, Block

_HASHING = threading.Lock()


class Compared(Source):
    """A source that a process reads only after comparing its files with the client's."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.shape = source.shape
        self.dtype = source.dtype
        self.packed = source.packed
        self.grain = source.grain
        self.files = source.files
        self.run = uuid.uuid4().hex
        # A temporary copy has a name of its own, so whoever can read it has the right one.
        self.expected = source.fingerprint() if source.files and not source.scratch else None
        self.expected_contents: str | None = None

    def allow_copies(self) -> None:
        """Accept the same contents with another time of change, at the cost of reading them all."""
        self.expected_contents = self.source.fingerprint(thorough=True)

    def matches(self, thorough: bool = False) -> bool:
        """Whether this process sees the client's files. It looks once in a run."""
        expected = self.expected_contents if thorough else self.expected
        if expected is None:
            return not thorough
        with _HASHING:
            found = _fingerprints(self.run)
            if thorough not in found:
                found[thorough] = self.source.fingerprint(thorough)
        return found[thorough] == expected

    def refusal(self) -> str:
        return (
            f"reads a different {self.files[0]} than the client does. Put the design where all "
            "see one file, or copy it again and keep its time of change (cp -p)."
        )

    def _compared(self) -> Source:
        if not (self.matches() or self.matches(thorough=True)):
            raise RunError(f"A worker on {socket.gethostname()} {self.refusal()}")
        return self.source

    @property
    def width(self) -> int:
        return self.source.width

    def read(self, start: int, stop: int) -> Block:
        return self._compared().read(start, stop)

    def take(self, columns: Array) -> Block:
        return self._compared().take(columns)


@functools.lru_cache(1024)
def _fingerprints(run: str) -> dict[bool, str]:
    return {}
