"""The names and annotations of a design's features, read in pieces to spare memory."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.files import File, Scratch
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array

CHUNK = 2**16
Reader = Callable[[], Iterator[pd.DataFrame]]


class SelectiveReader(ABC):
    """A reader that can skip the rows that are not wanted, which matters for millions of them."""

    count: int

    @abstractmethod
    def __call__(
        self, rows: Array | None = None, names: set[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """Tables indexed by row: at least `rows`, which rise, or those with any of `names`."""


class Features:
    """Tables with a `feature` column of text, in design order. With none, names are positions."""

    def __init__(self, count: int, readers: Sequence[Reader] = ()) -> None:
        self.count, self.readers = count, readers

    @classmethod
    def of(cls, names: Iterable[object], annotations: pd.DataFrame | None = None) -> "Features":
        table = pd.DataFrame({"feature": pd.Index(names, tupleize_cols=False).map(str)})
        if annotations is not None:
            table = table.join(annotations.reset_index(drop=True))
        return cls(len(table), [lambda: iter([table])])

    def chunks(
        self, positions: Array | None = None, names: set[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        """The table in pieces, indexed by column position.

        Given rising `positions`, or `names` in any letter case, other rows may be left out.
        """
        if not self.readers:
            for start in range(0, self.count, CHUNK):
                positions = np.arange(start, min(start + CHUNK, self.count))
                yield pd.DataFrame({"feature": positions}, index=positions)
        start = 0
        for reader in self.readers:
            if isinstance(reader, SelectiveReader):
                rows = None if positions is None else positions[positions >= start] - start
                for table in reader(rows, names):
                    yield table.set_axis(table.index + start)
                start += reader.count
                continue
            for table in reader():
                yield table.set_axis(pd.RangeIndex(start, start + len(table)))
                start += len(table)

    def take(self, positions: Array) -> pd.DataFrame:
        """The rows at `positions`, in that order."""
        if not self.readers:
            return pd.DataFrame({"feature": positions}, index=positions)
        wanted, found = np.unique(positions), []
        for table in self.chunks(wanted):
            low, high = np.searchsorted(wanted, [table.index[0], table.index[-1] + 1])
            found.append(table.loc[wanted[low:high]])
            if high == len(wanted):
                break
        return pd.concat([part for part in found if len(part)] or found[:1]).loc[positions]

    def cursor(self) -> Callable[[int, int], pd.DataFrame]:
        """A function that gives the rows start..stop, for ranges that only move forward."""
        chunks, held = self.chunks(), list[pd.DataFrame]()

        def rows(start: int, stop: int) -> pd.DataFrame:
            while not held or held[-1].index[-1] < stop - 1:
                held[:] = [*(table for table in held if table.index[-1] >= start), next(chunks)]
            return pd.concat(held).loc[start : stop - 1]

        return rows

    def names(self, positions: Array) -> list[str | int]:
        return list(self.take(positions)["feature"].tolist())

    def matching(self, names: Iterable[str], any_case: bool = False) -> pd.Series:
        """The name at every position that has one of `names`."""
        wanted = {name.casefold() if any_case else name for name in names}
        found = []
        for table in self.chunks(names=wanted):
            column = table["feature"].astype(str)
            found.append(column[(column.str.casefold() if any_case else column).isin(wanted)])
        return pd.concat(found)

    def find(self, names: Sequence[str]) -> Array:
        """The position of each name. Letter case matters only where it tells features apart."""
        places: dict[str, list[int]] = {}
        folded: dict[str, list[int]] = {}
        for position, name in self.matching(names, any_case=True).items():
            places.setdefault(name, []).append(position)
            folded.setdefault(name.casefold(), []).append(position)
        found = [places.get(name) or folded.get(name.casefold(), []) for name in names]
        unknown = [name for name, at in zip(names, found, strict=True) if not at]
        if unknown:
            first = next(self.chunks())["feature"].astype(str).tolist()
            close = difflib.get_close_matches(unknown[0], first[:20_000], 3)
            hint = f"Did you mean {listed(close)}?" if close else f"It has {listed(first, 3)}."
            raise InputError(f"The design has no feature named {listed(unknown)}. {hint}")
        for name, at in zip(names, found, strict=True):
            if len(at) > 1:
                raise InputError(
                    f"The feature name {name!r} is ambiguous: columns {listed(at)} all have it. "
                    "Make the names unique, or select by position from Python."
                )
        return np.array([at[0] for at in found], np.int64)


class FeatureSpool:
    """Gathers the features of a file that is read in order. Full pieces wait on disk."""

    def __init__(self, tabulate: Callable[[list[Any]], pd.DataFrame]) -> None:
        self.tabulate = tabulate
        self.rows: list[Any] = []
        self.count = 0
        self.pieces: list[File] = []
        self.last: list[pd.DataFrame] = []

    @cached_property
    def scratch(self) -> Scratch:
        return Scratch()

    def extend(self, rows: Iterable[Any]) -> None:
        self.rows.extend(rows)
        if len(self.rows) >= CHUNK:
            self.pieces.append(self.scratch.folder.child(f"{self.count}.arrow"))
            with self.scratch.writing():
                self._table().to_feather(self.pieces[-1])

    def features(self) -> Features:
        if self.rows:
            self.last.append(self._table())
        return Features(self.count, [self._tables])

    def _table(self) -> pd.DataFrame:
        rows, self.rows = self.rows, []
        self.count += len(rows)
        return self.tabulate(rows)

    def _tables(self) -> Iterator[pd.DataFrame]:
        yield from map(pd.read_feather, self.pieces)
        yield from self.last


def variants(
    name: pd.Series,
    chromosome: pd.Series,
    position: pd.Series,
    counted: pd.Series,
    other: pd.Series,
    info: pd.Series | None = None,
) -> pd.DataFrame:
    """The annotations of genetic variants. One without an ID is named by its place and alleles.

    `info` is the file's own score of each variant's imputation.
    """
    unnamed = name.isin([".", ""])
    if unnamed.any():
        place = chromosome + ":" + position.astype(str) + ":" + other + ":" + counted
        name = name.mask(unnamed, place)
    table = pd.DataFrame(
        {
            "feature": name,
            "chromosome": chromosome,
            "position": position,
            "effect_allele": counted,
            "other_allele": other,
        }
    )
    if info is not None:
        # Files hold these in float32, in which 0.7 is less than 0.7.
        table["info"] = pd.to_numeric(info, errors="coerce").astype(np.float64).round(6)
    return table
