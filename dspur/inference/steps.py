"""Which features of a selection stand on their own: each one's p-value given those before it."""

import numpy as np
import pandas as pd

from dspur.engine.fitting import Fitter
from dspur.engine.passes import Scan, scan_pass
from dspur.inference.models import Model
from dspur.inference.null import NullDistribution, collect
from dspur.inference.runs import Run
from dspur.inference.sizes import PERFECT
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given
from dspur.kernels.layout import digest
from dspur.study.cases import Case

NEAR = 0.95  # the correlation from which a column is a near-duplicate
_LISTED = 10


def step_through(
    run: Run, case: Case, model: Model, first: NullDistribution | None
) -> pd.DataFrame:
    """A row for each feature, up to the first that fails. `first` is the size-1 null, if known."""
    study, rows = run.study, []
    for step in range(min(model.rank, case.layout.freedom - 1)):
        before = model.squares[step - 1] if step else 1.0
        if before < PERFECT:
            break
        null, given = first, case.given(model.columns[:step]) if step else case
        if step or null is None:
            fitter = Fitter(run.shards, 1, f"Testing feature {step + 1}")
            null = collect(run, given, fitter.fit(run.requests(study.nulls(given))))
        along = (
            model.basis[:, step]
            @ case.response
            * np.sign(model.basis[:, step] @ model.columns[step])
        )
        correlation = float(along / np.sqrt(before))
        pvalues = null.pvalues(correlation)
        rows.append([correlation, max(pvalues.values()), *pvalues.values()])
        if rows[-1][1] > study.options.alpha:
            break
    table = step_table(run, np.array(rows), model.positions[: len(rows)])
    if rows:
        table["near_duplicates"] = _near_duplicates(run, case, model, len(rows))
    return table


def step_table(run: Run, rows: Array, positions: Array) -> pd.DataFrame:
    names = ["correlation", "pvalue", *(f"pvalue_{method}" for method in run.study.methods)]
    table = pd.DataFrame(rows.reshape(-1, len(names)), columns=names)
    table.insert(
        0,
        "feature",
        pd.Series(run.study.design.labels.names(positions), dtype=None if len(rows) else object),
    )
    table.insert(1, "column", positions.astype(np.int64))
    return table.assign(passes=table["pvalue"] <= run.study.options.alpha, near_duplicates="")


def _near_duplicates(run: Run, case: Case, model: Model, count: int) -> list[str]:
    features = Given(case.layout, model.columns[:count])
    name = "wave-" + digest(features.key, run.shards.key)
    scans = [Scan.of(features, range(count), _LISTED + 2)]
    (top,) = scan_pass(run.shards, scans, name, "Finding near-duplicates")
    near = (top.correlations >= NEAR) & (top.columns != model.positions[:count, None])
    names = run.study.design.labels.take(np.unique(top.columns[near]))["feature"].astype(str)
    groups = [np.sort(columns[mask]) for columns, mask in zip(top.columns, near, strict=True)]
    return [", ".join([*names.loc[g[:_LISTED]], *["…"] * (len(g) > _LISTED)]) for g in groups]
