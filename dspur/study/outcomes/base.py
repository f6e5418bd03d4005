"""What every model of a response offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from dspur.errors import InputError, option
from dspur.kernels.blocks import Array, Block, select
from dspur.kernels.layout import Layout, digest
from dspur.kernels.likelihoods.regression import JointFit
from dspur.kernels.panels import Panels, finite_columns, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.options.sets import Options
from dspur.study.inputs import Response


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

    def unit(self, which: Array) -> Array:
        """Some of them as the scan saw them: rows of unit residuals, in float32."""
        unit = aligned((len(which), padded(self.layout.n)))
        unit_columns(select(self.block, which), self.positions[which], self.layout, unit)
        return unit[:, : self.layout.n]

    def present(self, samples: Array) -> Array:
        """For each column, how many of some samples (a mask) have a value."""
        panels = Panels(self.block, self.positions, Layout.plain(self.layout.rows[samples]))
        for _ in panels:
            pass
        return panels.columns.present.astype(np.int64)


@dataclass(frozen=True)
class FitPlot:
    """How to draw an outcome's `curves`."""

    name: str
    xlabel: str
    ylabel: str
    drawstyle: str | None  # matplotlib's, or None for points
    diagonal: bool


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """A response, in layout order, with its family's model. Workers get copies."""

    family: ClassVar[str]
    effect: ClassVar[str]  # what `beta` is
    plot: ClassVar[FitPlot]
    methods: ClassVar[str] = ""  # its sentence in a methods paragraph
    more_columns: ClassVar[dict[str, type]] = {}  # of its effects, beyond those of least squares

    values: Array

    @classmethod
    @abstractmethod
    def of(cls, response: Response, called: str, options: Options) -> Self:
        """The model of a response with no missing value, or an error that names it as `called`."""

    @property
    def key(self) -> str:
        return digest(self.family, self.values)

    @property
    def counts(self) -> dict[str, int]:
        """Its samples by kind, such as cases and controls."""
        return {}

    @property
    def description(self) -> str:
        """A note for the result: what was fitted, and what its effects are."""
        return ""

    def contrasts(self) -> dict[str, "Outcome"]:
        """If it takes several scans, the outcome of each, by name. They stand in for it below."""
        return {}

    def under_kinship(self) -> tuple["Outcome", str]:
        """What a mixed model fits in its place, and a note on the scale of the effects."""
        raise InputError(
            f"{option('kinship')} does not support the {self.family} family. "
            f"Use {option('pcs', ...)} or {option('clusters', ...)}."
        )

    @abstractmethod
    def scores(self, layout: Layout) -> Array:
        """What is scanned, once the layout is projected out of it: the score residuals of the
        model with the covariates alone. They are zero if that model fits perfectly."""

    @abstractmethod
    def effects(self, scanned: Scanned, exact: bool) -> dict[str, Array]:
        """Each column's own `beta`, `se` and `pvalue`, and any more that its table should have.

        Without `exact`, weak effects may be approximate.
        """

    @abstractmethod
    def joint(self, layout: Layout, columns: Array) -> JointFit:
        """One model of the covariates and some columns, which are residuals of the layout."""

    @abstractmethod
    def curves(self, layout: Layout, fitted: Array) -> pd.DataFrame:
        """How the response follows a linear predictor: `x` and `y`, for each `curve`."""


def level_names(response: Response, levels: Array) -> list[str]:
    """What the caller's data call some of a response's values."""
    if response.classes:
        return [response.classes[int(level)] for level in levels]
    return [f"{level:.15g}" for level in levels]
