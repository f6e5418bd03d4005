"""A store gives back a result only for the job that made it."""

import shutil
from pathlib import Path

import dask.array
import numpy as np
import pytest
import scipy.sparse
import zarr

import dspur
from dspur import InputError
from dspur.data import raw
from dspur.engine.identity import design_fingerprint

FIXTURES = Path(__file__).parents[1] / "fixtures"


def dask_array(folder, X):
    zarr.create_array(folder / "x.zarr", data=X.to_numpy(), chunks=(30, 20), overwrite=True)
    return dask.array.from_zarr(folder / "x.zarr")


def zarr_array(folder, X):
    return zarr.create_array(folder / "x.zarr", data=X.to_numpy(), overwrite=True)


def two_files(folder, X):
    np.save(folder / "a.npy", X.iloc[:, :20])
    scipy.sparse.save_npz(folder / "b.npz", scipy.sparse.csr_array(X.iloc[:, 20:]))
    return [folder / "a.npy", folder / "b.npz"]


def text_file(folder, X):
    X.to_csv(folder / "x.csv")
    return folder / "x.csv"


@pytest.mark.parametrize("saved", [dask_array, zarr_array, two_files, text_file])
def test_a_design_is_known_by_its_values(study, tmp_path, saved):
    X, _ = study
    before = design_fingerprint(dspur.open(saved(tmp_path, X)))
    assert design_fingerprint(dspur.open(saved(tmp_path, X))) == before
    X.iloc[33, 33] += 1
    assert design_fingerprint(dspur.open(saved(tmp_path, X))) != before


@pytest.mark.parametrize("memory", [0, 2**28])
def test_a_file_that_was_edited_after_it_was_read(study, tmp_path, monkeypatch, memory):
    monkeypatch.setattr(raw, "MEMORY_BYTES", memory)
    X, y = study
    opened = dspur.open(text_file(tmp_path, X))
    edited = text_file(tmp_path, X.assign(g3=X["g4"] ** 2))
    assert dspur.max_correlation(opened, y, store=tmp_path / "run").features == ["g3"]
    with pytest.raises(InputError, match="What differs: 'design'"):
        dspur.max_correlation(edited, y, store=tmp_path / "run")
    assert dspur.max_correlation(text_file(tmp_path, X), y, store=tmp_path / "run").n_samples == 60


def test_one_file_read_in_two_ways(rng, tmp_path):
    np.save(tmp_path / "x.npy", rng.standard_normal((9, 9)))
    designs = [dspur.open(tmp_path / "x.npy", features_in=way) for way in ("rows", "columns")]
    assert len(set(map(design_fingerprint, designs))) == 2


def test_another_release_keeps_its_result_to_itself(study, tmp_path, monkeypatch):
    shutil.unpack_archive(FIXTURES / "format-1.zip", tmp_path)
    dspur.max_correlation(*study, store=tmp_path / "this")
    monkeypatch.setattr(dspur, "__version__", "99")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for name in ("max_correlation", "this"):
        with pytest.raises(InputError, match=r"another release .* still read its result"):
            dspur.max_correlation(*study, store=tmp_path / name)
        assert dspur.load(tmp_path / name).correlation > 0
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
