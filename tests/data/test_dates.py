"""Dates as sample IDs: their spellings, and the order of time."""

import numpy as np
import pandas as pd
import pytest
from helpers import best, text

import dspur
from dspur import InputError


def test_dates_join_whatever_their_spelling(study, tmp_path):
    X, y = study
    days = pd.date_range("2020-01-01", periods=60)
    for spelling in ("%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"):
        y.set_axis(days.strftime(spelling).rename("date"))[::-1].to_csv(tmp_path / "y.csv")
        assert best(X.set_axis(days), tmp_path / "y.csv") == best(X, y)


MONTHS = pd.date_range("1966-01-01", periods=60, freq="MS")
QUARTERS = pd.period_range("1960Q1", periods=60, freq="Q")
HOURS = pd.date_range("2020-10-24", periods=60, freq="h", tz="Europe/Paris")  # the clocks go back
TIMES = [
    *map(MONTHS.strftime, ["%Y-%m", "%Y/%m", "%Y.%m", "%Y:%m", "%YM%m", "%Y-M%m", "%Y%m", "%m/%Y"]),
    *map(MONTHS.strftime, ["%m.%Y", "%b-%y", "%B %Y", "%Y %b", "%b%Y", "%Y%m%d", "%d%b%Y"]),
    *map(MONTHS.strftime, ["%d-%b-%y", "%d.%m.%Y", "%m/%d/%y", "%B %d, %Y", "%a, %d %b %Y"]),
    MONTHS.strftime("%Y-%m-%dT00:00:00Z"),
    *map(QUARTERS.strftime, ["%YQ%q", "%Y-Q%q", "%Yq%q", "Q%q %Y", "%qQ%Y", "%Y:%q"]),
    pd.date_range("1999-06-07", periods=60, freq="7D").strftime("%G-W%V"),
    HOURS,
    HOURS.tz_convert("UTC").strftime("%m/%d/%Y %I:%M %p"),
    pd.Index(range(1950, 2010)),
    pd.Index(1990 + np.arange(60) / 4),
    pd.Index((MONTHS.year + MONTHS.month / 100).round(2)),  # October is 1966.1
    pd.Index(range(36000, 36060)),  # a spreadsheet's own numbers for days
]


@pytest.mark.parametrize("times", TIMES, ids=lambda times: str(times[1]))
def test_a_lag_follows_the_dates_whatever_their_spelling_and_order(study, tmp_path, times):
    X, y = study
    table = X.assign(y=np.roll(y, 1)).set_axis(times.rename("date"))
    for rows in (table[::-1], table.sample(frac=1, random_state=0)):
        rows.to_csv(tmp_path / "all.csv")
        assert best(tmp_path / "all.csv", "y", lag=1, own_lags=0) == best(X[:-1], y[:-1])


def test_quarters_join_whatever_their_spelling(study):
    X, y = study
    for spelling in ("%Y:%q", "Q%q %Y"):
        assert best(X.set_axis(QUARTERS), y.set_axis(QUARTERS.strftime(spelling))[::-1]) == best(
            X, y
        )


def test_ids_that_only_resemble_years_stay_text(study):
    X, y = study
    numbers = pd.Index(range(1801, 1861)).astype(str)
    with pytest.raises(InputError, match="No sample IDs match"):
        best(X.set_axis("M" + numbers), y.set_axis(numbers))


def test_the_order_of_time_is_stated_or_refused(study, tmp_path):
    X, y = study
    table = X.assign(y=y)
    assert "from s0 to s59, in the order of the rows" in str(
        dspur.max_correlation(table, "y", lag=1)
    )
    with pytest.raises(InputError, match="'Average' must be dates"):
        best(table.set_axis(["Average", *MONTHS[1:].astype(str)]), "y", lag=1)
    with pytest.raises(InputError, match="one row for each date"):
        best(table.set_axis(MONTHS.year), "y", lag=1)
    fred = text(table.set_axis(MONTHS.rename("sasdate")))
    (tmp_path / "fred.csv").write_text(fred.replace("\n", "\nTransform:" + ",5" * 41 + "\n", 1))
    assert best(tmp_path / "fred.csv", "y") == best(X, y)
