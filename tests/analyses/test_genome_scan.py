"""A geneticist's scan: the variants to test, sex, loci and summary statistics, beside PLINK's."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import genotypes, run_program, write_bed

import dspur
from dspur import InputError
from dspur.data import regions
from dspur.kernels.tails import neg_log10_pvalue

N, P = 400, 360
QUICK = {"n_resamples": 199, "rng": 1, "scheduler": "synchronous"}


@pytest.fixture
def cohort(rng, tmp_path):
    """Linked variants on 1, 2 and X, and a trait that follows sex and a variant on each."""
    X = genotypes(rng, N, P, stay=0.93).astype(float)
    male = np.arange(N) % 2 == 0
    X[male, 240:] = 2 * (genotypes(rng, N // 2, 120, stay=0.93, frequency=0.16) > 0)
    y = X[:, [30, 170, 300]].sum(axis=1) + 2 * male + rng.standard_normal(N)
    ids = [f"s{i}" for i in range(N)]
    places = {
        "sid": [f"rs{j}" for j in range(P)],
        "chromosome": np.repeat(["1", "2", "X"], 120),
        "bp_position": 1 + 30_000 * (np.arange(P) % 120),
    }
    alleles = {"allele_1": ["A"] * P, "allele_2": ["G"] * P}
    people = {"fid": ids, "iid": ids, "sex": 2 - male, "pheno": y.round(5).astype(str)}
    bed = write_bed(tmp_path / "x.bed", X, **people, **places, **alleles)
    return bed, pd.DataFrame(X, ids, places["sid"]), pd.Series(y.round(5), ids), places


def everything(source, y=None, **options):
    return dspur.association_scan(source, y, **QUICK, **options).hits.set_index("feature")


def test_only_x_is_adjusted_for_sex_as_in_plink2(cohort, tmp_path):
    bed = cohort[0]
    stem = tmp_path / "x"
    run_program("plink2", "--bfile", stem, "--glm", "allow-no-covars", "omit-ref", "--out", stem)
    theirs = pd.read_csv(f"{stem}.PHENO1.glm.linear", sep="\t").query("TEST == 'ADD'")
    ours = everything(bed).loc[theirs["ID"]]
    np.testing.assert_allclose(ours[["beta", "se"]], theirs[["BETA", "SE"]], rtol=2e-5, atol=1e-6)
    np.testing.assert_allclose(ours["pvalue"], theirs["P"], rtol=1e-4)


def test_an_unknown_sex_is_named_only_if_the_trait_follows_it(cohort, rng):
    _, X, y, places = cohort

    def notes(trait):
        result = dspur.association_scan(X, trait, feature_map=table, **QUICK)
        return " ".join(result.notes)

    table = pd.DataFrame(places).set_axis(["name", "Chr", "Pos"], axis=1)
    assert "differs by sex" in notes(y)
    assert "sex" not in notes(pd.Series(rng.standard_normal(N), y.index))


def test_loci_are_plinks_clumps(cohort, tmp_path):
    result = dspur.association_scan(cohort[0], **QUICK)
    hits = result.hits[result.hits["significant"]]
    table = hits[["feature", "pvalue"]].set_axis(["SNP", "P"], axis=1)
    table.to_csv(tmp_path / "p.txt", sep=" ", index=False)
    limits = ["--clump-p1", 1, "--clump-p2", 1, "--chr", "1-2", "--out", tmp_path / "x"]
    run_program("plink1.9", "--bfile", tmp_path / "x", "--clump", tmp_path / "p.txt", *limits)
    theirs = pd.read_csv(tmp_path / "x.clumped", sep=r"\s+")
    ours = result.loci[result.loci["chromosome"] != "X"]
    assert 2 <= len(ours) < len(hits) / 2
    assert list(ours["feature"]) == list(theirs["SNP"])
    assert list(ours["count"]) == list(theirs["TOTAL"] + 1)
    for locus, members in zip(ours.itertuples(), theirs["SP2"], strict=True):
        own = hits[hits["lead"] == locus.feature]
        others = set(members.replace("(1)", "").split(",")) - {"NONE"}
        assert set(own["feature"]) == {locus.feature, *others}
        assert (locus.start, locus.end) == (own["position"].min(), own["position"].max())
    assert result.loci["count"].sum() == len(hits) and "count" in str(result)
    assert "clumped into loci within 250 kb" in result.methods()


def test_workers_give_the_same_loci(cohort, client, tmp_path):
    run_program(
        "plink2", "--bfile", tmp_path / "x", "--export", "bgen-1.2", "--out", tmp_path / "x"
    )
    y = cohort[2].rename("y")
    here = dspur.association_scan(cohort[0], y, kinship="auto", **QUICK)
    there = dspur.association_scan(
        tmp_path / "x.bgen", y, kinship=cohort[0], **QUICK | {"scheduler": client}
    )
    assert len(here.loci) and list(here.loci["feature"]) == list(there.loci["feature"])
    np.testing.assert_allclose(here.loci["beta"].abs(), there.loci["beta"].abs(), rtol=1e-4)


def test_the_regional_plot_survives_a_store(cohort, tmp_path):
    dspur.association_scan(cohort[0], store=tmp_path / "out", **QUICK)
    result = dspur.load(tmp_path / "out")
    lead = result.loci["feature"][0]
    for kind in ("manhattan", "regional"):
        (ax, *_) = result.figure(kind).axes
        assert lead in [text.get_text() for text in ax.texts]
    assert result.neighbours.set_index("feature")["r2"][lead] == pytest.approx(1)
    squares = scipy.stats.chi2.isf(result.hits["pvalue"], 1)
    assert result.inflation == pytest.approx(np.median(squares) / 0.4549, rel=0.02)


@pytest.mark.parametrize("kinship", [None, "auto"])
@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"region": "chr2"}, range(120, 240)),
        ({"region": "23:30,001-90,001"}, [241, 242, 243]),
        ({"extract": ["rs5", "rs300", "absent"]}, [5, 300]),
        ({"extract": ["rs5", "rs6", "rs300"], "exclude": "rs300", "region": "1"}, [5, 6]),
    ],
)
def test_a_part_is_tested_as_in_the_whole(cohort, tmp_path, options, columns, kinship):
    shared = {"kinship": kinship, "pcs": 2, "exclude": options.get("exclude")}
    result = dspur.association_scan(
        cohort[0], export=tmp_path / "x.csv", **QUICK | shared | options
    )
    assert sorted(result.hits["column"]) == list(columns)
    assert result.skipped == {"excluded": P - len(columns)}
    assert list(pd.read_csv(tmp_path / "x.csv")["column"]) == list(columns)
    whole = everything(cohort[0], **shared).loc[result.hits["feature"]]
    np.testing.assert_allclose(result.hits["beta"], whole["beta"], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "7"}, "No feature lies in the region 7"),
        ({"region": "1:9-2"}, "ends before it starts"),
        ({"region": "1:a"}, "A region is a chromosome"),
        ({"extract": ["absent"]}, "none of the features"),
        ({"min_info": 0.8}, "only hard calls"),
        ({"condition": "rs3000"}, "no feature named 'rs3000'"),
        ({"export_format": "gwas-ssf"}, "needs export"),
        ({"clump_r2": 2}, "between 0 and 1"),
        ({"feature_map": pd.DataFrame({"id": ["rs1"], "where": [1]})}, "needs columns named"),
    ],
)
def test_refusals(cohort, options, message):
    with pytest.raises(InputError, match=message):
        dspur.association_scan(cohort[0], **options)


def test_a_condition_is_a_covariate(cohort):
    _, X, y, _ = cohort
    given = everything(X, y, condition=["rs30", "rs170"])
    assert given.index[0] == "rs300" and "rs30" not in given.index
    expected = everything(X, y, covariates=X[["rs30", "rs170"]])
    np.testing.assert_allclose(given["beta"], expected["beta"])


@pytest.mark.parametrize("kinship", [None, "auto"])
def test_min_info_reads_the_dosages(cohort, kinship):
    _, X, y, _ = cohort
    X = X.iloc[:, :240].copy()
    X.iloc[:, 100:110] = 0.3 + X.iloc[:, 100:110] / 2
    result = dspur.association_scan(X, y, min_info=0.6, kinship=kinship, **QUICK)
    assert result.skipped == {"excluded": 10}
    assert not result.hits["column"].between(100, 109).any()


@pytest.mark.parametrize(
    "text",
    [
        "chr,snp_id,mbp\n{0},{1},{3}",
        "Marker Name\tPosition (bp)\tChromosome\n{1}\t{2}\t{0}",
        "\n{0} {1} 0 {2}",
    ],
)
def test_a_map_places_the_features(cohort, tmp_path, text):
    bed, X, y, places = cohort
    header, line = text.split("\n")
    rows = zip(places["chromosome"], places["sid"], places["bp_position"], strict=True)
    lines = [line.format(*row, row[2] / 1e6) for row in rows][::-1]
    path = tmp_path / ("x.csv" if header else "x.map")
    path.write_text("\n".join([header, *lines]))
    columns = ["chromosome", "position"]
    placed = everything(X.add_suffix("_A"), y, feature_map=path).sort_values("column")
    assert (placed[columns].to_numpy() == everything(bed).sort_values("column")[columns]).all(None)


def test_the_borders_of_chromosomes_are_found_from_a_grid(cohort, monkeypatch):
    monkeypatch.setattr(regions, "_GRID", 200)
    chromosomes = regions.Chromosomes.of(dspur.open(cohort[0]).labels)
    assert list(chromosomes.bounds) == [0, 120, 240, 360] and chromosomes.sex_linked == ["X"]


@pytest.mark.parametrize(
    ("names", "sex_linked"), [("22 23 24 26", ["23", "24"]), ("23 24 X", ["X"]), ("23 24 29", [])]
)
def test_23_is_x_only_where_it_can_be(names, sex_linked):
    chromosomes = regions.Chromosomes(np.array(names.split(), object), np.arange(5))
    assert chromosomes.sex_linked == sex_linked


def test_gwas_ssf_has_a_file_for_each_trait(cohort, rng, tmp_path):
    bed, X, y, _ = cohort
    bim = bed.with_suffix(".bim")
    bim.write_text(bim.read_text().replace("A\tG", "I\tD", 1))
    traits = pd.DataFrame({"a/b": X["rs9"] + 1e-3 * rng.standard_normal(N), "ill": y > y.median()})
    export = {"export": tmp_path / "out.tsv.gz", "export_format": "gwas-ssf"}
    results = dspur.association_scan(bed, traits, **export, **QUICK)
    assert "cannot hold the other 1:" in results["ill"].notes[-1]
    for name, effect in (("a/b", "beta"), ("ill", "odds_ratio")):
        path = tmp_path / f"out.{name.replace('/', '_')}.tsv.gz"
        table = pd.read_csv(path, sep="\t", dtype={"p_value": str})
        assert list(table)[:8] == [
            *("chromosome", "base_pair_location", "effect_allele", "other_allele", effect),
            *("standard_error", "effect_allele_frequency", "p_value"),
        ]
        assert len(table) == P - 1 and set(table["chromosome"]) == {1, 2, 23}
        hit = results[name].hits.iloc[0]
        row = table.set_index("rsid").loc[hit["feature"]]
        assert row[effect] == pytest.approx(
            hit["beta"] if effect == "beta" else np.exp(hit["beta"]), rel=1e-4
        )
    exponent = pd.read_csv(tmp_path / "out.a_b.tsv.gz", sep="\t", dtype=str)["p_value"][8]
    assert int(exponent.split("e-")[1]) > 1000


@pytest.mark.parametrize(
    ("r", "freedom", "expected"),  # by numerical integration to 40 digits
    [(0.9, 1000, 361.81487190878), (0.06, 400_000, 314.93298486762), (0.5, 100, 6.9924861630886)],
)
def test_neg_log10_pvalue_at_any_size(r, freedom, expected):
    pvalue = 2 * scipy.stats.t.sf(r * np.sqrt((freedom - 1) / (1 - r * r)), freedom - 1)
    assert neg_log10_pvalue(max(pvalue, 1e-300), r, freedom) == pytest.approx(expected, rel=1e-11)
