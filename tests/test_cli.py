import subprocess
import sys

import numpy as np
import pytest

import dspur


@pytest.fixture
def files(study, tmp_path, rng):
    X, y = study
    X.to_csv(tmp_path / "X.csv")
    table = y.to_frame().assign(other=rng.random(60), sex=rng.choice(["F", "M"], 60))
    table.to_csv(tmp_path / "traits.csv")
    table[["other", "sex"]].to_csv(tmp_path / "covariates.csv")
    (tmp_path / "genes.txt").write_text("g7\ng3\ng1\n")
    (tmp_path / "keep.txt").write_text("\n".join(X.index[:50]))
    return X, table


def test_json_is_the_librarys_answer(cli, files):
    X, table = files
    command = [
        "check",
        "X.csv",
        "--response",
        "traits.csv",
        "--column",
        "y",
        "--selected",
        "genes.txt",
    ]
    printed = cli(*command, "--covariate", "sex", "--seed", 4, "--json", "--out", "run.zarr")
    result = dspur.discovery_test(
        X, table["y"], ["g1", "g3", "g7"], covariates=table[["sex"]], rng=4
    )
    assert printed | {"notes": 0, "null": 0} == result.to_dict() | {"notes": 0, "null": 0}
    assert printed["steps"][0]["feature"] == "g3" and printed["n_samples"] == 60
    assert cli("report", "run.zarr", "--json") == printed
    assert cli("report", "run.zarr").startswith("Verdict: beats chance")


def test_covariates_strata_and_keep(cli, files):
    command = ["scan", "X.csv", "--response", "traits.csv", "--column", "y", "--seed", 1, "--json"]
    named = cli(*command, "--covariate", "other", "--covariate", "sex")
    assert named["hits"] == cli(*command, "--covariates", "covariates.csv")["hits"]
    assert (
        named["hits"]
        == cli(
            *command, "--covariates", "covariates.csv", "--covariate", "other", "--strata", "sex"
        )["hits"]
    )
    assert named["hits"] != cli(*command)["hits"]
    assert cli(*command, "--keep", "keep.txt")["n_samples"] == 50


def test_several_responses(cli, files):
    results = cli(
        "scan", "X.csv", "--response", "traits.csv", "--covariate", "sex", "--seed", 1, "--json"
    )
    assert {name: r["verdict"] for name, r in results.items()} == {
        "y": "beats chance",
        "other": "chance",
    }


def test_null_and_convert(cli, files):
    assert "60 samples × 40 features" in cli("convert", "X.csv", "X.zarr")
    null = cli("null", "X.zarr", "--max-size", 3, "--seed", 1, "--json")
    assert np.shape(null["samples"]["multiplier"])[1] == 3
    assert f"{null['thresholds'][2]:.4f}" in cli("null", "X.csv", "--max-size", 3, "--seed", 1)


def test_demo(cli):
    results = cli("demo", "--json")
    assert results["noise"]["correlation"] > 0.85 and results["noise"]["verdict"] == "chance"
    assert sorted(results["signal"]["supported"]) == ["gene1999", "gene42", "gene7"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing.csv", "--response", "traits.csv"], "nothing.csv does not exist"),
        (["X.csv", "--response", "nothing"], "nothing does not exist"),
        (["X.csv"], "Give a response"),
        (["X.csv", "--response", "traits.csv", "--column", "z"], "no column named 'z'"),
        (["X.csv", "--response", "traits.csv", "--covariate", "z"], "column named 'z'"),
        (["X.csv", "--column", "g1", "--selected", "keep.txt"], "no feature named 's0'"),
        (["X.csv", "--column", "g1", "--max-size", 70], "too large"),
        (["X.csv", "--column", "g1", "--out", "."], "left untouched"),
        (["X.csv", "--column", "g1", "--workers", 1, "--scheduler", "threads"], "not both"),
    ],
)
def test_bad_input_exits_2(cli, files, arguments, message):
    assert message in cli("check", *arguments, code=2)


def test_progress_goes_to_stderr(files, tmp_path):
    command = [sys.executable, "-m", "dspur", "null", "X.csv", "--progress", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("{") and "Searching noise" in done.stderr


def test_help_loads_no_numerical_library():
    code = (
        "import sys, dspur.cli; "
        "print(sorted({'numpy', 'pandas', 'dask', 'numba'} & set(sys.modules)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "[]\n"
    )
