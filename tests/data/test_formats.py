"""Every format gives the same numbers and the same answer, and a broken file says what is wrong."""

import pickle
import sys

import anndata
import dask.array
import numpy as np
import pandas as pd
import pgenlib
import pytest
import scipy.sparse
import zarr
from bed_reader import open_bed
from helpers import genotypes, write_bed

import dspur
from dspur import InputError
from dspur.data import raw, sources
from dspur.data.formats import h5ad, zarrs


def write_pgen(path, frame, dosages=False):
    n, p = frame.shape
    with pgenlib.PgenWriter(bytes(path), n, p, False, dosage_present=dosages) as writer:
        calls = np.ascontiguousarray(
            frame.fillna(-9).to_numpy(np.float32 if dosages else np.int8).T
        )
        (writer.append_dosages_batch if dosages else writer.append_biallelic_batch)(calls)
    path.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(f"{s}\tNA\n" for s in frame.index))
    lines = "".join(f"1\t{j + 1}\t{name}\tA\tC\n" for j, name in enumerate(frame))
    path.with_suffix(".pvar").write_text("##source=test\n#CHROM\tPOS\tID\tREF\tALT\n" + lines)


def write_gct(path, frame):
    table = frame.T.rename_axis("Name").reset_index()
    table.insert(1, "Description", "a gene, perhaps")
    path.write_text("#1.2\n{1}\t{0}\n".format(*frame.shape) + table.to_csv(sep="\t", index=False))


def write_h5ad(kind):
    def write(path, frame):
        cells, genes = (pd.DataFrame(index=axis.astype(object)) for axis in frame.axes)
        anndata.AnnData(kind(frame.to_numpy()), cells, genes).write_h5ad(path)

    return write


WRITERS = {
    "x.csv": lambda path, f: f.to_csv(path),
    "x.tsv.gz": lambda path, f: f.to_csv(path, sep="\t", na_rep="NA"),
    "x.txt": lambda path, f: f.to_csv(path, sep=" ", na_rep="NA", index_label=False),
    "rows.csv": lambda path, f: f.T.to_csv(path),
    "x.xlsx": lambda path, f: f.to_excel(path),
    "x.gct": write_gct,
    "x.parquet": lambda path, f: f.to_parquet(path),
    "rows.parquet": lambda path, f: f.T.to_parquet(path),
    "c.npy": lambda path, f: np.save(path, np.ascontiguousarray(f)),
    "f.npy": lambda path, f: np.save(path, np.asfortranarray(f)),
    "x.npz": lambda path, f: scipy.sparse.save_npz(path, scipy.sparse.csr_array(f)),
    "x.zarr": lambda path, f: zarr.create_array(path, data=f.to_numpy(), chunks=(20, 32)),
    "rows.zarr": lambda path, f: zarr.create_array(
        path, data=f.to_numpy(), chunks=(9, 150), zarr_format=2
    ),
    "x.bed": lambda path, f: write_bed(path, f.to_numpy(), iid=f.index, sid=f.columns),
    "x.pgen": write_pgen,
    "dense.h5ad": write_h5ad(np.array),
    "csr.h5ad": write_h5ad(scipy.sparse.csr_matrix),
    "csc.h5ad": write_h5ad(scipy.sparse.csc_matrix),
}


@pytest.fixture
def calls(rng):
    counts = np.where(rng.random((53, 150)) < 0.05, np.nan, genotypes(rng, 53, 150))
    frame = pd.DataFrame(counts, [f"s{i}" for i in range(53)]).add_prefix("rs")
    return frame, pd.Series(rng.integers(2, size=53), frame.index, name="y")


def answer(X, y):
    result = dspur.discovery_test(X, y, max_size=3, n_resamples=99, rng=1)
    return np.concatenate(
        [result.path, [result.pvalue], *map(np.ravel, result.null.samples.values())]
    )


