"""What a column means: categories, units and codes for missing."""

import calendar

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import best, genotypes

import dspur
from dspur import InputError
from dspur.study.inputs import read_inputs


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


@pytest.mark.parametrize("code", [-9, -99.99, 999])
def test_a_code_is_found_in_any_column_and_container_until_it_is_declared(rng, tmp_path, code):
    X, y = rng.standard_normal((60, 400)).round(2), rng.standard_normal(60)
    X[:, 390] += 2 * y
    clean = np.where((np.arange(60) < 3)[:, None] & (np.arange(400) == 390), np.nan, X / 2)
    coded = np.nan_to_num(clean, nan=code)
    np.save(tmp_path / "X.npy", coded.astype(np.float32))
    np.savetxt(tmp_path / "X.csv", coded, "%g", ",")
    for design in (
        coded,
        pd.DataFrame(coded),
        scipy.sparse.csr_array(coded),
        dask.array.from_array(coded, (60, 150)),
        tmp_path / "X.npy",
        tmp_path / "X.csv",
    ):
        with pytest.raises(InputError, match=f"390.*{code} looks like a code"):
            best(design, y)
        assert best(design, y, na_values=code) == best(clean, y)
    np.testing.assert_array_equal(dspur.open(coded, na_values=[code]).array.compute(), clean)
    with pytest.raises(InputError, match="looks like a code"):
        dspur.Lasso().fit(coded, y)
    with pytest.raises(InputError, match="looks like a code"):
        best(X, pd.Series(coded[:, 390]))
    real = best(coded, y, na_values="NA")[2]
    assert real == np.abs(dspur.reference.correlations(coded, y)).max()


def test_ordinary_values_are_not_taken_for_codes(rng):
    y = rng.standard_normal(60)
    for X in (
        rng.negative_binomial(1, 0.03, (60, 20_000)),
        rng.poisson(0.4, (60, 20_000)),
        (3 * rng.standard_t(6, (60, 5000))).round(2),
        rng.integers(-128, 128, (60, 2000), np.int8),
    ):
        assert read_inputs(X, y, needs_response=True).design.shape == X.shape


def test_words_for_missing_can_be_declared(study, tmp_path):
    X, y = study
    X.mask(X > 2).to_csv(tmp_path / "X.csv", na_rep="ND")
    with pytest.raises(InputError, match="'ND' is not a number"):
        best(tmp_path / "X.csv", y)
    typed = y.astype(str).mask(y > 3, "lost")
    found = best(tmp_path / "X.csv", typed, na_values=["nd", "lost"])
    assert found == best(X.mask(X > 2), y.mask(y > 3))


def test_plink_codes_hold_in_a_frame_and_can_be_overruled(study, rng):
    X, _ = study
    score = rng.choice([0, 1, 2, 1, 2, -9], 60)
    table = pd.DataFrame({"FID": 0, "IID": X.index, "MAT": X["g0"].values, "score": score})
    options = {"covariates": X["g0"].values}
    assert best(X, table, covariates="MAT") == best(
        X, np.where(score > 0, score, np.nan), **options
    )
    kept = best(X, table, covariates="MAT", na_values=-9)
    assert kept == best(X, np.where(score >= 0, score, np.nan), **options)


def test_null_is_a_genotype_but_not_an_answer(study, tmp_path):
    X, y = study
    table = y.to_frame().assign(line=["wt", "het", "null"] * 20, smokes=["yes", "no", "null"] * 20)
    table.to_csv(tmp_path / "y.csv")
    for each in (table, tmp_path / "y.csv"):
        assert best(X, each, column="y", strata="line") == best(X, y, strata=np.arange(60) % 3)
        assert best(X, each, column="y", strata="smokes")[1] == 40


@pytest.mark.parametrize("code", [-9, -99.99, 999])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_pass_over_a_large_design_finds_one_code(rng, code, order):
    X, y = np.asarray(5 + rng.random((110, 10_000), np.float32), order=order), rng.random(110)
    assert dspur.Lasso().fit(X, y).coef_.shape == (10_000,)
    X[17, 8765] = code
    for analysis in (dspur.max_correlation, dspur.Lasso().fit, dspur.prediction_test):
        with pytest.raises(
            InputError, match=f"column 8765 of the design, {code} looks like a code"
        ):
            analysis(X, y)
    assert dspur.max_correlation(X, y, na_values=code).n_samples == 110
