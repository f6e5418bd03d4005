"""Write the made-up files that the manual uses, into the current folder."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)

# An expression study: growth depends on two genes and on age; shoe size depends on nothing.
patients = pd.Index([f"P{i:03}" for i in range(120)], name="sample")
genes = pd.DataFrame(rng.standard_normal((120, 2000)), patients).add_prefix("gene")
genes.to_csv("genes.csv", float_format="%.3f")
age = rng.integers(30, 80, 120)
pd.DataFrame(
    {
        "growth": genes["gene7"] - genes["gene42"] + age / 20 + rng.standard_normal(120),
        "shoe_size": rng.normal(41, 3, 120),
        "age": age,
        "hospital": rng.choice(["north", "south", "west"], 120),
        "family": [f"F{i % 40}" for i in range(120)],
    }
).to_csv("patients.csv", float_format="%.2f")
Path("signature.txt").write_text("gene7\ngene42\ngene100\ngene250\ngene1999\n")

# A cohort in PLINK's format: height depends on rs1234.
counts = rng.binomial(2, rng.uniform(0.1, 0.5, (20_000, 1)), (20_000, 600))
octets = np.array([3, 2, 0])[counts].reshape(20_000, -1, 4) @ [1, 4, 16, 64]
Path("cohort.bed").write_bytes(b"\x6c\x1b\x01" + octets.astype(np.uint8).tobytes())
Path("cohort.bim").write_text(
    "".join(f"{1 + j // 5000} rs{j} 0 {1000 * (1 + j % 5000)} A G\n" for j in range(20_000))
)
Path("cohort.fam").write_text("".join(f"F{i} I{i} 0 0 0 -9\n" for i in range(600)))
sex = rng.choice(["F", "M"], 600)
height = 165 + 10 * (sex == "M") + 3 * counts[1234] + rng.normal(0, 6, 600)
pd.DataFrame({"IID": [f"I{i}" for i in range(600)], "height": height, "sex": sex}).to_csv(
    "traits.tsv", sep="\t", index=False, float_format="%.1f"
)

# Persistent monthly series: inflation follows indicator3, a month later.
series = rng.standard_normal((360, 61))
for month in range(1, 360):
    series[month] += 0.8 * series[month - 1]
months = pd.date_range("1990-01", periods=360, freq="MS", name="date")
macro = pd.DataFrame(series[:, :60], months).add_prefix("indicator")
macro["inflation"] = series[:, 60] + macro["indicator3"].shift(1, fill_value=0)
macro.to_csv("macro.csv", float_format="%.3f")

# Expression in the same cohort, as a BED: every fifth gene has a QTL nearby, and gene0 has two.
nearest = np.arange(250, 20_000, 500)
levels = rng.standard_normal((40, 600)) + 0.5 * (sex == "M")
levels[::5] += 0.6 * counts[nearest[::5] + 3]
levels[0] -= 0.5 * counts[400]
ends = 1000 * (1 + nearest % 5000)
places = pd.DataFrame({"#chr": 1 + nearest // 5000, "start": ends - 1, "end": ends})
places["gene_id"] = [f"gene{i}" for i in range(40)]
places.join(pd.DataFrame(levels).add_prefix("I")).to_csv(
    "expression.bed", sep="\t", index=False, float_format="%.3f"
)
