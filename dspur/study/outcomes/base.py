"""What every model of a response offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from dspur.kernels.blocks import Array, Block, select
from dspur.kernels.layout import Layout, digest
from dspur.kernels.panels import finite_columns


@dataclass(frozen=True)
class Scanned:
    """A block of columns, with what a scan measured of them given the covariates."""

    block: Block
    positions: Array
    layout: Layout
    correlation: Array  # with the score residuals; NaN for a column that is left out
    length: Array  # of each column's residual
    response_length: float

    def columns(self, which: Array | slice) -> Array:
        """Some of them as rows of float64 in layout order, with NaN for missing."""
        return finite_columns(select(self.block, which), self.positions[which], self.layout)


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """A response, in layout order, with its family's model. Workers get copies."""

    family: ClassVar[str]
    effect: ClassVar[str]  # what `beta` is

    values: Array

    @property
    def key(self) -> str:
        return digest(self.family, self.values)

    @abstractmethod
    def scores(self, layout: Layout) -> Array:
        """What is scanned, once the layout is projected out of it: the score residuals of the
        model with the covariates alone."""

    @abstractmethod
    def effects(self, scanned: Scanned, exact: bool) -> dict[str, Array]:
        """Each column's own `beta`, `se` and `pvalue`, and any more that its table should have.

        Without `exact`, weak effects may be approximate.
        """