@pytest.mark.parametrize("small_memory", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_files(calls, tmp_path, monkeypatch, name, small_memory):
    frame, y = calls
    truth = answer(frame, y)
    WRITERS[name](tmp_path / name, frame)
    if small_memory:
        for module in (raw, zarrs, h5ad):
            monkeypatch.setattr(module, "MEMORY_BYTES", 10_000)
        monkeypatch.setattr(sources, "BLOCK_BYTES", 1)
    np.testing.assert_allclose(answer(tmp_path / name, y), truth, atol=1e-9)
    layout = {"features_in": "rows"} if name in ("rows.csv", "rows.parquet") else {}
    converted = dspur.convert(tmp_path / name, tmp_path / "store.zarr", **layout)
    np.testing.assert_array_equal(converted.array.compute(), frame)
    if not name.endswith((".npy", ".npz", ".zarr")):
        assert converted.samples.equals(frame.index) and converted.features.equals(frame.columns)
    np.testing.assert_allclose(answer(converted, y), truth, atol=1e-9)


@pytest.mark.parametrize(
    "wrap",
    [
        scipy.sparse.csr_array,
        scipy.sparse.coo_matrix,
        lambda X: zarr.create_array({}, data=X, chunks=(10, 17)),
        lambda X: dask.array.from_array(X, chunks=(7, 11)),
        lambda X: dask.array.from_array(X, chunks=(5, -1)) + 0,
        lambda X: pd.DataFrame(X).astype("Int8"),
    ],
)
def test_objects(calls, wrap):
    frame, y = calls
    np.testing.assert_allclose(
        answer(wrap(frame.to_numpy()), y.values), answer(frame, y), atol=1e-9
    )


@pytest.mark.parametrize("n", [5, 255, 256, 517])
def test_packed_calls_match_bed_reader(rng, tmp_path, n):
    counts = np.where(rng.random((n, 37)) < 0.1, np.nan, genotypes(rng, n, 37))
    path, y = write_bed(tmp_path / "x.bed", counts), rng.standard_normal(n)
    y[::4] = np.nan
    np.testing.assert_array_equal(dspur.open(path).array.compute(), open_bed(path).read())
    packed, plain = (dspur.null_distribution(X, y, rng=1) for X in (path, open_bed(path).read()))
    np.testing.assert_array_equal(packed.samples["wild"], plain.samples["wild"])
    assert len(pickle.dumps(dspur.open(path).source)) < 2000


def test_pgen_dosages(calls, tmp_path):
    frame = calls[0] * 0.75
    write_pgen(tmp_path / "x.pgen", frame, dosages=True)
    np.testing.assert_allclose(dspur.open(tmp_path / "x").array.compute(), frame, atol=1e-4)


def test_pgen_counts_every_alternative_allele(tmp_path):
    with pgenlib.PgenWriter(bytes(tmp_path / "x.pgen"), 4, 2, False, 3) as writer:
        writer.append_alleles(np.array([0, 2, 1, 2, 0, 0, -9, -9], np.int32), False, 3)
        writer.append_biallelic(np.array([0, 1, 2, 1], np.int8))
    (tmp_path / "x.psam").write_text("#IID\na\nb\nc\nd\n")
    (tmp_path / "x.pvar").write_text(
        "#CHROM\tPOS\tID\tREF\tALT\n1\t5\t.\tA\tC,G\n1\t9\trs1\tA\tT\n"
    )
    design = dspur.open(tmp_path / "x.pgen")
    np.testing.assert_array_equal(design.array.compute().T, [[1, 2, 0, np.nan], [0, 1, 2, 1]])
    assert list(design.features) == ["1:5:A:C,G", "rs1"]


def test_several_files_form_one_design(calls, tmp_path):
    frame, y = calls
    for number, part in ((2, frame.iloc[:, :70]), (10, frame.iloc[:, 70:])):
        WRITERS["x.bed"](tmp_path / f"chr{number}.bed", part)
    assert dspur.open(tmp_path / "chr*.bed").features.equals(frame.columns)
    np.testing.assert_allclose(answer(tmp_path / "chr*.bed", y), answer(frame, y), atol=1e-9)
    WRITERS["x.bed"](tmp_path / "chr3.bed", frame[::-1])
    with pytest.raises(InputError, match=r"chr3\.bed does not have the same samples"):
        dspur.open(tmp_path / "chr*.bed")


def test_half_a_million_columns(rng, tmp_path):
    values = rng.integers(0, 9, (6, 500_000))
    lines = [
        ["id", *(f"f{j}" for j in range(500_000))],
        *([f"s{i}", *map(str, row)] for i, row in enumerate(values.tolist())),
    ]
    (tmp_path / "wide.csv").write_text("\n".join(map(",".join, lines)))
    np.testing.assert_array_equal(dspur.open(tmp_path / "wide.csv").array.compute(), values)


@pytest.mark.parametrize(
    "name",
    [
        "x.bed",
        "x.pgen",
        "c.npy",
        "x.tsv.gz",
        "x.csv",
        "x.gct",
        "x.parquet",
        "dense.h5ad",
        "x.npz",
        "x.xlsx",
    ],
)
def test_a_truncated_file_is_named(calls, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, calls[0])
    path.write_bytes(path.read_bytes()[:-97])
    with pytest.raises(InputError, match=name):
        dspur.open(path)


@pytest.mark.parametrize(
    ("name", "part"),
    [("x.bed", ".bim"), ("x.bed", ".fam"), ("x.pgen", ".pvar"), ("x.pgen", ".psam")],
)
def test_a_mismatched_fileset_is_named(calls, tmp_path, name, part):
    WRITERS[name](tmp_path / name, calls[0])
    other = (tmp_path / name).with_suffix(part)
    other.write_text("".join(other.read_text().splitlines(True)[:-5]))
    with pytest.raises(InputError, match=f"{name} is truncated.*does not match"):
        dspur.open(tmp_path / name)
    other.unlink()
    with pytest.raises(InputError, match=f"{part} does not exist"):
        dspur.open(tmp_path / name)


def test_convert_overwrites_nothing(calls, tmp_path):
    dspur.convert(calls[0], tmp_path / "store")
    for target, message in ((tmp_path / "store", "already holds"), (tmp_path, "left untouched")):
        with pytest.raises(InputError, match=message):
            dspur.convert(calls[0] + 1, target)
    np.testing.assert_array_equal(dspur.open(tmp_path / "store").array.compute(), calls[0])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    (tmp_path / "cells.h5ad").touch()
    with pytest.raises(InputError, match=r"'h5ad' extra.*pip install"):
        dspur.open(tmp_path / "cells.h5ad")
