"""Matching the rows of tables and frames to the samples of a design."""

import numpy as np
import pandas as pd
import pytest
from helpers import best, genotypes, write_bed

import dspur
from dspur import InputError


def test_ids_are_text(study, tmp_path):
    X, y = study
    ids = pd.Index([str(700 + i // 2).zfill(5 * (i % 2)) for i in range(60)], name="id")
    X.set_axis(ids).to_csv(tmp_path / "X.csv")
    y.set_axis(ids)[::-1].to_csv(tmp_path / "y.csv")
    assert best(tmp_path / "X.csv", tmp_path / "y.csv") == best(X, y)


@pytest.mark.parametrize("key", ["sample", "id", "PatID", "study_id"])
@pytest.mark.parametrize("numeric", [True, False])
def test_ids_in_any_column_of_a_frame_or_file(study, rng, tmp_path, key, numeric):
    X, y = study
    ids = rng.permutation(60) + 1 if numeric else X.index
    design, table = (
        pd.DataFrame(part).reset_index(drop=True).assign(**{key: ids}) for part in study
    )
    design.to_csv(tmp_path / "X.csv", index=False)
    table[::-1].to_csv(tmp_path / "y.csv", index=False)
    if numeric:
        assert list(dspur.ChanceSelector(random_state=1).fit(design, y.values).support_) == [3, 7]
    for each in (design.set_index(key), design, tmp_path / "X.csv"):
        for response in (table[::-1].reset_index(drop=True), tmp_path / "y.csv", table["y"]):
            assert best(each, response) == best(X, y)


def test_a_response_among_the_features_in_another_case(study):
    X, y = study
    assert best(X.assign(Y=y.round(1)), y) == best(X, y)


def test_a_panel_is_joined_and_grouped_by_the_names_of_its_levels(study):
    index = pd.MultiIndex.from_product([range(10), range(6)], names=["firm", "wave"])
    X, y = (part.set_axis(index) for part in study)
    assert best(X, y.swaplevel()[::-1]) == best(*study)
    assert best(X, y, strata="firm") == best(*study, strata=np.arange(60) // 6)


def test_frames_in_other_shapes(study):
    X, y = study
    assert best(X.T, y) == best(X.astype(object), y) == best(X, y)
    columns = [X["g0"][::-1], (X["g1"] > 0).to_numpy()]
    table = pd.DataFrame({"a": X["g0"], "b": X["g1"] > 0})
    assert best(X, y, covariates=columns) == best(X, y, covariates=table)


def test_pandas_labels(study):
    X, y = study
    plain, counted = X.reset_index(drop=True), y.reset_index(drop=True)
    assert best(plain, counted.sort_values()) == best(X, counted) == best(plain, y) == best(X, y)
    assert best(plain, counted[counted > -1]) == best(X, y.where(y > -1))
    result = dspur.max_correlation(X[5:], y[:50][::-1])
    assert "45 samples matched; dropped 10 only in the design and 5 only in" in result.notes[0]
    with pytest.raises(InputError, match="lengths differ"):
        best(plain, counted[:50])


ONE, EACH = ["1"] * 60, [f"p{i}" for i in range(60)]
FAMILY, MEMBER = [f"f{i // 3}" for i in range(60)], [str(i % 3) for i in range(60)]


@pytest.mark.parametrize(
    ("fam", "sheet", "key"),
    [
        ((ONE, EACH), {"FID": EACH, "IID": EACH}, "IID"),
        ((EACH, EACH), {"FID": ONE, "IID": EACH}, "IID"),
        ((EACH, ONE), {"FID": EACH, "IID": ONE}, "FID"),
        ((EACH, ONE), {"sample": EACH}, "sample"),
        ((FAMILY, EACH), {"#IID": EACH}, "#IID"),
        ((FAMILY, MEMBER), {"FID": FAMILY, "IID": MEMBER}, "FID and IID"),
    ],
)
def test_the_unique_key_is_used(rng, tmp_path, fam, sheet, key):
    X, y = genotypes(rng, 60, 30), rng.standard_normal(60)
    bed = write_bed(tmp_path / "x.bed", X, fid=fam[0], iid=fam[1])
    pd.DataFrame(sheet | {"y": y})[::-1].to_csv(tmp_path / "y.txt", sep=" ", index=False)
    assert best(bed, tmp_path / "y.txt")[1:] == best(X, y)[1:]
    assert (
        f"on {key}: 60 samples matched" in dspur.max_correlation(bed, tmp_path / "y.txt").notes[0]
    )


@pytest.mark.parametrize("header", [True, False])
def test_plink_missing_codes(rng, tmp_path, header):
    X, status = genotypes(rng, 60, 30), rng.choice([1, 2, 1, 2, 0, -9], 60)
    bed = write_bed(tmp_path / "x.bed", X, fid=EACH, iid=EACH, pheno=status)
    table = pd.DataFrame({"FID": EACH, "IID": EACH, "y": status})[::-1]
    table.to_csv(tmp_path / "y.txt", sep="\t", index=False, header=header)
    truth = best(X, np.where(status > 0, status, np.nan))[1:]
    for response in (tmp_path / "y.txt", tmp_path / "x.fam", None):
        assert best(bed, response)[1:] == truth


def test_a_row_counter_yields_to_named_ids_and_is_never_a_variable(study, rng, tmp_path):
    X, y = study
    line = rng.permutation(60) + 1
    design = X.set_axis(range(1, 61)).assign(line=line)
    table = pd.DataFrame({"line": line, "y": y.values}).sort_values("y")
    design.to_csv(tmp_path / "X.csv")
    table.to_parquet(tmp_path / "y.parquet")
    table.set_axis(range(1, 61)).to_csv(tmp_path / "y.csv")
    for response in (table, tmp_path / "y.csv", tmp_path / "y.parquet"):
        assert best(tmp_path / "X.csv", response) == best(design, response) == best(X, y)
    assert dspur.max_correlation(design, table).n_features == 40


def test_row_numbers_do_not_stand_in_for_ids_that_fail(study):
    X, y = (part.reset_index(drop=True)[::-1] for part in study)
    with pytest.raises(InputError, match=r"No sample IDs match.*line: '159'.*line: '259'"):
        best(X.assign(line=X.index + 100), y.to_frame().assign(line=X.index + 200))


def test_pandas_row_numbers_are_not_ids_from_one(study):
    X, y = (part.reset_index(drop=True) for part in study)
    design = X.assign(sample=X.index + 1)
    assert best(design.sort_values("g0"), y.sort_values()) == best(*study)
    with pytest.raises(InputError, match="No sample IDs match"):
        best(X.sort_values("g0"), y.set_axis(pd.Index(X.index + 1, name="sample")))


def test_days_among_the_ids_of_a_cohort_are_not_a_key(rng):
    X = pd.DataFrame(rng.standard_normal((2000, 5)), pd.RangeIndex(1, 2001, name="eid"))
    table = pd.DataFrame(rng.permutation(2000)[:100].reshape(-1, 2) + 1, columns=["id", "days"])
    table["y"] = X.loc[table["id"], 3].to_numpy() + rng.normal(0, 0.1, 50)
    assert best(X, table, column="y")[:2] == ([3], 50)


def test_ids_that_differ_in_punctuation(study):
    X, y = study
    ids = [f"{i // 8}-{i % 8}b" for i in range(60)]
    design = X.set_axis(["X" + each.replace("-", ".") for each in ids])
    result = dspur.max_correlation(design, y.set_axis(ids)[::-1])
    assert "taking 'X0.0b' for '0-0b': 60 samples" in result.notes[0]
    with pytest.raises(InputError, match="No sample IDs match"):
        best(X.set_axis([f"1-1{i}" for i in range(60)]), y.set_axis([f"11-{i}" for i in range(60)]))


def test_unmatched_ids_are_shown_from_both_sides(study):
    X, y = study
    result = dspur.max_correlation(X, y.rename(lambda id: id if id < "s2" else id + "x"))
    assert result.n_samples == 12 and "('s2', 's3', 's4', …; 's2x', 's3x'" in result.notes[0]


@pytest.mark.parametrize("key", ["accession", "sample"])
def test_a_repeated_id_is_refused_and_not_paired_by_order(study, key):
    X, y = (part.reset_index(drop=True) for part in study)
    ids = np.r_[500:559, 500]
    with pytest.raises(InputError, match="duplicate sample IDs in the design: '500'"):
        best(X.assign(**{key: ids}), y.to_frame().assign(**{key: ids})[::-1])


@pytest.mark.parametrize("unit", [np.arange(60) // 6 + 1001, np.repeat(list("abcdefghij"), 6)])
def test_a_long_table_is_keyed_by_its_unit_and_date(study, tmp_path, unit):
    X, y = (part.reset_index(drop=True) for part in study)
    days = pd.Series(pd.date_range("2001-01-20", periods=6).tolist() * 10)
    for name, ours, theirs in [
        ("year", days.dt.day + 1980, days.dt.day + 1980),
        ("when", days, days.dt.strftime("%d.%m.%Y")),
    ]:
        keys = pd.DataFrame({"firm": unit, name: ours})
        keys.join(X).to_csv(tmp_path / "X.csv", index=False)
        table = pd.DataFrame({name: theirs, "firm": unit, "y": y}).sort_values("y")
        design = dspur.open(tmp_path / "X.csv")
        assert list(design.ids) == ["firm", name] and design.shape == X.shape
        assert best(design, table) == best(keys.join(X), table) == best(*study)


def test_plink_names_that_were_split_or_never_had_a_family(rng, tmp_path):
    X, y = genotypes(rng, 60, 30), pd.Series(rng.standard_normal(60))
    bed = write_bed(tmp_path / "x.bed", X, fid=["LAB"] * 60, iid=EACH)
    assert best(bed, y.set_axis([f"LAB_{each}" for each in EACH])[::-1])[1:] == best(X, y)[1:]
    sites = pd.DataFrame(
        {"CHR": 1, "SNP": range(30), "(C)M": 0, "POS": 5, "COUNTED": "A", "ALT": "G"}
    )
    for name in ("0_a_{}", "a_{0}_a_{0}", "a{}"):
        calls = pd.DataFrame(X.T, columns=map(name.format, range(60)))
        sites.join(calls).to_csv(tmp_path / "x.traw", sep="\t", index=False)
        ids = [("a_{}" if "_" in name else "a{}").format(i) for i in range(60)]
        assert best(tmp_path / "x.traw", y.set_axis(ids)[::-1])[1:] == best(X, y)[1:]


def test_ids_that_were_saved_as_floats_or_have_a_point(study, tmp_path):
    X, y = study
    plots = [f"{i // 12}.{i % 12}" for i in range(60)]  # 1.1 is not 1.10
    for ours, theirs in ((range(700, 760), np.arange(700.0, 760)), (plots, plots)):
        X.set_axis(pd.Index(ours, name="id")).to_csv(tmp_path / "X.csv")
        y.set_axis(pd.Index(theirs, name="id"))[::-1].to_csv(tmp_path / "y.csv")
        assert best(tmp_path / "X.csv", tmp_path / "y.csv") == best(X, y)


def test_several_files_must_agree_on_ids_that_only_the_response_reveals(study, rng, tmp_path):
    X, y = (part.reset_index(drop=True) for part in study)
    tube = rng.choice(9000, 60, replace=False)
    table = y.to_frame().assign(tube=tube)[::-1]
    X.iloc[:, :5].assign(tube=tube).to_csv(tmp_path / "1.csv", index=False)
    X.iloc[:, 5:].assign(tube=tube).to_csv(tmp_path / "2.csv", index=False)
    assert dspur.max_correlation(tmp_path / "*.csv", table).n_features == 40
    X.iloc[:, 5:].assign(tube=tube)[::-1].to_csv(tmp_path / "2.csv", index=False)
    with pytest.raises(InputError, match="same samples"):
        best(tmp_path / "*.csv", table)


def test_decimal_ids_are_never_paired_by_row_order(study, tmp_path):
    X, y = study
    plots = [f"{1 + row // 6}.{11 + row % 6}" for row in range(60)]
    X.assign(plot=plots).to_csv(tmp_path / "x.csv", index=False)
    y.to_frame().assign(plot=plots)[::-1].to_csv(tmp_path / "y.csv", index=False)
    files = tmp_path / "x.csv", tmp_path / "y.csv"
    with pytest.raises(InputError, match="id_column='plot'"):
        dspur.max_correlation(*files, column="y")
    assert best(*files, column="y", id_column="plot") == best(X, y)
