import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import at_most

import dspur
from dspur.study import mixed
from dspur.verdicts import shelf


def traits(rng, n, count, shared=0.0, missing=0.0):
    values = rng.standard_normal((n, count)) + shared * rng.standard_normal((n, 1))
    values[rng.random(values.shape) < missing] = np.nan
    return pd.DataFrame(values).add_prefix("t")


@pytest.mark.parametrize("test", [dspur.association_scan, dspur.discovery_test])
def test_one_signal_among_more_responses_than_replicates_can_resolve(rng, test):
    X, Y = rng.standard_normal((80, 30)), traits(rng, 80, 25, missing=0.03)
    noise = test(X, Y, rng=1, n_resamples=99)
    assert noise.verdict == "chance" and noise.pvalue > 0.05
    assert (noise.table["pvalue_adjusted"] >= noise.table["pvalue"]).all()
    Y["t7"] += 1.2 * X[:, 4]
    results = test(X, Y, rng=1, n_resamples=99)
    passing = results.table[results.table["pvalue_adjusted"] <= 0.05]
    assert results.verdict == "beats chance" and results.pvalue < 0.02
    assert passing[["response", "feature"]].to_numpy().tolist() == [["t7", 4]]
    assert results.table.query("qvalue <= 0.05")["response"].tolist() == ["t7"]
    assert len(str(results).splitlines()) < 25 and results.figure().get_figheight() < 20
    assert results.to_html().index("25 responses together") < results.to_html().index("t7. Verdict")


def test_copies_of_a_response_cost_nothing(rng):
    X, y = rng.standard_normal((60, 30)), rng.standard_normal(60)
    results = dspur.association_scan(X, dict.fromkeys("abcdef", y), rng=1, n_resamples=199)
    assert results.pvalue == dspur.association_scan(X, y, rng=1, n_resamples=199).pvalue


@pytest.mark.slow
@pytest.mark.parametrize(("shared", "missing"), [(0, 0), (1, 0.05)])
def test_the_joint_level(rng, shared, missing):
    X = rng.standard_normal((50, 20))
    options = {"n_resamples": 99, "method": "permutation", "scheduler": "synchronous"}
    runs = [
        dspur.association_scan(X, traits(rng, 50, 12, shared, missing), rng=seed, **options)
        for seed in range(60)
    ]
    assert sum(run.verdict == "beats chance" for run in runs) <= at_most(60)
    assert sum((run.table["pvalue"] <= 0.05).any() for run in runs) > at_most(60)


def test_batches_and_results_on_disk_change_nothing(rng, monkeypatch):
    X, Y = rng.standard_normal((40, 20)), traits(rng, 40, 5, missing=0.05)
    whole = dspur.association_scan(X, Y, rng=1, n_resamples=99)
    monkeypatch.setattr(shelf, "IN_MEMORY", 1)
    monkeypatch.setattr(mixed, "_BATCH", 2)
    shelved = dspur.association_scan(X, Y, rng=1, n_resamples=99)
    copy = pickle.loads(pickle.dumps(shelved))
    assert shelved.to_dict() == whole.to_dict()
    del shelved
    assert copy.to_dict() == whole.to_dict() and copy.table.equals(whole.table)
    with pytest.raises(AttributeError, match="Pick one first"):
        _ = copy.hits


def test_the_table_from_the_command_line(study, rng, cli):
    X, y = study
    X.to_csv("x.csv")
    traits(rng, 60, 4).set_index(X.index).assign(y=y).to_csv("y.csv")
    scan = "scan", "x.csv", "--response", "y.csv", "--resamples", 199, "--seed", 1
    printed = cli(*scan, "--table", "all.tsv", "--out", "run")
    assert printed.startswith("Verdict on 5 responses together: beats chance")
    assert pd.read_csv("all.tsv", sep="\t").set_index("response").loc["y", "feature"] == "g3"
    assert cli("report", "run") == printed
    assert cli("report", "run", "--column", "y").startswith("Verdict: beats chance")
    assert "is an input" in cli(*scan, "--table", "./y.csv", code=2)
