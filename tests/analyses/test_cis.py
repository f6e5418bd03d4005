"""`cis_scan` against regressions done one by one, against FastQTL, and on noise."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from helpers import at_most, genotypes, replicates, write_bed
from scipy import stats

import dspur
from dspur.analyses.cis import counting, rounds, sweep
from dspur.errors import InputError

N, P = 90, 400
IDS = [f"s{i}" for i in range(N)]
WINDOW = 600


class Tissue:
    """Two chromosomes with a variant every 10 bases. g0 has two QTLs, g1 and g4 have one."""

    def __init__(self):
        rng = np.random.default_rng(0)
        counts = genotypes(rng, N, P, stay=0.8).astype(float)
        counts[:, 31] = counts[:, 30]
        counts[:, 70] = 1
        counts[:4, 100] = np.nan
        self.X = pd.DataFrame(counts, IDS).add_prefix("v")
        self.variants = pd.DataFrame({"feature": self.X.columns})
        self.variants["chromosome"] = np.repeat(["1", "2"], P // 2)
        self.variants["position"] = np.tile(10 * np.arange(1, P // 2 + 1), 2)
        self.covariates = pd.DataFrame(rng.standard_normal((N, 2)), IDS, ["age", "pc"])
        values = rng.standard_normal((6, N)) + self.covariates["age"].to_numpy()
        values[0] += 2 * counts[:, 30] - 1.5 * counts[:, 90]
        values[1] += 1.5 * counts[:, 100 + 10]
        values[4] += 1.5 * counts[:, 250]
        places = {
            "#chr": ["chr1"] * 4 + ["chr2"] * 2,
            "start": [599, 999, 1200, 1899, 499, 1500],
            "end": [600, 1000, 1300, 1900, 500, 1501],
            "id": [f"g{i}" for i in range(6)],
        }
        self.bed = pd.DataFrame(places).join(pd.DataFrame(values, columns=IDS))

    def scan(self, X=None, bed=None, **options):
        usual = {"window": WINDOW, "covariates": self.covariates, "feature_map": self.variants}
        usual |= {"rng": 1, "n_resamples": 199, "scheduler": "synchronous"}
        X = self.X if X is None else X
        return dspur.cis_scan(X, self.bed if bed is None else bed, **usual | options)

    def window(self, row):
        gene = self.bed.iloc[row]
        inside = self.variants["position"].between(gene.start + 1 - WINDOW, gene.end + WINDOW)
        inside &= self.variants["chromosome"] == gene["#chr"][3:]
        X = self.X.loc[:, inside.to_numpy()]
        return X.fillna(X.mean()).loc[:, X.std() > 0]

    def response(self, row):
        return self.bed.loc[row, IDS].astype(float)

    def units(self, vectors):
        effects = np.column_stack([np.ones(N), self.covariates])
        left = vectors - effects @ np.linalg.lstsq(effects, vectors)[0]
        return left / np.linalg.norm(left, axis=0)

    def regression(self, row, variant, given=()):
        X = self.X.fillna(self.X.mean())
        design = np.column_stack([X[[variant, *given]], np.ones(N), self.covariates])
        slopes, (squares,), *_ = np.linalg.lstsq(design, self.response(row))
        freedom = N - design.shape[1]
        error = np.sqrt(squares / freedom * np.linalg.inv(design.T @ design)[0, 0])
        return slopes[0], error, 2 * stats.t.sf(abs(slopes[0]) / error, freedom)

    def maxima(self, row, method, count):
        y = self.response(row)
        drawn = replicates(self.X, y, method, count, covariates=self.covariates, rng=1)
        return np.abs(self.units(drawn.T).T @ self.units(self.window(row).to_numpy())).max(axis=1)

    def correlations(self, row):
        X = self.window(row)
        r = self.units(self.response(row).to_numpy()) @ self.units(X.to_numpy())
        return pd.Series(np.abs(r), X.columns)


@pytest.fixture(scope="module")
def tissue():
    return Tissue()


@pytest.fixture(scope="module")
def result(tissue):
    return tissue.scan(independent=True)


FIT = ["slope", "slope_se", "pval_nominal"]


def assert_same_tables(ours, theirs):
    for name in ("genes", "pairs", "independent"):
        if getattr(ours, name) is not None:
            pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name), rtol=1e-9)


def test_leads_are_the_best_regressions(tissue, result):
    for row, gene in result.genes.iterrows():
        r = tissue.correlations(row)
        assert gene.num_var == len(r)
        assert gene.variant_id == r.round(12).idxmax()
        assert list(gene[FIT]) == pytest.approx(tissue.regression(row, gene.variant_id), rel=1e-8)
        assert gene.af == pytest.approx(tissue.X[gene.variant_id].mean() / 2)
        assert gene.start_distance == gene.position - tissue.bed.start[row] - 1
    assert set(result.significant.phenotype_id) == {"g0", "g1", "g4"}


def test_pvalues_thresholds_and_pairs_are_counted(tissue, result):
    assert result.threshold_pvalue == pytest.approx(0.05 * 3 / 6)
    for row, gene in result.genes.iterrows():
        r, count = tissue.correlations(row), gene.n_resamples
        nulls = [tissue.maxima(row, method, count) for method in ("permutation", "wild")]
        pvalues = [(1 + np.sum(null >= r.max())) / (1 + count) for null in nulls]
        assert [gene.pval_perm, gene.pval_wild] == pytest.approx(pvalues)
        assert gene.pval_gene == pytest.approx(max(pvalues))
        bar = max(np.sort(null)[-((count + 1) // 40)] for null in nulls)
        t = bar * np.sqrt((N - 4) / (1 - bar**2))
        assert gene.pval_nominal_threshold == pytest.approx(2 * stats.t.sf(t, N - 4), rel=1e-3)
        pairs = result.pairs[result.pairs.phenotype_id == gene.phenotype_id]
        assert list(pairs.variant_id) == list(r.index[r > bar])
    np.testing.assert_allclose(
        result.genes.qval, stats.false_discovery_control(result.genes.pval_gene)
    )


def test_only_open_genes_get_more_replicates(tissue, result):
    more = result.genes.n_resamples > 199
    assert more[[0, 1, 4]].all()
    assert not more.all()
    assert result.genes.n_resamples.max() == 3199  # the first total with 30 / total <= 0.025
    assert (tissue.scan(n_resamples=1500).genes.n_resamples == 1500).all()


def test_independent_signals_are_given_each_other(tissue, result):
    signals = result.independent
    assert list(signals.phenotype_id) == ["g0", "g0", "g1", "g4"]
    assert list(signals.variant_id) == ["v30", "v90", "v110", "v250"]
    assert list(signals["rank"]) == [1, 2, 1, 1]
    assert list(signals.loc[0, FIT]) == pytest.approx(tissue.regression(0, "v30", ["v90"]))
    assert list(signals.loc[1, FIT]) == pytest.approx(tissue.regression(0, "v90", ["v30"]))


def test_the_backward_pass_drops_a_variant_that_only_tags_two_others(tissue):
    X, bed = tissue.X.copy(), tissue.bed[:1].copy()
    noise = np.random.default_rng(1).standard_normal((2, N))
    X["v60"] = (X.v10 + X.v110) / 2 + 0.33 * noise[0]
    bed[IDS] = [X.v10 + X.v110 + 0.1 * noise[1]]
    found = tissue.scan(X, bed, independent=True)
    assert list(found.genes.variant_id) == ["v60"]
    assert set(found.independent.variant_id) == {"v10", "v110"}


def test_a_group_takes_the_maximum_over_shared_replicates(tissue, tmp_path):
    groups = {"g0": "A", "g1": "A", "g2": "B", "g3": "B", "g5": "B"}
    found = tissue.scan(groups=groups, method="permutation")
    genes = found.genes.set_index("group_id")
    assert genes.group_size.to_dict() == {"A": 2, "B": 3, "g4": 1}
    assert genes.phenotype_id["A"] == "g1"  # stronger than either QTL of g0
    assert set(found.pairs.phenotype_id) == {"g0", "g1", "g4"}
    count = genes.n_resamples["B"]
    null = np.max([tissue.maxima(row, "permutation", count) for row in (2, 3, 5)], axis=0)
    best = max(tissue.correlations(row).max() for row in (2, 3, 5))
    assert genes.pval_gene["B"] == pytest.approx((1 + np.sum(null >= best)) / (1 + count))

    pd.Series(groups).to_csv(tmp_path / "groups.txt", sep="\t", header=False)
    wide = tissue.bed.copy()
    wide.insert(4, "gid", wide.id.map(groups).fillna("."))
    wide.insert(5, "strand", "+")
    for other in {"groups": tmp_path / "groups.txt"}, {"groups": "gid", "bed": wide}:
        assert_same_tables(tissue.scan(method="permutation", **other), found)


def test_a_phenotype_with_gaps_is_tested_on_its_own_samples(tissue):
    bed = tissue.bed.copy()
    bed.loc[1, IDS[10:17]] = np.nan
    genes = tissue.scan(bed=bed).genes
    alone = tissue.scan(bed=tissue.bed[1:2], keep=IDS[:10] + IDS[17:]).genes
    assert list(genes.n_samples) == [N, N - 7, N, N, N, N]
    assert list(genes.loc[1, FIT]) == pytest.approx(list(alone.loc[0, FIT]))
    assert list(tissue.scan(bed=bed, groups={"g0": "A", "g1": "A"}).genes.n_samples[:2]) == [
        N - 7,
        N,
    ]


def test_genes_on_x_are_adjusted_for_sex(tissue, tmp_path):
    sex = 1 + np.arange(N) % 2
    X = tissue.X.copy()
    X.iloc[sex == 1, P // 2 :] //= 2  # one copy in males
    bed = tissue.bed.replace("chr2", "chrX")
    bed.loc[5, IDS] += 5 * sex
    variants = tissue.variants.replace("2", "23")
    labels = {"chromosome": variants.chromosome, "bp_position": variants.position}
    for name, known in ("known.bed", sex), ("unknown.bed", 0 * sex):
        path = write_bed(tmp_path / name, X.to_numpy(), iid=IDS, sex=known, **labels)
        genes = tissue.scan(path, bed, feature_map=None).genes
        assert (genes.qval[5] > 0.05) == known.any()


def test_no_gene_is_lost(tissue):
    bed = tissue.bed.copy()
    bed.loc[0, ["start", "end"]] = 709, 710
    bed.loc[1, "#chr"] = "chrY"
    bed.loc[2, IDS] = 3.0
    bed.loc[3, ["start", "end"]] = 5000, 5001
    bed.loc[4, "end"] = 710
    found = tissue.scan(bed=bed, window=0)
    genes = found.genes
    assert list(genes.phenotype_id) == list(bed.id)
    assert list(genes.num_var) == [0, 0, 0, 0, 22, 0]
    for row, reason in enumerate(["constant or filtered", "chrY", "constant", "in its window"]):
        assert reason in genes.status[row]
    assert genes.qval[4] == genes.pval_gene[4]
    assert "Not tested: g0, g1, g2 and 2 more" in str(found)


def test_export_has_every_pair(tissue, result, tmp_path):
    tissue.scan(export=tmp_path / "pairs.parquet")
    pairs = pd.read_parquet(tmp_path / "pairs.parquet")
    assert list(pairs.groupby("phenotype_id").size()) == list(result.genes.num_var)
    pd.testing.assert_frame_equal(pairs.merge(result.pairs), result.pairs)
    pair = pairs.set_index(["phenotype_id", "variant_id"]).loc["g1", "v100"]
    assert list(pair[FIT]) == pytest.approx(tissue.regression(1, "v100"), rel=1e-4)
    assert pair.ma_count == tissue.X.v100.sum()


def test_chunks_and_the_order_of_variants_change_nothing(tissue, result, monkeypatch):
    monkeypatch.setattr(rounds, "_TASK_SCORES", 1)
    monkeypatch.setattr(sweep, "_BLOCK_VALUES", 40 * N)
    monkeypatch.setattr(sweep, "_BATCH_REPLICATES", 500)
    monkeypatch.setattr(sweep, "_HELD_BYTES", 50_000)
    shuffled = tissue.X.sample(frac=1, axis=1, random_state=0)
    assert_same_tables(tissue.scan(shuffled, independent=True), result)


@pytest.mark.slow
def test_a_cluster_gives_the_same(tissue, result, client, monkeypatch):
    monkeypatch.setattr(rounds, "_TASK_SCORES", 2**18)
    assert_same_tables(tissue.scan(independent=True, scheduler=client), result)


def test_windows_may_cross_the_chunks_of_an_array(tissue, result):
    X = dask.array.from_array(np.tile(tissue.X, 10), chunks=(N, 1500))
    variants = pd.concat([tissue.variants.assign(chromosome="9")] * 10, ignore_index=True)
    variants[1200:1600] = tissue.variants.to_numpy()
    found = tissue.scan(X, feature_map=variants.assign(feature=variants.index))
    assert list(found.genes.pval_gene) == list(result.genes.pval_gene)


def test_a_run_resumes_from_its_store(tissue, result, tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "_TASK_SCORES", 1)
    calls, count = [], rounds._count

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return count(*arguments)

    monkeypatch.setattr(rounds, "_count", failing)
    options = {"independent": True, "store": tmp_path / "store"}
    with pytest.raises(KeyboardInterrupt):
        tissue.scan(**options)
    assert_same_tables(tissue.scan(**options), result)
    assert sum(arguments[2] == 199 for arguments in calls) == 6  # no first round was done twice
    assert_same_tables(dspur.load(tmp_path / "store"), result)
    with pytest.raises(InputError, match="window"):
        tissue.scan(window=500, **options)


def test_the_command_writes_its_tables_and_a_report(tissue, result, cli, tmp_path):
    variants = tissue.variants
    labels = {"sid": variants.feature, "chromosome": variants.chromosome}
    write_bed("g.bed", tissue.X.to_numpy(), iid=IDS, bp_position=variants.position, **labels)
    tissue.bed.to_csv("expression.bed.gz", sep="\t", index=False)
    tissue.covariates.T.to_csv("covariates.txt", sep="\t", index_label="ID")
    command = "cis g.bed --response expression.bed.gz --covariates covariates.txt --window 6e2"
    command = [*command.split(), "--seed", 1, "--resamples", 199]
    printed = cli(*command, "--genes", "genes.tsv", "--signals", "signals.csv", "--out", "store")
    assert printed.startswith("Cis-QTLs: 3 of 6 genes at a false discovery rate of 5%")
    np.testing.assert_allclose(pd.read_table("genes.tsv").qval, result.genes.qval)
    assert list(pd.read_csv("signals.csv").variant_id) == list(result.independent.variant_id)
    assert (
        cli("report", "store", "--html", "page.html", "--json")["genes"][0]["variant_id"] == "v30"
    )
    assert "Besag and Clifford" in (tmp_path / "page.html").read_text()
    assert "will not be overwritten" in cli(*command, "--pairs", "covariates.txt", code=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 5}, "between 0 and 1"),
        ({"window": -1}, "whole number"),
        ({"feature_map": None}, "chromosome and position"),
        ({"method": "shift"}, "time series"),
        ({"method": "multiplier", "groups": {"g0": "A"}}, "cannot be used with groups"),
        ({"groups": {"other": "A"}}, "none of the phenotypes"),
        ({"groups": pd.DataFrame([["g0", "A"], ["g0", "B"]])}, "more than one group"),
        ({"groups": ["A"] * 6}, "two columns"),
        ({"min_mac": 1000}, "constant or filtered out"),
        ({"bed": pd.Series(np.arange(N), IDS)}, "need positions"),
    ],
)
def test_bad_input_is_named(tissue, options, message):
    with pytest.raises(InputError, match=message):
        tissue.scan(**options)


def test_places_that_cannot_be_right_are_refused(tissue):
    with pytest.raises(InputError, match=r"'NC_1'.*'1', '2'"):
        tissue.scan(bed=tissue.bed.assign(**{"#chr": "NC_1"}))
    with pytest.raises(InputError, match="end before they start: 'g1', 'g2'"):
        tissue.scan(bed=tissue.bed.assign(end=700))
    with pytest.raises(InputError, match="genome build"):
        tissue.scan(bed=tissue.bed.assign(start=10**6, end=10**6 + 1))


def test_stopping_keeps_pvalues_uniform():
    """A null gene among four strong ones, with replicates that are uniform numbers."""
    rng = np.random.default_rng(0)
    pvalues = []
    for truth in (np.arange(2000) + 0.5) / 2000:
        truths = [truth, 0, 0, 0, 0]
        tallies = [counting.Tally.empty(1, 99, 0.05)] * 5
        waiting = range(5)
        for total in counting.totals(99):
            for i in waiting:
                more = rng.binomial(total - tallies[i].n_resamples, truths[i])
                tallies[i] = counting.Tally(total, tallies[i].matched + more, tallies[i].tail)
            if not len(waiting := counting.undecided(tallies, 0.05)):
                break
        pvalues.append(tallies[0].pvalue)
    for level in (0.01, 0.05, 0.1, 0.3, 0.6):
        assert np.mean(np.array(pvalues) <= level) == pytest.approx(level, abs=0.03 * level**0.5)


@pytest.mark.slow
def test_skewed_noise_holds_its_level_and_qtls_are_found(tissue):
    rng = np.random.default_rng(2)
    values = rng.lognormal(size=(440, N))
    values[:40] += 4 * tissue.X.v100.fillna(0).to_numpy()
    places = pd.DataFrame(
        {"chr": 1, "start": 999, "end": 1000, "id": [f"g{i}" for i in range(440)]}
    )
    genes = tissue.scan(bed=places.join(pd.DataFrame(values, columns=IDS)), n_resamples=999).genes
    found = genes.qval <= 0.05
    assert found[:40].mean() > 0.9
    assert found[40:].sum() <= at_most(found.sum())
    assert (genes.pval_gene[40:] <= 0.05).sum() <= at_most(400)


@pytest.mark.slow
def test_geuvadis_matches_fastqtl(data):
    folder = data / "geuvadis_cis"
    files = folder / "genotypes.vcf.gz", folder / "expression.qtltools.bed.gz"
    found = dspur.cis_scan(*files, covariates=folder / "covariates.txt", rng=0)
    ours, theirs = found.genes, pd.read_table(folder / "fastqtl.txt")
    same = {"phenotype_id": "gene_id", "start_distance": "tss_distance"}
    for name in ("phenotype_id", "num_var", "variant_id", "start_distance", "ma_count"):
        assert list(ours[name]) == list(theirs[same.get(name, name)])
    np.testing.assert_allclose(ours[FIT], theirs[FIT], rtol=1e-5)
    assert 20 <= len(found.significant) <= 22
    # FastQTL permutes raw values, with outliers that the covariates explain; that shows in three.
    plain = stats.kurtosis(pd.read_table(files[1]).iloc[:, 6:], axis=1) < 15
    p = (ours.pval_perm + theirs.pval_perm) / 2
    z = (ours.pval_perm - theirs.pval_perm) / np.sqrt(p * (1 - p) * (1 + 1.3**2) / 1000)
    assert np.abs(z[plain]).max() < 3.5


@pytest.mark.slow
def test_dosages_match_fastqtl(data, tmp_path):
    folder = data / "fmt_vcf_dosage"
    files = folder / "dosages.vcf", folder / "phenotypes.bed"
    dspur.cis_scan(*files, covariates=folder / "covariates.txt", export=tmp_path / "pairs.tsv")
    theirs = pd.read_table(folder / "fastqtl_nominal.txt.gz", index_col=[0, 1]).dropna()
    ours = pd.read_table(tmp_path / "pairs.tsv", index_col=[0, 1])
    assert len(ours) == len(theirs)
    np.testing.assert_allclose(ours.loc[theirs.index, FIT], theirs[FIT], rtol=1e-4, atol=1e-5)
