"""Forward selection in which a sketch ranks the columns, and only the leaders are scored exactly.

They are scored in the order of their bounds, until no bound is left above the best exact gain,
or above the runner-up's if the sketch has whole columns. A replicate's path depends on nothing but
itself and the design.
"""

from typing import NamedTuple

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.forward import forward_all
from dspur.kernels.inlining import dot, dot32, inlined
from dspur.kernels.integers import GANG
from dspur.kernels.ranking import (
    Ranking,
    correct,
    empty_ranking,
    least_length,
    nominate,
    rank,
    set_directions,
    set_residual,
    top_bound,
)
from dspur.kernels.simd import LANES, aligned, cast, helper, kernel, load, prefetch, store
from dspur.kernels.sketch import Sketch
from dspur.kernels.steps import (
    EXACT,
    NOTHING,
    SPENT,
    TIE,
    choose,
    no_picks,
    remaining_length,
    take,
)

_SCORING_COST = 6  # of a leader's exact gain, against that of its score alone
_BAND = 0.85  # leaders are listed in bands of bounds, each this share of the one before


class _Leaders(NamedTuple):
    """The columns that one step of one replicate looks at."""

    columns: Array
    scores: Array
    bounds: Array  # given their scores; zero once their gains are known
    lengths: Array  # NaN until then
    gains: Array  # zero until then


def forward_sketched(
    columns: Array, n: int, sketch: Sketch, period: int, responses: Array, picks: Array
) -> None:
    """Like `forward_all`. The scores are taken afresh at every `period`-th step."""
    width = columns.shape[1]
    # With more leaders than this, as in a smooth spectrum, it is quicker to score every column.
    most = 256 + len(columns) // 32
    crowded = np.zeros(len(picks), bool)
    _search(
        columns,
        sketch,
        period,
        responses.copy(),
        picks,
        crowded,
        empty_ranking(sketch),
        _Leaders(np.empty(most, np.int32), *np.empty((4, most))),
        bases=aligned((GANG, picks.shape[1], width), np.float64),
        vectors=aligned((GANG, width)),
        coefficients=np.zeros(GANG),
    )
    if crowded.any():
        exact = no_picks(crowded.sum(), picks.shape[1])
        forward_all(columns, n, responses[crowded], exact)
        picks[crowded] = exact


@kernel
def _search(
    columns: Array,
    sketch: Sketch,
    period: int,
    residuals: Array,
    picks: Array,
    crowded: Array,
    ranking: Ranking,
    leaders: _Leaders,
    bases: Array,
    vectors: Array,
    coefficients: Array,
) -> None:
    """A row of `vectors` has a residual in float32, and then the direction that it loses."""
    width, size = columns.shape[1], picks.shape[1]
    for first in range(0, len(picks), GANG):
        members = min(GANG, len(picks) - first)
        for step in range(size):
            fresh = step % period == 0
            for member in range(members):
                _narrow(residuals[first + member], vectors[member])
                if fresh:
                    set_residual(ranking, member, vectors[member])
            rank(ranking, sketch, step, fresh)
            advanced = False
            for member in range(members):
                r = first + member
                residual, basis, vector = residuals[r], bases[member], vectors[member]
                if step and picks[r, step - 1, 0] < 0:
                    continue
                if dot32(vector, 0, vector, 0, width) < EXACT:
                    continue
                count = _score_leaders(
                    columns, sketch, ranking, member, basis[:step], residual, vector, leaders
                )
                crowded[r] = count < 0
                choose(leaders.columns, leaders.gains, count, picks[r, step])
                column = picks[r, step, 0]
                if column >= 0 and step + 1 < size:
                    coefficients[member] = take(columns, column, step, basis, residual, vector)
                    correct(ranking, member, column, 0.0, 0.0)
                    advanced = True
            if not advanced:
                break
            set_directions(ranking, sketch, vectors, coefficients)


@helper
def _narrow(vector: Array, out: Array) -> None:
    for k in range(0, len(out), LANES):
        store(out, k, cast(load(vector, k), out))


@inlined
def _score_leaders(
    columns: Array,
    sketch: Sketch,
    ranking: Ranking,
    member: int,
    basis: Array,
    residual: Array,
    narrow: Array,
    leaders: _Leaders,
) -> int:
    """Fill `leaders` and return their count, or −1 if there are too many.

    `narrow` is the residual in float32.
    """
    listed, scores, bounds, lengths, gains = leaders
    width, high = columns.shape[1], top_bound(ranking, member)
    count = scored = 0
    best = runner_up = bar = 0.0
    while high > bar and high > NOTHING:
        low = max(high * _BAND, bar)
        more = nominate(ranking, sketch, member, low, high, listed[count:])
        if more < 0:
            return -1
        for k in range(count, count + more):
            for i in range(0, width, LANES):
                prefetch(columns, listed[k] * width + i)
        for k in range(count, count + more):
            scores[k] = dot32(columns, listed[k] * width, narrow, 0, width)
            bounds[k] = scores[k] ** 2 / least_length(ranking, sketch, member, listed[k])
            lengths[k] = np.nan
            gains[k] = 0.0
        count += more
        high = low
        for _ in range(count):
            k = _largest_above(bounds, count, bar)
            if k < 0:
                break
            scored += 1
            if scored > len(listed) // _SCORING_COST:
                return -1
            bounds[k] = 0.0
            lengths[k] = remaining_length(columns, listed[k], len(basis), basis)
            if lengths[k] > SPENT:
                gains[k] = dot(columns, listed[k] * width, residual, 0, width) ** 2 / lengths[k]
                runner_up = max(runner_up, min(best, gains[k]))
                best = max(best, gains[k])
                # A sketch of whole columns is close enough to find the true runner-up cheaply.
                leader = best if len(sketch.axes) and runner_up else runner_up
                bar = leader * (1 - 2 * TIE)
    for k in range(count):
        correct(ranking, member, listed[k], scores[k], lengths[k])
    return count


@helper
def _largest_above(values: Array, count: int, bar: float) -> int:
    """The place of the largest of `count` values, or −1 unless it is above the bar."""
    place = -1
    for k in range(count):
        if values[k] > bar:
            place, bar = k, values[k]
    return place
