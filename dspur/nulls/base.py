"""What every null offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.families import Batch, Given, lengths_of
from dspur.kernels.layout import Layout, digest
from dspur.nulls.exchange import Exchange


@dataclass(frozen=True, eq=False)
class Null(ABC):
    """A seeded sequence of replicates of `response`, a unit residual vector.

    Replicate 0 stands for the observed response. A new null needs only the class attributes,
    `raw` and `log_arrangements`; `family_size` and `batch` are for a quicker way to scan it.
    """

    name: ClassVar[str]  # the value of `method`
    seed_key: ClassVar[int]  # its own random stream; changing it changes every seeded result
    description: ClassVar[str]  # of its replicates, for a methods paragraph
    needs_response: ClassVar[bool] = True
    keeps_values: ClassVar[bool] = False  # only reorders the response, so class labels survive
    in_time_order: ClassVar[bool] = False  # needs the samples laid out as one series
    takes_clusters: ClassVar[bool] = True

    layout: Layout
    exchange: Exchange
    response: Array
    seed: int
    largest_family: int = 1024

    @abstractmethod
    def raw(self, numbers: Array) -> Array:
        """The replicates themselves, one a row, before the covariates are projected out."""

    @abstractmethod
    def log_arrangements(self) -> float:
        """The logarithm of the number of distinct replicates, however many are drawn."""

    @property
    def family_size(self) -> int:
        return 1

    @property
    def key(self) -> str:
        samples = self.layout.key, self.exchange.key
        return digest(*samples, self.response, self.name, self.seed, self.family_size)

    def families(self, n_resamples: int) -> int:
        """How many families hold the observed response and `n_resamples` more."""
        return n_resamples // self.family_size + 1

    def count(self, n_resamples: int) -> int:
        """The replicates in those families, with the one that stands for the observed."""
        return self.families(n_resamples) * self.family_size

    def spread(self, n_resamples: int) -> Array:
        """The numbers of the observed and a few more replicates, which can stand for them all."""
        return np.arange(n_resamples + 1)

    def sources(self, numbers: Array) -> Array:
        """For a null that `keeps_values`: the position that each value of a replicate came from."""
        positions = np.arange(self.layout.n, dtype=np.float64)
        return np.rint(replace(self, response=positions).raw(numbers)).astype(np.int64)

    def explicit(self, numbers: Array) -> Array:
        """The replicates as unit residual vectors."""
        vectors = self.layout.residuals(self.raw(numbers))
        vectors /= lengths_of(np.einsum("ij,ij->i", vectors, vectors), 1)[:, None]
        return vectors

    def batch(self, families: range) -> Batch:
        return OneByOne(self, self.layout).batch(families)

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.seed_key, *key])


@dataclass(frozen=True, eq=False)
class OneByOne:
    """A null's replicates in families of one, against columns that `layout` may adjust for less."""

    null: Null
    layout: Layout
    family_size = 1

    @property
    def key(self) -> str:
        return digest(self.null.key, self.layout.key)

    def explicit(self, numbers: Array) -> Array:
        return self.null.explicit(numbers)

    def batch(self, families: range) -> Batch:
        return Given(self.layout, self.explicit(np.array(families))).batch(range(len(families)))


@dataclass(frozen=True, eq=False)
class Later:
    """A null's replicates after its first `skipped` families."""

    null: Null
    skipped: int

    @property
    def layout(self) -> Layout:
        return self.null.layout

    @property
    def family_size(self) -> int:
        return self.null.family_size

    @property
    def key(self) -> str:
        return digest(self.null.key, self.skipped)

    def explicit(self, numbers: Array) -> Array:
        return self.null.explicit(numbers + self.skipped * self.family_size)

    def batch(self, families: range) -> Batch:
        return self.null.batch(range(families.start + self.skipped, families.stop + self.skipped))
