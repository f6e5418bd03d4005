"""What the families that are fitted by Newton's method share."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout, digest
from dspur.kernels.likelihoods.regression import Effects, JointFit, Regression, chi2_pvalues
from dspur.study.outcomes.base import Outcome, Scanned

_EXACT_FROM = 3.84  # an export keeps a score test with a smaller χ², which has p over 0.05
_PERFECT = 1e-5  # a fit whose residuals are all smaller is on its way to none
_CELLS = 2**20  # of the columns that are unpacked at a time


@dataclass(frozen=True, eq=False)
class LikelihoodOutcome(Outcome):
    count_name: ClassVar[str]  # what `events` marks, as the heading of a table's column

    events: Array  # 1 for a case or an event, and otherwise 0
    stratified: bool  # the layout's groups are the caller's strata, not a covariate's levels

    @abstractmethod
    def regression(self, layout: Layout) -> Regression:
        """The fit of the covariates alone."""

    @property
    def key(self) -> str:
        return digest(super().key, self.events)

    def scores(self, layout: Layout) -> Array:
        residuals = _fitted(self, layout).residuals()
        return residuals if np.abs(residuals).max() > _PERFECT else np.zeros(layout.n)

    def effects(self, scanned: Scanned, exact: bool) -> dict[str, Array]:
        regression, count = _fitted(self, scanned.layout), len(scanned.positions)
        beta, se, chi2 = np.full((3, count), np.nan)
        fit = np.full(count, "", object)
        step = max(16, _CELLS // scanned.layout.n)

        def fill(wanted: Array, measure: Callable[[Array], Effects]) -> None:
            for start in range(0, len(wanted), step):
                part = wanted[start : start + step]
                beta[part], se[part], chi2[part], fit[part] = vars(measure(part)).values()

        def approximate(part: Array) -> Effects:
            return regression.score_tests(scanned.unit(part)).divided(scanned.length[part])

        wanted = np.flatnonzero(~np.isnan(scanned.correlation))
        if not exact:
            fill(wanted, approximate)
            wanted = np.flatnonzero(chi2 >= _EXACT_FROM)
        fill(wanted, lambda part: regression.effects(scanned.columns(part)))
        pvalue, neg_log10_pvalue = chi2_pvalues(chi2)
        return {
            "beta": beta,
            "se": se,
            "pvalue": pvalue,
            "neg_log10_pvalue": neg_log10_pvalue,
            "fit": fit,
            self.count_name: scanned.present(self.events > 0),
        }

    def joint(self, layout: Layout, columns: Array) -> JointFit:
        return _fitted(self, layout).joint(columns)


@functools.lru_cache(maxsize=2)
def _fitted(outcome: LikelihoodOutcome, layout: Layout) -> Regression:
    """A pass asks for the same fit at every block."""
    return outcome.regression(layout)


def group_numbers(layout: Layout) -> Array:
    sizes = np.diff(layout.groups)
    return np.repeat(np.arange(len(sizes)), sizes)
