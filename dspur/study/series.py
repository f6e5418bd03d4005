"""Samples that are times: their order, lags and differences."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.join import dates
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block, unpack


def time_order(design: Design, needed: bool) -> Array:
    """The design's rows from first to last: by date if the IDs are dates, else as they stand."""
    labelled = design.ids is not None and not design.numbered
    readings = dates(design.samples) if labelled else []
    # Of day first and month first, the right reading is the one whose dates are evenly spaced.
    gaps = [np.diff(np.sort(reading.to_numpy())).max(initial=0) for reading in readings]
    orders = [
        np.argsort(r.to_numpy(), kind="stable")
        for r, g in zip(readings, gaps, strict=True)
        if g == min(gaps)
    ]
    if needed and len(orders) > 1 and not np.array_equal(orders[0], orders[1]):
        raise InputError(
            f"Dates such as {design.samples[0]!r} could have the day or the month first. "
            "Write them as YYYY-MM-DD."
        )
    return orders[0] if orders else np.arange(design.shape[0])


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
