"""The roles of a call's columns: responses, events, covariates, and those left over."""

import numpy as np
import pandas as pd
import pytest

from dspur import InputError
from dspur.study.inputs import Named, read_inputs


def read(X, y, **options):
    return read_inputs(X, y, needs_response=True, **options)


def test_classes_come_as_codes_with_their_labels(study):
    X, _ = study
    labels = pd.Series(["B2", "T", "b2 ", "BCR/ABL", "NA"] * 12, X.index)
    (response,) = read(X, labels).responses.values()
    assert response.classes == ("b2", "BCR/ABL", "T")
    np.testing.assert_array_equal(response.values[:5], [0, 2, 0, 1, np.nan])
    for bad, message in ((X.index + "x", "most samples"), (["l", *"01" * 29, "1"], "'l' is not")):
        with pytest.raises(InputError, match=message):
            read(X, pd.Series(bad, X.index))


@pytest.mark.parametrize(
    "coding",
    [(0, 1), (1, 2), (False, True), ("Alive", "Dead"), ("0:LIVING", "1:DECEASED"), ("ok", "died")],
)
def test_an_event_in_each_form(study, rng, tmp_path, coding):
    X, _ = study
    time, event = rng.permutation(60) + 1.0, rng.integers(2, size=60)
    table = pd.DataFrame({"time": time, "event": np.take(coding, event)}, X.index)
    table.rename(columns={"event": "status"}).to_csv(tmp_path / "y.csv", index=False)
    pairs = np.array(list(zip(event, time, strict=True)), [("died", bool), ("days", float)])
    for y, options in [
        (table[::-1], {}),
        (pairs, {}),
        (table["time"], {"event": table["event"][::-1]}),
        (time, {"event": table["event"].tolist()}),
        (tmp_path / "y.csv", {"column": "time", "event": "status"}),
        (tmp_path / "y.csv", {"event": "status"}),
        (tmp_path / "y.csv", {}),
        (table.assign(time=pd.to_timedelta(time, "D")), {}),
    ]:
        (response,) = read(X, y, **options).responses.values()
        np.testing.assert_array_equal([response.values, response.event], [time, event])


@pytest.mark.parametrize("event", [[0, 1, 2], ["a", "b", "b"]])
def test_an_event_that_is_not_clear_is_refused(study, event):
    with pytest.raises(InputError, match="An event has two values"):
        read(*study, event=event * 20)


def test_names_choose_among_a_file_of_covariates_or_add_to_it(study, tmp_path):
    X, y = study
    X[["g0", "g1"]].set_axis(["age", "dose"], axis=1).to_csv(tmp_path / "c.csv")
    for names, expected in ((["dose"], ["dose"]), (["g5"], ["age", "dose", "g5"])):
        assert list(read(X, y, covariates=Named(tmp_path / "c.csv", names)).covariates) == expected


def test_unused_columns_are_lined_up(study):
    X, y = study
    table = y.to_frame().assign(patient=np.arange(60) // 3, size=["<=2cm", ">2cm"] * 30)
    inputs = read(X.assign(cage=list("abc") * 20), table[:0:-1], covariates="size")
    assert list(inputs.responses) == ["y"] and list(inputs.unused) == ["patient", "cage"]
    np.testing.assert_array_equal(inputs.unused["patient"], [np.nan, *table["patient"][1:]])
    dated = y.set_axis(pd.date_range("2020-01-01", periods=60))
    assert list(read(X.values, dated).unused["date"]) == list(dated.index)


@pytest.mark.parametrize("leading", [4, 6])
def test_a_bed_gives_the_places_of_its_phenotypes(study, tmp_path, leading):
    X, _ = study
    places = {"#chr": 22, "start": [9, 19], "end": [10, 25], "pid": ["a", "b"], "gid": 7, "s": "+"}
    bed = pd.DataFrame(places).iloc[:, :leading].join(X.T[:2].reset_index(drop=True).iloc[:, ::-1])
    bed.to_csv(tmp_path / "y.bed.gz", sep="\t", index=False)
    bed.to_parquet(tmp_path / "y.parquet")
    for y in (bed, bed.set_index("pid"), tmp_path / "y.bed.gz", tmp_path / "y.parquet"):
        inputs = read(X, y)
        assert inputs.places.loc["b"].tolist() == ["22", 20, 25, "7", "+"][: leading - 1]
        np.testing.assert_array_equal(inputs.responses["b"].values, X["g1"])
    with pytest.raises(InputError, match="several phenotypes named 'a'"):
        read(X, bed.assign(pid="a"))


def test_a_covariate_that_the_design_shares_is_not_a_key(study, rng):
    X, y = (part.reset_index(drop=True) for part in study)
    X["income"] = rng.choice(90_000, 60, replace=False)
    inputs = read(X, y, covariates=X[["g0", "income"]])
    assert list(inputs.covariates) == ["g0", "income"] and inputs.design.shape == X.shape
    years = pd.DataFrame({"year": range(1950, 2010), "g0": X["g0"]})
    assert list(read(X, y, covariates=years).covariates) == ["year", "g0"]
