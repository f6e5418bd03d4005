"""What a column means: categories, units and codes for missing."""

import calendar

import numpy as np
import pandas as pd
import pytest
from helpers import best, genotypes

import dspur
from dspur import InputError


def test_two_levels_of_text(study, tmp_path):
    X, y = study
    labels = pd.Series(np.where(y > 0, "Case", "control"), y.index).mask(y > 3, "CASE ")
    labels.rename("status").to_csv(tmp_path / "y.csv")
    (tmp_path / "y.cls").write_text(
        "60 2 1\n# tumour normal\n" + " ".join(np.where(y > 0, "tumour", "normal"))
    )
    for response in (labels, tmp_path / "y.csv", tmp_path / "y.cls"):
        assert best(X, response) == best(X, y > 0)


@pytest.mark.parametrize(
    "groups",
    [
        (["Yes", "yes", "Y"], ["No", "NO", "n "]),
        (["UK", "uk"], ["New York", "new  york"], ["1", "1.0"]),
        (["M", "Male"], ["F", "female"]),
        (["AA"], ["Aa"], ["aa"]),
        (["AaBb"], ["aabb"], ["A"], ["AB", "ab"]),
        (["10mg"], ["20mg"], ["40mg"]),
        tuple([f"{cage}F"] for cage in range(9)),
        tuple([f"{code} {word}"] for code, word in enumerate(calendar.month_name[1:9])),
    ],
    ids=str,
)
def test_the_spellings_of_a_category_are_one(study, rng, groups):
    X, y = study
    codes = rng.integers(len(groups), size=60)
    typed = np.array([rng.choice(groups[code]) for code in codes])
    truth = dspur.reference.correlations(X.values, y.values, np.eye(len(groups))[codes])[3]
    assert best(X, y, covariates=typed)[2] == best(X, y, strata=typed)[2] == truth


def test_clusters_ignore_letter_case(study):
    family = np.array([f"fam{i % 20}" for i in range(60)])
    typed = np.where(np.arange(60) < 20, np.char.upper(family), family)
    clean, mixed = (dspur.null_distribution(*study, clusters=c, rng=1) for c in (family, typed))
    np.testing.assert_array_equal(clean.samples["wild"], mixed.samples["wild"])


@pytest.mark.parametrize("spelling", ["{}%", "{} %", "${}", "{} €", "{} kg", "{}mg/dl", "{}°C"])
def test_numbers_with_a_unit(study, tmp_path, spelling):
    X, y = study
    X.assign(g3=X["g3"].map(spelling.format)).to_csv(tmp_path / "X.csv")
    dose = X["g7"].round(1)
    assert best(tmp_path / "X.csv", y.map(spelling.format)) == best(X, y)
    assert best(X, y, covariates=dose.map(spelling.format)) == best(X, y, covariates=dose)


def test_text_that_is_no_factor_is_refused(study):
    X, y = study
    dose = X["g7"].round(1)
    months = pd.date_range("1966-01-01", periods=60, freq="MS")
    for typed, message in [
        (dose.map("{} kg".format).mask(dose > 1, "3 lb"), "differ in their unit"),
        (dose.map("{}%".format).mask(dose > 1, "0.3"), "differ in their unit"),
        (dose.astype(str).mask(dose > 2, "5k"), "'5k' is not a number"),
        (months[np.maximum(np.arange(60), 9)].astype(str), "different value for most samples"),
    ]:
        with pytest.raises(InputError, match=message):
            best(X, y, covariates=typed)


def test_truth_values_are_features(study, tmp_path):
    X, y = study
    (X > 0).replace({True: "TRUE", False: "FALSE"}).to_csv(tmp_path / "X.csv")
    assert best(tmp_path / "X.csv", y) == best(X > 0, y)


@pytest.mark.parametrize("code", [-999, 999, -99])
def test_codes_for_missing_in_a_response_are_refused(study, tmp_path, code):
    X, y = study
    y.mask(y > 4, code).to_csv(tmp_path / "y.csv")
    with pytest.raises(InputError, match=f"{code} looks like a code"):
        best(X, tmp_path / "y.csv")


@pytest.mark.parametrize("code", [-1, -9, 9, -127])
def test_a_missing_call_is_not_read_as_a_dosage(rng, tmp_path, code):
    X, y = genotypes(rng, 60, 50), rng.standard_normal(60)
    X[rng.random(X.shape) < 0.02] = code
    np.save(tmp_path / "X.npy", X)
    for design in (X, tmp_path / "X.npy"):
        with pytest.raises(InputError, match=f"{code} looks like a code"):
            best(design, y)
    assert best(X + 10.0, y)[2] == np.abs(dspur.reference.correlations(X, y)).max()


def test_covariates_of_every_kind(study, rng, tmp_path):
    X, y = study
    site, age = rng.choice(["north", "South", "east"], 60), rng.integers(20, 70, 60)
    dummies = pd.get_dummies(site).assign(age=age, one=1).set_axis(X.index)
    table = pd.DataFrame({"y": y, "site": np.where(y > 1, np.char.upper(site), site), "age": age})
    table[::-1].to_csv(tmp_path / "all.csv")
    table[["site", "age"]].to_csv(tmp_path / "covariates.csv")
    truth = dspur.reference.correlations(X.values, y.values, dummies.to_numpy(float))[3]
    assert best(X, y, covariates=dummies)[2] == truth
    assert best(X, y, covariates=tmp_path / "covariates.csv")[2] == truth
    assert best(X, tmp_path / "all.csv", covariates=["Site", "age"])[2] == truth
