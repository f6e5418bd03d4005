"""The lines of a long text file, found by NumPy: Python would spend a microsecond on each."""

from collections.abc import Iterator

import numpy as np

from dspur.data.files import File
from dspur.kernels.blocks import Array

_PIECE = 2**20  # characters
_STRIDE = 32  # lines from one remembered place to the next


class Lines:
    """The lines of a piece of UTF-8 text, but for blank ones."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        octets = np.frombuffer(data + b"\n", np.uint8)
        ends = octets == ord("\n")
        if b"\r" in data:
            ends |= octets == ord("\r")
        stops = np.flatnonzero(ends)
        starts = np.append(0, stops[:-1] + 1)
        filled = starts < stops
        indented = np.flatnonzero(filled & (octets[starts] <= ord(" ")))
        filled[indented] = [not data[starts[i] : stops[i]].isspace() for i in indented]
        self.starts = starts[filled]
        self.stops = stops[filled]

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Array) -> list[bytes]:
        places = zip(self.starts[rows].tolist(), self.stops[rows].tolist(), strict=True)
        return [self.data[start:stop] for start, stop in places]


class LineIndex:
    """Counts the lines of the pieces that it is given, and can then fetch a few of them."""

    def __init__(self, file: File, skip: int) -> None:
        self.file, self.skip = file, skip
        self.count = 0
        self._size = 0
        self._places = [np.empty(0, np.int64)]

    def add(self, piece: bytes) -> None:
        lines = Lines(piece)
        self._places.append(self._size + lines.starts[-self.count % _STRIDE :: _STRIDE])
        self.count += len(lines)
        self._size += len(piece)

    def __iter__(self) -> Iterator[tuple[int, Lines]]:
        """Each piece's lines, with the number of the first."""
        first = 0
        for piece in pieces(self.file, self.skip):
            lines = Lines(piece)
            yield first, lines
            first += len(lines)

    def take(self, rows: Array) -> list[bytes]:
        """The lines with those numbers, which rise."""
        if self.file.local and not self.file.compression and len(rows) < self.count // 128:
            return self._seek(rows)
        found: list[bytes] = []
        for first, lines in self:
            low, high = np.searchsorted(rows, [first, first + len(lines)])
            found += lines.take(rows[low:high] - first)
            if high == len(rows):
                break
        return found

    def _seek(self, rows: Array) -> list[bytes]:
        skipped = self.file.size() - self._size
        places = skipped + np.concatenate([*self._places, [self._size]])
        strides, within = np.divmod(rows, _STRIDE)
        found = []
        with self.file.open() as stream:
            for stride, row in zip(strides.tolist(), within.tolist(), strict=True):
                stream.seek(places[stride])
                text = stream.read(places[stride + 1] - places[stride])
                found.append(list(filter(bytes.strip, text.splitlines()))[row])
        return found


def pieces(file: File, skip: int) -> Iterator[bytes]:
    """The text after the first `skip` lines, in pieces of whole lines."""
    with file.text() as stream:
        for _ in range(skip):
            stream.readline()
        while text := stream.read(_PIECE):
            yield (text + stream.readline()).encode()
