"""Match the rows of a table to the samples of a design, by ID wherever both have one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dspur.data.dates import dates
from dspur.data.design import Design
from dspur.data.tables import Table
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array


def join(design: Design, table: Table) -> tuple[Array, str]:
    """The table's row for each sample (−1 for none), and a sentence on how they were matched."""
    n, rows = design.shape[0], len(table.columns)
    if table.aligned:
        return np.arange(n), ""
    if design.ids is None or table.ids is None or _unrelated(design, table):
        if rows != n:
            raise InputError(
                f"The lengths differ: {design.name} has {n} samples and {table.name} has {rows}, "
                "and there are no sample IDs on both sides to join them by."
                + " If features are in rows, say features_in='rows'."
                * (rows == design.shape[1])
            )
        if all(side.ids is None or side.numbered for side in (design, table)):
            return np.arange(n), ""
        lacking = design.name if design.ids is None or design.numbered else table.name
        return np.arange(n), f"Samples were matched by row order: {lacking} has no sample IDs."

    duplicated = None
    for key, ours, theirs in _keys(design.ids, table.ids):
        written, (ours, theirs) = (ours, theirs), _comparable(ours, theirs, table.name)
        shared = theirs.isin(ours)
        repeats = written[0][ours.duplicated()], written[1][shared & theirs.duplicated()]
        if len(repeats[0]) or len(repeats[1]):
            name, labels = (
                (design.name, repeats[0]) if len(repeats[0]) else (table.name, repeats[1])
            )
            duplicated = duplicated or (
                f"There are duplicate sample IDs in {name}: {listed(labels.unique())}. "
                "Keep one row for each sample, or name a unique column with --id-column."
            )
        elif shared.any():
            found = theirs[shared].get_indexer(ours)
            found = np.where(found >= 0, np.flatnonzero(shared)[found], -1)
            _refuse_offset(found, rows, design, table)
            matched = int(shared.sum())
            others = {"the design": n - matched, "the table": rows - matched}
            lost = " and ".join(f"{k:,} only in {side}" for side, k in others.items() if k)
            dropped = f"; dropped {lost}" if lost else ""
            return found, f"Joined {table.name} on {key}: {matched:,} samples matched{dropped}."
    raise InputError(
        duplicated
        or f"No sample IDs match. In {design.name}: {listed(design.samples, 4)}. "
        f"In {table.name}, column {table.ids.columns[-1]!r}: {listed(table.ids.iloc[:, -1], 4)}. "
        "IDs are compared as text; --id-column names another column."
    )


def _unrelated(design: Design, table: Table) -> bool:
    """Whether pandas' default index on one side says nothing about the other side's labels."""
    assert design.ids is not None and table.ids is not None
    if design.numbered == table.numbered:
        return design.numbered
    counted, labelled = (design.ids, table.ids) if design.numbered else (table.ids, design.ids)
    inside = labelled.iloc[:, -1].isin(counted.iloc[:, 0])
    # Unnamed labels that are row numbers of the other side come from filtering or sorting it.
    if (name := labelled.columns[-1]) not in ("index", ""):
        return name != "ID" or not inside.all()  # what a file's column with no header is called
    return not inside.all() and (not inside.any() or not labelled.iloc[:, -1].str.isdigit().all())


def _keys(ours: pd.DataFrame, theirs: pd.DataFrame) -> Iterator[tuple[str, pd.Index, pd.Index]]:
    """The ways to match two tables of IDs, best first. A constant column identifies nobody."""
    ours, theirs = (
        ids.loc[:, ids.nunique() >= min(2, ids.nunique().max())] for ids in (ours, theirs)
    )
    mine, yours = pd.Index(ours.iloc[:, -1]), pd.Index(theirs.iloc[:, -1])
    name = str(theirs.columns[-1]) or "its first column"
    if ours.shape[1] == theirs.shape[1] == 2:
        pairs = [pd.Index(ids["FID"] + " " + ids["IID"]) for ids in (ours, theirs)]
        agree = pairs[0].isin(pairs[1]).sum() == mine.isin(yours).sum()
        if not (agree and mine.is_unique and yours.is_unique):
            yield "FID and IID", pairs[0], pairs[1]
    yield name, mine, yours
    if ours.shape[1] != theirs.shape[1]:
        for ids in (ours, theirs):
            if ids.shape[1] == 2:
                fused = [("FID_IID", ids["FID"] + "_" + ids["IID"])]
                for key, labels in fused + [("FID", ids["FID"])] * (not ids["IID"].is_unique):
                    yield (
                        (key, pd.Index(labels), yours)
                        if ids is ours
                        else (key, mine, pd.Index(labels))
                    )


def _comparable(ours: pd.Index, theirs: pd.Index, name: str) -> tuple[pd.Index, pd.Index]:
    """The labels in a spelling that both sides share: one letter case, or one form of date."""
    matched = theirs.isin(ours).sum()
    if matched == min(len(ours), len(theirs)):
        return ours, theirs
    folded = [labels.str.normalize("NFKC").str.casefold() for labels in (ours, theirs)]
    folded = [labels.str.replace(r"^(\d+)\.0$", r"\1", regex=True) for labels in folded]
    if folded[0].nunique() == ours.nunique() and folded[1].nunique() == theirs.nunique():
        ours, theirs = folded
        matched = theirs.isin(ours).sum()
    readings = [(a, b) for a in dates(ours) for b in dates(theirs)]
    counts = [b.isin(a).sum() for a, b in readings]
    if not readings or max(counts) <= matched:
        return ours, theirs
    best = [pair for pair, count in zip(readings, counts, strict=True) if count == max(counts)]
    if len({tuple(np.where(b.isin(a), a.unique().get_indexer(b), -1)) for a, b in best}) > 1:
        raise InputError(
            f"The dates of {name}, such as {theirs[0]!r}, match the design's whether the day or "
            "the month comes first. Write them as YYYY-MM-DD."
        )
    return best[0]


def _refuse_offset(found: Array, rows: int, design: Design, table: Table) -> None:
    """X[:-1] and y[1:] keep their labels, so a join would quietly undo the lag."""
    matched = np.flatnonzero(found >= 0)
    offsets = np.unique(matched - found[matched])
    if rows == len(found) and len(offsets) == 1 and 0 < abs(offsets[0]) == rows - len(matched):
        raise InputError(
            f"The labels of {table.name} and {design.name} are in the same order but offset by "
            f"{abs(offsets[0])}, and joining on them would undo a lag. "
            "To lag, pass both whole with "
            f"lag={abs(offsets[0])} (--lag), or use X.shift({abs(offsets[0])}). To pair rows as "
            "they stand, pass y.to_numpy(). To join on the labels, keep only those that both have."
        )
