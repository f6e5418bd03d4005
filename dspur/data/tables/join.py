"""Match the rows of a table to the samples of a design, by the one key that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.tables.keys import NAMED, Key, Kind, candidates
from dspur.data.tables.matching import Match, matches
from dspur.data.tables.table import Table, from_columns
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array


@dataclass(frozen=True)
class Side:
    """One side of a join."""

    name: str
    length: int
    keys: Sequence[Key]


@dataclass(frozen=True)
class Join:
    rows: Array  # the table's row for each sample, or −1
    note: str = ""
    matches: Sequence[Match] = ()  # the one that was used, then those that agree with it


def about_samples(design: Design) -> Table:
    """The design's IDs, and its other columns that are not features."""
    frame = design.phenotypes.reindex(pd.RangeIndex(design.shape[0]))
    table = _indexed(from_columns(frame, design.name), design.ids)
    return replace(table, plink=design.genotypes)


def rows_of(design: Design, ids: pd.DataFrame, name: str) -> tuple[Array, str]:
    """The row of `ids` for each of the design's samples, or −1, and a sentence on the match."""
    tables = about_samples(design), _indexed(from_columns(ids.iloc[:, :0], name), ids)
    found = join(*(Side(table.name, len(table), candidates(table)) for table in tables))
    return found.rows, found.note


def _indexed(table: Table, ids: pd.DataFrame | None) -> Table:
    levels = [] if ids is None else [pd.Index(column) for _, column in ids.items()]
    return replace(table.after(levels), headed=True)


def join(design: Side, table: Side) -> Join:
    design, table = (
        replace(side, keys=[key for key in side.keys if key.is_chosen] or side.keys)
        for side in (design, table)
    )
    tried = matches(design.keys, table.keys)
    for tier in filter(None, _tiers(tried)):
        if clean := [each for each in tier if not any(map(len, each.repeats))]:
            clean.sort(key=lambda m: (-m.count, m.ours.kind.value + m.theirs.kind.value))
            _require_agreement(clean, design, table)
            _refuse_offset(clean[0].rows, design, table)
            return Join(clean[0].rows, _note(clean[0], table.name), clean)
        ours, theirs = tier[0].repeats
        raise InputError(
            f"There are duplicate sample IDs in {design.name if len(ours) else table.name}: "
            f"{listed(ours if len(ours) else theirs)}. Keep one row for each sample, or name "
            f"a unique column with {option('id_column')}."
        )
    return _by_order(tried, design, table)


def _tiers(tried: list[Match]) -> Iterator[list[Match]]:
    """The matches by the strength of their evidence. Each tier yields to those before it."""
    named = [each for each in tried if each.kinds <= NAMED and each.is_most]
    yield [m for m in named if m.kinds == {Kind.IDS} or m.is_by_namesakes or m.is_wide]
    # Two cohorts may have only a few samples in common.
    yield named + [m for m in tried[:1] if m.kinds == {Kind.IDS} and m.count and not m.is_most]
    yield [m for m in tried if m.kinds <= {Kind.IDS, Kind.REPEATED} and m.is_most]
    if any(each.is_by_namesakes for each in tried):
        return
    counted = [each for each in tried if _is_counted(each)]
    with_names = [each for each in counted if each.kinds != {Kind.COUNTER}]
    has_ids = any(each.kinds == {Kind.IDS} for each in tried)
    is_from_r = any(key.counts_from(1) for m in counted for key in (m.ours, m.theirs))
    counted = with_names if has_ids or (with_names and is_from_r) else counted
    yield [each for each in counted if each.count == each.sizes[1]]
    yield counted


def _is_counted(match: Match) -> bool:
    """Whether a row counter matches, and says more than the order of the rows."""
    keys = match.ours, match.theirs
    if Kind.COUNTER not in match.kinds or Kind.REPEATED in match.kinds or not match.is_most:
        return False
    if match.kinds == {Kind.COUNTER}:
        if all(key.counts_from(0, 1) for key in keys):
            return False
        return match.count == match.sizes[0] or not any(key.is_default for key in keys)
    counter, other = keys if match.ours.kind is Kind.COUNTER else keys[::-1]
    # pandas counts from 0 and people from 1, so those two match off by one.
    if "0" in counter.labels and "0" not in other.labels:
        return False
    return other.kind is Kind.IDS or match.is_wide


