"""Samples that are times: their order, lags and differences."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.data.dates import YEARS, dates, strays
from dspur.data.design import Design
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array, Block, unpack

_TIME = re.compile(r"t|.*(date|time|year|quarter|month|week|day|period).*")


def time_order(design: Design, needed: bool) -> tuple[Array, list[str]]:
    """The design's rows from first to last, by date where the IDs are dates; and a note on it."""
    rows = np.arange(design.shape[0])
    if design.ids is None or design.numbered:
        return rows, []
    labels = design.samples
    if not needed:  # plain numbers are likelier to be people than years
        orders = [] if labels[0].isdigit() else _by_date(labels)
        return (orders[0] if orders else rows), []
    orders = _by_date(labels) or _by_number(labels, str(design.ids.columns[-1]))
    if len(orders) > 1 and not all(np.array_equal(orders[0], order) for order in orders):
        raise InputError(
            f"Dates such as {labels[0]!r} could have the day or the month first. "
            "Write them as YYYY-MM-DD."
        )
    if not orders and not labels[len(labels) // 2].isdigit() and len(odd := strays(labels)):
        raise InputError(
            f"The samples of {design.name} cannot be put in time order: {listed(odd, 3)} must be "
            "dates, spelt like the others. Mend or remove those rows."
        )
    times = labels if orders else pd.Index(design.ids.iloc[:, -1])
    if not times.is_unique and (orders or not design.ids.iloc[:, 0].is_unique):
        raise InputError(
            f"A time series has one row for each date, but {design.name} repeats "
            f"{listed(times[times.duplicated()].unique(), 3)}. Give each row its whole date in "
            "one column. For a panel, make the lags yourself and pass the units as --clusters."
        )
    order = orders[0] if orders else rows
    basis = "" if orders else ", in the order of the rows: the sample IDs are not dates"
    return order, [f"Time runs from {labels[order[0]]} to {labels[order[-1]]}{basis}."]


def _by_date(labels: pd.Index) -> list[Array]:
    """Of day first and month first, the right reading is the one whose dates are evenly spaced."""
    readings = [reading.to_numpy() for reading in dates(labels)]
    gaps = [np.diff(np.sort(reading)).max(initial=0) for reading in readings]
    return [
        np.argsort(reading, kind="stable")
        for reading, gap in zip(readings, gaps, strict=True)
        if gap == min(gaps)
    ]


def _by_number(labels: pd.Index, name: str) -> list[Array]:
    """Years with fractions, or any numbers in a column that is named for time."""
    values = pd.to_numeric(labels, errors="coerce").to_numpy(np.float64)
    years = ((values >= YEARS[0]) & (values <= YEARS[1])).all()
    timed = years or (_TIME.fullmatch(name.casefold()) and not np.isnan(values).any())
    return [np.argsort(values, kind="stable")] if timed else []


def ahead(values: Array, order: Array, lag: int) -> Array:
    """Give each row the value from `lag` steps later."""
    moved = np.full(len(values), np.nan)
    moved[order[: max(len(order) - lag, 0)]] = values[order[lag:]]
    return moved


@dataclass(frozen=True)
class Difference:
    """Differences along time of each column; the first rows become missing."""

    order: Array
    times: int

    def __call__(self, block: Block, positions: object = None) -> Array:
        values = unpack(block)[self.order].astype(np.float64)
        changes = np.full(values.shape, np.nan)
        changes[self.order[self.times :]] = np.diff(values, self.times, axis=0)
        return changes

    def covariate(self, column: Array | pd.Categorical) -> Array | pd.Categorical:
        return self(column) if isinstance(column, np.ndarray) else column
