"""A whole `dspur scan` process on a 12.5 GB .bed, against the same scan of int8 in memory.

    python benchmarks/large_bed.py [VARIANTS]

Both use two cores. The file repeats one stretch of variants. As int8 it would take 50 GB, so the
scan in memory is timed on a part, and scaled.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import DSPUR, fastest, np, process, seconds, table, write_bed, write_table

# isort: split
import dask

import dspur

SAMPLES = 3652
STRETCH = 137_000  # distinct variants
IN_MEMORY = 4  # stretches
PERMUTATIONS = 1000
CORES = 2


def write_tiled(stretch, prefix, copies):
    """A fileset of copies of the one at `stretch`, in which each variant has its own name."""
    shutil.copy(stretch.with_suffix(".fam"), prefix.with_suffix(".fam"))
    content = stretch.read_bytes()
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(content[:3])
        for _ in range(copies):
            bed.write(content[3:])
    p = copies * STRETCH
    with prefix.with_suffix(".bim").open("w") as bim:
        bim.writelines(f"{1 + 22 * j // p}\trs{j}\t0\t{j + 1}\tA\tG\n" for j in range(p))
    return prefix.with_suffix(".bed")


def main(folder, variants):
    rng = np.random.default_rng(0)
    copies = max(1, variants // STRETCH)
    stretch = write_bed(folder / "stretch", SAMPLES, STRETCH, rng)
    y = rng.standard_normal(SAMPLES)
    traits = write_table(folder / "y.txt", SAMPLES, y=y)

    counts = dspur.open(stretch).array.astype(np.int8).compute()
    counts = np.tile(counts.T, (IN_MEMORY, 1)).T
    options = {"method": "permutation", "n_resamples": PERMUTATIONS, "rng": 1}
    with dask.config.set(num_workers=CORES):
        in_memory = fastest(dspur.association_scan, counts, y, **options)[0] * copies / IN_MEMORY
    del counts

    def scan(bed):
        flags = ["--method", "permutation", "--resamples", PERMUTATIONS, "--seed", 1]
        return process(*DSPUR, "scan", bed, "--response", traits, *flags, cores=CORES)

    scan(stretch)  # compiles the kernels
    whole = write_tiled(stretch, folder / "whole", copies)
    elapsed, memory, _ = min(scan(whole) for _ in range(2))
    row = (
        f"{SAMPLES:,} × {copies * STRETCH:,}",
        seconds(elapsed),
        f"{memory:.2f} GB",
        seconds(in_memory),
        f"{elapsed / in_memory:.2f}",
    )
    table([".bed", "whole process", "peak memory", "int8 in memory, scaled", "ratio"], [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 13_700_000)
