"""device="cuda" gives the CPU's answers: on a GPU if there is one, and always on a stand-in."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import fake_gpu
import numpy as np
import pytest
from helpers import assert_same, autoregressive, genotypes, write_bed

import dspur
from dspur.engine.subsets import plan

NAME = "dspur.kernels.cuda"


@pytest.fixture(params=["stand-in", "gpu"])
def cuda(request, monkeypatch):
    if request.param == "stand-in":
        if not shutil.which("g++") or sys.platform != "linux":
            pytest.skip("the stand-in needs g++ on Linux")
        for name, module in fake_gpu.MODULES.items():
            monkeypatch.setitem(sys.modules, name, module)
    try:
        module = importlib.import_module(NAME)
    except dspur.RunError:
        pytest.skip("there is no GPU, or no CuPy")
    monkeypatch.setattr(module, "PANEL_BYTES", 2**16)  # so that small designs have several panels
    yield module
    del sys.modules[NAME]


def agree(function, *data, **options):
    options = {"rng": 1, "n_resamples": 99} | options
    theirs, ours = (function(*data, device=device, **options) for device in ("cpu", "cuda"))
    assert_same(ours.to_dict(), theirs.to_dict())
    return ours


@pytest.mark.parametrize(
    ("n", "dtype", "order", "resamples"),
    [(21, "f8", "C", 99), (90, "?", "F", 400), (333, "u2", "C", 200), (2600, "i1", "F", 1100)],
)
def test_families_of_every_size(cuda, rng, n, dtype, order, resamples):
    X = rng.integers(3, size=(n, 45)).astype(dtype, order=order)
    agree(dspur.null_distribution, X, rng.standard_normal(n), n_resamples=resamples)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "multiplier"},
        {"method": "shift"},
        {"strata": np.arange(90) // 3},
        {"clusters": np.arange(90) ** 2 // 150},
    ],
)
def test_other_nulls(cuda, rng, options):
    X, y = rng.standard_normal((90, 300)), autoregressive(rng, 90, 1, 0.9)
    agree(dspur.null_distribution, X, y, covariates=rng.standard_normal(90), **options)


def test_a_scan_of_packed_calls_with_gaps_covariates_and_filters(cuda, rng, tmp_path):
    X = genotypes(rng, 150, 250).astype(float)
    y, age = X[:, 200] + rng.standard_normal(150), rng.standard_normal(150)
    X[rng.random(X.shape) < 0.03], y[:7] = np.nan, np.nan
    X[:, 3], X[:, 4], X[5:, 5] = 1, np.nan, 0
    covariates = {"age": age, "site": rng.choice(list("abc"), 150)}
    bed = write_bed(tmp_path / "x.bed", X)
    result = agree(dspur.association_scan, bed, y, covariates=covariates, top=5, max_missing=0.5)
    assert result.hits["column"][0] == 200
    assert result.skipped == {"constant": 1, "rare": 1, "missing": 1}


def test_columns_that_need_float64(cuda, rng):
    X, y, z = rng.standard_normal((50, 40)), rng.standard_normal(50), rng.standard_normal(50)
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 1e6 + 0.1, 1e6 + X[:, 1], z + 1e-4 * y, 1e-30 * X[:, 3]
    assert agree(dspur.null_distribution, X, y, covariates=z).skipped == {"constant": 1}
    X[9, 35] = np.inf
    with pytest.raises(dspur.InputError, match=r"35.*infinite"):
        dspur.null_distribution(X, y, device="cuda")


@pytest.mark.parametrize("partial", [False, True])
def test_pools_and_further_rounds(cuda, rng, monkeypatch, partial):
    monkeypatch.setattr(plan, "choose", lambda *_: plan.Pools(32, 0.15, partial))
    X = rng.standard_normal((60, 700))
    y = 2 * X[:, 600] + rng.standard_normal(60)
    assert agree(dspur.discovery_test, X, y, max_size=4).supported == [600]


def test_exogeneity(cuda, rng):
    X = rng.standard_normal((80, 100))
    assert agree(dspur.exogeneity_test, X, 2 * X[:, 0] + rng.standard_normal(80)).selected == [0]


def test_a_card_that_computes_wrongly_is_refused(cuda, study, monkeypatch):
    launch = cuda._launch
    monkeypatch.setattr(cuda, "_launch", lambda n, *a, **k: n == "rescale" or launch(n, *a, **k))
    with pytest.raises(dspur.RunError, match="differ from the CPU"):
        dspur.null_distribution(*study, device="cuda")


def test_without_cupy(cli, study, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    study[0].to_csv("X.csv")
    message = cli("null", "X.csv", "--device", "cuda", "--out", "run.zarr", code=2)
    assert "NVIDIA GPU" in message and "pip install" in message and not Path("run.zarr").exists()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("stored", "shifts"), [("Calls", 1024), ("double", 2)])
def test_nvcc_compiles_the_kernels(tmp_path, stored, shifts):
    source = Path(dspur.__file__).parent / "kernels/cuda.cu"
    flags = [f"-DSTORED={stored}", f"-DSHIFTS={shifts}", "-arch=sm_90", "--Werror=all-warnings"]
    subprocess.run(["nvcc", "-cubin", *flags, source, "-o", tmp_path / "built"], check=True)
    assert b"score" in (tmp_path / "built").read_bytes()
