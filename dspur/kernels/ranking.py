"""Rank every column of a sketch for a gang of replicates, at each step of forward selection.

A step updates each column's score, and its remaining length², through its head alone. Every few
steps the scores are taken afresh from the whole columns. Columns rank by their *bound*: the gain
that they would have if those approximations had erred against them.
"""

from typing import Any, NamedTuple

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.inlining import dot32, inlined, largest
from dspur.kernels.integers import GANG, TILE, byte_products
from dspur.kernels.simd import (
    LANES,
    above,
    aligned,
    cast,
    fma,
    helper,
    larger,
    load,
    lowest_bit,
    magnitude,
    padded,
    splat,
    store,
)
from dspur.kernels.sketch import AXES, COLUMN_LENGTH, ROUNDING, Sketch, encode, project
from dspur.kernels.steps import SPENT

# A score's margin, in standard deviations of its error. The first step must not miss, since it
# gives the fit at size 1. Stale scores are too large on the whole, which is a margin in itself.
_FIRST_ROUNDING_MARGIN = 6.0
_ROUNDING_MARGIN = 2.5
_DRIFT_MARGIN = 1.0
# A remaining length²'s margin: for rounding, and for what a tail shares with the picks by chance.
_LENGTH_MARGIN = 0.02
_TAIL_LENGTH_MARGIN = 0.02
_OVERLAP_MARGIN = 1.5  # times what it shares with each pick's tail on average

# What is known of each replicate.
_REPLICATE = np.dtype(
    [
        (name, np.float32)
        for name in (
            "residual_unit",  # what 1 stands for, in a product with the rounded residual
            "direction_unit",  # and in one with the rounded head of the last direction
            "coefficient",  # of that direction
            "rounding",  # the variance that it gives a score
            "drift",  # the variance that a tail of length 1 gives a stale score
            "score_margin",
            "tail_score_margin",  # more, for a tail of length 1
            "tail_length_margin",
        )
    ]
)


class Ranking(NamedTuple):
    """The state of `GANG` replicates that take each step together."""

    replicates: Array
    residuals: Array  # rounded, like the next
    directions: Array
    estimates: Array  # tiles × GANG × (scores, remaining lengths²) × TILE
    peaks: Array  # GANG × tiles: the largest bound in each
    products: Array  # scratch, like the rest
    heads: Array
    rounded: Array


def empty_ranking(sketch: Sketch) -> Ranking:
    tiles, pairs, _ = sketch.whole.shape
    return Ranking(
        replicates=np.zeros(GANG, _REPLICATE),
        residuals=aligned((1 + pairs, GANG), np.uint32),
        directions=aligned((1 + sketch.heads.shape[1], GANG), np.uint32),
        estimates=aligned((tiles, GANG, 2, TILE), make=np.empty),
        peaks=aligned((GANG, padded(tiles))),
        products=aligned((2, GANG, TILE), np.int16),
        heads=aligned((GANG, AXES)),
        rounded=aligned((max(padded(2 * pairs), AXES),)),
    )


@helper
def _rounding_variance(length: float, scale: float) -> float:
    """Of a unit column's product with a vector of that length, which was rounded at that scale."""
    return ROUNDING**2 * ((length / COLUMN_LENGTH) ** 2 + 1 / scale**2)


@helper
def set_residual(ranking: Ranking, member: int, residual: Array) -> None:
    """Get a replicate ready for fresh scores."""
    replicate = ranking.replicates[member]
    length = np.sqrt(dot32(residual, 0, residual, 0, len(residual)))
    scale = encode(residual, length, member, ranking.residuals, ranking.rounded)
    replicate.residual_unit = 1 / (scale * COLUMN_LENGTH)
    replicate.rounding = _rounding_variance(length, scale)
    replicate.drift = 0


@inlined
def set_directions(
    ranking: Ranking, sketch: Sketch, directions: Array, coefficients: Array
) -> None:
    """Record that each replicate's residual lost its coefficient times its unit direction."""
    heads = directions
    if len(sketch.axes):
        heads = ranking.heads
        project(directions, sketch.axes, heads)
    for member in range(GANG):
        replicate, head, coefficient = (
            ranking.replicates[member],
            heads[member],
            coefficients[member],
        )
        length = np.sqrt(dot32(head, 0, head, 0, len(head)))
        scale = encode(head, length, member, ranking.directions, ranking.rounded)
        replicate.direction_unit = 1 / (scale * COLUMN_LENGTH)
        replicate.coefficient = coefficient
        replicate.rounding += coefficient**2 * _rounding_variance(length, scale)
        overlap = max(1 - length**2, 0.0) * sketch.tail_overlap
        replicate.drift += coefficient**2 * overlap
        replicate.tail_length_margin += _OVERLAP_MARGIN * overlap


