"""Responses, covariates and designs in files as people save them."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from helpers import best, text

import dspur
from dspur import InputError
from dspur.data import raw
from dspur.data.tables import rows

SAVED = {
    "semicolons and decimal commas": lambda t: text(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: text(t, decimal=","),
    "tabs": lambda t: text(t, sep="\t"),
    "pipes": lambda t: text(t, sep="|"),
    "aligned with spaces": lambda t: t.reset_index().to_string(index=False),
    "all quoted": lambda t: text(t, quoting=csv.QUOTE_ALL),
    "spaces after commas": lambda t: text(t).replace(",", ", "),
    "Windows": lambda t: "\ufeff" + text(t).replace("\n", "\r\n"),
    "empty rows": lambda t: "\n" + text(t).replace("\ns5,", "\n\n,\ns5,") + "\n,,\n",
    "a title": lambda t: "Cohort 2, as measured\n\n" + text(t),
    "a padded title": lambda t: "Cohort" + "," * t.shape[1] + "\n" + text(t),
    "a comment": lambda t: "# from the lab\n" + text(t),
    "a separator line": lambda t: "sep=;\n" + text(t, sep=";"),
    "trailing separators": lambda t: text(t).replace("\n", ",\n"),
    "an empty first column": lambda t: "," + text(t).replace("\n", "\n,"),
    "a note below": lambda t: text(t) + "\nSource: our lab\n",
    "R's write.table": lambda t: text(t, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "R's write.csv": lambda t: text(t.reset_index().rename(lambda i: i + 1)),
    "capitals": lambda t: text(t.rename(str.upper)),
    "another order": lambda t: text(t.sample(frac=1, random_state=0)),
    "samples in columns": lambda t: text(t.T),
    "IDs last": lambda t: text(t.assign(sample=t.index), index=False),
    "remarks": lambda t: text(t.assign(remarks="checked")),
    "units": lambda t: text(t).replace("\n", "\n" + ",(kg)" * t.shape[1] + "\n", 1),
    "minus signs": lambda t: text(t).replace(",-", ",−"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("which", ["design", "response"])
def test_files_as_people_save_them(study, tmp_path, saved, which):
    X, y = study
    path = tmp_path / "table.csv"
    path.write_bytes(SAVED[saved](X if which == "design" else y.to_frame()).encode())
    assert best(*((path, y) if which == "design" else (X, path))) == best(X, y)


@pytest.mark.parametrize("token", ["", "NA", "n/a", "NaN", "#N/A", ".", "NULL", "-", "?"])
def test_spellings_of_missing(study, tmp_path, token):
    X, y = study
    X, y = X.mask(X > 2), y.mask(y > 3)
    X.to_csv(tmp_path / "X.csv", na_rep=token)
    y.to_csv(tmp_path / "y.csv", na_rep=token)
    assert best(tmp_path / "X.csv", tmp_path / "y.csv") == best(X, y)


def test_other_homes_of_a_response(study, tmp_path):
    X, y = study
    y[::-1].to_excel(tmp_path / "y.xlsx")
    y[::-1].to_frame().to_parquet(tmp_path / "y.parquet")
    y[::-1].to_csv(tmp_path / "headless.csv", header=False)
    y.to_csv(tmp_path / "bare.txt", header=False, index=False)
    np.save(tmp_path / "y.npy", y)
    (tmp_path / "y.cls").write_text("#numeric\n#y\n" + " ".join(map(str, y)))
    bed = pd.DataFrame({"#chr": [1], "start": [5], "end": [6], "gene_id": ["y"], **y[::-1]})
    bed.to_csv(tmp_path / "y.bed.gz", sep="\t", index=False)
    for path in tmp_path.iterdir():
        assert best(X, path) == best(X, y), path
    assert "row order" in dspur.max_correlation(X, tmp_path / "bare.txt").notes[0]


def test_a_row_of_totals_is_not_a_sample(study, tmp_path):
    table = study[0].assign(y=study[1])
    pd.concat([table, table.sum().to_frame("Total").T]).to_csv(tmp_path / "all.csv")
    assert best(tmp_path / "all.csv", "y") == best(*study)


def test_the_exports_of_public_archives(study, tmp_path):
    X, y = study
    about = "".join(f"!Sample_x{i}" + "\tsome text" * 60 + "\n" for i in range(30))
    table = text(X.T.rename_axis("ID_REF"), sep="\t")
    (tmp_path / "geo.txt").write_text(
        f'!Series_title\t"A"\n{about}{table}!series_matrix_table_end\n'
    )
    assert best(tmp_path / "geo.txt", y) == best(X, y)
    portal = X.T.assign(Entrez_Gene_Id=range(40)).iloc[:, np.arange(-1, 60)]
    portal.rename_axis("Hugo_Symbol").to_csv(tmp_path / "portal.txt", sep="\t")
    assert dspur.open(tmp_path / "portal.txt").shape == X.shape


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.replace("\ns", "\nx"), r"No sample IDs match.*'s0'.*y\.csv.*'x0'"),
        (lambda t: t + "s4,1.5\n", r"duplicate sample IDs in .*y\.csv: 's4'"),
        (lambda t: t.replace("\ns9,", "\ns9,<"), r"column 'y' of .*y\.csv, '<.*not a number"),
        (lambda t: t.replace("\ns9,", "\ns9,1,"), r"y\.csv, line"),
        (lambda t: "", "empty"),
        (lambda t: "sample,y\n", "no rows"),
        (
            lambda t: "sample;y\n" + "".join(f"s{i};1,{100 + i}\n" for i in range(60)),
            "decimals or thousands",
        ),
        (
            lambda t: "sample,y\n" + "".join(f"s{i},{(1, 2, 1, -9)[i % 4]}\n" for i in range(60)),
            "code for missing",
        ),
    ],
)
def test_a_bad_table_names_the_cause(study, tmp_path, edit, message):
    X, y = study
    (tmp_path / "y.csv").write_text(edit(text(y)))
    with pytest.raises(InputError, match=message):
        best(X, tmp_path / "y.csv")


LAYOUTS = {
    "no header, and alleles": lambda t: text(
        t.T.assign(a="A", b="C").iloc[:, np.r_[-2:60]], header=False
    ),
    "a second header row": lambda t: text(t.T).replace("\n", "\nLabel" + ",WT,KO" * 30 + "\n", 1),
    "groups above the header": lambda t: "," + "wt,ko," * 29 + "wt,ko\n" + text(t.T),
    "annotations": lambda t: text(t.T.assign(peptides=["2", "3;1"] * 20, seen="1:Seen", sign="+")),
    "row numbers": lambda t: text(t.T.rename_axis("gene").reset_index()),
    "htseq-count's totals": lambda t: text(t.assign(__no_feature=t["g3"] * 2).T),
    "a line break in a comment": lambda t: '!Sample_x,"a\rb","c\nd"\n' + text(t.T),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_features_in_rows(study, tmp_path, layout):
    X, y = study
    (tmp_path / "X.csv").write_text(LAYOUTS[layout](X))
    design = dspur.open(tmp_path / "X.csv", features_in="rows")
    np.testing.assert_array_equal(design.array.compute(), X)
    assert list(design.features) == list(X)
    if "no header" not in layout:
        assert best(tmp_path / "X.csv", y[::-1]) == best(X, y)


def test_a_row_of_labels_can_be_the_response(study, tmp_path):
    X, y = study
    labels = ",".join(["Label", *np.where(y > 0, "KO", "WT")])
    (tmp_path / "X.csv").write_text(text(X.T).replace("\n", f"\n{labels}\n", 1))
    assert best(tmp_path / "X.csv", "Label", features_in="rows") == best(X, y <= 0)


def test_no_column_of_values_is_taken_for_ids(rng, tmp_path):
    counts = pd.DataFrame(rng.poisson([90_000, 5, 5, 40, 3], (40, 5))).add_prefix("gene")
    for table in (counts, (counts / 7).rename(columns={"gene0": "protein"})):
        table.to_csv(tmp_path / "X.csv", index=False)
        np.testing.assert_array_equal(dspur.open(tmp_path / "X.csv").array.compute(), table)


def test_types_that_change_far_down_a_file(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_STRIPE_CELLS", 50)
    monkeypatch.setattr(raw, "MEMORY_BYTES", 500)
    table = pd.DataFrame(rng.integers(3, size=(300, 4)).astype(float)).add_prefix("g")
    table.iloc[200, 1], table.iloc[290, 2] = np.nan, 0.1
    ids = [*map(str, range(1000, 1299)), "0042"]
    table.assign(tube=ids).to_csv(tmp_path / "X.csv", index=False, float_format="%g")
    design = dspur.open(tmp_path / "X.csv")
    np.testing.assert_array_equal(design.array.compute(), table)
    assert list(design.samples) == ids


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.replace("g5,", "g5 "), "header has 40 names for 41 columns.*'g5 g6'"),
        (lambda t: t.replace(",g3", " g3"), "header has 30 names for 41 columns"),
        (lambda t: t + "\nAnnual\n" + t, "line 63: a second table"),
        (lambda t: t + t, "line 62: a second table"),
        (lambda t: t.replace("\ns9,", "\ns9,<"), r"column 'g0' of .*'<.*not a number"),
        (lambda t: t.replace("\ns9,", '\ns9,"'), "line 11: a quotation mark"),
        (lambda t: re.sub(r"-?\d\.\d+", "AG", t), "letters, such as 'AG'. Recode"),
    ],
)
def test_a_bad_design_names_the_cause(study, tmp_path, edit, message):
    (tmp_path / "X.csv").write_text(edit(text(study[0])))
    with pytest.raises(InputError, match=message):
        dspur.open(tmp_path / "X.csv")


def test_comments_in_a_workbook_and_parquet_in_parts(study, tmp_path):
    X, y = study
    with pd.ExcelWriter(tmp_path / "y.xlsx") as book:
        pd.DataFrame([["# Exported:", "today"]]).to_excel(book, header=False, index=False)
        y.to_excel(book, startrow=1)
    (tmp_path / "X").mkdir()
    for part in range(12):
        X[5 * part : 5 * part + 5].to_parquet(tmp_path / "X" / f"part.{part}.parquet")
    assert best(tmp_path / "X", tmp_path / "y.xlsx") == best(tmp_path / "X", y.values) == best(X, y)


def test_the_files_of_a_genetics_pipeline(study, tmp_path):
    X, y = study
    lines = "".join(f"0\t{sample} 0\t{value}\n" for sample, value in y[::-1].items())
    (tmp_path / "y.sample").write_text("ID_1 ID_2 missing y\n0 0 0 P\n" + lines)
    (tmp_path / "y.phe").write_text("FID IID zero\ty\n" + lines)
    assert best(X, tmp_path / "y.sample") == best(X, tmp_path / "y.phe", column="y") == best(X, y)
    covariates = np.column_stack([np.arange(60) * 7 % 41 + 20, X["g0"] > 0])
    np.savetxt(tmp_path / "c.txt", covariates, "%d")
    found = best(X, y, covariates=tmp_path / "c.txt")
    assert found == best(X, y, covariates=covariates)


def test_a_mistyped_name_at_the_top_of_two_columns(study, tmp_path):
    (tmp_path / "genes.txt").write_text("g3x,up\ng7,down\n")
    with pytest.raises(InputError, match="'g3x'"):
        dspur.discovery_test(*study, tmp_path / "genes.txt")


def test_one_column_whose_cells_hold_a_separator(study, tmp_path):
    X, y = study
    (tmp_path / "a.txt").write_text(text(y, index=False, sep=";", decimal=","))
    (tmp_path / "b.txt").write_text(
        "\n".join(["status", *np.where(y > 0, "a tumour", "no tumour")])
    )
    assert best(X, tmp_path / "a.txt") == best(X, y)
    assert best(X, tmp_path / "b.txt") == best(X, y <= 0)


def test_a_first_sample_with_no_response_does_not_name_the_genes(study, rng):
    counts = pd.DataFrame(rng.choice(10**6, (40, 60), False), 7000 + np.arange(40), study[0].index)
    assert best(counts, study[1][1:]) == best(counts.T.rename(columns=str), study[1][1:])
