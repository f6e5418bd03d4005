"""What a check is given, and what it reports."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dspur.kernels.blocks import Array
from dspur.study.run import Run
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.checks.profile import Profile
from dspur.verdicts.checks.sample import ColumnSample


@dataclass(frozen=True)
class Check:
    """One check of the assumptions. One that is not `decisive` leaves the verdict alone."""

    name: str
    passed: bool
    decisive: bool
    value: float
    finding: str

    @classmethod
    def of(
        cls, name: str, value: float, finding: str, trouble: str = "", decisive: bool = True
    ) -> "Check":
        """It fails if there is `trouble`: what is wrong, and what to do."""
        return cls(name, not trouble, decisive, float(value), f"{finding} {trouble}".rstrip())

    @property
    def outcome(self) -> str:
        if self.passed:
            return "passed"
        return "failed" if self.decisive else "noted"


@dataclass(frozen=True, eq=False)
class Observed:
    """A trait against the sampled columns."""

    run: Run
    trait: Trait
    sample: ColumnSample
    correlations: Array

    @classmethod
    def of(cls, run: Run, trait: Trait, sample: ColumnSample) -> "Observed":
        return cls(run, trait, sample, sample.columns @ trait.response.astype(np.float32))

    def given(self, covariates: Array) -> "Observed":
        trait = self.trait.given(covariates)
        return Observed.of(self.run, trait, replace(self.sample, layout=trait.layout))

    @property
    def study(self) -> Study:
        return self.run.study

    @property
    def genotypes(self) -> bool:
        return self.study.design.genotypes or self.sample.looks_like_genotypes

    @cached_property
    def profile(self) -> Profile:
        return Profile.of(self.correlations[None])

    @property
    def mean_chi2(self) -> float:
        """About 1 for noise on independent samples. Dependence raises it, and so does signal."""
        return float(np.mean(self.correlations**2)) * self.trait.layout.freedom

    @cached_property
    def replicates(self) -> Profile:
        """Gaussian ones, which all responses share, unless the samples are dependent."""
        if self.trait.exchange.clusters is not None or self.study.null_types[0].in_time_order:
            return next(self.own_replicates())
        return self.sample.gaussian_replicates

    def own_replicates(self) -> Iterator[Profile]:
        """Under each of the study's nulls. They cost more, so they only confirm a suspicion."""
        for null in reversed(self.study.nulls(self.trait, largest_family=32)):
            yield Profile.under(null, self.sample.columns)


@dataclass(frozen=True, eq=False)
class Finding:
    """What a test found: the features that its verdict rests on, and how well they did."""

    run: Run
    trait: Trait
    positions: Array
    pvalues: Mapping[str, float]
    threshold: float | None  # the multiple correlation that those features had to beat
    searched: bool

    @property
    def significant(self) -> bool:
        return max(self.pvalues.values()) <= self.run.study.alpha

    @cached_property
    def columns(self) -> Array:
        """As unit residuals, one a row."""
        return self.trait.layout.standardise(self.run.columns(self.trait, self.positions))[0]

    @cached_property
    def residuals(self) -> Array:
        """The response, less its fit on the features."""
        return _residuals(self.trait.response, self.columns)

    def survives_inflation(self, factor: float) -> bool:
        """Whether it would be significant if chance correlations were `factor` times as large."""
        if self.threshold is None:
            from scipy.special import ndtri

            return bool(ndtri(max(self.pvalues.values())) < factor * ndtri(self.run.study.alpha))
        return _fit(self.residuals) > _raised(self.threshold, factor)

    def survives_excess(self, excess: float) -> bool:
        """Where their variance is estimated at 1 + `excess` times the usual; doubled for safety."""
        return self.survives_inflation(math.sqrt(1 + 2 * excess))

    def survives_covariate(self, covariate: Array) -> bool:
        """Whether the features would still pass, given one more covariate.

        Columns that share it correlate less without it, which raises their threshold a little.
        """
        if self.threshold is None:
            return False
        layout = self.trait.layout.given(covariate[None])
        vectors, lengths = layout.standardise(np.vstack([self.trait.response, self.columns]))
        fit = _fit(_residuals(vectors[0], vectors[1:]))
        return bool(lengths[0]) and fit > _raised(self.threshold, 1.15)


def _raised(threshold: float, factor: float) -> float:
    """On Fisher's scale, where a correlation's standard error is the same throughout."""
    return math.tanh(factor * math.atanh(min(threshold, 1 - 1e-12)))


def _residuals(response: Array, columns: Array) -> Array:
    return response - np.linalg.lstsq(columns.T, response)[0] @ columns


def _fit(residuals: Array) -> float:
    """The multiple correlation that leaves these residuals of a unit vector."""
    return math.sqrt(max(1 - residuals @ residuals, 0))
