"""Match the rows of a table to the samples of a design, by the one key that they share."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.data.design import Design, fused
from dspur.data.tables import names
from dspur.data.tables.cells import MISSING
from dspur.data.tables.dates import dates
from dspur.data.tables.keys import Key, Kind, candidates
from dspur.data.tables.table import from_columns
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array

_UNLUCKY = 20  # two columns of measurements do not share this many distinct values by luck


@dataclass(frozen=True)
class Side:
    """One side of a join."""

    name: str
    length: int
    keys: Sequence[Key]

    @classmethod
    def of(
        cls, design: Design, id_column: str | None = None, reserved: Sequence[str] = ()
    ) -> "Side":
        frame = design.phenotypes.reindex(pd.RangeIndex(design.shape[0]))
        levels = [] if design.ids is None else [pd.Index(ids) for _, ids in design.ids.items()]
        table = replace(from_columns(frame, design.name).after(levels), headed=True)
        return cls(design.name, design.shape[0], candidates(table, id_column, reserved))


@dataclass(frozen=True, eq=False)
class Match:
    """How two keys pair the rows. `left` and `right` are their labels in a common spelling."""

    ours: Key
    theirs: Key
    left: pd.Index
    right: pd.Index
    is_loose: bool = False  # punctuation was ignored

    @cached_property
    def rows(self) -> Array:
        """Their row for each of ours, or −1."""
        usable = np.flatnonzero(~self.right.duplicated() & ~self.right.isin(["", "NA"]))
        return np.append(usable, -1)[self.right[usable].get_indexer(self.left)]

    @cached_property
    def count(self) -> int:
        return len(pd.unique(self.rows[self.rows >= 0]))

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The number of labels on the smaller side, and on the larger."""
        smaller, larger = sorted((self.left.nunique(), self.right.nunique()))
        return smaller, larger

    @cached_property
    def repeats(self) -> tuple[pd.Index, pd.Index]:
        """Our duplicates, and those of theirs that we have."""
        ours = self.ours.labels[self.left.duplicated()]
        theirs = self.theirs.labels[self.right.duplicated()]
        theirs = theirs[self.right[self.right.duplicated()].isin(self.left)]
        return tuple(ids[~ids.str.lower().isin(MISSING)].unique() for ids in (ours, theirs))

    @property
    def kinds(self) -> set[Kind]:
        return {self.ours.kind, self.theirs.kind}

    def contradicts(self, other: "Match") -> bool:
        both = (self.rows >= 0) & (other.rows >= 0)
        rows = np.maximum(self.rows, other.rows)
        is_shared = len(np.unique(rows[rows >= 0])) < np.count_nonzero(rows >= 0)
        return bool((self.rows[both] != other.rows[both]).any() or is_shared)


@dataclass(frozen=True)
class Join:
    rows: Array  # the table's row for each sample, or −1
    note: str = ""
    matches: Sequence[Match] = ()  # the one that was used, then those that agree with it


def rows_of(design: Design, ids: pd.DataFrame, name: str) -> tuple[Array, str]:
    """The row of `ids` for each of the design's samples, or −1, and a sentence on the match."""
    table = from_columns(ids.iloc[:, :0], name).after([pd.Index(ids[level]) for level in ids])
    found = join(Side.of(design), Side(name, len(ids), candidates(replace(table, headed=True))))
    return found.rows, found.note


def join(design: Side, table: Side) -> Join:
    matches = [match(*pair) for pair in itertools.product(design.keys, table.keys)]
    for tier in _tiers(matches):
        clean = [each for each in tier if not any(map(len, each.repeats))]
        if clean:
            return _agreed(sorted(clean, key=_preference), design, table)
        if tier:
            ours, theirs = tier[0].repeats
            raise InputError(
                f"There are duplicate sample IDs in {design.name if len(ours) else table.name}: "
                f"{listed(ours if len(ours) else theirs)}. Keep one row for each sample, or name "
                f"a unique column with {option('id_column')}."
            )
    return _by_order(design, table)


