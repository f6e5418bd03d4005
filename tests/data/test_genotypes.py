"""Genotype files as their own tools write them: every one gives the same counts."""

import gzip
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from helpers import genotypes, run_program, write_bed

import dspur
from dspur import InputError
from dspur.data import features, raw
from dspur.data.kinship import read_kinship

NAN = np.nan
HEADER = """##fileformat=VCFv4.2
##INFO=<ID=R2,Number=1,Type=Float,Description="">
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
{}#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c d
"""
DS = '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
GP = '##FORMAT=<ID=GP,Number=G,Type=Float,Description="">\n'


def write_vcf(path, declared, *records):
    lines = (f"X {j + 1} v{j} A {record}\n" for j, record in enumerate(records))
    path.write_text((HEADER.format(declared) + "".join(lines)).replace(" ", "\t"))
    return path


def values(source, **options):
    return dspur.open(source, **options).array.compute()


def labels(design):
    return pd.concat(design.labels.chunks())


@pytest.fixture
def fileset(rng, tmp_path):
    counts = genotypes(rng, 30, 50)
    ids = [f"s{i}" for i in range(30)]
    places = {"chromosome": ["1"] * 50, "bp_position": 1 + np.arange(50)}
    alleles = {"allele_1": ["C"] * 50, "allele_2": ["A"] * 50}
    return write_bed(tmp_path / "x.bed", counts, fid=ids, iid=ids, **places, **alleles), counts


@pytest.mark.parametrize(
    ("declared", "record", "counts"),
    [
        ("", "C . . . GT 1 0 ./1 0|1", [2, 0, NAN, 1]),
        ("", "C . . . GT 1 0 . 1", [2, 0, NAN, 2]),
        ("", "C,G . . . GT 1/2 0/2 2 ./.", [2, 1, 2, NAN]),
        ("", "C . . . GT 1/1/1 0/0/1 0/1 .", [3, 1, 1, NAN]),
        (DS, "C . . . GT:DS 1:0.9 0/1:1.1 ./.:0.3 1/1:.", [1.8, 1.1, 0.3, 2]),
        (DS, "C,G . . . DS 0.5,1 0,0 . 0.25,0", [1.5, 0, NAN, 0.25]),
        (DS, "C . . . GT:DS .:0.5 0:0 0/1:1 ./.:0.5", [1, 0, 1, 0.5]),
        (DS, "C . . . GT 0/0 0/1 1/1 ./.", [0, 1, 2, NAN]),
        (GP, "C . . . GT:GP 1:0.2,0.8 0/1:0.1,0.7,0.2 1/1:90,30,0 ./.:0,0,0", [1.6, 1.1, 2, NAN]),
    ],
)
def test_a_vcf_counts_alleles_as_plink_does(tmp_path, declared, record, counts):
    path = write_vcf(tmp_path / "x.vcf", declared, "C . . . GT 0/0 0/1 1/1 0/0", record)
    design = dspur.open(path)
    np.testing.assert_allclose(design.array.compute().T, [[0, 1, 2, 0], counts], atol=1e-6)
    assert bool(design.notes) == ("DS" in record or "GP" in record)


def test_dosages_that_the_header_omits_are_used(tmp_path):
    path = write_vcf(tmp_path / "x.vcf", "", "C . . INFO GT:DS 0/0:0.25 0/1:1 1/1:2 0/0:0")
    assert labels(dspur.open(path))["info"].isna().all()  # that bare word is no score
    np.testing.assert_array_equal(values(path).T, [[0.25, 1, 2, 0]])
    write_vcf(path, DS.replace("Float", "String"), "C . . . DS 0.25 1 2 0")
    with pytest.raises(InputError, match="gives DS the type String"):
        dspur.open(path)


def test_a_large_vcf_waits_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "MEMORY_BYTES", 4)
    monkeypatch.setattr(features, "CHUNK", 4)
    records = [f"C . . R2=0.{j} GT 0/0 0/1 1/1 {j % 2}/0" for j in range(10)]
    design = dspur.open(write_vcf(tmp_path / "x.vcf", "", *records))
    assert design.source.packed and not design.source.in_memory
    np.testing.assert_array_equal(design.array.compute()[3], np.arange(10) % 2)
    np.testing.assert_array_equal(labels(design)["info"], np.arange(10) / 10)


