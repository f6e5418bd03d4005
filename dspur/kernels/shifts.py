"""Replicates of a time series: its circular shifts, which one Fourier transform scores together."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import Batch, Resamples, Scheme, lengths_of
from dspur.kernels.layout import Layout

_SEAM = 0.005  # the share of a series' roughness that the jump from its end to its start may add


def resamples_of(
    layout: Layout, response: Array, method: str, seed: int, **shape: int
) -> Resamples:
    return (Shifts if method == "shift" else Resamples)(layout, response, method, seed, **shape)


@dataclass(frozen=True, eq=False)
class Shifts(Resamples):
    """One family: n evenly spaced windows on a ring made of the response, in layout order."""

    @cached_property
    def ring(self) -> Array:
        """The response or, if it is short and persistent, the response and its mirror image.

        Joining such a series end to start leaves a jump in every shift but the observed one.
        Smooth columns fit a jump badly, so the observed one would win too often.
        """
        y, n = self.response, self.layout.n
        rho = y[1:] @ y[:-1]
        return np.append(y, y[::-1]) if rho > max(2 / math.sqrt(n), _SEAM * n * (1 - rho)) else y

    @cached_property
    def shifts(self) -> int:
        return self.layout.n

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme.dense(self.layout.n)

    def families(self, resamples: int) -> int:
        return 1

    def log_arrangements(self) -> float:
        return math.log(self.layout.n)

    def raw(self, replicates: Array) -> Array:
        stride = len(self.ring) // self.layout.n
        return self.ring[np.arange(self.layout.n) - stride * replicates[:, None]]

    def batch(self, families: range) -> Batch:
        n, ones = self.layout.n, np.ones((self.layout.n, 1))
        probes = np.hstack([ones / math.sqrt(n), self.layout.basis])[None]
        total = Rotations.of(self.ring**2, n).products(ones[None])[0, :, 0]
        rotations = Rotations.of(self.ring, n)
        squares = total - (rotations.products(probes)[0] ** 2).sum(axis=1)
        return Batch(self.layout, self.scheme, rotations, lengths_of(squares, 1), "rotations")


@dataclass(frozen=True)
class Rotations:
    """The spectrum of a ring, and which lags of a correlation with it are the windows."""

    spectrum: Array
    lags: slice

    @property
    def nbytes(self) -> int:
        return self.spectrum.nbytes

    @classmethod
    def of(cls, ring: Array, n: int) -> "Rotations":
        from scipy.fft import next_fast_len

        size = length = len(ring)
        if size % 2 or next_fast_len(size, True) != size:  # an awkward length is quicker padded
            length = 2 * next_fast_len((size + n + 1) // 2, True)
        offsets, unrolled = np.arange(1 - size, n), np.zeros(length)
        unrolled[offsets] = ring[offsets]
        return cls(np.fft.rfft(unrolled).conj(), slice(0, size, size // n))

    def products(self, tiles: Array, fft: Any = None) -> Array:
        """Each column's products with all the windows; times and windows are the middle axis."""
        import scipy.fft

        fft = fft or scipy.fft
        length = 2 * (len(self.spectrum) - 1)
        spectra = fft.rfft(tiles, length, axis=1)
        spectra *= self.spectrum.astype(spectra.dtype)[:, None]
        return fft.irfft(spectra, length, axis=1, overwrite_x=True)[:, self.lags]
