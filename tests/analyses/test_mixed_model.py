"""Leaving each chromosome out: against plain generalised least squares, and under a null."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from helpers import at_most, write_bed

import dspur
from dspur import InputError
from dspur.study import mixed

N, P = 160, 480
CHROMOSOMES = np.repeat(["1", "2", "3", "4"], P // 4)
QUICK = {"n_resamples": 199, "rng": 1, "scheduler": "synchronous"}


def populations(rng, p):
    """Eight populations that differ in their alleles, and by their environment in the trait."""
    population = np.arange(N) // 20
    frequencies = rng.uniform(0.15, 0.85, (8, p))
    X = pd.DataFrame(rng.binomial(2, frequencies[population])).add_prefix("rs")
    X.index = [f"s{i}" for i in range(N)]

    def trait():
        return pd.Series(rng.standard_normal(8)[population] + rng.standard_normal(N), X.index)

    return X, trait


@pytest.fixture
def lines(rng):
    return populations(rng, P)


def as_bed(path, X, chromosomes=CHROMOSOMES):
    return write_bed(path, X.to_numpy(), iid=X.index, sid=X.columns, chromosome=chromosomes)


def generalised_least_squares(kinship, effects, y, columns):
    """The REML heritability, and each column's slope and standard error."""
    values, vectors = np.linalg.eigh(kinship / np.diag(kinship).mean())

    def whiten(h, matrix):
        return (vectors / np.sqrt(h * values + 1 - h)).T @ matrix

    def deviance(h):
        logs = np.log(np.abs(np.diag(np.linalg.qr(whiten(h, np.c_[effects, y]), mode="r"))))
        freedom = N - effects.shape[1]
        return np.log(h * values + 1 - h).sum() / 2 + logs[:-1].sum() + freedom * logs[-1]

    h = scipy.optimize.minimize_scalar(deviance, bounds=(0, 0.999)).x
    fits = []
    for column in columns.T:
        design = whiten(h, np.c_[column, effects])
        slopes, (squares,), *_ = np.linalg.lstsq(design, whiten(h, y))
        variance = squares / (N - design.shape[1]) * np.linalg.inv(design.T @ design)[0, 0]
        fits.append((slopes[0], np.sqrt(variance)))
    return h, np.array(fits)


def test_each_chromosome_has_its_own_model(lines, rng, tmp_path):
    X, trait = lines
    y = trait() + 1.5 * X["rs7"]
    covariates = pd.DataFrame({"age": rng.standard_normal(N), "site": list("ab") * 80}, X.index)
    bed = as_bed(tmp_path / "x.bed", X)
    result = dspur.association_scan(bed, y, kinship="auto", covariates=covariates, **QUICK)
    hits = result.hits.sort_values("column")
    effects = np.c_[np.ones(N), covariates["age"], covariates["site"] == "a"]
    for name, found in result.options["left_out"].items():
        others = dspur.reference.standardise(X.to_numpy()[:, name != CHROMOSOMES])
        own = X.to_numpy()[:, name == CHROMOSOMES]
        h, fits = generalised_least_squares(others @ others.T, effects, y.to_numpy(), own)
        assert found == pytest.approx(h, abs=0.005)
        np.testing.assert_allclose(hits[name == CHROMOSOMES][["beta", "se"]], fits, atol=2e-3)
    assert np.ptp(list(result.options["left_out"].values())) > 0.1
    assert "other chromosomes, and its own estimate" in result.methods()


@pytest.mark.parametrize("most_runs", [256, 2])
def test_every_way_to_give_chromosomes_agrees(lines, rng, tmp_path, monkeypatch, most_runs):
    monkeypatch.setattr(mixed, "_MOST_RUNS", most_runs)
    X, trait = lines
    y = trait() + X["rs7"]
    bed = as_bed(tmp_path / "x.bed", X)
    best = dspur.association_scan(bed, y, kinship="auto", **QUICK).hits.iloc[0]
    places = pd.DataFrame({"chromosome": CHROMOSOMES}, X.columns)
    shuffled = X.iloc[:, rng.permutation(P)]
    check = dspur.discovery_test(shuffled, y, kinship="auto", feature_map=places, **QUICK)
    assert check.verdict == "beats chance" and "rs7" in check.supported
    assert check.path[0] == pytest.approx(best["correlation"], abs=1e-4)
    first = as_bed(tmp_path / "first.bed", X.iloc[:, :120], ["chr1"] * 120)
    pruned = as_bed(tmp_path / "pruned.bed", X[::-1])
    second = dspur.association_scan(first, y, kinship=pruned, **QUICK)
    assert second.hits["beta"][0] == pytest.approx(best["beta"], rel=1e-4)
    with pytest.raises(InputError, match=r"'s0' are not in .*pruned\.bed"):
        dspur.association_scan(first, y, kinship=as_bed(pruned, X[1:]))


def test_it_says_when_no_chromosome_can_be_left_out(lines, tmp_path):
    X, trait = lines
    for source, kinship, cause in (
        (X, "auto", "chromosomes are not known"),
        (X, np.corrcoef(X - X.mean()), "given matrix"),
        (as_bed(tmp_path / "x.bed", X, ["1"] * P), "auto", "outside chromosome '1'"),
    ):
        result = dspur.association_scan(source, trait(), kinship=kinship, **QUICK)
        assert cause in " ".join(result.notes) and not result.options["left_out"]


@pytest.mark.slow
def test_level_and_power_under_structure(rng, tmp_path):
    X, trait = populations(rng, 10 * P)
    bed = as_bed(tmp_path / "x.bed", X, np.repeat(CHROMOSOMES, 10))
    traits = pd.DataFrame({k: trait() + 1.5 * (k >= 30) * X["rs7"] for k in range(35)})
    for kinship, holds in (("auto", True), (None, False)):
        results = dspur.association_scan(bed, traits, kinship=kinship, top=1, **QUICK)
        found = [result.pvalue <= 0.05 for result in results.values()]
        assert (sum(found[:30]) <= at_most(30)) == holds and all(found[30:])


def test_arabidopsis_matches_gemma(data):
    """GEMMA 0.98.5: -gk 2 on the other two chromosomes, then the Wald test."""
    folder = data / "arabidopsis_ft10"
    result = dspur.association_scan(
        folder / "chr*.bed", folder / "pheno.txt", kinship="auto", rng=1
    )
    gemma = {"snp52512": 9.41e-7, "snp52498": 1.95e-5, "snp52519": 2.43e-5, "snp285": 1.28e-4}
    ratios = result.hits.set_index("feature")["pvalue"][list(gemma)] / list(gemma.values())
    assert ratios.between(0.5, 2).all()
    heritabilities = list(result.options["left_out"].values())
    np.testing.assert_allclose(heritabilities, [0.5755, 0.3991, 0.4719], atol=0.004)
