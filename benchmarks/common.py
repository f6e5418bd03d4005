"""What the benchmarks share: one thread, made-up and real data, and tables of results."""

import os
import resource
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


def real_design(name):
    """The X of a real data set as an array, or None with a note if it is not here."""
    import dspur

    path = SHARED / "data" / name / "X.csv.gz"
    if not path.exists():
        print(f"Left out {name}: there is no {path}.", file=sys.stderr)
        return None
    return dspur.open(path).array.compute()


def drawn_replicates(X, y, count, **options):
    """The vectors behind the first `count` samples of a null, in the design's order of rows."""
    from dspur.study.study import prepare

    study = prepare(X, y, options, needs_response=False)
    (trait,) = study.traits
    return study.nulls(trait)[0].explicit(1 + np.arange(count))[:, np.argsort(trait.layout.rows)]


def fastest(function, *arguments, repeats=3, **keywords):
    """The least time of a few calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return min(times), result


def process(*command, cores=1, **keywords):
    """A whole process: its seconds, its peak memory in GB, and its output."""
    keywords.setdefault("env", os.environ | {"DASK_NUM_WORKERS": str(cores)})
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


def process_with_cpu(*command, **keywords):
    """As `process`, with its CPU seconds after those of the clock."""

    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = used()
    wall, memory, output = process(*command, **keywords)
    return wall, used() - start, memory, output


def least_cpu(function, *arguments, repeats=1, **keywords):
    """The least CPU time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments, **keywords)
        times.append(time.process_time() - start)
    return min(times)


def table(header, rows):
    """Print Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def seconds(value):
    if value < 0.9995:
        return f"{value * 1e3:.3g} ms"
    return f"{value:,.3g} s" if value < 999 else f"{value:,.0f} s"


def linked_genotypes(rng, n, p, stay=0.97):
    """Each haplotype keeps its quantile from one variant to the next with probability `stay`."""
    counts = np.empty((p, n), np.int8)
    quantiles = rng.random((2, n))
    frequencies = 0.28 + 0.2 * np.sin(np.arange(p) / 9 + rng.normal(0, 0.2, p))
    for variant, frequency in enumerate(frequencies):
        quantiles = np.where(rng.random((2, n)) < stay, quantiles, rng.random((2, n)))
        counts[variant] = (quantiles < frequency).sum(axis=0)
    return counts.T


def factor_design(rng, n, p, factors=3):
    shared = rng.standard_normal((n, factors)) @ rng.normal(0, 0.5, (factors, p))
    return shared + rng.standard_normal((n, p))


def write_bed(prefix, n, p, rng, missing=0.0):
    """A PLINK fileset of independent variants with frequencies from 0.05 to 0.5."""
    prefix = Path(prefix)
    prefix.with_suffix(".fam").write_text("".join(f"s{i} s{i} 0 0 0 -9\n" for i in range(n)))
    with prefix.with_suffix(".bim").open("w") as bim:
        bim.writelines(f"{1 + 22 * j // p}\trs{j}\t0\t{j + 1}\tA\tG\n" for j in range(p))
    width = -(-n // 4)
    step = max(1, min(2**22 // width, p // 10))
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for start in range(0, p, step):
            octets = _bytes_of_calls(rng.uniform(0.05, 0.5), missing)
            draws = rng.integers(len(octets), size=(min(step, p - start), width), dtype=np.uint16)
            bed.write(octets[draws].tobytes())
    return prefix.with_suffix(".bed")


def _bytes_of_calls(frequency, missing):
    """65,536 bytes of four PLINK calls, each as often as it is likely."""
    odds = np.array([frequency**2, 0, 2 * frequency * (1 - frequency), (1 - frequency) ** 2])
    odds *= 1 - missing
    odds[1] = missing
    calls = (np.arange(256)[:, None] >> np.array([0, 2, 4, 6])) & 3
    quantiles = (np.arange(2**16) + 0.5) / 2**16
    return np.searchsorted(np.cumsum(odds[calls].prod(axis=1)), quantiles).astype(np.uint8)


def write_table(path, n, **columns):
    rows = zip(*columns.values(), strict=True)
    lines = (
        f"s{i} s{i} " + " ".join(map(str, row)) + "\n"
        for i, row in zip(range(n), rows, strict=True)
    )
    Path(path).write_text("FID IID " + " ".join(columns) + "\n" + "".join(lines))
    return path
