"""A sketch of a design: its columns rounded to bytes, whole and along its leading components."""

from typing import NamedTuple

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.integers import TILE
from dspur.kernels.reductions import dot, largest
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
    axes: Array  # orthonormal, one a row
    tails: Array  # the length of each column's tail
    tail_overlap: float  # the mean product² of two tails of length 1, if they are independent
    n_columns: int


def sketch(columns: Array, n: int, components: bool) -> Sketch:
    """Sketch the unit columns of `n` samples in the rows of `columns` (see `forward_all`)."""
    count, width = columns.shape
    whole, tails = _tiles(columns, n), aligned((padded(count, TILE),))
    if not components:
        return Sketch(whole, whole, aligned((0, width)), tails, 0.0, count)
    axes, heads = _leading_components(columns), aligned((count, AXES))
    _project(columns, n, axes, heads, aligned((8 * AXES,)), tails)
    return Sketch(whole, _tiles(heads, AXES), axes.T.copy(), tails, 1 / (n - AXES), count)


def _leading_components(columns: Array) -> Array:
    """Nearly the principal axes (samples × AXES), by subspace iteration from a fixed start.

    Unlike eigenvectors, they hardly move with rounding, so another processor finds the same ones.
    """
    sample = columns[:: -(-len(columns) // _SAMPLE)].astype(np.float64)
    axes = np.random.default_rng(0).standard_normal((columns.shape[1], AXES))
    for _ in range(2):
        # The small multiple of the old axes keeps them independent when the sample's rank is low.
        axes = sample.T @ (sample @ axes) + 0.01 * axes
        axes = axes @ np.linalg.inv(np.linalg.cholesky(axes.T @ axes)).T
    return axes.astype(np.float32)


@kernel
def _project(
    columns: Array, n: int, axes: Array, heads: Array, products: Array, tails: Array
) -> None:
    width = columns.shape[1]
    for low in range(0, len(columns), 8):
        products_8x2(columns, low, axes, (n, 0, AXES, LANES), products)
        for k in range(0, 8 * AXES, LANES):
            store(heads, low * AXES + k, load(products, k))
        for j in range(low, low + 8):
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