def test_vcf_zarr_uses_its_dosages(tmp_path):
    root = zarr.open_group(tmp_path / "x.vcz", mode="w")
    arrays = {
        "call_genotype": np.array([[[1, -2], [0, 1], [-1, -1], [1, 1]]], np.int8),
        "variant_position": np.array([5]),
        "variant_contig": np.array([0]),
        "variant_R2": np.array([0.7], np.float32),
    }
    text = {"sample_id": list("abcd"), "contig_id": ["X"], "variant_allele": [["A", "C"]]}
    arrays |= {name: np.array(cells, np.dtypes.StringDType()) for name, cells in text.items()}
    for name, array in arrays.items():
        root.create_array(name, data=array)
    np.testing.assert_array_equal(values(tmp_path / "x.vcz").T, [[2, 1, NAN, 2]])
    root.create_array("call_DS", data=np.array([[0.9, 1.1, 0.3, NAN]], np.float32))
    design = dspur.open(tmp_path / "x.vcz")
    np.testing.assert_allclose(design.array.compute().T, [[1.8, 1.1, 0.3, 2]], atol=1e-6)
    assert "dosages in DS" in design.notes[0] and labels(design)["info"][0] == 0.7


@pytest.mark.parametrize("name", ["chr22", "sample"])
def test_a_vcf_matches_its_zarr(data, name):
    text, stored = (dspur.open(data / "fmt_vcz" / f"{name}.{end}") for end in ("vcf.gz", "vcz.zip"))
    np.testing.assert_array_equal(text.array.compute(), stored.array.compute())
    pd.testing.assert_frame_equal(labels(text), labels(stored))


def test_bgen_matches_its_text(data):
    folder = data / "fmt_bgen"
    text = pd.read_csv(folder / "example.gen.gz", sep=" ", header=None, index_col=2)
    probabilities = text.iloc[:, 5:].to_numpy().reshape(len(text), -1, 3)
    dosages = np.where(probabilities.any(axis=2), probabilities @ [0, 1, 2], NAN)
    for name, error in (("example.8bits.bgen", 0.01), ("example.16bits.zstd.bgen", 1e-4)):
        design = dspur.open(folder / name)
        expected = dosages[text.index.get_indexer(design.features)].T
        np.testing.assert_allclose(design.array.compute(), expected, atol=error)
        some = np.array([3, 4, 90, 198])
        np.testing.assert_allclose(design.source.take(some), expected[:, some], atol=error)
    np.testing.assert_array_equal(values(folder / "complex.bgen"), values(folder / "complex.vcf"))


def test_every_format_agrees_with_plink2_on_x(tmp_path):
    records = ["C . . R2=0.4 GT:DS 1:0.6 0:0 0/1:1.25 1/1:1.75", "C . . . GT 0 1 0/1 0/0"]
    vcf, out = write_vcf(tmp_path / "x.vcf", DS, *records), tmp_path / "y"
    (tmp_path / "x.psam").write_text("#IID\tSEX\na\t1\nb\t1\nc\t2\nd\t2\n")
    given = ["--vcf", vcf, "dosage=DS", "--psam", tmp_path / "x.psam", "--out", out]
    run_program("plink2", *given, "--make-pgen", "vzs", "--export", "bgen-1.3", "ref-first")
    for suffix in (".pgen", ".bgen"):
        np.testing.assert_allclose(values(f"{out}{suffix}"), values(vcf), atol=1e-3)
    assert labels(dspur.open(out))["info"][0] == 0.4
    assert list(dspur.open(f"{out}.bgen").phenotypes["sex"]) == list("1122")
    run_program("plink2", *given, "--export", "bcf", "vcf-dosage=DS")
    np.testing.assert_allclose(values(f"{out}.bcf"), values(vcf), atol=1e-3)


def test_broken_files_are_named(fileset, tmp_path):
    vcf = write_vcf(tmp_path / "x.vcf", "", *["C . . . GT 0/0 0/1 1/1 0/0"] * 3)
    vcf.write_text(vcf.read_text()[:-9])
    with pytest.raises(InputError, match=r"x\.vcf is truncated or malformed at variant 3"):
        dspur.open(vcf)
    (tmp_path / "y.vcf.gz").write_bytes(gzip.compress(b"a,b\n"))
    with pytest.raises(InputError, match="not a VCF"):
        dspur.open(tmp_path / "y.vcf.gz")
    run_program(
        "plink2", "--bfile", tmp_path / "x", "--export", "bgen-1.2", "--out", tmp_path / "x"
    )
    bgen, listing = tmp_path / "x.bgen", tmp_path / "x.sample"
    listing.write_text("".join(listing.read_text().splitlines(True)[:-1]))
    with pytest.raises(InputError, match=r"x\.sample does not match"):
        dspur.open(bgen)
    bgen.write_bytes(bgen.read_bytes()[:-5])
    with pytest.raises(InputError, match=r"x\.bgen is truncated"):
        dspur.open(bgen)


