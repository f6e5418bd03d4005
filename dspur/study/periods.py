"""Which unit and which period each row of a design belongs to."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.data.design import as_text
from dspur.data.tables.dates import YEARS, dates, strays
from dspur.data.tables.names import TIME
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array
from dspur.study.inputs import Inputs

# Looser than TIME, since a sample ID cannot be a survival time or a birthday.
_TIME_ID = re.compile(r"t|.*(date|time|year|quarter|month|week|day|period|wave|visit).*")
_LONGEST_HOLIDAY = 5  # days from one trading day to the next


@dataclass(frozen=True)
class Dates:
    """One column that tells the time."""

    labels: pd.Index
    times: Array  # datetime64, or plain numbers


@dataclass(frozen=True)
class Periods:
    """A number for each row's unit, and one for its period: a step of 1 is the next period."""

    units: Array
    steps: Array
    labels: pd.Index | None = None  # each row's date as it was written, if rows have dates
    regular: bool = True  # if not, the next date is the next period, however far off it is


def find_periods(inputs: Inputs) -> Periods:
    """For a study that is said to be in time. Without dates, rows are taken to be in order."""
    if periods := _from_ids(inputs, strict=True) or _from_columns(inputs):
        return periods
    units = _undated_units(inputs)
    return Periods(units, pd.Series(units).groupby(units).cumcount().to_numpy())


def dated_periods(inputs: Inputs) -> Periods | None:
    """For any other study: its periods, if the sample IDs are plainly dates."""
    try:
        return _from_ids(inputs, strict=False)
    except InputError:
        return None


def _from_ids(inputs: Inputs, strict: bool) -> Periods | None:
    design = inputs.design
    if design.ids is None or design.numbered:
        return None
    ids = {str(name): pd.Index(column) for name, column in design.ids.items()}
    named = {name: labels for name, labels in ids.items() if _names_time(name)}
    if len(named) > 1:  # a year and a month, say
        first, *rest = (ids.pop(name) for name in named)
        named = {"date": first.str.cat(rest, sep=" ")}
        ids |= named
    found = {
        name: column
        for name, labels in (named or ids).items()
        # Plain numbers are likelier to be people than years.
        if (strict or named or not labels[0].isdigit()) and (column := _read(labels, name))
    }
    if len(found) > 1:
        raise InputError(
            f"Either of the ID columns of {design.name} could be the date. Name one of them 'date'."
        )
    if not found:
        return _without_dates(design.name, ids) if strict else None
    ((name, column),) = found.items()
    others = [pd.factorize(labels)[0] for other, labels in ids.items() if other != name]
    units = _units(column, others) if others else _units(column, _groups(inputs))
    if units is None:
        raise _repeated(design.name, column.labels)
    return _periods(column, units)


