"""What the benchmarks share: one thread, the baselines, made-up data, and tables of results."""

import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow the baselines
    os.environ.pop(_name, None)
if os.environ.get("DSPUR_AVX2"):  # hold both sides to AVX2
    os.environ.update(OPENBLAS_CORETYPE="Haswell", NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")
    os.environ["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", DASK_NUM_WORKERS="1")

import numpy as np  # noqa: E402

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("DSPUR_SHARED", ROOT.parent / "shared"))
DSPUR = [sys.executable, "-m", "dspur"]


def baselines():
    """The module with dense_scan and dense_forward, the plain NumPy ways to do dspur's two jobs."""
    spec = importlib.util.spec_from_file_location("baselines", SHARED / "bench" / "baselines.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fastest(function, *arguments, repeats=3, **keywords):
    """The least time of a few calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*command, **keywords):
    """A whole process: its seconds, its peak memory in GB, and its output."""
    start = time.perf_counter()
    # A small go-between, because a child's peak starts from its parent's size.
    watch = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr);"
        "sys.exit(code)"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", watch, *map(str, command)],
        capture_output=True,
        text=True,
        **keywords,
    )
    if done.returncode:
        raise RuntimeError(done.stdout[-2000:] + done.stderr[-2000:])
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e9, done.stdout


def table(header, rows):
    """Print Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def seconds(value):
    return (
        f"{value * 1e3:.3g} ms"
        if value < 0.9995
        else f"{value:,.3g} s"
        if value < 999
        else f"{value:,.0f} s"
    )


def linked_genotypes(rng, n, p, stay=0.97):
    """Each haplotype keeps its quantile from one variant to the next with probability `stay`."""
    counts, quantiles = np.empty((p, n), np.int8), rng.random((2, n))
    for variant, frequency in enumerate(
        0.28 + 0.2 * np.sin(np.arange(p) / 9 + rng.normal(0, 0.2, p))
    ):
        quantiles = np.where(rng.random((2, n)) < stay, quantiles, rng.random((2, n)))
        counts[variant] = (quantiles < frequency).sum(axis=0)
    return counts.T


def factor_design(rng, n, p, factors=3):
    return rng.standard_normal((n, factors)) @ rng.normal(
        0, 0.5, (factors, p)
    ) + rng.standard_normal((n, p))


def write_bed(prefix, n, p, rng, missing=0.0):
    """A PLINK fileset of independent variants with frequencies from 0.05 to 0.5."""
    prefix = Path(prefix)
    prefix.with_suffix(".fam").write_text("".join(f"s{i} s{i} 0 0 0 -9\n" for i in range(n)))
    with prefix.with_suffix(".bim").open("w") as bim:
        bim.writelines(f"{1 + 22 * j // p}\trs{j}\t0\t{j + 1}\tA\tG\n" for j in range(p))
    width, four = -(-n // 4), (np.arange(256)[:, None] >> np.array([0, 2, 4, 6])) & 3
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        step = max(1, min(2**22 // width, p // 10))
        for start in range(0, p, step):
            f = rng.uniform(0.05, 0.5)
            codes = np.array([f * f, 0, 2 * f * (1 - f), (1 - f) ** 2]) * (1 - missing) + [
                0,
                missing,
                0,
                0,
            ]
            octets = np.searchsorted(
                np.cumsum(codes[four].prod(axis=1)), (np.arange(2**16) + 0.5) / 2**16
            )
            block = octets.astype(np.uint8)[
                rng.integers(2**16, size=(min(step, p - start), width), dtype=np.uint16)
            ]
            bed.write(block.tobytes())
    return prefix.with_suffix(".bed")


def write_table(path, n, **columns):
    rows = zip(*columns.values(), strict=True)
    lines = (
        f"s{i} s{i} " + " ".join(map(str, row)) + "\n"
        for i, row in zip(range(n), rows, strict=True)
    )
    Path(path).write_text("FID IID " + " ".join(columns) + "\n" + "".join(lines))
    return path
