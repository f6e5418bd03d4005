"""How two keys pair the rows, whatever the letter case, punctuation or spelling of dates."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.data.design import fused
from dspur.data.tables import names
from dspur.data.tables.dates import dates
from dspur.data.tables.keys import BLANK, NAMED, Key, Kind
from dspur.errors import InputError
from dspur.kernels.blocks import Array

_UNLUCKY = 20  # two columns of measurements do not share this many distinct values by luck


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
        usable = np.flatnonzero(~self.right.duplicated() & ~self.right.isin(BLANK))
        return np.append(usable, -1)[self.right[usable].get_indexer(self.left)]

    @cached_property
    def count(self) -> int:
        return len(pd.unique(self.rows[self.rows >= 0]))

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The number of labels on the smaller side, and on the larger."""
        distinct = self.left.unique(), self.right.unique()
        smaller, larger = sorted(np.count_nonzero(~labels.isin(BLANK)) for labels in distinct)
        return smaller, larger

    @cached_property
    def repeats(self) -> tuple[pd.Index, pd.Index]:
        """Our duplicates, and those of theirs that we have."""
        ours = self.ours.labels[self.left.duplicated()]
        theirs = self.theirs.labels[self.right.duplicated()]
        theirs = theirs[self.right[self.right.duplicated()].isin(self.left)]
        return tuple(ids[~ids.isin(BLANK)].unique() for ids in (ours, theirs))

    @property
    def kinds(self) -> set[Kind]:
        return {self.ours.kind, self.theirs.kind}

    @property
    def is_by_namesakes(self) -> bool:
        return self.kinds <= NAMED and self.ours.words == self.theirs.words

    @property
    def is_most(self) -> bool:
        """Whether most of the smaller side is matched, and not by luck."""
        smaller = self.sizes[0]
        if self.kinds == {Kind.NUMBERS} and not self.is_by_namesakes and self.count < _UNLUCKY:
            return self.count == smaller
        return 2 * self.count > smaller

    @property
    def is_wide(self) -> bool:
        """Whether most of both sides is matched. Any small numbers are among the IDs 1 to 5,000."""
        return self.is_most and 2 * self.count > self.sizes[1]

    def contradicts(self, other: "Match") -> bool:
        both = (self.rows >= 0) & (other.rows >= 0)
        rows = np.maximum(self.rows, other.rows)
        is_shared = len(np.unique(rows[rows >= 0])) < np.count_nonzero(rows >= 0)
        return bool((self.rows[both] != other.rows[both]).any() or is_shared)


def matches(ours: Iterable[Key], theirs: Iterable[Key]) -> list[Match]:
    return list(itertools.starmap(_match, itertools.product(ours, theirs)))


def _match(ours: Key, theirs: Key) -> Match:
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
    if dated or best.count == exact.sizes[0] or not exact.kinds <= NAMED:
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