def _without_dates(name: str, ids: dict[str, pd.Index]) -> Periods | None:
    """IDs that are no dates may end in one, as ACME_1999 does, or be dates with a flaw."""
    labels = list(ids.values())[-1]
    if not labels[len(labels) // 2].isdigit() and len(odd := strays(labels)):
        raise InputError(
            f"The samples of {name} cannot be put in time order: {listed(odd, 3)} must be "
            "dates, spelt like the others. Mend or remove those rows."
        )
    if not any(column.is_unique for column in ids.values()):
        raise _repeated(name, labels)
    parts = labels.str.extract(r"^(.+?)[_ :|-](\d{4}\b.*|\d{4}[QqMm]\d+)$")
    if parts.notna().all(axis=None) and (column := _read(pd.Index(parts[1]), "")):
        units = _units(column, [pd.factorize(parts[0])[0]])
        return None if units is None else _periods(column, units)
    return None


def _from_columns(inputs: Inputs) -> Periods | None:
    """Dates from a column that is named for time and that, with the units, identifies the rows."""
    found = {}
    unordered = None
    for name, cells in [*inputs.unused.items(), *inputs.covariates.items()]:
        if not TIME.fullmatch(str(name)) or pd.isna(cells).any():
            continue
        column = _read(pd.Index(as_text(cells)), str(name))
        if column and (units := _units(column, _groups(inputs))) is not None:
            found[name] = _periods(column, units)
        elif column and column.times.dtype.kind == "M" and (np.diff(column.times) < 0).any():
            unordered = _repeated(f"the column {name!r}", column.labels)
    if unordered and not found:
        raise unordered
    if len({np.lexsort((each.steps, each.units)).tobytes() for each in found.values()}) > 1:
        raise InputError(
            f"The columns {listed(found)} put the rows in different orders of time. "
            "Make the date the sample ID, or keep only one of them."
        )
    return next(iter(found.values()), None)


def _groups(inputs: Inputs) -> list[Array]:
    """What could be the units of a panel: the groups that the caller named, then other text."""
    named = [codes for codes in (inputs.clusters, inputs.strata) if codes is not None]
    others = [
        pd.factorize(cells)[0]
        for name, cells in [*inputs.covariates.items(), *inputs.unused.items()]
        if cells.dtype.kind == "O" and not _names_time(str(name))
    ]
    return [codes for codes in (*named, *others) if 2 * len(np.unique(codes)) <= len(codes)]


def _units(column: Dates, groups: list[Array]) -> Array | None:
    """The first grouping within which no date repeats. Dates that never repeat are one series."""
    for units in (np.zeros(len(column.times), np.int64), *groups):
        if pd.MultiIndex.from_arrays([units, column.times]).is_unique:
            return units
    return None


def _undated_units(inputs: Inputs) -> Array:
    n, strata = inputs.design.shape[0], inputs.strata
    if inputs.clusters is not None:
        return inputs.clusters if strata is None else inputs.clusters * (n + 1) + strata
    if strata is None:
        return np.zeros(n, np.int64)
    labelled = strata[strata >= 0]
    if np.count_nonzero(np.diff(labelled)) >= len(np.unique(labelled)):
        raise InputError(
            "The rows have no dates and the strata are interleaved, so they could be the units of "
            "a panel or the seasons of one series. Give the rows dates as sample IDs, or name a "
            "panel's units as the clusters too."
        )
    return strata


def _repeated(name: str, labels: pd.Index) -> InputError:
    return InputError(
        f"A time series has one row for each date, but {name} repeats "
        f"{listed(labels[labels.duplicated()].unique(), 3)}. Give each row its whole date in one "
        "column. For a panel, name the units as the clusters."
    )


def _names_time(name: str) -> bool:
    return bool(_TIME_ID.fullmatch(name.casefold()))


def _read(labels: pd.Index, name: str) -> Dates | None:
    times = _as_dates(labels)
    if times is None:
        times = _as_numbers(labels, name)
    return None if times is None else Dates(labels, times)


def _as_dates(labels: pd.Index) -> Array | None:
    """The first of every month is not the first twelve days of every January."""
    readings = [reading.to_numpy() for reading in dates(labels)]
    if not readings:
        return None
    widest = [np.diff(np.sort(reading)).max(initial=0) for reading in readings]
    even = [reading for reading, gap in zip(readings, widest, strict=True) if gap == min(widest)]
    if len({np.argsort(reading, kind="stable").tobytes() for reading in even}) > 1:
        raise InputError(
            f"Dates such as {labels[0]!r} could have the day or the month first. "
            "Write them as YYYY-MM-DD."
        )
    return even[0]


def _as_numbers(labels: pd.Index, name: str) -> Array | None:
    """Years with fractions, or any numbers in a column that is named for time."""
    if not _names_time(name) and not labels[0][:4].isdigit():
        return None
    values = pd.to_numeric(labels, errors="coerce").to_numpy(np.float64)
    if np.isnan(values).any() or not (_are_years(values) or _names_time(name)):
        return None
    # A year and then its quarter, month or week, as in 19953, 199552 and 1995.12.
    for scale, base in ((1, 10), (1, 100), (100, 100)):
        year, period = np.divmod((values * scale).round(6), base)
        counted = np.array_equal(np.unique(period), np.arange(1, period.max() + 1))
        if _are_years(year) and counted and period.max() <= 53:
            return year * min(period.max(), 52.5) + period
    return values


def _are_years(values: Array) -> bool:
    return bool(((values >= YEARS[0]) & (values <= YEARS[1])).all())


def _periods(column: Dates, units: Array) -> Periods:
    """Count periods in the usual spacing of the dates, so that a missing one leaves a gap."""
    order = np.lexsort((column.times, units))
    times, within = column.times[order], np.diff(units[order]) == 0
    is_calendar = times.dtype.kind == "M"
    spacings = np.diff(times) / np.timedelta64(1, "D") if is_calendar else np.diff(times)
    if is_calendar and _are_trading_days(times, spacings[within]):
        spacings = np.where(spacings < _LONGEST_HOLIDAY + 0.5, 1, spacings)
    strides, regular = np.ones(len(spacings), np.int64), True
    if within.any():
        usual = np.quantile(spacings[within], 0.5, method="lower")
        single = within & (np.abs(spacings - usual) <= usual / 4)
        regular = bool(2 * single.sum() > within.sum())
        if regular:
            strides[within] = np.maximum(1, np.rint(spacings[within] / spacings[single].mean()))
    steps = np.empty(len(order), np.int64)
    steps[order] = np.append(0, np.cumsum(strides))
    return Periods(units, steps, column.labels, regular)


def _are_trading_days(times: Array, spacings: Array) -> bool:
    """Daily dates from which some day of the week is always absent."""
    daily = len(spacings) > 0 and abs(np.median(spacings) - 1) < 0.25
    return bool(daily) and pd.DatetimeIndex(times).day_of_week.nunique() < 7
