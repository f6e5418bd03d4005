"""Samples that are times: their order, lags and differences, and a response's own past."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.errors import InputError, counted
from dspur.kernels.blocks import Array, Block, unpack
from dspur.nulls import NULLS
from dspur.options.sets import Options
from dspur.study.inputs import Column, Inputs, Response
from dspur.study.periods import Periods, dated_periods, find_periods

_MOST_CHOSEN_LAGS = 13  # a year of months, and one more
_LEAST_KEPT = 0.9  # the share of the rows that further lags must leave


@dataclass(frozen=True)
class Difference:
    """Changes since the period before, in each column. A row with no such period is missing."""

    previous: Array
    times: int

    def __call__(self, block: Block, positions: object = None) -> Array:
        values = unpack(block).astype(np.float64)
        for _ in range(self.times):
            values = values - _at(values, self.previous)
        return values


@dataclass(frozen=True)
class Series:
    """A response on the rows of the features that it is to be tested against."""

    response: Response
    past: dict[str, Column] = field(default_factory=dict)  # its own lags, as more covariates
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Timeline:
    """A study's rows in time. Rows that are not times stay in their order, as one unit."""

    periods: Periods
    lag: int = 0
    differences: int = 0
    own_lags: int | None = 0  # None leaves the number to the data
    stated: bool = False  # an option said that the rows are times
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, inputs: Inputs, options: Options) -> "Timeline":
        n = inputs.design.shape[0]
        null = NULLS.get(options["method"])
        resampled_in_time = bool(options["block_length"] or (null and null.in_time_order))
        stated = resampled_in_time or bool(
            options["lag"] or options["difference"] or options["own_lags"]
        )
        periods = find_periods(inputs) if stated else dated_periods(inputs)
        if periods is None:
            return cls(Periods(np.zeros(n, np.int64), np.arange(n)))
        own_lags = options["own_lags"]
        if own_lags is None and not options["lag"]:
            # Nothing is being forecast, and the caller may have seen to dependence another way.
            own_lags = 0 if resampled_in_time or inputs.clusters is not None else None
        timeline = cls(periods, options["lag"], options["difference"], own_lags, stated)
        return replace(timeline, notes=timeline._describe(inputs)) if stated else timeline

    @property
    def dated(self) -> bool:
        return self.periods.labels is not None

    @cached_property
    def order(self) -> Array:
        """The design's rows, unit by unit, from first to last."""
        return np.lexsort((self.periods.steps, self.periods.units))

    @cached_property
    def previous(self) -> Array:
        """Each row's row one period earlier in the same unit, or −1."""
        return self._rows_after(-1)

    @cached_property
    def elapsed(self) -> Array:
        """The periods since each row's unit began."""
        steps = pd.Series(self.periods.steps)
        return (steps - steps.groupby(self.periods.units).transform("min")).to_numpy()

    @cached_property
    def difference(self) -> Difference | None:
        """What to map over the design's blocks."""
        return Difference(self.previous, self.differences) if self.differences else None

    def covariates(self, covariates: dict[str, Column]) -> dict[str, Column]:
        """Numbers are differenced with the features. All stay on the features' rows."""
        if self.difference is None:
            return covariates
        return {
            name: self.difference(column) if isinstance(column, np.ndarray) else column
            for name, column in covariates.items()
        }

    def series(
        self, response: Response, kept: Array, transform: Callable[[Array], Array] | None = None
    ) -> Series:
        """The response, differenced and moved `lag` periods back, with its own past.

        The number of lags is chosen on the `kept` rows. They go through `transform`, which is
        whatever the caller will do to the response itself.
        """
        values = self.difference(response.values) if self.difference else response.values
        moved = replace(response, values=values)
        classes = () if self.difference else response.classes
        if self.lag:
            later = self._rows_after(self.lag)
            event = None if response.event is None else _at(response.event, later)
            moved = replace(response, values=_at(values, later), event=event)
            if (later < 0).all():
                raise InputError(
                    f"No row has another {counted(self.lag, 'period')} after it in its unit."
                )
        if self.own_lags == 0 or response.event is not None:
            return Series(moved)
        if transform and not classes:
            values = values.copy()
            values[~np.isnan(values)] = transform(values[~np.isnan(values)])
        count = self.own_lags or self._choose_lags(values, kept)
        lags = [_at(values, self._rows_after(self.lag - back)) for back in range(1, count + 1)]
        past: dict[str, Column] = {
            f"own lag {back}": _as_covariate(column, classes) for back, column in enumerate(lags, 1)
        }
        if not past:
            return Series(moved)
        how = "" if self.own_lags else " chosen by AIC"
        note = f"The response is tested given its own past, with {counted(count, 'lag')}{how}."
        return Series(moved, past, [note])

    def _rows_after(self, count: int) -> Array:
        """Each row's row `count` periods later in the same unit, or −1."""
        steps, units = self.periods.steps, self.periods.units
        keys = units * (2 * (int(steps.max()) + abs(count)) + 1) + steps
        places = np.searchsorted(keys[self.order], keys + count).clip(max=len(keys) - 1)
        rows = self.order[places]
        return np.where(keys[rows] == keys + count, rows, -1)

    def _choose_lags(self, values: Array, kept: Array) -> int:
        """A forecast always has a lag. Another series has them only if it is dependent."""
        history = [np.where(kept, values, np.nan), _at(values, self.previous)]
        complete = ~np.isnan(history).any(axis=0)
        pairs = int(complete.sum())
        if pairs < 10:  # too short to spare any
            return 0
        if not self.lag and not _is_dependent(history[0][complete], history[1][complete]):
            return 0
        while len(history) <= _MOST_CHOSEN_LAGS:
            earlier = _at(values, self._rows_after(-len(history)))
            left = complete & ~np.isnan(earlier)
            if left.sum() < _LEAST_KEPT * pairs:
                break
            history.append(earlier)
            complete = left
        present, *lags = (column[complete] for column in history)
        return _order_by_aic(present, lags)

    def _describe(self, inputs: Inputs) -> list[str]:
        periods, order = self.periods, self.order
        units = len(np.unique(periods.units))
        if units > 1:
            basis = "by date" if self.dated else "in the order of the rows"
            notes = [f"A panel of {units:,} units: time runs within each, {basis}."]
        elif periods.labels is not None:
            notes = [f"Time runs from {periods.labels[order[0]]} to {periods.labels[order[-1]]}."]
        elif inputs.design.ids is None or inputs.design.numbered:
            notes = []
        else:
            first, last = inputs.design.samples[[0, -1]]
            notes = [
                f"Time runs from {first} to {last}, in the order of the rows: "
                "the sample IDs are not dates."
            ]
        within = np.diff(periods.units[order]) == 0
        gaps = order[:-1][within & (np.diff(periods.steps[order]) > 1)]
        if len(gaps) and periods.labels is not None:
            places = "once" if len(gaps) == 1 else f"{len(gaps):,} times, first"
            notes.append(
                f"The dates skip {places} after {periods.labels[gaps[0]]}. "
                "No lag or difference steps over a gap."
            )
        if not periods.regular:
            notes.append("The dates are unevenly spaced, so each counts as one period.")
        if self.lag and inputs.covariates:
            notes.append(
                f"Covariates are lagged with the features, by {counted(self.lag, 'period')}: "
                "do not lag them yourself."
            )
        return notes


def _at(values: Array, rows: Array) -> Array:
    """The values in those rows, and NaN where the row is −1."""
    taken = values[rows].astype(np.float64, copy=False)
    taken[rows < 0] = np.nan
    return taken


def _as_covariate(values: Array, classes: tuple[str, ...]) -> Column:
    if len(classes) <= 2:
        return values
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(classes))


def _is_dependent(present: Array, before: Array) -> bool:
    """Whether the lag-1 autocorrelation is three standard errors from zero."""
    present, before = present - present.mean(), before - before.mean()
    scale = np.linalg.norm(present) * np.linalg.norm(before)
    return bool(abs(present @ before) > 3 * scale / math.sqrt(len(present)))


def _order_by_aic(present: Array, lags: list[Array]) -> int:
    """The order of the autoregression, from 1 up, with the least AIC."""
    n = len(present)
    triangle = np.asarray(np.linalg.qr(np.column_stack([np.ones(n), *lags, present]), mode="r"))
    left = np.cumsum(triangle[::-1, -1] ** 2)[::-1][2:]  # squares left by 1, 2, … lags
    left = np.maximum(left, 1e-20 * left[0] + 1e-300)
    return int(np.argmin(n * np.log(left) + 2 * np.arange(len(left)))) + 1
