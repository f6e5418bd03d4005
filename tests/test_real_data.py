"""Public data sets against the answers of outside tools."""

import numpy as np
import pandas as pd
import pytest

import dspur

TABLES = ["riboflavin", "colon", "gasoline"]


@pytest.fixture(scope="module")
def mice(data):
    return dspur.open(data / "mice_bglr" / "X.csv.gz")


def files(data, name):
    return data / name / "X.csv.gz", data / name / "y.csv"


def assert_top(result, top):
    hit = result.hits.iloc[0]
    assert (hit["feature"], hit["column"]) == (top["feature"], top["index0"])
    assert hit["correlation"] == pytest.approx(top["r"], abs=1e-9)


def assert_null(null, theirs, size=1):
    samples = null.samples["permutation"][:, size - 1]
    low, high = null.quantile_interval(0.95, size)
    assert low <= theirs["mc_interval_999"][1] and high >= theirs["mc_interval_999"][0]
    assert samples.mean() == pytest.approx(theirs["null_mean"], abs=0.03 * theirs["null_sd"])
    assert samples.std() == pytest.approx(theirs["null_sd"], rel=0.03)


def assert_matrix(design, known):
    values = design.array.compute().astype(float)
    weights = np.outer(*(np.arange(1, size + 1) for size in values.shape))
    assert np.nansum(values) == pytest.approx(known["sum"], abs=1e-6)
    assert np.nansum(values * weights) == pytest.approx(known["weighted_sum"])
    return values


@pytest.mark.parametrize("name", TABLES)
def test_tables(data, expected, name):
    known, (X, y) = expected[name], files(data, name)
    X = dspur.open(X)
    assert X.shape == (known["n"], known["p"])
    assert (X.samples[0], X.features[0]) == (known["first_sample"], known["first_feature"])
    scan = dspur.association_scan(X, y, method="permutation", n_resamples=30_000, rng=1)
    assert_top(scan, known["top"])
    assert_null(scan.null, known["max_abs_r_null"])
    path = dspur.max_correlation(X, y, size=10).path
    assert np.all(path >= np.array(known["forward_selection"]["R_sizes_1_to_10"]) - 1e-9)
    assert all(
        path[int(s) - 1] <= b["R"] + 1e-9 for s, b in known["best_subset"]["by_size"].items()
    )
    null = dspur.null_distribution(X, y, max_size=10, method="permutation", n_resamples=3000, rng=1)
    for size, theirs in known["forward_selection_null"]["by_size"].items():
        gap = (null.samples["permutation"][:, int(size) - 1].mean() - theirs["null_mean"]) / theirs[
            "null_sd"
        ]
        assert -0.1 < gap < 0.7
    assert dspur.discovery_test(X, y, rng=1).verdict == "beats chance"


def test_mice(data, expected, mice):
    known, traits = expected["mice_bglr"], data / "mice_bglr" / "pheno.csv"
    options = {"method": "permutation", "n_resamples": 20_000, "rng": 1}
    for key, covariates in (("no_covariates", None), ("with_sex", "GENDER")):
        scan = dspur.association_scan(
            mice, traits, column="Obesity.BMI", covariates=covariates, **options
        )
        assert_top(scan, known[key]["top"])
        assert_null(scan.null, known[key]["max_abs_r_null"])
        assert scan.verdict == "inconclusive" and "kinship='auto'" in scan.reasons[0]
        sparse = dspur.association_scan(mice, traits, column="Biochem.HDL", covariates=covariates)
        assert sparse.n_samples == 1594
        assert_top(sparse, known["trait_with_missing_values"][f"top_{key}"])


def test_check_is_the_same_on_threads_and_workers(data, cli):
    X, y = files(data, "riboflavin")
    command = ("check", X, "--response", y, "--seed", 1, "--json")
    assert cli(*command) == cli(*command, "--workers", 2)


def test_arabidopsis(data, expected):
    known, folder = expected["arabidopsis_ft10"], data / "arabidopsis_ft10"
    for source, key in (
        ("chr1.bed", "chr1"),
        ("chr1.raw", "chr1"),
        ("chr2", "chr2"),
        ("chr*.bed", "all_three_in_order"),
    ):
        assert_matrix(dspur.open(folder / source), known[key])
        scan = dspur.association_scan(folder / source, folder / "pheno.txt", min_mac=0)
        scan.hits["feature"] = scan.hits["feature"].str.replace(r"_.$", "", regex=True)
        assert scan.n_samples == 194
        assert_top(scan, known[key]["top"])


@pytest.mark.parametrize("suffix", ["bed", "pgen"])
def test_regenie(data, expected, suffix):
    known, folder = expected["fmt_pgen_regenie"], data / "fmt_pgen_regenie"
    design = dspur.open(folder / f"example.{suffix}")
    assert_matrix(design, known)
    for key, top in known["top"].items():
        file, column = key.split()[:2]
        covariates = folder / "covariates.txt" if "given" in key else None
        scan = dspur.association_scan(
            design, folder / file, column=column, covariates=covariates, min_mac=0
        )
        assert scan.n_samples == top["n_used"]
        assert_top(scan, top)
    scan = dspur.association_scan(design, covariates=folder / "covariates_wBin.txt")
    table = pd.read_csv(folder / "covariates_wBin.txt", sep="\t").iloc[:, 2:]
    y, Z = design.phenotypes.iloc[:, 1].to_numpy(float), pd.get_dummies(table).to_numpy(float)
    truth = dspur.reference.correlations(design.array.compute(), y, Z)
    np.testing.assert_allclose(scan.hits["correlation"], truth[scan.hits["column"]], atol=1e-10)


@pytest.mark.parametrize("name", ["chr22.vcz.zip", "sample.vcz.zip", "sample.vcz3.zip"])
def test_vcf_zarr(data, expected, name):
    known, design = expected["fmt_vcz"][name], dspur.open(data / "fmt_vcz" / name)
    assert np.isnan(assert_matrix(design, known["any_alt"])).sum() == known["missing_calls"]
    assert design.samples[0] == known["first_sample"]
    assert design.features[0] == "{contig}:{position}:{alleles[0]}:{alleles[1]}".format(
        **known["first_feature"]
    )


@pytest.mark.parametrize(
    "name", ["10x_pbmc68k_reduced.h5ad", "10x_pbmc68k_reduced.legacy2018.h5ad"]
)
@pytest.mark.parametrize("layer", [None, "raw"])
def test_anndata(data, expected, name, layer):
    known = expected["fmt_h5ad"][name]["raw_X" if layer else "X"]
    design = dspur.open(data / "fmt_h5ad" / name, layer=layer)
    assert_matrix(design, known)
    for column, top in known["top"].items():
        assert_top(dspur.association_scan(design, column, n_resamples=99), top)
