"""Which features of a selection stand on their own: each one's p-value given those before it."""

import numpy as np
import pandas as pd

from dspur.analyses.discovery.sizes import PERFECT
from dspur.engine.scanning import scan
from dspur.engine.waves import Request
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given
from dspur.study.models import Model
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import single_feature_null

NEAR = 0.95  # the correlation from which a column is a near-duplicate
_LISTED = 10


def step_through(
    run: Run, trait: Trait, model: Model, single: NullDistribution | None
) -> pd.DataFrame:
    """A row for each feature, up to the first that fails. `single` is the size-1 null, if known.

    Each step refits the family's model with the features before it, and tests its score residuals.
    """
    rows = []
    for step in range(min(model.rank, trait.layout.freedom - 1)):
        given = trait.given(model.columns[:step])
        if given.length**2 < PERFECT * trait.length**2:
            break
        null = single
        if step or null is None:
            null = single_feature_null(run, given, f"Testing feature {step + 1}")
        (column,), _ = given.layout.standardise(model.columns[step : step + 1])
        correlation = float(column @ given.response)
        pvalues = [float(p) for p in null.pvalues(correlation).values()]
        rows.append([correlation, max(pvalues), *pvalues])
        if max(pvalues) > run.study.alpha:
            break
    duplicates = _near_duplicates(run, trait, model, len(rows)) if rows else []
    return step_table(run, np.array(rows), model.positions[: len(rows)], duplicates)


def step_table(run: Run, rows: Array, positions: Array, duplicates: list[Array]) -> pd.DataFrame:
    headings = ["correlation", "pvalue", *(f"pvalue_{method}" for method in run.study.methods)]
    numbers = dict(zip(headings, rows.reshape(-1, len(headings)).T, strict=True))
    listed = [", ".join(map(str, run.names(d[:_LISTED]))) if len(d) else "" for d in duplicates]
    return pd.DataFrame(
        {
            "feature": pd.Series(run.names(positions), dtype=None if len(rows) else object),
            "column": positions.astype(np.int64),
            **numbers,
            "passes": numbers["pvalue"] <= run.study.alpha,
            "near_duplicates": pd.Series(listed, dtype=object),
            "n_near_duplicates": np.array([len(own) for own in duplicates], np.int64),
        }
    )


def _near_duplicates(run: Run, trait: Trait, model: Model, count: int) -> list[Array]:
    """All those of each of the first `count` features."""
    features = Given(trait.layout, model.columns[:count])
    keep = 64
    while True:
        (top,) = scan(run.shards, [Request(features, count, keep)], "Finding near-duplicates")
        near = top.correlations >= NEAR
        if not near.all(axis=1).any():
            break
        keep *= 16
    near &= top.columns != model.positions[:count, None]
    return [np.sort(columns[mask]) for columns, mask in zip(top.columns, near, strict=True)]
