"""A sketch of a design: its columns rounded to bytes, whole and along its leading components."""

from typing import NamedTuple

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.inlining import dot, largest
from dspur.kernels.integers import TILE
from dspur.kernels.registers import products_8x2
from dspur.kernels.simd import (
    LANES,
    aligned,
    fma,
    helper,
    kernel,
    larger,
    load,
    magnitude,
    padded,
    splat,
    store,
)

MOST_SAMPLES = 4096  # with more, a unit column's values round to too few levels
AXES = 2 * LANES  # leading components
COLUMN_LENGTH = 126  # of a unit column in the sketch, so that any of its values fits a byte
ROUNDING = 6**-0.5  # the standard deviation of a rounded value's error
_VECTOR_LENGTH = 250  # at most, so that a product with a column fits 16 bits
_VECTOR_VALUE = 62  # at most, so that the sum of two terms does
_ZERO = 128  # the unsigned byte that stands for it
_SAMPLE = 640  # columns from which the components are found


class Sketch(NamedTuple):
    """A column's *head* is its part along `axes`, and its *tail* is the rest.

    Without axes, the head is the whole column. `byte_products` describes the tiles.
    """

    whole: Array  # tiles
    heads: Array  # tiles
    axes: Array  # samples × `AXES`, orthonormal
    tails: Array  # the length of each column's tail
    tail_overlap: float  # the mean product² of two tails of length 1
    n_columns: int


def sketch(columns: Array, n: int, components: bool) -> Sketch:
    """Sketch the unit columns of `n` samples in the rows of `columns` (see `forward_all`)."""
    count = len(columns)
    whole = _tiles(columns, n)
    tails = aligned((padded(count, TILE),))
    if not components:
        return Sketch(whole, whole, aligned((0, AXES)), tails, 0.0, count)
    sample = columns[:: -(-count // _SAMPLE), :n].astype(np.float64)
    axes = leading_components(sample)
    heads = aligned((count, AXES))
    _split(columns, axes, heads, tails)
    return Sketch(whole, _tiles(heads, AXES), axes, tails, _tail_overlap(sample, axes), count)


def leading_components(sample: Array) -> Array:
    """Nearly the principal axes (samples × at most `AXES`), by subspace iteration.

    Its start is fixed. Unlike eigenvectors, the axes hardly move with rounding, so another
    processor finds the same ones.
    """
    axes = np.random.default_rng(0).standard_normal((sample.shape[1], AXES))
    for _ in range(2):
        # The small multiple of the old axes settles those that a sample of low rank leaves open.
        axes = np.linalg.qr(sample.T @ (sample @ axes.astype(sample.dtype)) + 0.01 * axes).Q
    narrow = aligned(axes.shape)
    narrow[:] = axes
    return narrow


def _tail_overlap(sample: Array, axes: Array) -> float:
    """From pairs of distant columns. It is 1 / (n − `AXES`) if the tails are plain noise."""
    heads = sample @ axes
    half = len(sample) // 2

    def products(shift: int) -> Array:
        whole = np.einsum("ij,ij->i", sample[:half], sample[shift : shift + half])
        return whole - np.einsum("ij,ij->i", heads[:half], heads[shift : shift + half])

    return float(np.mean(products(half) ** 2) / max(np.mean(products(0)) ** 2, 1e-6))


@helper
def project(vectors: Array, axes: Array, heads: Array) -> None:
    """Write the heads of the first eight rows of `vectors` to those of `heads`."""
    products_8x2(vectors, np.int64(0), axes, (len(axes), 0, AXES, LANES), heads)


@kernel
def _split(columns: Array, axes: Array, heads: Array, tails: Array) -> None:
    width = columns.shape[1]
    for first in range(0, len(columns), 8):
        project(columns[first:], axes, heads[first:])
        for j in range(first, first + 8):
            whole = dot(columns, j * width, columns, j * width, width)
            tails[j] = np.sqrt(max(whole - dot(heads, j * AXES, heads, j * AXES, AXES), 0.0))


def _tiles(columns: Array, n: int) -> Array:
    count, width = columns.shape
    tiles = aligned((padded(count, TILE) // TILE, (n + 1) // 2, TILE), np.uint16, np.empty)
    tiles[-1] = _ZERO << 8 | _ZERO
    _fill_tiles(columns, aligned((width,)), tiles)
    return tiles


@kernel
def _fill_tiles(columns: Array, rounded: Array, tiles: Array) -> None:
    width = columns.shape[1]
    for j in range(len(columns)):
        _round(columns, j * width, width, COLUMN_LENGTH, rounded)
        tile, place = np.uint64(j // TILE), np.uint64(j % TILE)
        for pair in range(tiles.shape[1]):
            both = rounded[2 * pair] + np.float32(256) * rounded[2 * pair + 1]
            tiles[tile, pair, place] = np.int32(both) + (_ZERO << 8 | _ZERO)


@helper
def _round(values: Array, start: int, count: int, scale: float, out: Array) -> None:
    """Scale and round, carrying each error on to a later value.

    Plain rounding would give equal values equal errors, which add up for genotypes and classes.
    """
    error, factor = splat(np.float32(0)), splat(np.float32(scale))
    large = splat(np.float32(1.5 * 2**23))  # a float32 of this size has no fraction
    for k in range(0, count, LANES):
        wanted = fma(load(values, start + k), factor, error)
        rounded = wanted + large - large
        store(out, k, rounded)
        error = wanted - rounded


@helper
def encode(vector: Array, length: float, member: int, gang: Array, rounded: Array) -> float:
    """Round a vector into a gang for `byte_products`; returns the factor that it was scaled by."""
    count, sizes = 2 * (len(gang) - 1), splat(np.float32(1e-20))
    for k in range(0, count, LANES):
        sizes = larger(sizes, magnitude(load(vector, k)))
    scale: float = min(_VECTOR_LENGTH / length, _VECTOR_VALUE / largest(sizes))
    _round(vector, 0, count, scale, rounded)
    total = 0
    for pair in range(len(gang) - 1):
        low, high = int(rounded[2 * pair]), int(rounded[2 * pair + 1])
        gang[1 + pair, member] = ((high & 255) << 8 | low & 255) * 0x10001
        total += low + high
    gang[0, member] = (-_ZERO * total & 0xFFFF) * 0x10001
    return scale
