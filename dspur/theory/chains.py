"""Forward selection among independent Gaussian columns, simulated without drawing a design.

Taking a column moves every other column's partial correlation with the residual by one step of a
Markov chain, whose law depends only on the degrees of freedom.
"""

from typing import Any, Protocol

import numpy as np
from scipy.special import betainccinv

from dspur.kernels.blocks import Array

_BATCH = 4000  # studies simulated together


def best_paths(
    rng: np.random.Generator,
    freedom: int,
    p: int,
    size: int,
    count: int,
    effects: Array | None = None,
    followed: int = 50,
) -> Array:
    """The correlation that the search reaches at each size, in `count` studies × sizes.

    The response is noise, unless some of the `p` columns have the correlations `effects` with it.
    Fewer than `followed` noise columns are followed one by one, which is exact but slow.
    """
    n_noise = p if effects is None else p - len(effects)
    kind = _FewColumns if n_noise < max(followed, 1) else _ManyColumns
    steps = np.empty((count, size))
    for batch in np.split(steps, range(_BATCH, count, _BATCH)):
        groups: list[_Columns] = [kind(rng, freedom, n_noise, len(batch))]
        if effects is not None:
            groups.append(_TrueColumns(rng, freedom, effects, len(batch)))
        for step in range(size):
            batch[:, step] = taken = np.max([group.best for group in groups], axis=0)
            if step < size - 1:
                for group in groups:
                    group.advance(taken, group.best == taken)
    left = np.cumsum(np.log1p(-np.minimum(steps**2, 1 - 1e-16)), axis=1)
    return np.sqrt(-np.expm1(left))


class _Columns(Protocol):
    best: Array  # each study's largest partial correlation among these columns

    def advance(self, taken: Array, own: Array) -> None:
        """Take a column of correlation `taken`: where `own`, the best of these."""


def _coordinate(rng: np.random.Generator, dimensions: int, shape: Any) -> Array:
    """One coordinate of a random direction."""
    z = rng.standard_normal(shape)
    return z / np.sqrt(z * z + rng.chisquare(dimensions - 1, shape))


class _FewColumns:
    """Noise columns, each followed by itself."""

    def __init__(self, rng: np.random.Generator, freedom: int, p: int, count: int) -> None:
        self.rng = rng
        self.freedom = freedom
        self.r = _coordinate(rng, freedom, (count, p))
        self.open = np.ones((count, p), bool)
        self.best = np.abs(self.r).max(axis=1, initial=0)

    def advance(self, taken: Array, own: Array) -> None:
        self.open &= ~(own[:, None] & (np.abs(self.r) == self.best[:, None]))
        self.freedom -= 1
        taken = taken[:, None]
        rest = np.sqrt(1 - taken**2)
        aside = np.sqrt(1 - self.r**2) * _coordinate(self.rng, self.freedom, self.r.shape)
        along = self.r * taken + aside * rest
        self.r = self.open * (self.r * rest - aside * taken) / np.sqrt(1 - along**2)
        self.best = np.abs(self.r).max(axis=1, initial=0)


class _ManyColumns:
    """Noise columns too many to follow. Draw each step's correlations from the largest down, run
    the chain of each backwards, and keep the first that would not have won an earlier step."""

    def __init__(self, rng: np.random.Generator, freedom: int, p: int, count: int) -> None:
        self.rng = rng
        self.freedom = freedom
        self.p = p
        self.taken: list[Array] = []
        self.best = self._draw_best(count)

    def advance(self, taken: Array, own: Array) -> None:
        self.taken.append(taken)
        self.best = self._draw_best(len(taken))

    def _draw_best(self, count: int) -> Array:
        best = np.empty(count)
        log_below = np.zeros(count)
        studies = np.arange(count)
        shape = (self.freedom - len(self.taken) - 1) / 2
        rank = 0
        while len(studies):
            log_below[studies] -= self.rng.exponential(size=len(studies)) / max(self.p - rank, 1)
            best[studies] = np.sqrt(betainccinv(0.5, shape, -np.expm1(log_below[studies])))
            studies = studies[self._won_earlier(best[studies], studies)]
            rank += 1
        return best

    def _won_earlier(self, r: Array, studies: Array) -> Array:
        won = np.zeros(len(studies), bool)
        for step in reversed(range(len(self.taken))):
            taken = self.taken[step][studies]
            along = _coordinate(self.rng, self.freedom - step, len(studies))
            r = along * taken + r * np.sqrt((1 - along**2) * (1 - taken**2))
            won |= np.abs(r) > taken
        return won


class _TrueColumns:
    """The response and the columns behind it, as coordinates: studies × vectors × dimensions.

    The response is the first vector. A noise column that is taken lies partly outside their span,
    which costs one more dimension.
    """

    def __init__(self, rng: np.random.Generator, freedom: int, effects: Array, count: int) -> None:
        self.rng = rng
        self.freedom = freedom
        # Bartlett's factor of a Wishart matrix: independent Gaussian vectors in their own span.
        width = len(effects) + 1
        diagonal = np.arange(width)
        self.vectors = np.tril(rng.standard_normal((count, width, width)))
        self.vectors[:, diagonal, diagonal] = np.sqrt(
            rng.chisquare(freedom - diagonal, (count, width))
        )
        weights = np.append(np.sqrt(1 - effects @ effects), effects)
        self.vectors[:, 0] = weights @ self.vectors
        self.taken = np.zeros((count, 0, width))
        self._score()

    def _score(self) -> None:
        lengths = np.linalg.norm(self.vectors, axis=2, keepdims=True)
        self.units = self.vectors / np.where(lengths > 1e-9, lengths, np.inf)
        self.r = np.abs(np.einsum("sd,svd->sv", self.units[:, 0], self.units[:, 1:]))
        self.best = self.r.max(axis=1)

    def advance(self, taken: Array, own: Array) -> None:
        count, _, dimensions = self.vectors.shape
        response = self.units[:, 0]
        aside = self.rng.standard_normal((count, dimensions))
        spent = np.concatenate([self.taken, response[:, None]], axis=1)
        aside -= np.einsum("sv,svd->sd", np.einsum("svd,sd->sv", spent, aside), spent)
        outside = np.sqrt(self.rng.chisquare(max(self.freedom - dimensions, 1e-9), count))
        aside = np.column_stack([aside, outside])
        aside *= (np.sqrt(1 - taken**2) / np.linalg.norm(aside, axis=1))[:, None]
        noise = aside + _widened(taken[:, None] * response)
        true = _widened(self.units[np.arange(count), 1 + self.r.argmax(axis=1)])
        column = np.where(own[:, None], true, noise)[:, None]
        self.taken = np.concatenate([_widened(self.taken), column], axis=1)
        self.vectors = _widened(self.vectors)
        self.vectors -= (self.vectors @ column.transpose(0, 2, 1)) * column
        self._score()


def _widened(vectors: Array) -> Array:
    return np.concatenate([vectors, np.zeros((*vectors.shape[:-1], 1))], axis=-1)
