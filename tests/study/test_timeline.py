"""Lags and differences follow units and dates, and a series is tested given its own past."""

import numpy as np
import pandas as pd
import pytest
from helpers import autoregressive

import dspur
from dspur import InputError
from dspur.study.inputs import read_inputs
from dspur.study.timeline import Timeline

MONTHS = pd.date_range("1990-01-01", periods=48, freq="MS")
TRADING_DAYS = pd.bdate_range("2021-03-01", periods=50).drop(["2021-04-02", "2021-04-05"])


def prepared(y, clusters=None, strata=None, **options):
    X = np.ones((len(y), 1))
    X = pd.DataFrame(X, y.index) if isinstance(y, pd.Series) else X
    inputs = read_inputs(X, np.asarray(y), needs_response=True, clusters=clusters, strata=strata)
    usual = {"lag": 0, "own_lags": None, "difference": 0, "block_length": None, "method": "auto"}
    timeline = Timeline.of(inputs, usual | options)
    return timeline, timeline.series(*inputs.responses.values(), inputs.kept)


def moved(y, **options):
    return prepared(y, own_lags=0, **options)[1].response.values


@pytest.mark.parametrize(
    "times",
    [
        MONTHS,
        MONTHS + pd.offsets.BMonthEnd(),
        MONTHS.strftime("%d/%m/%Y"),
        pd.period_range("1960Q1", periods=48, freq="Q").astype(str),
        pd.date_range("2020-01-01", periods=48),
        pd.Index(range(1950, 1998)),
        pd.Index((MONTHS.year + MONTHS.month / 100).round(2)),
        pd.Index([10 * (1990 + q // 4) + q % 4 + 1 for q in range(48)]),
    ],
    ids=lambda times: str(times[1]),
)
def test_nothing_steps_over_a_missing_date(rng, times):
    whole = pd.Series(rng.standard_normal(48), times.rename("date"))
    whole.iloc[[7, 20, 21]] = np.nan
    y = whole.dropna().sample(frac=1, random_state=0)
    np.testing.assert_array_equal(moved(y, lag=2), whole.shift(-2)[y.index])
    np.testing.assert_array_equal(moved(y, difference=2), whole.diff().diff()[y.index])
    assert "skip 2 times" in prepared(y, lag=1)[0].notes[1]


def test_weekends_holidays_and_uneven_dates_are_no_gaps(rng):
    events = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.cumsum(rng.integers(1, 90, 48)), "D")
    for days in (TRADING_DAYS, events):
        y = pd.Series(rng.standard_normal(48), days)
        np.testing.assert_array_equal(moved(y, lag=1), y.shift(-1))


def test_nothing_crosses_from_one_unit_to_the_next(rng):
    index = pd.MultiIndex.from_product([["a", "b", "c"], range(2000, 2008)], names=["firm", "year"])
    whole = pd.Series(rng.standard_normal(24), index)
    firm = index.get_level_values(0).to_numpy()
    for groups in ({"clusters": firm}, {"strata": firm}):
        found = moved(whole.to_numpy(), lag=1, **groups)
        np.testing.assert_array_equal(found, whole.groupby("firm").shift(-1))
    whole.iloc[11] = np.nan
    y = whole.dropna().sample(frac=1, random_state=0)
    fused = y.set_axis([f"{firm}_{year}" for firm, year in y.index])
    for panel in (y, y.swaplevel(), fused):
        lagged, changes = whole.groupby("firm").shift(-1), whole.groupby("firm").diff()
        np.testing.assert_array_equal(moved(panel, lag=1), lagged[y.index])
        np.testing.assert_array_equal(moved(panel, difference=1), changes[y.index])


def test_interleaved_strata_without_dates_are_refused(rng):
    with pytest.raises(InputError, match="units of a panel or the seasons"):
        moved(rng.standard_normal(24), strata=np.arange(24) % 4, lag=1)


def test_the_own_past_is_the_periods_just_before_the_response(rng):
    y = pd.Series(rng.standard_normal(48), MONTHS)
    series = prepared(y, lag=3, own_lags=2)[1]
    np.testing.assert_array_equal(series.past["own lag 1"], y.shift(-2))
    np.testing.assert_array_equal(series.past["own lag 2"], y.shift(-1))


def test_own_lags_are_chosen_where_they_are_needed(rng):
    days = pd.date_range("2000-01-01", periods=600)
    white, persistent = rng.standard_normal(600), autoregressive(rng, 600, 1, 0.8)[:, 0]
    seasonal = autoregressive(rng, 50, 12, 0.7).ravel()
    assert not prepared(pd.Series(white, days))[1].past
    assert not prepared(persistent)[1].past
    assert not prepared(pd.Series(persistent, days), method="shift")[1].past
    assert prepared(pd.Series(persistent, days))[1].past
    assert prepared(white, lag=1)[1].past
    assert len(prepared(seasonal, lag=1)[1].past) >= 12


def test_a_panel_takes_its_dates_and_units_from_the_response_table(rng):
    index = pd.MultiIndex.from_product([list("abcdef"), range(2000, 2010)], names=["firm", "year"])
    X = pd.DataFrame(rng.standard_normal((60, 5)), index)
    y = X[2].groupby("firm").shift(1).fillna(0).mul(2).rename("y").sample(frac=1, random_state=0)
    table = y.reset_index().assign(sample=[f"s{i}" for i in range(60)])
    values = X.loc[y.index].to_numpy()
    labelled = pd.DataFrame(values, pd.Index(table["sample"]))
    for design, response in ((labelled, table), (values, table.drop(columns="sample"))):
        result = dspur.association_scan(design, response, column="y", lag=1, own_lags=0, rng=1)
        assert result.n_samples == 54 and result.hits["correlation"][0] == pytest.approx(1)
