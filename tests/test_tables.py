"""Responses, covariates and designs as people save them, and the join on sample IDs."""

import calendar
import csv

import numpy as np
import pandas as pd
import pytest
from helpers import genotypes, write_bed

import dspur
from dspur import InputError


def best(X, y, **options):
    result = dspur.max_correlation(X, y, **options)
    return (
        result.features,
        result.n_samples,
        pytest.approx(result.correlation),
        pytest.approx(result.coef[0]),
    )


def text(table, **options):
    return table.to_csv(lineterminator="\n", **options)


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


def test_two_levels_of_text(study, tmp_path):
    X, y = study
    labels = pd.Series(np.where(y > 0, "Case", "control"), y.index).mask(y > 3, "CASE ")
    labels.rename("status").to_csv(tmp_path / "y.csv")
    (tmp_path / "y.cls").write_text(
        "60 2 1\n# tumour normal\n" + " ".join(np.where(y > 0, "tumour", "normal"))
    )
    for response in (labels, tmp_path / "y.csv", tmp_path / "y.cls"):
        assert best(X, response) == best(X, y > 0)
    with pytest.raises(InputError, match=r"has 3: .*'unsure'"):
        best(X, labels.mask(y < -3, "unsure"))


def test_a_row_of_totals_is_not_a_sample(study, tmp_path):
    table = study[0].assign(y=study[1])
    pd.concat([table, table.sum().to_frame("Total").T]).to_csv(tmp_path / "all.csv")
    assert best(tmp_path / "all.csv", "y") == best(*study)


def test_ids_are_text(study, tmp_path):
    X, y = study
    ids = pd.Index([str(700 + i // 2).zfill(5 * (i % 2)) for i in range(60)], name="id")
    X.set_axis(ids).to_csv(tmp_path / "X.csv")
    y.set_axis(ids)[::-1].to_csv(tmp_path / "y.csv")
    assert best(tmp_path / "X.csv", tmp_path / "y.csv") == best(X, y)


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
        assert best(tmp_path / "all.csv", "y", lag=1) == best(X[:-1], y[:-1])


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
    for typed, message in [
        (dose.map("{} kg".format).mask(dose > 1, "3 lb"), "differ in their unit"),
        (dose.map("{}%".format).mask(dose > 1, "0.3"), "differ in their unit"),
        (dose.astype(str).mask(dose > 2, "5k"), "'5k' is not a number"),
        (MONTHS[np.maximum(np.arange(60), 9)].astype(str), "different value for most samples"),
    ]:
        with pytest.raises(InputError, match=message):
            best(X, y, covariates=typed)


def test_truth_values_are_features(study, tmp_path):
    X, y = study
    (X > 0).replace({True: "TRUE", False: "FALSE"}).to_csv(tmp_path / "X.csv")
    assert best(tmp_path / "X.csv", y) == best(X > 0, y)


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
        with pytest.raises(InputError, match=f"id_column='{key}'"):
            best(design, table)
        assert list(dspur.ChanceSelector(random_state=1).fit(design, y.values).support_) == [3, 7]
    for each in (design.set_index(key) if numeric else design, tmp_path / "X.csv"):
        for response in (table[::-1].reset_index(drop=True), tmp_path / "y.csv", table["y"]):
            assert best(each, response) == best(X, y)


def test_a_response_among_the_features_in_another_case(study):
    X, y = study
    assert best(X.assign(Y=y.round(1)), y) == best(X, y)


@pytest.mark.parametrize("code", [-999, 999, -99])
def test_codes_for_missing_in_a_response_are_refused(study, tmp_path, code):
    X, y = study
    y.mask(y > 4, code).to_csv(tmp_path / "y.csv")
    with pytest.raises(InputError, match=f"{code} stands apart"):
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


def test_a_panel_is_joined_and_grouped_by_the_names_of_its_levels(study):
    index = pd.MultiIndex.from_product([range(10), range(6)], names=["firm", "wave"])
    X, y = (part.set_axis(index) for part in study)
    assert best(X, y.swaplevel()[::-1]) == best(*study)
    assert best(X, y, strata="firm") == best(*study, strata=np.arange(60) // 6)
    with pytest.raises(InputError, match="For a panel"):
        best(X, y, lag=1)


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
