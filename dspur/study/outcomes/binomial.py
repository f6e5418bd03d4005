"""Cases and controls, fitted by logistic regression."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from dspur.errors import InputError, counted, listed, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.kernels.likelihoods.logistic import Conditional, Logistic
from dspur.kernels.likelihoods.regression import Regression
from dspur.options.sets import Options
from dspur.study.inputs import Response
from dspur.study.outcomes.base import FitPlot, Outcome, level_names
from dspur.study.outcomes.curves import area_under, curve, roc
from dspur.study.outcomes.least_squares import LeastSquares
from dspur.study.outcomes.likelihood import LikelihoodOutcome, group_numbers

_MATCHED = 50  # strata of fewer samples than this, on average, are matched sets


@dataclass(frozen=True, eq=False)
class Binomial(LikelihoodOutcome):
    """The higher of two values marks the cases."""

    family = "binomial"
    effect = "log odds ratio"
    count_name = "cases"
    more_columns: ClassVar = {"fit": str, count_name: int}
    plot = FitPlot("roc", "false positive rate", "true positive rate", "default", diagonal=True)
    methods = (
        "The response entered as the score residuals of a logistic model of the covariates. "
        "Effects are log odds ratios, by Firth's method where cases were few or the fit separated."
    )

    case: str  # what the data call a case

    @classmethod
    def of(cls, response: Response, called: str, options: Options) -> Self:
        levels = np.unique(response.values)
        if len(levels) > 2:
            raise InputError(
                f"{option('family', cls.family)} needs two values, and {called} has "
                f"{len(levels):,}: {listed(level_names(response, levels[:6]))}."
            )
        cases = (response.values == levels[1]).astype(np.float64)
        case = level_names(response, levels)[1]
        return cls(response.values, cases, options["strata"] is not None, case)

    @property
    def counts(self) -> dict[str, int]:
        cases = int(self.events.sum())
        return {"cases": cases, "controls": len(self.events) - cases}

    @property
    def description(self) -> str:
        note = f"Family: binomial, with {self._sizes}. Effects are log odds ratios."
        if min(self.counts.values()) == 1:
            note += " A class of one sample can support no finding."
        return note

    def under_kinship(self) -> tuple[Outcome, str]:
        share = self.events.mean()
        return LeastSquares(self.values), (
            f"The mixed model fits the {self._sizes} by least squares. Effects are linear slopes "
            f"of the response, not log odds ratios; dividing them by "
            f"{np.ptp(self.values) * share * (1 - share):.3g} approximates those."
        )

    def regression(self, layout: Layout) -> Regression:
        likelihood = Logistic.of(self.events, group_numbers(layout))
        if self.stratified and likelihood.sizes.mean() < _MATCHED:
            return Regression.of(Conditional(likelihood), layout.basis.T)
        return Regression.of(likelihood, layout.basis.T)

    def scores(self, layout: Layout) -> Array:
        """In the response's own units, which a selector's penalty may depend on."""
        if layout.basis.size and np.any(layout.residuals(self.events)):
            return super().scores(layout) * np.ptp(self.values)
        return self.values  # each group's fitted probability is its mean

    def curves(self, layout: Layout, fitted: Array) -> pd.DataFrame:
        rates = roc(self.events, fitted)
        return curve(f"{self.case}: AUC {area_under(*rates):.2f}", *rates)

    @property
    def _sizes(self) -> str:
        cases, controls = self.counts.values()
        return f"{counted(cases, 'case')} ({self.case!r}) and {counted(controls, 'control')}"
