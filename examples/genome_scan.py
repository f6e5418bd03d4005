"""Scan a cohort that is never in memory: python examples/genome_scan.py [VARIANTS]

It writes cohort.zarr, hits.tsv and report.html to the current folder.
"""

import sys
from pathlib import Path

import dask.array
import numpy as np

import dspur

variants = int(float(sys.argv[1])) if len(sys.argv) > 1 else 1_000_000
if not Path("cohort.zarr").exists():  # a made-up cohort; a real one is dspur.open("chr*.bed")
    counts = dask.array.random.default_rng(0).integers(
        0, 3, (2000, variants), np.int8, chunks=(2000, 8192)
    )
    dspur.convert(counts, "cohort.zarr", progress=True)

cohort, rng = dspur.open("cohort.zarr"), np.random.default_rng(1)
covariates = {"age": rng.uniform(40, 70, 2000), "sex": rng.choice(["F", "M"], 2000)}
height = (
    0.25 * cohort.array[:, 1234].compute() + 0.02 * covariates["age"] + rng.standard_normal(2000)
)

result = dspur.association_scan(cohort, height, covariates=covariates, rng=1, progress=True)
print(result)
result.hits.to_csv("hits.tsv", sep="\t", index=False)
Path("report.html").write_text(result.to_html(), encoding="utf-8")
