"""Reading text, and the cost of the check for missing codes. About a minute.

To time another version, put it first on PYTHONPATH.
"""

import tempfile
from pathlib import Path

import baselines as plain
from common import least_cpu, np, seconds, table

import dspur

rng = np.random.default_rng(0)


def write(path, values, quote="", missing=0.0):
    with path.open("w") as stream:
        stream.write(",".join(["id", *(f"f{j}" for j in range(values.shape[1]))]) + "\n")
        for i, row in enumerate(values):
            cells = list(map(str, row.tolist()))
            for j in np.flatnonzero(rng.random(len(cells)) < missing):
                cells[j] = "NA"
            stream.write(",".join([f"{quote}s{i}{quote}", *cells]) + "\n")
    return path


def opening(folder):
    tables = {
        "1,301 × 20,000 genotypes": (rng.binomial(2, 0.3, (1301, 20_000)), {}),
        "20 × 500,000 genotypes": (rng.binomial(2, 0.3, (20, 500_000)), {}),
        "300 × 20,000 counts": (rng.negative_binomial(1, 0.02, (300, 20_000)), {}),
        "300 × 20,000 decimals from R, 1% NA": (
            rng.normal(8, 2, (300, 20_000)).round(3),
            {"quote": '"', "missing": 0.01},
        ),
        "200,000 × 20 at full precision": (rng.standard_normal((200_000, 20)), {}),
    }
    for name, (values, spelling) in tables.items():
        path = write(folder / "x.csv", values, **spelling)
        y = rng.standard_normal(len(values))
        scan = ""
        if len(values) == 1301:
            ours = least_cpu(dspur.association_scan, path, y, repeats=3)
            noise = plain.permutations(y, 10_240, rng)
            theirs = least_cpu(plain.dense_scan, values.astype(np.int8), noise, repeats=1)
            scan = f"{seconds(ours)}, {theirs / ours:.1f}× NumPy on an array"
        yield name, seconds(least_cpu(dspur.open, path, repeats=2)), scan


def checking(folder):
    values = rng.standard_normal((1301, 20_000))
    y = rng.standard_normal(1301)
    np.save(folder / "x.npy", values.astype(np.float32))
    designs = {
        "int8": (values > 0).astype(np.int8),
        "float32": values.astype(np.float32),
        "float64": values,
        "float32 .npy": folder / "x.npy",
    }
    for name, X in designs.items():
        pairs = [
            [
                least_cpu(dspur.association_scan, X, y, repeats=1, na_values=na)
                for na in ("NA", None)
            ]
            for _ in range(5)
        ]
        without, checked = np.min(pairs, axis=0)
        yield name, seconds(without), f"{checked / without - 1:+.1%}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        table(["CSV", "open", "scan from the file"], opening(Path(folder)))
        if hasattr(dspur.Design, "is_checked"):
            table(["1,301 × 20,000", "scan", "with the check for codes"], checking(Path(folder)))
