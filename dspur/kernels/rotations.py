"""The products of columns with every rotation of a series, from one Fourier transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dspur.kernels.blocks import Array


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
