"""How two keys pair the rows, whatever the letter case, punctuation or spelling of dates."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dspur.data.tables import names
from dspur.data.tables.dates import dates
from dspur.data.tables.keys import NAMED, Key, Kind
from dspur.errors import InputError
from dspur.kernels.blocks import Array

_UNLUCKY = 20  # two columns of measurements do not share this many distinct values by luck


@dataclass(frozen=True, eq=False)
class Match:
    """How two keys pair the rows. `left` and `right` are their labels in a common spelling."""

    ours: Key
    theirs: Key
    left: pa.Array
    right: pa.Array
    is_loose: bool = False  # punctuation was ignored

    @cached_property
    def rows(self) -> Array:
        """Their row for each of ours, or −1."""
        found = pc.index_in(self.left, self.right, skip_nulls=True)
        return found.fill_null(-1).to_numpy().astype(np.int64)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.rows + 1)[1:]))

    @cached_property
    def sizes(self) -> list[int]:
        """The number of distinct labels on the smaller side, and on the larger."""
        return sorted(pc.count_distinct(labels).as_py() for labels in (self.left, self.right))

    @cached_property
    def repeats(self) -> tuple[pd.Index, pd.Index]:
        """Our duplicates, and those of theirs that we have."""
        shared = pc.is_in(self.right, self.left).to_numpy(zero_copy_only=False)
        ours = self.ours.labels[_is_repeat(self.left)]
        theirs = self.theirs.labels[_is_repeat(self.right) & shared]
        return ours.unique(), theirs.unique()

    @property
    def kinds(self) -> set[Kind]:
        return {self.ours.kind, self.theirs.kind}

    @property
    def is_by_namesakes(self) -> bool:
        is_named = self.kinds <= NAMED and not names.MADE_UP.fullmatch(self.ours.name)
        return is_named and self.ours.words == self.theirs.words

    @property
    def is_most(self) -> bool:
        """Whether most of the smaller side is matched, and not by luck."""
        if not self.count:
            return False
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
    if len(ours.parts) > 1 and ours.words == theirs.words:  # perhaps in another order
        theirs_by_word = {names.word(name): name for name in theirs.parts}
        order = [theirs_by_word[names.word(name)] for name in ours.parts]
        if order != list(theirs.parts) and len(theirs_by_word) == len(order):
            theirs = replace(theirs, parts={name: theirs.parts[name] for name in order})
    best = exact = Match(ours, theirs, ours.text, theirs.text)
    if exact.count == min(len(ours.text), len(theirs.text)):
        return exact
    dated = [replace(exact, left=left, right=right) for left, right in _as_dates(ours, theirs)]
    most = [each for each in dated if each.count == max(other.count for other in dated)]
    if most and most[0].count > exact.count:
        if any(not np.array_equal(most[0].rows, other.rows) for other in most):
            raise InputError(
                f"Dates such as {theirs.labels[0]!r} match the design's whether the day or the "
                "month comes first. Write them as YYYY-MM-DD."
            )
        return most[0]
    if dated or (ours.is_whole and theirs.is_whole):
        return exact
    for is_loose in (False, True) if exact.kinds <= NAMED else (False,):
        left, right = (key.unpunctuated if is_loose else key.folded for key in (ours, theirs))
        other = Match(ours, theirs, left, right, is_loose)
        if other.count > best.count and other.sizes == exact.sizes:
            best = other
    return best


def _as_dates(ours: Key, theirs: Key) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Each way to read one part of both keys as dates."""

    def readings(key: Key, name: str) -> list[pa.Array]:
        spelt = (read.strftime("%F %T.%f") for read in dates(key.parts[name]))
        return [replace(key, parts=key.parts | {name: labels}).text for labels in spelt]

    if len(ours.parts) == len(theirs.parts):
        for left, right in zip(ours.parts, theirs.parts, strict=True):
            if found := readings(ours, left):
                yield from itertools.product(found, readings(theirs, right))


def _is_repeat(labels: pa.Array) -> Array:
    places = np.arange(len(labels))
    return pc.index_in(labels, labels, skip_nulls=True).fill_null(len(labels)).to_numpy() < places
