"""The lines of a long text file, found by NumPy: Python would spend a microsecond on each."""

from collections.abc import Iterator

import numpy as np

from dspur.data.files import File
from dspur.kernels.blocks import Array

_PIECE = 2**20  # characters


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


def pieces(file: File, skip: int) -> Iterator[bytes]:
    """The text after the first `skip` lines, in pieces of whole lines."""
    with file.text() as stream:
        for _ in range(skip):
            stream.readline()
        while text := stream.read(_PIECE):
            yield (text + stream.readline()).encode()