@helper
def rank(ranking: Ranking, sketch: Sketch, step: int, fresh: bool) -> None:
    """Bring every column's estimates up to date, and find each tile's largest bound."""
    whole, heads, estimates = sketch.whole, sketch.heads, ranking.estimates
    with_residuals, with_directions = ranking.products[0], ranking.products[1]
    for member in range(GANG):
        replicate = ranking.replicates[member]
        deviations = _ROUNDING_MARGIN if step else _FIRST_ROUNDING_MARGIN
        replicate.score_margin = deviations * np.sqrt(replicate.rounding)
        replicate.tail_score_margin = _DRIFT_MARGIN * np.sqrt(replicate.drift)
        if step == 0:
            replicate.tail_length_margin = _TAIL_LENGTH_MARGIN
    for tile in range(len(whole)):
        if fresh:
            byte_products(whole, tile, whole.shape[1], ranking.residuals, with_residuals)
        if step:
            byte_products(heads, tile, heads.shape[1], ranking.directions, with_directions)
        for member in range(GANG):
            replicate = ranking.replicates[member]
            residual_unit = splat(replicate.residual_unit)
            direction_unit = splat(replicate.direction_unit)
            coefficient = splat(-replicate.coefficient)
            margins = _margins(replicate)
            peak = splat(np.float32(0))
            for lane in range(0, TILE, LANES):
                at = (tile * GANG + member) * 2 * TILE + lane
                place = member * TILE + lane
                score = length = splat(np.float32(1 - _LENGTH_MARGIN))
                if step:
                    overlap = cast(load(with_directions, place), estimates) * direction_unit
                    score = fma(coefficient, overlap, load(estimates, at))
                    length = load(estimates, at + TILE) - overlap * overlap
                if fresh:
                    score = cast(load(with_residuals, place), estimates) * residual_unit
                store(estimates, at, score)
                store(estimates, at + TILE, length)
                tails = load(sketch.tails, tile * TILE + lane)
                peak = larger(peak, _bounds(score, length, tails, margins))
            ranking.peaks[member, tile] = largest(peak)


@helper
def _margins(replicate: Any) -> tuple[Any, Any, Any]:
    return (
        splat(replicate.score_margin),
        splat(replicate.tail_score_margin),
        splat(-replicate.tail_length_margin),
    )


@helper
def _bounds(score: Any, length: Any, tails: Any, margins: tuple[Any, Any, Any]) -> Any:
    score_margin, tail_score_margin, tail_length_margin = margins
    most = magnitude(score) + fma(tails, tail_score_margin, score_margin)
    least = larger(fma(tails, tail_length_margin, length), splat(np.float32(SPENT)))
    return most * most / least


@inlined
def top_bound(ranking: Ranking, member: int) -> float:
    peaks, top = ranking.peaks[member], splat(np.float32(0))
    for start in range(0, len(peaks), LANES):
        top = larger(top, load(peaks, start))
    return np.float64(largest(top))


@inlined
def nominate(
    ranking: Ranking, sketch: Sketch, member: int, low: float, high: float, out: Array
) -> int:
    """List the columns whose bound is in (low, high]; returns their count, or −1 if too many."""
    peaks, estimates, count = ranking.peaks[member], ranking.estimates, 0
    floor, ceiling = splat(np.float32(low)), splat(np.float32(high))
    margins = _margins(ranking.replicates[member])
    for start in range(0, len(peaks), LANES):
        tiles = above(load(peaks, start), floor)
        while tiles:
            tile, hits = start + lowest_bit(tiles), 0
            tiles &= tiles - 1
            for lane in range(0, TILE, LANES):
                at = (tile * GANG + member) * 2 * TILE + lane
                tails = load(sketch.tails, tile * TILE + lane)
                bounds = _bounds(load(estimates, at), load(estimates, at + TILE), tails, margins)
                hits |= (above(bounds, floor) & ~above(bounds, ceiling)) << lane
            while hits:
                column = tile * TILE + lowest_bit(hits)
                hits &= hits - 1
                if count == len(out):
                    return -1
                if column < sketch.n_columns:
                    out[count] = column
                    count += 1
    return count


@inlined
def least_length(ranking: Ranking, sketch: Sketch, member: int, column: int) -> float:
    """What a column's remaining length² should be at least."""
    margin = ranking.replicates[member].tail_length_margin * sketch.tails[column]
    return max(ranking.estimates[column // TILE, member, 1, column % TILE] - margin, SPENT)


@inlined
def correct(ranking: Ranking, member: int, column: int, score: float, length: float) -> None:
    """Replace a column's estimates by exact values; `length` is NaN if it is not known."""
    estimates = ranking.estimates[column // TILE, member]
    estimates[0, column % TILE] = score
    if length == length:
        estimates[1, column % TILE] = length - _LENGTH_MARGIN if length > SPENT else np.inf