def _require_agreement(found: list[Match], design: Side, table: Side) -> None:
    best = found[0]
    rivals = [best, *filter(best.contradicts, found[1:])]
    ways = [f"{each.ours.name} against {each.theirs.name}" for each in rivals]
    is_default = best.ours.is_default or best.theirs.is_default
    is_reordered = design.length == table.length and (best.rows != np.arange(design.length)).any()
    if is_default and is_reordered and best.kinds != {Kind.COUNTER}:
        ways.append("their order")
    if len(ways) > 1:
        raise InputError(
            f"The rows of {design.name} and {table.name} can be paired in two ways that disagree: "
            f"by {ways[0]}, or by {ways[1]}. Give both a column of IDs, and name it with "
            f"{option('id_column')}."
        )


def _note(match: Match, name: str) -> str:
    matched = match.rows >= 0
    ours, theirs = match.ours.labels, match.theirs.labels
    note = f"Joined {name} on {match.theirs.name}"
    if match.is_loose:
        pairs = zip(ours[matched], theirs[match.rows[matched]], strict=True)
        note += next(f", taking {a!r} for {b!r}" for a, b in pairs if a.lower() != b.lower())
    note += f": {match.count:,} samples matched"
    alone = {"the design": ours[~matched], "the table": theirs.delete(match.rows[matched])}
    alone = {side: labels for side, labels in alone.items() if len(labels)}
    if alone:
        counts = " and ".join(f"{len(labels):,} only in {side}" for side, labels in alone.items())
        note += f"; dropped {counts} ({'; '.join(listed(labels, 3) for labels in alone.values())})"
    return note + "."


def _by_order(tried: list[Match], design: Side, table: Side) -> Join:
    ours, theirs = (next(filter(_looks_like_ids, side.keys), None) for side in (design, table))
    ours, theirs = next(((m.ours, m.theirs) for m in tried if m.is_by_namesakes), (ours, theirs))
    if ours and theirs:
        raise InputError(
            f"No sample IDs match. In {design.name}, {ours.name}: {listed(ours.labels, 4)}. "
            f"In {table.name}, {theirs.name}: {listed(theirs.labels, 4)}. "
            f"IDs are compared as text; {option('id_column')} names another column."
        )
    if design.length != table.length:
        raise InputError(
            f"The lengths differ: {design.name} has {design.length} samples and {table.name} has "
            f"{table.length}, and there are no sample IDs on both sides to join them by. "
            f"If the features are in rows, say {option('features_in', 'rows')}."
        )
    note = ""
    if unused := ours or theirs:
        lacking = table.name if ours else design.name
        note = f"Samples were matched by row order: {lacking} has no IDs to match {unused.name}."
    return Join(np.arange(design.length), note)


def _looks_like_ids(key: Key) -> bool:
    if key.kind is Kind.COUNTER or key.is_serial:
        return not key.counts_from(0, 1)
    return key.kind is Kind.IDS


def _refuse_offset(rows: Array, design: Side, table: Side) -> None:
    """X[:-1] and y[1:] keep their labels, so a join would quietly undo the lag."""
    matched = np.flatnonzero(rows >= 0)
    offsets = np.unique(matched - rows[matched])
    lag = abs(int(offsets[0]))
    if design.length == table.length and len(offsets) == 1 and 0 < lag == len(rows) - len(matched):
        raise InputError(
            f"The labels of {table.name} and {design.name} are in the same order but offset by "
            f"{lag}, and joining on them would undo a lag. To lag, pass both whole with "
            f"{option('lag', lag)}, or use X.shift({lag}). To pair rows as they stand, pass "
            "y.to_numpy(). To join on the labels, keep only those that both have."
        )