def _tiers(matches: list[Match]) -> Iterator[list[Match]]:
    """The matches by the strength of their evidence. Each tier yields to those before it."""
    named = [each for each in matches if each.count and each.kinds <= {Kind.IDS, Kind.NUMBERS}]
    yield [each for each in named if _is_sure(each)]
    yield [each for each in named if each.kinds == {Kind.IDS} or is_most(each)]
    yield [
        each
        for each in matches
        if Kind.REPEATED in each.kinds and each.kinds <= {Kind.IDS, Kind.REPEATED} and is_most(each)
    ]
    if any(_are_namesakes(each) and each.kinds <= {Kind.IDS, Kind.NUMBERS} for each in matches):
        return
    counted = [each for each in matches if _is_counted(each)]
    if any(each.kinds == {Kind.IDS} for each in matches):
        counted = [each for each in counted if each.kinds != {Kind.COUNTER}]
    yield [each for each in counted if each.count == max(other.count for other in counted)]


def is_most(match: Match) -> bool:
    """Whether most of the smaller side is matched, and not by luck."""
    if match.kinds == {Kind.NUMBERS} and not _are_namesakes(match):
        return match.count == match.sizes[0] or 2 * match.count > max(match.sizes[0], 2 * _UNLUCKY)
    return 2 * match.count > match.sizes[0]


def _is_sure(match: Match) -> bool:
    """Any small numbers are among the IDs 1 to 5,000, so unnamed ones must cover both sides."""
    is_named = match.kinds == {Kind.IDS} or _are_namesakes(match)
    return is_most(match) and (is_named or 2 * match.count > match.sizes[1])


def _are_namesakes(match: Match) -> bool:
    return match.ours.words == match.theirs.words


def _is_counted(match: Match) -> bool:
    """Whether a row counter matches, and says more than the order of the rows."""
    keys = match.ours, match.theirs
    if Kind.COUNTER not in match.kinds or Kind.REPEATED in match.kinds or not is_most(match):
        return False
    if match.kinds == {Kind.COUNTER}:
        if all(key.counts_from(0, 1) for key in keys):
            return False
        return match.count == match.sizes[0] or not any(key.counts_from(0) for key in keys)
    counter, other = keys if match.ours.kind is Kind.COUNTER else keys[::-1]
    # pandas counts from 0 and people from 1, so those two match off by one.
    if "0" in counter.labels and "0" not in other.labels:
        return False
    return other.kind is Kind.IDS or 2 * match.count > match.sizes[1]


def _preference(match: Match) -> tuple[int, bool]:
    return -match.count, match.kinds != {Kind.IDS}


def _agreed(matches: list[Match], design: Side, table: Side) -> Join:
    best = matches[0]
    rival = next((other for other in matches[1:] if best.contradicts(other)), None)
    ways = [f"by {m.ours.name} and {m.theirs.name}" for m in (best, rival) if m]
    is_default = any(k.kind is Kind.COUNTER and k.counts_from(0) for k in (best.ours, best.theirs))
    if is_default and best.kinds != {Kind.COUNTER} and design.length == table.length:
        ways += [] if (best.rows == np.arange(design.length)).all() else ["by their order"]
    if len(ways) > 1:
        raise InputError(
            f"The rows of {design.name} and {table.name} can be paired in two ways that disagree: "
            f"{ways[0]}, or {ways[1]}. Give both a column of IDs, and name it with "
            f"{option('id_column')}."
        )
    _refuse_offset(best.rows, design, table)
    note = f"Joined {table.name} on {best.theirs.name}"
    if best.is_loose:
        row = next(i for i in np.flatnonzero(best.rows >= 0) if _differs(best, i))
        note += f", taking {best.ours.labels[row]!r} for {best.theirs.labels[best.rows[row]]!r}"
    note += f": {best.count:,} samples matched"
    alone = {
        "the design": best.ours.labels[best.rows < 0],
        "the table": best.theirs.labels.delete(best.rows[best.rows >= 0]),
    }
    alone = {side: labels for side, labels in alone.items() if len(labels)}
    if alone:
        note += "; dropped " + " and ".join(f"{len(v):,} only in {k}" for k, v in alone.items())
        note += " (" + "; ".join(listed(labels, 3) for labels in alone.values()) + ")"
    return Join(best.rows, note + ".", matches)


