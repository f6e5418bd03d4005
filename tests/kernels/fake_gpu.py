"""A stand-in for CuPy: arrays that refuse to mix with the host's, and kernels built by g++."""

import contextlib
import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.fft


def _plain(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_plain, value))
    assert type(value) is not np.ndarray, "an array on the host met one on the card"
    return value.view(np.ndarray) if isinstance(value, OnCard) else value


def _on_card(value):
    if isinstance(value, tuple):
        return tuple(map(_on_card, value))
    return value.view(OnCard) if isinstance(value, np.ndarray) else value


def _wrapped(function):
    return lambda *values, **keywords: _on_card(function(*_plain(values), **keywords))


class OnCard(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *values, **keywords):
        keywords = {name: _plain(value) for name, value in keywords.items()}
        return _wrapped(getattr(ufunc, method))(*values, **keywords)

    def __array_function__(self, function, types, values, keywords):
        return _wrapped(function)(*values, **keywords)

    def __setitem__(self, key, value):
        _plain(self)[_plain(key)] = _plain(value)

    def get(self):
        return _plain(self).copy()

    def set(self, values, stream):
        assert self.flags.c_contiguous and (self.shape, self.dtype) == (values.shape, values.dtype)
        _plain(self)[...] = values


class Stream(contextlib.nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()

    def synchronize(self):
        pass


@functools.cache
def _library(code):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "kernels.h").write_text(code)
        source, built = Path(__file__).with_suffix(".cpp"), f"{folder}/{abs(hash(code))}.so"
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", f"-I{folder}"]
        subprocess.run(["g++", *flags, source, "-o", built], check=True)
        return ctypes.PyDLL(built)  # which holds the GIL, so one kernel runs at a time


def raw_kernel(code, name):
    def launch(grid, block, arguments):
        assert block[0] == 32 and all(grid)
        words = []
        for value in arguments:
            assert type(value) is np.int64 or _plain(value).flags.c_contiguous
            words.append(value if type(value) is np.int64 else value.ctypes.data)
        library, words = _library(code), np.array(words + [0] * 12, np.int64)
        shape = *(*grid, 1)[:2], block[1]
        library.launch(getattr(library, name), *shape, words.ctypes)

    return launch


def empty(shape, dtype):
    """Memory from the card's pool holds whatever was there before."""
    values = np.empty(shape, dtype)
    values.view(np.uint8).fill(255)
    return _on_card(values)


Stream.ptds = Stream()
cupy = SimpleNamespace(
    ndarray=OnCard,  # Dask looks for it
    RawKernel=raw_kernel,
    cuda=SimpleNamespace(Stream=Stream, runtime=SimpleNamespace(getDeviceCount=lambda: 1)),
    empty=empty,
    zeros=_wrapped(np.zeros),
    asarray=lambda values: _on_card(np.array(values)),
    **{name: _wrapped(getattr(np, name)) for name in ("abs", "ascontiguousarray", "nonzero")},
)
fft = SimpleNamespace(rfft=_wrapped(scipy.fft.rfft), irfft=_wrapped(scipy.fft.irfft))
cupyx = SimpleNamespace(empty_pinned=np.empty, scipy=SimpleNamespace(fft=fft))
MODULES = {"cupy": cupy, "cupyx": cupyx, "cupyx.scipy": cupyx.scipy, "cupyx.scipy.fft": fft}
