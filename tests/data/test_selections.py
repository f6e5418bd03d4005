"""Pointing at features and samples, with masks and files."""

import numpy as np
import pandas as pd
import pytest
from helpers import best, genotypes, write_bed

import dspur
from dspur import InputError


def test_masks_follow_their_labels_and_may_be_zeros_and_ones(study):
    X, y = study
    old = X["g0"] > -0.5
    for mask in (old[::-1], old.astype(int)[::-1], old.astype(int).tolist(), old[old]):
        assert best(X, y, keep=mask) == best(X[old], y[old])
    chosen = pd.Series(X.columns.isin(["g3", "g7"]) * 1, X.columns)
    for mask in (chosen[::-1], chosen.to_numpy(), chosen.to_numpy(float), np.where(chosen)):
        assert sorted(dspur.discovery_test(X, y, mask, rng=1).selected) == ["g3", "g7"]


@pytest.mark.parametrize("line", ["s{0}", "fam{1} s{0}", "x,{0},S{0}", "s{0}\t1.5"])
def test_a_file_of_samples_to_keep(study, rng, tmp_path, line):
    X, y = genotypes(rng, 60, 20), study[1]
    bed = write_bed(tmp_path / "x.bed", X, iid=y.index, fid=[f"fam{i // 2}" for i in range(60)])
    (tmp_path / "keep.txt").write_text("\n".join(line.format(i, i // 2) for i in range(10, 50)))
    for design in (bed, study[0]):
        assert best(design, y, keep=tmp_path / "keep.txt") == best(design, y[10:50])


@pytest.mark.parametrize(
    "content",
    [
        "g3\ng7", "g3, g7\n", "g3 g7", "Selected genes\n\nG3\r\ng7\r\n",
        '"","x"\n"1","g3"\n"2","g7"\n',
        "feature;coef\n(Intercept);2\ng3;0,5\ng4;0\ng7;-1,25\n", "gene weight\ng3 1\ng7 2\n",
    ],
)  # fmt: skip
def test_files_of_selected_features(study, tmp_path, content):
    (tmp_path / "genes.txt").write_text(content)
    assert dspur.discovery_test(*study, tmp_path / "genes.txt", n_resamples=20).selected == [
        "g3",
        "g7",
    ]


def test_a_mistyped_first_name_is_not_taken_for_a_header(study, tmp_path):
    (tmp_path / "genes.txt").write_text("g3x\ng7\n")
    with pytest.raises(InputError, match="'g3x'"):
        dspur.discovery_test(*study, tmp_path / "genes.txt")


def test_numeric_feature_names_in_a_file_are_names(study, tmp_path):
    X, y = study
    X.set_axis(range(1, 41), axis=1).to_csv(tmp_path / "X.csv")
    (tmp_path / "genes.txt").write_text("4\n8\n")
    result = dspur.discovery_test(tmp_path / "X.csv", y, tmp_path / "genes.txt", n_resamples=20)
    assert result.selected == ["4", "8"] and list(result.steps["column"]) == [3, 7]
