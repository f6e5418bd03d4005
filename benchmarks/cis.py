"""Cis-QTL mapping: python benchmarks/cis.py [peer] [tissue] [fdr].

peer    `dspur cis` beside `QTLtools cis`, with 10,000 permutations (3 minutes; needs GEUVADIS)
tissue  a made-up tissue of GTEx's size, on two cores (4 minutes, and 2 GB of temporary files)
fdr     false discovery rates on shuffled real genes, and on skewed ones (4 minutes)

DSPUR_PART=0.1 takes that share of the permutations of QTLtools, of the genes, or of the runs.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from common import DSPUR, SHARED, linked_genotypes, process_with_cpu, seconds, table

# isort: split
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import dspur
from dspur.kernels.blocks import Packed, pack, unpack

GEUVADIS = SHARED / "data" / "geuvadis_cis"
PART = float(os.environ.get("DSPUR_PART", 1))


def peer(folder):
    if not (GEUVADIS.exists() and shutil.which("QTLtools")):
        print(f"Left out: it needs QTLtools and {GEUVADIS}.", file=sys.stderr)
        return
    vcf, covariates = GEUVADIS / "genotypes.vcf.gz", GEUVADIS / "covariates.txt"
    bed = GEUVADIS / "expression.qtltools.bed.gz"
    count = round(10_000 * PART)
    files = "--vcf", vcf, "--bed", bed, "--cov", covariates, "--out", folder / "qtltools.txt"
    theirs = process_with_cpu("QTLtools", "cis", *files, "--permute", count)[:2]
    ours = [*DSPUR, "cis", vcf, "--response", bed, "--covariates", covariates]
    ours += ["--resamples", 10_000, "--genes", folder / "genes.tsv"]
    rows = [[f"QTLtools, {count:,} permutations", *map(seconds, theirs), ""]]
    for name, flags in ("permutations", ["--method", "permutation"]), ("of both nulls", []):
        wall, cpu, *_ = min(process_with_cpu(*ours, *flags) for _ in range(5))
        ratios = f"{theirs[0] / PART / wall:.0f}× ({theirs[1] / PART / cpu:.0f}×)"
        rows.append([f"dspur, 10,000 {name}", seconds(wall), seconds(cpu), ratios])
    table(["whole process, one core", "wall", "CPU", "speed (by CPU time)"], rows)


def write_tissue(folder, n_genes, rng, n=670, per_gene=500, spacing=286):
    """A gene every 500 variants, so 7,000 in a window. Half of the genes have a causal variant."""
    ids = [f"S{i}" for i in range(n)]
    (folder / "genotypes.fam").write_text("".join(f"{name} {name} 0 0 0 -9\n" for name in ids))
    covariates = pd.DataFrame(rng.standard_normal((n, 62)), ids).add_prefix("factor")
    covariates[["sex", "platform", "pcr"]] = (rng.random((n, 3)) < [0.35, 0.2, 0.5]).astype(int)
    covariates.T.to_csv(folder / "covariates.txt", sep="\t", index_label="ID")
    pool = pack(np.ascontiguousarray(linked_genotypes(rng, n, 40 * per_gene, 0.99).T)).codes
    places, causal = [], []
    with (folder / "genotypes.bed").open("wb") as bed, (folder / "genotypes.bim").open("w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for start in range(0, n_genes, 40):
            # The same linked variants in other people: four samples share a byte.
            codes = pool[:, np.append(rng.permutation(n // 4), n // 4)]
            bed.write(codes.tobytes())
            chromosome = f"chr{1 + start // 920}"
            positions = (start % 920 * per_gene + 1 + np.arange(len(pool))) * spacing
            line = f"{chromosome}\t{chromosome}_{{0}}_G_A_b38\t0\t{{0}}\tA\tG\n"
            bim.writelines(map(line.format, positions.tolist()))
            middles = slice(per_gene // 2, None, per_gene)
            places += [(chromosome, at - 1, at) for at in positions[middles].tolist()]
            causal.append(unpack(Packed(codes[middles], n)).T)
    effects = rng.exponential(0.4, len(places)) * (rng.random(len(places)) < 0.5)
    values = effects[:, None] * np.vstack(causal) + rng.standard_normal((len(places), n))
    values += rng.normal(0, 0.2, (len(places), 65)) @ covariates.to_numpy().T
    genes = pd.DataFrame(places, columns=["#chr", "start", "end"])
    genes["gene_id"] = [f"gene{i}" for i in range(len(genes))]
    with pa.output_stream(folder / "expression.bed.gz") as stream:
        stream.write("\t".join([*genes, *ids]).encode() + b"\n")
        rows = pa.Table.from_pandas(genes.join(pd.DataFrame(values.round(6), columns=ids)))
        style = pa.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        pa.csv.write_csv(rows, stream, style)
    return effects > 0


def tissue(folder):
    has_qtl = write_tissue(folder, round(20_000 * PART), np.random.default_rng(0))
    command = [*DSPUR, "cis", folder / "genotypes.bed", "--response", folder / "expression.bed.gz"]
    command += ["--covariates", folder / "covariates.txt", "--genes", folder / "genes.parquet"]
    wall, cpu, memory, output = process_with_cpu(*command, cores=2)
    print(output, file=sys.stderr)
    genes = pd.read_parquet(folder / "genes.parquet")
    found = genes["qval"] <= 0.05
    size = f"{len(genes):,} × {genes['num_var'].median():,.0f}"
    shares = f"{found.sum():,}", f"{(~has_qtl[found]).mean():.1%}"
    table(
        ["genes × variants", "wall", "CPU", "peak memory", "discoveries", "false"],
        [[size, seconds(wall), seconds(cpu), f"{memory:.2f} GB", *shares]],
    )


def false_discoveries(name, make, runs):
    """`make(rng)` gives the arguments of a scan, and which of its genes have a QTL."""
    false_shares, levels, powers = [], [], []
    for seed in range(max(2, round(runs * PART))):
        (X, phenotypes), options, has_qtl = make(np.random.default_rng(seed))
        genes = dspur.cis_scan(X, phenotypes, rng=seed, **options).genes
        found = (genes["qval"] <= 0.05).to_numpy()
        false_shares.append(np.sum(found & ~has_qtl) / max(found.sum(), 1))
        levels.append(np.mean(genes["pval_gene"][~has_qtl] <= 0.05))
        powers.append(found[has_qtl].mean() if has_qtl.any() else np.nan)
    error = np.std(false_shares, ddof=1) / np.sqrt(len(false_shares))
    power = "" if np.isnan(powers[0]) else f"{np.mean(powers):.0%}"
    rate = f"{np.mean(false_shares):.1%} ± {error:.1%}"
    return name, len(false_shares), rate, f"{np.mean(levels):.1%}", power


def fdr(folder):
    cases = [
        ("log-normal, no QTL", lambda rng: skewed(rng, 0), 100),
        ("log-normal, a fifth with a QTL", lambda rng: skewed(rng, 0.2), 50),
    ]
    if GEUVADIS.exists():
        X = dspur.open(GEUVADIS / "genotypes.vcf.gz")
        bed = pd.read_csv(GEUVADIS / "expression.bed.gz", sep="\t")
        covariates = pd.read_csv(GEUVADIS / "covariates.txt", sep="\t", index_col=0).T

        def shuffled(rng):
            """Expression and its covariates stay together, and go to other people's genotypes."""
            names = dict(zip(covariates.index, rng.permutation(covariates.index), strict=True))
            options = {"covariates": covariates.rename(index=names)}
            return (X, bed.rename(columns=names)), options, np.zeros(len(bed), bool)

        def scattered(rng):
            """Each gene is shuffled by itself, so no covariate absorbs its outliers."""
            table = bed.copy()
            table.iloc[:, 4:] = rng.permuted(bed.iloc[:, 4:].to_numpy(), axis=1)
            return (X, table), {"covariates": covariates}, np.zeros(len(bed), bool)

        cases.append(("GEUVADIS, people shuffled", shuffled, 200))
        cases.append(("GEUVADIS, each gene shuffled", scattered, 200))
    header = ["genes", "runs", "FDR (± s.e.)", "null genes with p ≤ 0.05", "power"]
    table(header, (false_discoveries(*case) for case in cases))


