"""The scan of single features: its table, its filters and its export."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import at_most, genotypes, write_bed

import dspur
from dspur import InputError


@pytest.fixture
def cohort(rng, tmp_path):
    X = genotypes(rng, 400, 300).astype(float)
    y = 0.8 * X[:, 10] + rng.standard_normal(400)
    X[rng.random(X.shape) < 0.02] = np.nan
    X[:, 0], X[:, 1], X[:200, 2] = np.arange(400) < 19, 2 - (np.arange(400) < 20), np.nan
    ids, names = [f"s{i}" for i in range(400)], ["=1+1", *(f"rs{j}" for j in range(1, 300))]
    labels = {"chromosome": np.arange(300) // 100 + 1, "bp_position": np.arange(300) * 7}
    return write_bed(tmp_path / "x.bed", X, iid=ids, sid=names, **labels), X, pd.Series(y, ids)


def test_hits_match_ordinary_regression(cohort):
    bed, X, y = cohort
    result = dspur.association_scan(bed, y, rng=1, top=5)
    hit, column = result.hits.iloc[0], X[:, 10]
    fit = scipy.stats.linregress(np.where(np.isnan(column), np.nanmean(column), column), y)
    assert (result.verdict, len(result.hits)) == ("beats chance", 5)
    assert list(hit[["feature", "chromosome", "position", "effect_allele"]]) == [
        "rs10",
        "1",
        70,
        "A1",
    ]
    measures = ["correlation", "beta", "se", "pvalue", "n", "frequency", "missing"]
    truth = [
        fit.rvalue,
        fit.slope,
        fit.stderr,
        fit.pvalue,
        np.sum(column == column),
        np.nanmean(column) / 2,
        np.isnan(column).mean(),
    ]
    np.testing.assert_allclose(hit[measures].astype(float), truth, rtol=1e-9)
    for method, samples in result.null.samples.items():
        adjusted = [
            dspur.reference.pvalue(samples[:, 0], abs(r)) for r in result.hits["correlation"]
        ]
        assert list(result.hits[f"pvalue_{method}"]) == adjusted
    assert result.bonferroni == 0.05 / 299
    assert result.threshold_pvalue == pytest.approx(result.bonferroni, rel=0.4)


def test_level_and_power(rng):
    X, noise = genotypes(rng, 150, 200, stay=0.8), rng.standard_normal((150, 240))
    noise[:, 200:] += X[:, 5:6]
    results = dspur.association_scan(X, noise, rng=1, n_resamples=199, top=1)
    found = [result.hits["significant"].any() for result in results.values()]
    assert 1 <= sum(found[:200]) <= at_most(200) and all(found[200:])


def test_every_significant_feature_is_kept(rng):
    X, y = rng.standard_normal((100, 300)), rng.standard_normal(100)
    X[:, 100:160] += 2 * y[:, None]
    hits = dspur.association_scan(X, y, top=5, rng=1).hits
    assert sorted(hits["column"]) == list(range(100, 160))
    assert hits["correlation"].abs().is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "skipped"),
    [
        ({}, {"rare": 1}),
        ({"min_mac": 0}, {}),
        ({"min_mac": 21}, {"rare": 2}),
        ({"min_mac": 0, "maf": 0.1}, {"rare": 2}),
        ({"max_missing": 0.2}, {"rare": 1, "missing": 1}),
        ({"exclude": ["rs10", "rs11", "absent"]}, {"rare": 1, "excluded": 2}),
        ({"min_mac": 0, "keep": [f"s{i}" for i in range(20, 400)]}, {"constant": 2}),
    ],
)
def test_filters(cohort, options, skipped):
    bed, _, y = cohort
    result = dspur.association_scan(bed, y, n_resamples=20, **options)
    assert result.skipped == skipped and len(result.hits) == 300 - sum(skipped.values())


def test_check_leaves_out_nothing(cohort):
    assert dspur.discovery_test(cohort[0], cohort[2], n_resamples=20).skipped == {}


def test_rank_normal(cohort):
    bed, X, y = cohort
    scores = scipy.stats.norm.ppf((scipy.stats.rankdata(y) - 0.375) / 400.25)
    hit = dspur.association_scan(bed, np.exp(y), rank_normal=True, n_resamples=20).hits.iloc[0]
    assert hit["correlation"] == pytest.approx(dspur.reference.correlations(X, scores)[10])


@pytest.mark.parametrize("kinship", [None, "auto"])
@pytest.mark.parametrize("name", ["all.tsv", "all.csv.gz", "all.parquet"])
def test_export(cohort, tmp_path, name, kinship):
    bed, _, y = cohort
    result = dspur.association_scan(bed, y, export=tmp_path / name, kinship=kinship, n_resamples=99)
    table = (
        pd.read_parquet(tmp_path / name)
        if "parquet" in name
        else pd.read_csv(tmp_path / name, sep=None, engine="python")
    )
    assert list(table["column"]) == list(range(300))
    assert table["feature"][0] == ("=1+1" if "parquet" in name else "'=1+1")
    assert (
        table["status"][0] == "rare"
        and np.isnan(table["pvalue"][0])
        and result.skipped == {"rare": 1}
    )
    measures = ["correlation", "beta", "se", "frequency", "n"]
    np.testing.assert_allclose(
        table.loc[result.hits["column"], measures], result.hits[measures], atol=2e-6
    )


def test_export_spares_the_inputs(cohort, tmp_path):
    bed, _, y = cohort
    y.to_csv(tmp_path / "y.csv")
    for target in ("y.csv", "all.xlsx", "nowhere/all.tsv"):
        with pytest.raises(InputError, match=target):
            dspur.association_scan(bed, tmp_path / "y.csv", export=tmp_path / target)
