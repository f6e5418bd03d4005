"""Two made-up studies that look equally good, of which one is pure noise."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import dspur
from dspur.inference.results import Results


def run(seed: int, say: Callable[[str], None]) -> Results:
    rng = np.random.default_rng(seed)
    genes = pd.DataFrame(
        rng.standard_normal((100, 5000)), columns=[f"gene{i + 1}" for i in range(5000)]
    )
    studies = {
        "noise": ("pure noise", rng.standard_normal(100)),
        "signal": (
            "gene7 + gene42 − gene1999, plus noise",
            genes["gene7"] + genes["gene42"] - genes["gene1999"] + rng.standard_normal(100),
        ),
    }
    say("100 patients, 5,000 genes, all made up. (The first run compiles dspur's kernels.)")
    results = Results()
    for name, (truth, outcome) in studies.items():
        best = dspur.max_correlation(genes, outcome, size=10)
        say(f"\n== The outcome is {truth} ==")
        say(f"The best 10 genes explain {best.correlation**2:.0%} of its variance. A discovery?\n")
        results[name] = dspur.discovery_test(genes, outcome, best.features, rng=seed)
        results[name].response = name
        say(str(results[name]))
    return results
