"""Censored times, fitted by Cox's proportional hazards."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd

from dspur.errors import InputError, counted, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.kernels.likelihoods.cox import Cox
from dspur.kernels.likelihoods.regression import Regression
from dspur.options.sets import Options
from dspur.study.inputs import Response
from dspur.study.outcomes.base import FitPlot
from dspur.study.outcomes.curves import curve, kaplan_meier
from dspur.study.outcomes.likelihood import LikelihoodOutcome, group_numbers


class Survival(LikelihoodOutcome):
    family = "cox"
    effect = "log hazard ratio"
    count_name = "events"
    more_columns: ClassVar = {"fit": str, count_name: int}
    plot = FitPlot("survival", "time", "share without the event", "steps-post", diagonal=False)
    methods = (
        "The response entered as the martingale residuals of a Cox model of the covariates, with "
        "Efron's rule for ties. Effects are log hazard ratios."
    )

    @classmethod
    def of(cls, response: Response, called: str, options: Options) -> Self:
        times, events = response.values, response.event
        if events is None:
            raise InputError(
                f"{option('family', cls.family)} needs to know which times of {called} are events "
                f"and which are censored: give {option('event', ...)}."
            )
        if response.classes:
            raise InputError(f"Survival times must be numbers, and {called} is text or categories.")
        if negative := int(np.sum(times < 0)):
            raise InputError(
                f"Survival times cannot be negative, and {called} has "
                f"{counted(negative, 'negative time')}, down to {times.min():g}."
            )
        if not events.any():
            raise InputError(
                f"There are no events in {called}: all {len(times):,} times are censored."
            )
        return cls(times, events.astype(np.float64), options["strata"] is not None)

    @property
    def counts(self) -> dict[str, int]:
        events = int(self.events.sum())
        return {"events": events, "censored": len(self.events) - events}

    @property
    def description(self) -> str:
        events, censored = self.counts.values()
        return (
            f"Family: cox, with {counted(events, 'event')} and "
            f"{counted(censored, 'censored time')}. Effects are log hazard ratios."
        )

    def regression(self, layout: Layout) -> Regression:
        """Strata have their own baselines. A covariate's levels only multiply the one baseline."""
        if self.stratified:
            strata, covariates = group_numbers(layout), layout.basis
        else:
            strata, covariates = np.zeros(layout.n, np.int64), layout.effects()[:, 1:]
        return Regression.of(Cox.of(self.values, self.events, strata), covariates.T)

    def curves(self, layout: Layout, fitted: Array) -> pd.DataFrame:
        """Kaplan–Meier curves of those below the median risk and those above it."""
        median = np.median(fitted)
        high = fitted > median if fitted.max() > median else fitted >= median
        curves = [
            curve(f"{name} (n = {own.sum():,})", *kaplan_meier(self.values[own], self.events[own]))
            for name, own in (("lower risk", ~high), ("higher risk", high))
        ]
        return pd.concat(curves, ignore_index=True)
