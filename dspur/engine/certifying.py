"""Exact subset search as Dask tasks: each replicate's fits are proven best, or time runs out."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import dask
import numpy as np

from dspur.engine.fitting import Fits, Fitter
from dspur.engine.runner import share
from dspur.engine.shards import Shards
from dspur.engine.waves import Request
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block
from dspur.kernels.exact import Search
from dspur.kernels.families import Given, Replicates
from dspur.kernels.layout import Layout
from dspur.kernels.panels import fates_of, finite_columns

_GRAM_BYTES = 2**31


def require_room(n: int, p: int, size: int) -> None:
    """Each level of branching holds a Gram matrix."""
    most = math.isqrt(_GRAM_BYTES // 8 // max(1, 2 * size - 5))
    if size > 1 and (p > most or 8 * n * p > _GRAM_BYTES):
        raise InputError(
            f"Exact search at size {size} takes up to {most:,} features and {_GRAM_BYTES // 8:,} "
            f"values; this design is {n:,} × {p:,}. Use search='auto'."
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
        found = super().fit(requests)
        if self.size == 1:
            return [replace(fits, certified=True) for fits in found]
        total = sum(len(fits.squares) for fits in found)
        each, grams = self.seconds * min(self.runner.workers, total) / total, {}
        for number, (request, fits) in enumerate(zip(requests, found, strict=True)):
            layout, node = request.replicates.layout, share(request.replicates)
            if layout.key not in grams:
                whole = self.shards.take(np.arange(self.shards.p))
                grams = {
                    layout.key: self.runner.persist([dask.delayed(_gram)(whole, share(layout))])[0]
                }
            pieces = min(len(fits.squares), max(8 * self.runner.workers, len(fits.squares) // 256))
            tasks = [
                dask.delayed(_search)(
                    grams[layout.key], node, share(rows), share(fits.squares[rows]), each
                )
                for rows in np.array_split(np.arange(len(fits.squares)), pieces)
            ]
            parts = [
                part
                for graph in self.runner.graphs(f"{self.label} (exact)", len(tasks))
                for part in self.runner.compute(tasks[graph], tasks[graph])
            ]
            squares, supports, certified = map(np.concatenate, zip(*parts, strict=True))
            found[number] = replace(
                fits, squares=squares, supports=supports, certified=bool(certified.all())
            )
        return found

    def subsets(self, given: Given, fits: Fits) -> Array:
        ordinary = super().subsets(given, fits)
        return (
            ordinary
            if fits.supports is None
            else np.where(fits.supports[..., :1] < 0, ordinary, fits.supports)
        )


def _gram(block: Block, layout: Layout) -> _Gram:
    positions = np.arange(block.shape[1])
    columns, _ = layout.standardise(finite_columns(block, positions, layout))
    columns[fates_of(block, positions, layout) > 0] = 0
    return _Gram(columns, columns @ columns.T)


def _search(
    gram: _Gram, replicates: Replicates, numbers: Array, squares: Array, seconds: float
) -> tuple[Array, ...]:
    squares, (count, size) = squares.copy(), squares.shape
    supports, certified = np.full((count, size, size), -1, np.int32), np.ones(count, bool)
    Search(1.0, 9, math.inf).run(
        np.eye(6), np.full(6, 0.1), 4
    )  # compiling is not the search's time
    for row, scores in enumerate(replicates.explicit(numbers) @ gram.columns.T):
        deadline = time.monotonic() + seconds
        for step in range(1, size):
            if squares[row, step - 1] < squares[row, step]:
                squares[row, step], supports[row, step] = (
                    squares[row, step - 1],
                    supports[row, step - 1],
                )
            # The bar is a little loose, so that the ordinary search's subset is found again.
            search = Search(
                squares[row, step] * (1 + 1e-5) + 1e-9, replicates.layout.freedom, deadline
            )
            search.run(gram.products, scores, step + 1)
            certified[row] &= search.certified
            if search.support is not None:
                squares[row, step], supports[row, step, : step + 1] = (
                    max(search.squares, 0),
                    search.support,
                )
    return squares, supports[: count * isinstance(replicates, Given)], certified
