"""The best subset of a given size, proven by branch and bound on a float64 Gram matrix.

Branching takes the most promising column first. A branch is cut when all its columns together
cannot beat the best subset so far, and the last three columns are enumerated in a kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.simd import LANES, above, fma, kernel, load, lowest_bit, splat
from dspur.kernels.steps import SPENT

_BETTER = 1e-12  # by which a subset must improve on the best so far
_TRIPLES = 2**25  # enumerated between looks at the clock


@dataclass(frozen=True)
class _Node:
    """The columns that a branch may still take, given those that it has `taken`."""

    gram: Array
    scores: Array
    columns: Array  # their positions in the design
    taken: list[int]
    squares: float  # that the taken ones leave

    def ordered(self) -> "_Node":
        """With the most promising columns first, and without those that add nothing."""
        lengths = np.diag(self.gram)
        gains = self.scores**2 / np.where(lengths > SPENT, lengths, np.inf)
        order = np.argsort(-gains.round(11), kind="stable")
        order = order[lengths[order] > SPENT]
        gram = self.gram[order][:, order]
        return _Node(gram, self.scores[order], self.columns[order], self.taken, self.squares)

    def taking(self, first: int) -> "_Node":
        """The branch that takes column `first`, and none before it."""
        rest = slice(first + 1, None)
        length = np.sqrt(self.gram[first, first])
        links = self.gram[first, rest] / length
        coefficient = self.scores[first] / length
        return _Node(
            self.gram[rest, rest] - np.outer(links, links),
            self.scores[rest] - coefficient * links,
            self.columns[rest],
            [*self.taken, self.columns[first]],
            self.squares - coefficient**2,
        )

    def bounds(self, freedom: int, size: int) -> Array:
        """Entry j is what columns j, j+1, … leave together; zero past the degrees of freedom."""
        count = len(self.scores)
        bounds = np.zeros(count)
        tail = min(count, freedom - len(self.taken) - 1)
        if tail > size and 2 * tail > count:
            gram = np.array(self.gram[-tail:, -tail:], order="C")
            _bounds(gram, self.scores[-tail:].copy(), self.squares, bounds[-tail:])
        return bounds


class Search:
    """Looks for a subset that leaves less than `squares` of the response, until it `is_late`."""

    def __init__(self, squares: float, freedom: int, is_late: Callable[[], bool]) -> None:
        self.squares, self.freedom, self.is_late = squares, freedom, is_late
        self.support: list[int] | None = None
        self.certified = True

    def run(self, gram: Array, scores: Array, size: int) -> "Search":
        """`scores` are the products of the columns with a response of length 1."""
        self._branch(_Node(gram, scores, np.arange(len(scores)), [], 1.0), size)
        return self

    def _may_improve(self, bound: float) -> bool:
        """Also notes when time has run out on a branch that might."""
        if bound >= self.squares - _BETTER or self.squares < _BETTER:
            return False
        if self.is_late():
            self.certified = False
        return self.certified

    def _branch(self, node: _Node, size: int) -> None:
        if size > 3 or len(node.scores) <= self.freedom:
            node = node.ordered()
        count = len(node.scores)
        if count < size:
            return  # then a smaller subset does as well, and smaller sizes come first
        bounds = node.bounds(self.freedom, size)
        first = 0
        while first <= count - size and self._may_improve(bounds[first]):
            if size > 3:
                stop = first + 1
                self._branch(node.taking(first), size - 1)
            elif size == 3:
                promising = int(np.count_nonzero(bounds < self.squares - _BETTER))
                stop = min(promising, first + 1 + 2 * _TRIPLES // (count - first) ** 2)
                self._enumerate(node, size, first, stop)
            else:
                stop = count
                self._enumerate(node, size, first, stop)
            first = stop

    def _enumerate(self, node: _Node, size: int, first: int, stop: int) -> None:
        best = np.full(3, -1)
        work = np.zeros((3, len(node.scores) + LANES))
        gram = np.ascontiguousarray(node.gram)
        need = node.squares - self.squares
        gain = _enumerate(gram, node.scores, size == 3, first, stop, need, work, best)
        if best[2] >= 0:
            self.squares = node.squares - gain
            self.support = [*node.taken, *node.columns[best[3 - size :]]]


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
            work[0, j] = link
            work[1, j] = scores[j] - along * link
            work[2, j] = gram[j, j] - link * link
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
