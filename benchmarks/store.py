"""What a store costs a run with many responses: python benchmarks/store.py [RESPONSES]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dspur


def cost(function, X, responses, **options):
    began = time.process_time(), time.perf_counter()
    function(X, responses, rng=1, scheduler="synchronous", **options)
    return np.array([time.process_time(), time.perf_counter()]) - began


def main(count=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((200, 2000))).add_prefix("gene")
    complete = pd.DataFrame(rng.standard_normal((200, count))).add_prefix("trait")
    gappy = complete.mask(rng.random(complete.shape) < 0.03)
    cases = {
        f"scan, {count} responses": (dspur.association_scan, complete),
        f"scan, {count} with their own missing samples": (dspur.association_scan, gappy),
        "check, 60 with their own missing samples": (dspur.discovery_test, gappy.iloc[:, :60]),
    }
    print("| run | CPU | with a store | by the clock | files | size |\n|---|---|---|---|---|---|")
    for name, (function, responses) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            cost(function, X, responses.iloc[:, :2], store=Path(folder, "warm"))
            plain = cost(function, X, responses)
            stored = cost(function, X, responses, store=Path(folder, "run"))
            files = [path for path in Path(folder, "run").rglob("*") if path.is_file()]
            megabytes = sum(path.stat().st_size for path in files) / 1e6
        cpu, wall = stored / plain
        ratios = f"{cpu:.2f}× | {wall:.2f}×"
        print(f"| {name} | {plain[0]:.1f} s | {ratios} | {len(files)} | {megabytes:.0f} MB |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
