"""A Zarr store that has lost a file is refused, and one that is merely blank in places is not."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import genotypes, write_bed

import dspur
from dspur import InputError, RunError
from dspur.data.zarr_tables import decode, encode
from dspur.engine import converting

FIXTURES = Path(__file__).parents[1] / "fixtures"


def read_all(path):
    design = dspur.open(path)
    return design.array.compute(scheduler="synchronous"), design.features, design.samples


def without_each(files):
    """Each file in turn, while it is moved away."""
    for path in sorted(files):
        data = path.read_bytes()
        path.unlink()
        yield path
        path.write_bytes(data)


def test_a_converted_design_needs_every_file(study, tmp_path, monkeypatch):
    monkeypatch.setattr(converting, "_CHUNK_BYTES", 60 * 8 * 16)
    X = study[0].copy()
    X.iloc[:, 16:32] = 0
    design = dspur.convert(X, tmp_path / "x.zarr")
    np.testing.assert_array_equal(design.array.compute(), X)
    for _ in without_each(path for path in tmp_path.rglob("*") if path.is_file()):
        with pytest.raises(InputError, match=r"damaged|not a Zarr store"):
            read_all(tmp_path / "x.zarr")
    chunk = tmp_path / "x.zarr/values/c/0/2"
    chunk.write_bytes(chunk.read_bytes()[:-9] + bytes(9))
    with pytest.raises(RunError, match="may be damaged"):
        design.array.compute()
    chunk.unlink()  # after the design was opened
    with pytest.raises(InputError, match="chunk c/0/2 is missing"):
        dspur.association_scan(design, study[1])


def test_a_lost_chunk_of_genotypes_is_refused(rng, tmp_path):
    dspur.convert(write_bed(tmp_path / "x.bed", genotypes(rng, 30, 20)), tmp_path / "x.zarr")
    shutil.rmtree(tmp_path / "x.zarr/calls/c")
    with pytest.raises(InputError, match="damaged"):
        dspur.open(tmp_path / "x.zarr")


@pytest.mark.parametrize("name", ["association_scan", "chance_path", "design-bed", "design-csv"])
def test_stores_of_format_1_that_lost_a_chunk_are_refused(tmp_path, name):
    shutil.unpack_archive(FIXTURES / "format-1.zip", tmp_path)
    store = tmp_path / name
    chunks = [path for path in store.rglob("0") if path.is_file() and "work" not in path.parts]
    undecidable = {"missing", "size", "phenotypes"}  # which are often all zero
    assert len(chunks) >= 3
    for _ in without_each(path for path in chunks if not undecidable & set(path.parts)):
        with pytest.raises(InputError, match="damaged"):
            read_all(store) if name.startswith("design") else dspur.load(store)


def test_an_earlier_conversion_may_lack_the_chunks_of_blank_features(rng, tmp_path):
    X = rng.standard_normal((10, 200))
    X[:, 35:90] = 0
    about = {"format_version": 1, "shape": X.shape, "genotypes": False, "complete": True}
    root = zarr.create_group(tmp_path, attributes={"dspur_design": about})
    root.create_group("phenotypes", attributes={"columns": []})
    root.create_array("values", data=X, chunks=(10, 20))
    assert not (tmp_path / "values/c/0/2").exists()
    np.testing.assert_array_equal(read_all(tmp_path)[0], X)
    (tmp_path / "values/c/0/7").unlink()
    with pytest.raises(InputError, match="chunk c/0/7 is missing"):
        dspur.open(tmp_path)
    # As the manual says, for a chunk that truly is blank.
    with zarr.config.set({"array.write_empty_chunks": True}):
        zarr.open_array(tmp_path / "values")[:, 140:160] = 0
    assert not read_all(tmp_path)[0][:, 140:160].any()


def test_a_users_own_array_is_refused_where_it_has_no_fill_value(rng, tmp_path):
    X = rng.standard_normal((10, 60))
    for name, fill in (("filled", 0), ("unfilled", None)):
        zarr.create_array(tmp_path / name, data=X, chunks=(5, 20), fill_value=fill, zarr_format=2)
        (tmp_path / name / "1.1").unlink()
    for design in (tmp_path / "filled", zarr.open(tmp_path / "filled")):
        assert "read as its fill value" in dspur.open(design).source.notes[0]
    with pytest.raises(InputError, match=r"chunk 1\.1 is missing"):
        dspur.open(tmp_path / "unfilled")


@pytest.mark.parametrize("lost", ["call_genotype/c/1/0/0", "sample_id/c/0"])
def test_vcf_zarr_that_lost_a_chunk_is_refused(rng, tmp_path, lost):
    root = zarr.create_group(tmp_path)
    calls = (rng.random((60, 30, 2)) < 0.3).astype(np.int8)
    root.create_array("call_genotype", data=calls, chunks=(20, 30, 2))
    root.create_array("sample_id", shape=(30,), dtype=str)[:] = [f"s{i}" for i in range(30)]
    assert dspur.open(tmp_path).shape == (30, 60)
    (tmp_path / lost).unlink()
    with pytest.raises(InputError, match=f"{lost.split('/')[0]} is damaged"):
        dspur.open(tmp_path)


TYPED = pd.DataFrame(
    {
        "Cluster": pd.Categorical([2, 0, None, 2], [2, 1, 0], ordered=True),
        "site": pd.Categorical(["b", "a", "b", None]),
        "count": pd.array([1, None, 3, 4], "Int64"),
        "smokes": pd.array([True, None, False, True], "boolean"),
        "seen": pd.to_datetime(["2020-01-31", None, "2021-02-01", "2021-03-01"]),
        "note": ["x", None, "1", "y"],
        "mixed": [1, "a", [2, 3], None],
    }
)


def test_tables_keep_their_types():
    attributes, arrays = encode(TYPED)
    pd.testing.assert_frame_equal(decode(attributes, arrays.get), TYPED)


def test_convert_keeps_categories(rng, tmp_path):
    anndata = pytest.importorskip("anndata")
    cells = TYPED.iloc[:, :3].set_axis(list("abcd"))
    design = dspur.convert(anndata.AnnData(rng.random((4, 3)), cells), tmp_path / "x.zarr")
    pd.testing.assert_frame_equal(design.phenotypes[list(cells)], TYPED.iloc[:, :3])
