"""Tables of single features: correlation, effect and p-values, for the hits or for all of them."""

from collections.abc import Iterator
from dataclasses import replace

import dask
import numpy as np
import pandas as pd

from dspur.data.features import Features
from dspur.engine.passes import Blocks, each_span
from dspur.engine.runner import share
from dspur.engine.shards import Shards
from dspur.inference.null import NullDistribution, nominal_pvalue
from dspur.kernels import scan
from dspur.kernels.blocks import Array, Block, select
from dspur.kernels.layout import Layout
from dspur.kernels.panels import FATES, finite_columns
from dspur.kernels.scan import Top, correlate
from dspur.study.cases import Case


def exact(shards: Shards, case: Case, positions: Array) -> pd.DataFrame:
    """The measurements of some columns, in float64, indexed by position."""
    positions, mine = np.sort(positions), share((case.layout, case.response))
    pieces = len(positions) * shards.column_bytes * 4 // shards.runner.budget + 1
    pieces = max(pieces, shards.runner.task_count(len(positions) * shards.n * 1e-8))
    tasks = [
        dask.delayed(_exact)(
            shards.take(part), case.before and case.before[0].take(part), share(part), mine
        )
        for part in np.array_split(positions, pieces)
    ]
    r, lengths, means, present = np.hstack(shards.runner.compute(tasks))
    return _measured(case, positions, r, lengths, means, present, 0)


def _exact(
    block: Block, unwhitened: Block | None, positions: Array, case: tuple[Layout, Array]
) -> Array:
    (layout, response), found = case, np.empty((4, len(positions)))
    step = max(16, 2**17 // layout.n)
    for part in (slice(start, start + step) for start in range(0, len(positions), step)):
        raw = values = finite_columns(select(block, part), positions[part], layout)
        if unwhitened is not None:
            raw = finite_columns(select(unwhitened, part), positions[part], layout)
        unit, lengths = layout.standardise(values)
        present = raw == raw
        counts = np.count_nonzero(present, axis=1)
        totals = raw.sum(axis=1) if present.all() else np.nansum(raw, axis=1)
        found[:, part] = unit @ response, lengths, totals / counts, counts
    return found


def ranked(measured: pd.DataFrame) -> pd.DataFrame:
    """Strongest first; ties within rounding go to the lower column."""
    return measured.iloc[np.lexsort((measured.index, -measured["correlation"].abs().round(11)))]


def everything(shards: Shards, case: Case, label: str) -> Iterator[pd.DataFrame]:
    """The measurements of every column, in pieces, with correlations to about 1e-7."""
    pieces = each_span(shards, label, _measure, case.layout, case.response)
    for positions, r, lengths, means, present, fate in pieces:
        if case.before:
            span = replace(case.before[0], windows=[(int(positions[0]), int(positions[-1]) + 1)])
            raw = list(each_span(span, label, _measure, case.before[1].layout, case.response))
            means, present, fate = (np.concatenate([part[i] for part in raw]) for i in (3, 4, 5))
        yield _measured(case, positions, np.where(fate, np.nan, r), lengths, means, present, fate)


def _measure(blocks: Blocks, layout: Layout, response: Array) -> list[Array]:
    parts = []
    for first, block in blocks:
        positions = first + np.arange(block.shape[1])
        (r,), columns = correlate(block, positions, layout, response[None])
        parts.append((positions, r, columns.length, columns.mean, columns.present, columns.fate))
    return [np.concatenate(values) for values in zip(*parts, strict=True)]


def _measured(
    case: Case,
    positions: Array,
    r: Array,
    lengths: Array,
    means: Array,
    present: Array,
    fate: Array | int,
) -> pd.DataFrame:
    r = np.clip(r.astype(np.float64), -1, 1)
    scale = case.length / np.where(lengths > 0, lengths, np.nan)
    error = scale * np.sqrt((1 - r * r) / (case.layout.freedom - 1))
    columns = {"correlation": r, "beta": r * scale, "se": error, "n": present.astype(np.int64)}
    return pd.DataFrame(columns | {"mean": means, "length": lengths, "fate": fate}, index=positions)


def annotated(
    measured: pd.DataFrame, labels: pd.DataFrame, null: NullDistribution, genotypes: bool
) -> pd.DataFrame:
    """Measurements with their features' labels, which are in the same order, and p-values."""
    found = {name: measured[name].to_numpy() for name in ("n", "correlation", "beta", "se")}
    r, tested = np.nan_to_num(found["correlation"]), ~np.isnan(found["correlation"])
    columns = {name: values.array for name, values in labels.items()}
    columns["column"] = labels.index.to_numpy()
    if genotypes:
        columns["frequency"] = measured["mean"].to_numpy() / 2
    columns |= {"missing": 1 - found["n"] / null.n_samples} | found
    adjusted = null.pvalues(r)
    pvalues = {"pvalue": nominal_pvalue(r, null.options["degrees_of_freedom"])}
    pvalues["pvalue_adjusted"] = np.max(list(adjusted.values()), axis=0)
    pvalues |= {f"pvalue_{method}": values for method, values in adjusted.items()}
    columns |= {name: np.where(tested, values, np.nan) for name, values in pvalues.items()}
    columns["significant"] = columns["pvalue_adjusted"] <= null.options["alpha"]
    return pd.DataFrame(columns, labels.index)


def peaks(profile: Top, labels: Features) -> pd.DataFrame:
    """The largest |correlation| in each stretch of the design, for plots."""
    keys = profile.peaks[profile.peaks > 0]
    table = labels.take(positions := scan.positions(keys).astype(np.int64))
    where = {"chromosome": table["chromosome"].array} if "chromosome" in table else {}
    return pd.DataFrame(where | {"column": positions, "correlation": scan.scores(keys)})


def statuses(measured: pd.DataFrame) -> Array:
    """Why each feature was left out, or "tested"."""
    return np.array(["tested", *FATES[1:]], object)[measured["fate"]]