def _differs(match: Match, row: int) -> bool:
    return bool(match.ours.labels[row].lower() != match.theirs.labels[match.rows[row]].lower())


def _by_order(design: Side, table: Side) -> Join:
    ours, theirs = (next(filter(_looks_like_ids, side.keys), None) for side in (design, table))
    for pair in itertools.product(design.keys, table.keys):
        if pair[0].words == pair[1].words and {key.kind for key in pair} <= {
            Kind.IDS,
            Kind.NUMBERS,
        }:
            ours, theirs = pair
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
    if ours or theirs:
        note = f"Samples were matched by row order: {(table if ours else design).name} has no IDs."
    return Join(np.arange(design.length), note)


def _looks_like_ids(key: Key) -> bool:
    if key.kind is Kind.COUNTER or key.is_serial:
        return not key.counts_from(0, 1)
    return key.kind is Kind.IDS


def match(ours: Key, theirs: Key) -> Match:
    """In the strictest spelling that matches the most labels, and merges none on either side."""
    parts = [list(key.parts.values()) for key in (ours, theirs)]
    if ours.words == theirs.words:  # perhaps in another order
        parts = [[k.parts[n] for n in sorted(k.parts, key=names.word)] for k in (ours, theirs)]
    best = exact = Match(ours, theirs, fused(parts[0]), fused(parts[1]))
    if exact.count == exact.sizes[0] or (ours.kind is theirs.kind is Kind.COUNTER):
        return exact
    folded = replace(exact, left=_folded(exact.left), right=_folded(exact.right))
    if folded.sizes == exact.sizes and folded.count > best.count:
        best = folded
    dated = [replace(exact, left=left, right=right) for left, right in _as_dates(*parts)]
    most = [each for each in dated if each.count == max(other.count for other in dated)]
    if most and most[0].count > best.count:
        if any(not np.array_equal(most[0].rows, other.rows) for other in most):
            raise InputError(
                f"Dates such as {theirs.labels[0]!r} match the design's whether the day or the "
                "month comes first. Write them as YYYY-MM-DD."
            )
        return most[0]
    if dated or best.count == exact.sizes[0] or not exact.kinds <= {Kind.IDS, Kind.NUMBERS}:
        return best
    loose = Match(ours, theirs, _unpunctuated(folded.left), _unpunctuated(folded.right), True)
    return loose if loose.sizes == exact.sizes and loose.count > best.count else best


def _folded(labels: pd.Index) -> pd.Index:
    text = labels.astype("string[pyarrow]").str.normalize("NFKC").str.lower()
    return text.str.replace(r"^(\d+)\.0$", r"\1", regex=True).astype(object)


def _unpunctuated(labels: pd.Index) -> pd.Index:
    """R writes S-1 as S.1, and 1A as X1A. A mark between digits stays: 1-11 is not 11-1."""
    text = labels.astype("string[pyarrow]").str.replace(r"^x(\d)", r"\1", regex=True)
    text = text.str.replace(r"[[:punct:] ]+", ".", regex=True)
    return text.str.replace(r"(^|\D)\.|\.(\D|$)", r"\1\2", regex=True).astype(object)


def _as_dates(ours: list[pd.Index], theirs: list[pd.Index]) -> Iterator[tuple[pd.Index, pd.Index]]:
    """Each way to read one part of both keys as dates."""
    for i, (left, right) in enumerate(zip(ours, theirs, strict=False)):
        if len(ours) == len(theirs) and (readings := dates(left)):
            for a, b in itertools.product(readings, dates(right)):
                yield tuple(
                    fused([*parts[:i], read.strftime("%F %T.%f"), *parts[i + 1 :]])
                    for parts, read in ((ours, a), (theirs, b))
                )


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
