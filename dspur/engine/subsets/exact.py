"""Exact subset search: each replicate's fits are proven best, or its time runs out."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from dspur.engine.journal import Key
from dspur.engine.runner import abandoned
from dspur.engine.shards import Shards
from dspur.engine.subsets.fitter import Fits, Fitter
from dspur.engine.tasks import Node, hold, map_replicates
from dspur.engine.waves import Request
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array, Block
from dspur.kernels.exact import Search
from dspur.kernels.families import Given, Replicates
from dspur.kernels.layout import Layout
from dspur.kernels.panels import USED, finite_columns, statuses_of

_GRAM_BYTES = 2**31
# A task's outcome has, for each replicate and size: 1 − R², whether that is proven, and for `Given`
# vectors the subset, which is −1 where the ordinary search's stands.
_SQUARES, _CERTIFIED, _SUPPORT = range(3)


def require_room(n: int, p: int, size: int) -> None:
    """Each level of branching holds a Gram matrix."""
    most = math.isqrt(_GRAM_BYTES // 8 // max(1, 2 * size - 5))
    if size > 1 and (p > most or 8 * n * p > _GRAM_BYTES):
        raise InputError(
            f"Exact search at size {size} takes up to {most:,} features and {_GRAM_BYTES // 8:,} "
            f"values; this design is {n:,} × {p:,}. Use {option('search', 'auto')}."
        )


@dataclass(frozen=True)
class _Gram:
    columns: Array
    products: Array


class ExactFitter(Fitter):
    """Starts from the ordinary search. Every replicate gets an equal share of `seconds`."""

    def __init__(
        self, shards: Shards, size: int, label: str, thorough: bool, seconds: float
    ) -> None:
        super().__init__(shards, size, label, thorough)
        self.seconds = seconds

    def fit(self, requests: Sequence[Request]) -> list[Fits]:
        ordinary = super().fit(requests)
        if self.size == 1:
            return [replace(fits, certified=True) for fits in ordinary]
        total = sum(len(fits.squares) for fits in ordinary)
        seconds_each = self.seconds * min(self.runner.workers, total) / total
        grams: dict[str, Node] = {}  # one at a time
        found = []
        for request, fits in zip(requests, ordinary, strict=True):
            layout = request.replicates.layout
            if layout.key not in grams:
                whole = self.shards.take(np.arange(self.shards.p))
                grams = {layout.key: hold(self.runner, _gram, whole, layout)}
            found.append(self._improve(request.replicates, fits, grams[layout.key], seconds_each))
        return found

    def subsets(self, given: Given, fits: Fits) -> Array:
        ordinary = super().subsets(given, fits)
        if fits.supports is None:
            return ordinary
        return np.where(fits.supports[..., :1] < 0, ordinary, fits.supports)

    def _improve(self, replicates: Replicates, fits: Fits, gram: Node, seconds: float) -> Fits:
        count = len(fits.squares)
        outcomes = map_replicates(
            self.runner,
            f"{self.label} (exact)",
            _search,
            np.arange(count),
            *(fits.squares, gram, replicates, seconds),
            each=math.ceil(count / max(64, 8 * self.runner.workers, count // 256)),
            key=Key("exact", (*self.shards.identity, replicates, self.size, seconds)),
        )
        return replace(
            fits,
            squares=outcomes[..., _SQUARES],
            certified=bool(outcomes[..., _CERTIFIED].all()),
            supports=outcomes[..., _SUPPORT:].astype(np.int32),
        )


def _gram(block: Block, layout: Layout) -> _Gram:
    positions = np.arange(block.shape[1])
    columns, _ = layout.standardise(finite_columns(block, positions, layout))
    columns[statuses_of(block, positions, layout) != USED] = 0
    return _Gram(columns, columns @ columns.T)


def _search(
    numbers: Array, ordinary: Array, gram: _Gram, replicates: Replicates, seconds: float
) -> Array:
    size = ordinary.shape[1]
    outcomes = np.full((len(numbers), size, _SUPPORT + size), -1.0)
    outcomes[..., _SQUARES] = ordinary[numbers]
    outcomes[..., _CERTIFIED] = True
    _compile()
    scores = replicates.explicit(numbers) @ gram.columns.T
    for outcome, own_scores in zip(outcomes, scores, strict=True):
        _search_sizes(outcome, gram.products, own_scores, replicates.layout.freedom, seconds)
    return outcomes if isinstance(replicates, Given) else outcomes[..., :_SUPPORT]


def _search_sizes(outcome: Array, gram: Array, scores: Array, freedom: int, seconds: float) -> None:
    """Improve one replicate's outcome at each size above 1."""
    deadline = time.monotonic() + seconds

    def is_late() -> bool:
        return time.monotonic() >= deadline or abandoned()

    for size, (smaller, best) in enumerate(pairwise(outcome), start=2):
        if smaller[_SQUARES] < best[_SQUARES]:
            best[:] = smaller
        # The bar is a little loose, so that the ordinary search's subset is found again.
        search = Search(best[_SQUARES] * (1 + 1e-5) + 1e-9, freedom, is_late)
        best[_CERTIFIED] = search.run(gram, scores, size).certified
        if search.support is not None:
            best[_SQUARES] = max(search.squares, 0)
            best[_SUPPORT:][:size] = search.support


def _compile() -> None:
    """So that compiling takes none of a replicate's time."""
    Search(1.0, 9, is_late=lambda: False).run(np.eye(6), np.full(6, 0.1), 4)
