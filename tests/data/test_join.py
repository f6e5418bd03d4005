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