def skewed(rng, share, n=200, n_genes=100, per_gene=100):
    """Log-normal noise, ten covariates, and frequencies from 1% to 50% that are mostly low."""
    p = n_genes * per_gene
    ids = [f"S{i}" for i in range(n)]
    counts = rng.binomial(2, np.exp(rng.uniform(np.log(0.01), np.log(0.5), p)), (n, p))
    X = pd.DataFrame(counts.astype(np.int8), ids).add_prefix("v")
    variants = pd.DataFrame({"feature": X.columns, "chromosome": 1, "position": 1 + np.arange(p)})
    covariates = pd.DataFrame(rng.standard_normal((n, 10)), ids).add_prefix("factor")
    has_qtl = np.arange(n_genes) < share * n_genes
    commonest = counts.sum(axis=0).reshape(n_genes, -1).argmax(axis=1) + np.arange(0, p, per_gene)
    values = rng.lognormal(size=(n, n_genes)) + 2 * has_qtl * counts[:, commonest]
    values += covariates.to_numpy() @ rng.normal(0, 0.3, (10, n_genes))
    starts = np.arange(0, p, per_gene)
    genes = pd.DataFrame({"chr": 1, "start": starts, "end": starts + per_gene})
    genes["gene"] = [f"gene{i}" for i in range(n_genes)]
    options = {"covariates": covariates, "feature_map": variants, "window": per_gene}
    return (X, genes.join(pd.DataFrame(values.T, columns=ids))), options, has_qtl


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, tissue, fdr)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
