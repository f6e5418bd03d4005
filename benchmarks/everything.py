"""Every feature, on inputs not tuned to, beside plain NumPy and the cost of reading."""

import sys
import tempfile
from pathlib import Path

import baselines as plain
import pandas as pd
from common import (
    DSPUR,
    SHARED,
    fastest,
    np,
    process,
    seconds,
    table,
    write_bed,
    write_table,
)

import dspur
from dspur.engine.cluster import local_cluster

rng = np.random.default_rng(7)


def baseline(X, replicates, size):
    """Plain NumPy for that many replicates, scaled up from a part where the whole is slow."""
    n, p = X.shape
    count = min(replicates, max(64 if size > 1 else 256, int(2e10 / (n * p * size))))
    part = p if size > 1 else min(p, max(2048, int(2e10 / (n * count))))
    noise, X = plain.permutations(rng.standard_normal(n), count, rng), np.nan_to_num(X[:, :part])
    spent = (
        fastest(plain.dense_scan, X, noise, repeats=1)
        if size == 1
        else fastest(plain.dense_forward, X, noise, size, repeats=1)
    )
    return spent[0] * replicates / count * p / part


def library(_):
    """Default options but for those named. NumPy does only the null, with no covariates."""

    def gaps(X):
        return np.where(rng.random(X.shape) < 0.03, np.nan, X).astype(np.float32)

    null, check, scan = dspur.null_distribution, dspur.discovery_test, dspur.association_scan
    covariates = rng.standard_normal((731, 20))
    cases = [
        ("null", null, 43, 117, {}),
        ("null", null, 43, 1_300_000, {}),
        ("null", null, 190_001, 830, {}),
        ("null, size 10", null, 43, 117, {"max_size": 10}),
        ("null, size 10", null, 97, 210_000, {"max_size": 10}),
        ("null, size 10", null, 19_001, 2300, {"max_size": 10}),
        ("null, size 40", null, 731, 9100, {"max_size": 40}),
        ("null, wild", null, 731, 91_000, {"method": "wild"}),
        ("null, multiplier", null, 731, 91_000, {"method": "multiplier"}),
        ("null, shift", null, 731, 91_000, {"method": "shift"}),
        ("null, strata of 3", null, 731, 91_000, {"strata": np.arange(731) // 3}),
        ("null, clusters of 4", null, 731, 91_000, {"clusters": np.arange(731) // 4}),
        ("scan", scan, 100, 200, {}),
        ("scan", scan, 731, 91_000, {}),
        ("scan", scan, 190_001, 830, {}),
        ("scan, 3% missing, 20 covariates", scan, 731, 91_000, {"covariates": covariates}),
        ("scan, binary response", scan, 731, 91_000, {}),
        ("scan, 100 responses", scan, 731, 9100, {}),
        ("check", check, 43, 117, {}),
        ("check", check, 731, 91_000, {}),
        ("check", check, 19_001, 2300, {}),
        ("exogeneity", dspur.exogeneity_test, 731, 91_000, {}),
    ]

    def rows():
        for name, function, n, p, options in cases:
            X = rng.standard_normal((n, p), np.float32)
            y = 9 * X[:, :1] / np.sqrt(n) + rng.standard_normal((n, 100 if "100" in name else 1))
            X, y = gaps(X) if "missing" in name else X, y > 0 if "binary" in name else y
            function(X[:, :50], y[:, 0], **options | {"n_resamples": 20})
            ours, result = fastest(function, X, y, rng=1, repeats=1 + 4 * (X.size < 1e5), **options)
            nulls = [
                getattr(each, "null", each)
                for each in (result.values() if isinstance(result, dspur.Results) else [result])
            ]
            theirs = baseline(
                X, sum(len(s) for each in nulls for s in each.samples.values()), nulls[0].max_size
            )
            yield (
                name,
                f"{n:,} × {p:,}",
                seconds(ours),
                seconds(theirs),
                f"{theirs / ours:.1f}×",
                seconds(fastest(X.max)[0]),
            )
        if not (SHARED / "data/riboflavin").exists():
            return
        X, y = dspur.open(SHARED / "data/riboflavin/X.csv.gz"), SHARED / "data/riboflavin/y.csv"
        ours, theirs = fastest(check, X, y)[0], baseline(X.array.compute(), 2014, 10)
        yield (
            "check, riboflavin",
            "71 × 4,088",
            seconds(ours),
            seconds(theirs),
            f"{theirs / ours:.1f}×",
            "",
        )

    table(["call", "design (float32)", "dspur", "NumPy", "ratio", "reading X once"], rows())


def estimators(_):
    from sklearn import linear_model

    X = rng.standard_normal((311, 23_000))
    y, Z = (
        X[:, :8].sum(axis=1) + rng.standard_normal(311),
        np.asfortranarray(dspur.reference.standardise(X)) * np.sqrt(311),
    )
    peer = fastest(linear_model.Lasso(0.2).fit, Z, y, repeats=2)[0]
    ours = {
        name: fastest(getattr(dspur, name)(0.2).fit, X, y, repeats=2)[0]
        for name in ("Lasso", "SCAD", "AdaptiveLasso", "DantzigSelector")
    }
    table(
        ["fit at one penalty, 311 × 23,000", "time", "scikit-learn's Lasso ÷ that"],
        [(name, seconds(t), f"{peer / t:.1f}×") for name, t in ours.items()],
    )


def formats(folder):
    """The same 1,301 × 20,000 genotypes: opening and scanning them, and converting them."""
    import anndata
    import pgenlib
    import scipy.sparse
    import zarr

    n, p = 1301, 20_000
    X, y = (
        dspur.open(write_bed(folder / "x", n, p, rng)).array.compute().astype(np.int8),
        rng.standard_normal(n),
    )
    frame = pd.DataFrame(X, [f"s{i}" for i in range(n)]).add_prefix("rs")
    (folder / "x.csv").write_text(
        "\n".join(
            ",".join(map(str, row))
            for row in [
                ["id", *frame],
                *([s, *r] for s, r in zip(frame.index, X.tolist(), strict=True)),
            ]
        )
    )
    frame.to_parquet(folder / "x.parquet")
    np.save(folder / "x.npy", np.ascontiguousarray(X))
    scipy.sparse.save_npz(folder / "x.npz", scipy.sparse.csc_array(X), compressed=False)
    anndata.AnnData(np.ascontiguousarray(X)).write_h5ad(folder / "x.h5ad")
    zarr.create_array(folder / "x.zarr", data=X, chunks=(500, 2000))
    root = zarr.create_group(folder / "x.vcz")
    root.create_array(
        "call_genotype",
        data=np.stack([X.T > 0, X.T > 1], axis=2).astype(np.int8),
        chunks=(1000, n, 2),
    )
    for name, values in {
        "sample_id": np.arange(n),
        "contig_id": np.array([1]),
        "variant_contig": np.zeros(p, int),
        "variant_position": np.arange(p),
        "variant_allele": np.tile([1, 2], (p, 1)),
    }.items():
        root.create_array(name, data=values)
    with pgenlib.PgenWriter(bytes(folder / "x.pgen"), n, p, False) as writer:
        writer.append_biallelic_batch(np.ascontiguousarray(X.T))
    (folder / "x.psam").write_bytes((folder / "x.fam").read_bytes())
    (folder / "x.pvar").write_bytes((folder / "x.bim").read_bytes())
    theirs = baseline(X, 10_240, 1)

    def rows():
        for name in (
            "x.bed",
            "x.pgen",
            "x.vcz",
            "x.zarr",
            "x.npy",
            "x.npz",
            "x.h5ad",
            "x.parquet",
            "x.csv",
            "x.bed.zarr",
        ):
            ours = fastest(
                dspur.association_scan,
                folder / name,
                y,
                repeats=1 if name[2:] in ("csv", "parquet") else 2,
            )[0]
            converting = fastest(dspur.convert, folder / name, folder / f"{name}.zarr", repeats=1)[
                0
            ]
            yield (
                name[1:].replace(".bed.zarr", "converted"),
                seconds(ours),
                f"{theirs / ours:.1f}×",
                seconds(converting),
            )

    table(["format", "scan", "NumPy on an array ÷ that", "convert"], rows())


def interfaces(folder):
    """Default options on a 1,301 × 70,000 .bed, on one core; the cluster is already running."""
    bed = write_bed(folder / "x", 1301, 70_000, rng)
    traits = write_table(
        folder / "y.txt",
        1301,
        y=0.5 * dspur.open(bed).array[:, 0].compute() + rng.standard_normal(1301),
    )
    names = {
        "null": "null_distribution",
        "scan": "association_scan",
        "check": "discovery_test",
        "exogeneity": "exogeneity_test",
    }
    rows = []
    with local_cluster(1) as client:
        for command, name in names.items():
            here, there = (
                fastest(getattr(dspur, name), bed, traits, scheduler=s, repeats=2)[0]
                for s in ("synchronous", client)
            )
            whole = process(*DSPUR, command, bed, "--response", traits, "--out", folder / command)[
                0
            ]
            report = process(*DSPUR, "report", folder / command, "--html", folder / "report.html")[
                0
            ]
            rows.append((command, *map(seconds, (here, there, whole, report))))
    rows.append(
        ("--help", "", "", seconds(min(process(*DSPUR, "--help")[0] for _ in range(3))), "")
    )
    table(["", "Python", "one worker", "command with --out", "report --html"], rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["library", "estimators", "formats", "interfaces"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
