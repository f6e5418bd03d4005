"""The mixed model against GEMMA, and the readers against their own libraries, in CPU time.

Needs gemma, plink2 and the extras vcf and bgen.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DSPUR, np, process_with_cpu, seconds, table, write_bed

rng = np.random.default_rng(0)


def cpu(*command, **keywords):
    """The CPU seconds and peak GB of a whole process."""
    return process_with_cpu(*command, **keywords)[1:3]


def write_families(prefix, n, p):
    """Sibships of four on 22 chromosomes, with a trait of heritability 0.5 in the .fam."""
    from dspur.kernels.blocks import pack

    bed = write_bed(prefix, n, p, rng)
    trait, family = np.zeros(n), np.arange(n) // 4
    with bed.open("wb") as stream:
        stream.write(b"\x6c\x1b\x01")
        for width in np.diff(np.linspace(0, p, 221).astype(int)):
            frequency = rng.uniform(0.05, 0.5, (width, 1, 1))
            founders = (rng.random((width, n // 4 + 1, 4)) < frequency).view(np.int8)
            counts = sum(founders[:, family, parent + rng.integers(2, size=n)] for parent in (0, 2))
            trait += rng.standard_normal(width) @ counts
            stream.write(pack(counts).codes.tobytes())
    trait = (trait - trait.mean()) / trait.std() + rng.standard_normal(n)
    lines = (f"s{i} s{i} 0 0 0 {value:.5f}\n" for i, value in enumerate(trait))
    bed.with_suffix(".fam").write_text("".join(lines))
    return bed


def mixed(folder):
    """GEMMA makes one kinship and no replicates; dspur leaves out each of 22 chromosomes."""
    scan = [*DSPUR, "scan", "--kinship", "auto", "--seed", 1]
    cpu(*scan, write_families(folder / "warm", 200, 880))
    ours, memory = cpu(*scan, write_families(folder / "x", 2000, 44_000))
    gemma = ["gemma", "-bfile", "x", "-o", "x"]
    theirs = cpu(*gemma, "-gk", cwd=folder)[0]
    theirs += cpu(*gemma, "-k", "output/x.cXX.txt", "-lmm", cwd=folder)[0]
    row = seconds(theirs), seconds(ours), f"{theirs / ours:.1f}×", f"{memory:.2f} GB"
    table(["design", "GEMMA", "dspur", "ratio", "peak memory"], [("2,000 × 44,000", *row)])


def read_with_dspur(path):
    import dspur

    design = dspur.open(path)
    for _ in design.source.blocks(0, design.shape[1]):
        pass


def read_with_library(path):
    """Each variant's name, place, alleles and values, kept nowhere."""
    import bgen
    import cyvcf2

    if path.suffix == ".bgen":
        for v in bgen.BgenReader(str(path)):
            _ = v.rsid, v.chrom, v.pos, v.alleles, v.alt_dosage
        return
    vcf = cyvcf2.VCF(str(path), gts012=True)
    dosages = vcf.contains("DS")
    for v in vcf:
        _ = v.ID, v.CHROM, v.POS, v.REF, v.ALT, v.format("DS") if dosages else v.gt_types


def write_imputed(prefix, n, p):
    """A .pgen in which three calls in ten are uncertain."""
    import pgenlib

    write_bed(prefix, n, p, rng)
    path = bytes(prefix.with_suffix(".pgen"))
    with pgenlib.PgenWriter(path, n, p, False, dosage_present=True) as pgen:
        for _ in range(p):
            calls = rng.binomial(2, rng.uniform(0.05, 0.5), n)
            doubt = (rng.random(n) < 0.3) * rng.random(n) * (1 - calls) / 2
            pgen.append_dosages((calls + doubt).round(3))


def readers(folder):
    def timed(read, path):
        start = time.process_time()
        read(path)
        return time.process_time() - start

    def rows():
        for n, p in ((2000, 10_000), (20_000, 1000)):
            write_imputed(folder / "x", n, p)
            for name, suffix, export in (
                ("VCF, hard calls", ".vcf.gz", ["vcf", "bgz"]),
                ("VCF, dosages", ".vcf.gz", ["vcf", "bgz", "vcf-dosage=DS-force"]),
                ("BCF, hard calls", ".bcf", ["bcf"]),
                ("BCF, dosages", ".bcf", ["bcf", "vcf-dosage=DS-force"]),
                ("BGEN, 8 bits", ".bgen", ["bgen-1.2", "bits=8"]),
            ):
                command = ["plink2", "--bpfile", "x", "--export", *export, "--threads", "1"]
                subprocess.run(command, check=True, capture_output=True, cwd=folder)
                theirs, ours = (
                    min(timed(read, folder / f"plink2{suffix}") for _ in range(3))
                    for read in (read_with_library, read_with_dspur)
                )
                yield name, f"{n:,} × {p:,}", seconds(theirs), seconds(ours), f"{ours / theirs:.2f}"

    table(["file", "design", "library", "dspur", "ratio"], rows())


if __name__ == "__main__":
    for name in sys.argv[1:] or ["mixed", "readers"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
