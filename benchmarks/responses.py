"""Several responses, and q-values: python benchmarks/responses.py speed [RESPONSES] | levels [RUNS]

To time another version, put it first on PYTHONPATH.
"""

import sys

from calibration import Rates, check, rare_variants, scan
from common import linked_genotypes, np, process, seconds, table
from scipy.stats import false_discovery_control

PROGRAM = """
import sys, numpy as np, dspur
rng = np.random.default_rng(0)
X, Y = rng.standard_normal((200, 2000)), rng.standard_normal((200, int(sys.argv[1])))
Y[rng.random(Y.shape) < 0.05] = np.nan
dspur.association_scan(X, Y, rng=1)
"""


def speed(count=20_000):
    """A whole process on two cores; each response has its own missing samples."""
    spent, memory, _ = process(sys.executable, "-c", PROGRAM, count, cores=2)
    row = f"{int(count):,}", seconds(spent), seconds(spent / int(count)), f"{memory:.2f} GB"
    table(["responses on 200 × 2,000", "time", "each", "peak memory"], [row])


def joint_verdict(test, shared, missing):
    def draw(rng):
        Y = rng.standard_normal((60, 20)) + shared * rng.standard_normal((60, 1))
        Y[rng.random(Y.shape) < missing] = np.nan
        return test(rng, rng.standard_normal((60, 50)), Y).verdict

    return draw


def false_shares(rng, X, noise, true):
    """The share of false hits at q ≤ 0.05, from `qvalue` and from nominal p-values; true hits."""
    X = X.copy()
    X[:, :true] = rng.binomial(2, 0.3, (len(X), true))
    hits = scan(rng, X, X[:, :true].sum(axis=1) + noise(size=len(X)), top=X.shape[1]).hits
    is_false = hits["column"].to_numpy() >= true
    ours = hits["qvalue"].to_numpy() <= 0.05
    nominal = false_discovery_control(hits["pvalue"]) <= 0.05
    shares = [np.sum(found & is_false) / max(found.sum(), 1) for found in (ours, nominal)]
    return *shares, np.sum(ours & ~is_false) / max(true, 1)


def levels(runs=300):
    studies = {
        "scan, independent": joint_verdict(scan, 0, 0),
        "scan, correlated 0.5, 5% missing": joint_verdict(scan, 1, 0.05),
    }
    rows = [(name, runs, Rates.of(name, runs, draw)) for name, draw in studies.items()]
    rows.append(("check, correlated 0.5", 100, Rates.of("check", 100, joint_verdict(check, 1, 0))))
    table(["20 noise responses", "runs", "study beats chance, % (inconclusive)"], rows)
    rng = np.random.default_rng(0)
    designs = {
        "rare variants, log-normal noise": (rare_variants(rng, 500, 1000), rng.lognormal),
        "linked genotypes, Gaussian noise": (linked_genotypes(rng, 500, 1000), rng.standard_normal),
    }
    rows = []
    for name, (X, noise) in designs.items():
        for true in (0, 20):
            means = np.mean([false_shares(rng, X, noise, true) for _ in range(runs)], axis=0)
            ours, nominal, power = (f"{100 * mean:.1f}" for mean in means)
            rows.append((name, true, ours, nominal, power if true else ""))
    header = "true features", "false at q ≤ 0.05, %", "by nominal p-values, %", "true found, %"
    table([f"500 × 1,000, {runs} runs", *header], rows)


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["speed"]
    {"speed": speed, "levels": levels}[name](*map(int, arguments))