@pytest.mark.parametrize(("module", "extra"), [("cyvcf2", "vcf"), ("bgen", "bgen")])
def test_a_missing_reader_is_named(tmp_path, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"x.{extra}").touch()
    with pytest.raises(InputError, match=f"'{extra}' extra.*pip install"):
        dspur.open(tmp_path / f"x.{extra}")


def test_a_bim_of_five_columns_with_a_negative_position(fileset):
    bed, counts = fileset
    lines = (f"1 v{j} {-j if j in (3, 4) else j} C A\n" for j in range(50))
    bed.with_suffix(".bim").write_text("".join(lines))
    design = dspur.open(bed)
    np.testing.assert_array_equal(design.array.compute(), np.delete(counts, [3, 4], axis=1))
    assert list(labels(design)["position"][:4]) == [0, 1, 2, 5]
    assert "negative position: 2" in design.notes[0]


def test_a_fam_has_unknown_sexes_and_more_traits(fileset, rng):
    bed, _ = fileset
    traits = rng.standard_normal((30, 2))
    lines = (f"s{i} s{i} 0 0 {i % 3} {a} {b}\n" for i, (a, b) in enumerate(traits))
    bed.with_suffix(".fam").write_text("".join(lines))
    results = dspur.association_scan(bed, covariates="SEX", min_mac=0, n_resamples=20)
    assert list(results) == ["PHENOTYPE", "PHENO2"]
    assert results["PHENO2"].n_samples == 20


def test_one_persons_samples_are_told_apart_by_sid(fileset, rng, tmp_path):
    _, counts = fileset
    run_program("plink2", "--bfile", tmp_path / "x", "--make-bpgen", "--out", tmp_path / "y")
    for name in ("y", "y.pgen", "y.bim"):
        np.testing.assert_array_equal(values(tmp_path / name), counts)
    people = pd.DataFrame({"#IID": [f"p{i // 2}" for i in range(30)], "SID": ["a", "b"] * 15})
    people.to_csv(tmp_path / "y.psam", sep="\t", index=False)
    traits = people.assign(y=counts[:, 7] + 0.01 * rng.standard_normal(30))
    traits.sample(frac=1, random_state=1).to_csv(tmp_path / "y.txt", sep="\t", index=False)
    result = dspur.max_correlation(tmp_path / "y.pgen", tmp_path / "y.txt")
    assert result.n_samples == 30 and result.correlation > 0.99


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("plink1.9 --make-rel square gz", "k.rel.gz"),
        ("plink1.9 --make-rel square0", "k.rel"),
        ("plink1.9 --make-rel triangle", "k.rel"),
        ("plink1.9 --make-rel square bin", "k.rel.bin"),
        ("plink1.9 --make-rel triangle bin", "k.rel.bin"),
        ("plink1.9 --make-grm-gz", "k.grm.gz"),
        ("plink1.9 --make-grm-bin", "k.grm.bin"),
        ("plink2 --make-rel square0 bin4", "k.rel.bin"),
        ("plink2 --make-rel zs", "k.rel.zst"),
        ("plink2 --make-grm-list", "k.grm"),
    ],
)
def test_kinship_files_are_joined_on_their_ids(fileset, tmp_path, command, name):
    bed, counts = fileset
    frequencies = ["--bad-freqs"] if command.startswith("plink2") else []
    run_program(*command.split(), *frequencies, "--bfile", tmp_path / "x", "--out", tmp_path / "k")
    share = counts.mean(axis=0) / 2
    scaled = (counts - 2 * share) / np.sqrt(2 * share * (1 - share) * 50)
    design = dspur.open(pd.DataFrame(counts, dspur.open(bed).samples)[::-1])
    kinship = read_kinship(tmp_path / name, design, np.arange(30))
    np.testing.assert_allclose(kinship, (scaled @ scaled.T)[::-1, ::-1], atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_anndata_in_zarr_or_backed(rng, tmp_path, kind):
    counts = genotypes(rng, 12, 9).astype(np.float32)
    cells = pd.DataFrame({"leiden": pd.Categorical(list("012") * 4)}, [f"c{i}" for i in range(12)])
    data = anndata.AnnData(kind(counts), cells, layers={"twice": kind(2 * counts)})
    data.write_zarr(tmp_path / "x.zarr")
    data.write_h5ad(tmp_path / "x.h5ad")
    backed = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    for source in (tmp_path / "x.zarr", backed, dspur.convert(backed, tmp_path / "y.zarr")):
        design = dspur.open(source)
        np.testing.assert_array_equal(design.array.compute(), counts)
        assert design.samples.equals(cells.index)
        assert design.phenotypes["leiden"].dtype == "category"
    np.testing.assert_array_equal(values(backed[3:]), counts[3:])
    np.testing.assert_array_equal(values(tmp_path / "x.zarr", layer="twice"), 2 * counts)
