"""The best subset of a given size, proven by branch and bound on a float64 Gram matrix.

Branching takes the most promising column first. A branch is cut when all its columns together
cannot beat the best subset so far, and the last three columns are enumerated in a kernel.
"""

import time

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.forward import SPENT
from dspur.kernels.simd import LANES, above, fma, kernel, load, lowest_bit, splat

_BETTER = 1e-12  # by which a subset must improve on the best so far
_TRIPLES = 2**25  # enumerated between looks at the clock


class Search:
    """Looks for a subset that leaves less than `squares` of the response, until `deadline`."""

    def __init__(self, squares: float, freedom: int, deadline: float) -> None:
        self.squares, self.freedom, self.deadline = squares, freedom, deadline
        self.support: list[int] | None = None
        self.certified = True

    def run(self, gram: Array, scores: Array, size: int) -> "Search":
        """`scores` are the products of the columns with a response of length 1."""
        self._branch(gram, scores, np.arange(len(scores)), [], 1.0, size)
        return self

    def _late(self) -> bool:
        self.certified &= time.monotonic() < self.deadline or self.squares < _BETTER
        return not self.certified or self.squares < _BETTER

    def _branch(
        self, gram: Array, scores: Array, names: Array, taken: list[int], left: float, size: int
    ) -> None:
        lengths = np.diag(gram)
        if size > 3 or len(scores) <= self.freedom:
            gains = scores**2 / np.where(lengths > SPENT, lengths, np.inf)
            order = np.argsort(-gains.round(11), kind="stable")
            order = order[lengths[order] > SPENT]
            gram, scores, names = gram[order][:, order], scores[order], names[order]
        count = len(scores)
        if count < size:
            return  # then a smaller subset does as well, and smaller sizes come first
        # bounds[j] is what columns j, j+1, … leave together. Past the degrees of freedom, nothing.
        bounds, tail = np.zeros(count), min(count, self.freedom - len(taken) - 1)
        if tail > size and 2 * tail > count:
            _bounds(
                np.array(gram[-tail:, -tail:], order="C"),
                scores[-tail:].copy(),
                left,
                bounds[-tail:],
            )
        first = 0
        while first <= count - size and bounds[first] < self.squares - _BETTER and not self._late():
            if size <= 3:
                stop = int(np.count_nonzero(bounds < self.squares - _BETTER))
                stop = (
                    count
                    if size == 2
                    else min(stop, first + 1 + 2 * _TRIPLES // (count - first) ** 2)
                )
                best = np.full(3, -1)
                work = np.zeros((3, count + LANES))
                gain = _enumerate(
                    np.ascontiguousarray(gram),
                    scores,
                    size == 3,
                    first,
                    stop,
                    left - self.squares,
                    work,
                    best,
                )
                if best[2] >= 0:
                    self.squares, self.support = left - gain, [*taken, *names[best[3 - size :]]]
                first = stop
                continue
            rest, root = slice(first + 1, None), np.sqrt(gram[first, first])
            link, along = gram[first, rest] / root, scores[first] / root
            partial = gram[rest, rest] - np.outer(link, link)
            self._branch(
                partial,
                scores[rest] - along * link,
                names[rest],
                [*taken, names[first]],
                left - along**2,
                size - 1,
            )
            first += 1


@kernel
def _bounds(gram: Array, scores: Array, left: float, bounds: Array) -> None:
    """Eliminate the columns from the last to the first, in place."""
    for j in range(len(scores) - 1, -1, -1):
        pivot = gram[j, j]
        if pivot > SPENT:
            left -= scores[j] * scores[j] / pivot
            for i in range(j):
                factor = gram[j, i] / pivot
                scores[i] -= factor * scores[j]
                for k in range(np.uint64(i + 1)):
                    gram[i, k] -= factor * gram[j, k]
        elif abs(scores[j]) > 1e-11:  # nearly dependent, so rounding could spoil the bound
            left = 0.0
        bounds[j] = left - 1e-9


@kernel
def _enumerate(
    gram: Array,
    scores: Array,
    triples: bool,
    start: int,
    stop: int,
    need: float,
    work: Array,
    best: Array,
) -> float:
    """The largest gain above `need` of any pair, or of any triple that starts in start..stop."""
    count, apart = len(scores), work.shape[1]
    for i in range(start, stop if triples else start + 1):
        scale = along = 0.0
        if triples:
            if gram[i, i] <= SPENT:
                continue
            scale = 1 / np.sqrt(gram[i, i])
            along = scores[i] * scale
        low = i + 1 if triples else 0
        for j in range(low, count):  # each column's link to i, and its score and length² given i
            link = gram[i, j] * scale
            work[0, j], work[1, j], work[2, j] = (
                link,
                scores[j] - along * link,
                gram[j, j] - link * link,
            )
        for j in range(low, count - 1):
            if work[2, j] <= SPENT:
                continue
            inverse, slope = 1 / work[2, j], work[1, j] / work[2, j]
            base = along * along + work[1, j] * slope
            for k in range(j + 1, count, LANES):
                # Lanes past the end of the row are masked; a vector must not pass the matrix.
                hits = (1 << min(LANES, count - k)) - 1
                if j * count + k + LANES <= count * count:
                    shared = fma(splat(-work[0, j]), load(work, k), load(gram, j * count + k))
                    score = fma(splat(-slope), shared, load(work, apart + k))
                    length = fma(shared * splat(-inverse), shared, load(work, 2 * apart + k))
                    hits &= above(score * score, splat(need - base) * length)
                while hits:
                    m = k + lowest_bit(hits)
                    hits &= hits - 1
                    overlap = gram[j, m] - work[0, j] * work[0, m]
                    room = work[2, m] - overlap * overlap * inverse
                    if room > SPENT:
                        gain = base + (work[1, m] - slope * overlap) ** 2 / room
                        if gain > need + _BETTER:
                            need, best[0], best[1], best[2] = gain, i, j, m
    return need
