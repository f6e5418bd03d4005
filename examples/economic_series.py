"""Exogeneity among 120 made-up monthly indicators, with and without a shared shock."""

import numpy as np
import pandas as pd

import dspur

rng, months = np.random.default_rng(0), pd.date_range("1990-01", periods=400, freq="MS")
changes, shock = rng.standard_normal((400, 120)), rng.standard_normal(400)
for shared in (0, 0.25):
    moves = changes + shared * shock[:, None] * (np.arange(120) >= 60)
    levels = pd.DataFrame(moves.cumsum(axis=0), months).add_prefix("indicator")
    levels["output"] = levels["indicator0"] - levels["indicator1"] + shock.cumsum()
    print(f"\n== Half the indicators load {shared} on output's own shock")
    # The levels wander, so the test is on their changes. The response is a column of the table.
    print(dspur.exogeneity_test(levels, "output", difference=1, rng=1))
