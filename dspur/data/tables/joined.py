"""A table about the samples, the right way round and lined up with the rows of a design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.data.tables import names, orientation
from dspur.data.tables.codes import NaValues
from dspur.data.tables.columns import Coding, Response
from dspur.data.tables.dates import dates
from dspur.data.tables.join import Join, Side, join
from dspur.data.tables.keys import NAMED, Key, Kind, candidates, header_key
from dspur.data.tables.matching import matches
from dspur.data.tables.table import Table
from dspur.kernels.blocks import Array


@dataclass(frozen=True, eq=False)
class Joined:
    """`variables` are the positions of the table's columns that are not IDs."""

    table: Table
    join: Join
    variables: list[int]
    na_values: NaValues
    is_own: bool = False  # the columns are the design's

    @cached_property
    def coding(self) -> Coding:
        has_pedigree = any(names.word(name) in ("fid", "iid") for name in self.table.names[:50])
        return Coding(self.na_values, self.table.plink or has_pedigree)

    def where(self, position: int) -> str:
        name = self.table.names[position]
        is_alone = self.table.name == f"the {name}"
        return self.table.name if is_alone else f"column {name!r} of {self.table.name}"

    def column(self, position: int) -> pd.Series:
        """With a missing value for each sample that the table lacks."""
        if position not in self.table.text:
            return pd.Series(self._numbers([position])[0])
        column = self.table.text[position]
        column = column.astype(object) if column.dtype.kind in "biu" else column
        return column.reindex(self.join.rows).reset_index(drop=True)

    def _numbers(self, positions: Sequence[int]) -> Array:
        """A row for each of some columns of numbers."""
        values = self.table.matrix(positions).T.take(self.join.rows, axis=1)
        values = values.astype(np.float64, copy=False)
        values[:, self.join.rows < 0] = np.nan
        return values

    def leftovers(self) -> list[int]:
        """The columns that might show groups or dates: of a wide table, only those of text."""
        table = self.table
        found = set(self.variables)
        if self.is_own:  # the design's distinct IDs are known already
            found -= {i for i in range(table.levels) if table.labels(i).is_unique}
        elif not self.join.matches:  # its own IDs have told nothing yet
            found |= {i for i, name in enumerate(table.names[:200]) if name}
            found |= {i for i in table.text if not table.names[i] and dates(table.labels(i))}
        return sorted(found if len(found) < 200 else found & set(table.text))

    def responses(self, positions: Sequence[int]) -> list[Response]:
        """The columns of numbers go together, since there may be one for every gene."""
        coding = self.coding
        numeric = [i for i in positions if i not in self.table.text]
        plain = coding.responses(self._numbers(numeric).T, lambda j: self.where(numeric[j]))
        found = dict(zip(numeric, plain, strict=True))
        return [found.get(i) or coding.response(self.column(i), self.where(i)) for i in positions]


@dataclass(frozen=True)
class Joiner:
    """What a call says about all its tables. `reserved` are the columns that it names as values."""

    id_column: str | None
    reserved: Sequence[str]
    na_values: NaValues

    def side(self, table: Table, others: Sequence[Key] = ()) -> Side:
        keys = candidates(table, self.id_column, self.reserved, others)
        return Side(table.name, len(table), keys)

    def hint(self, table: Table) -> Side:
        """The labels that the design's samples may have, before the table's way round is known."""
        side = self._with_a_value(table)
        if table.upright or len(table.header) <= len(table) or table.first not in table.text:
            return side
        keys = [] if names.FEATURE.fullmatch(table.names[table.first]) else side.keys
        return replace(side, keys=[*keys, *header_key(table)])

    def joined(self, table: Table, design: Side) -> Joined:
        side = self._with_a_value(table, design.keys)
        is_across = len(table) != design.length == len(table.header) - len(table.text)
        is_unkeyed = not all(any(k.kind in NAMED for k in each.keys) for each in (design, side))
        is_turned = orientation.has_samples_in_columns(table, side.keys, design)
        if is_turned or (is_across and is_unkeyed and not table.upright):
            table = orientation.turned(table, design)
            side = self._with_a_value(table, design.keys)
        is_numbered = not table.headed and isinstance(table.header[-1], str)
        if len(table.header) > table.first + 2 and (named := with_pedigree(table, design)):
            table = named
            side = self.side(table, design.keys)
        found = join(design, side)
        variables = _variables(table, side, found)
        if is_numbered:  # from the first column that is not an ID
            numbers = {position: f"column{count}" for count, position in enumerate(variables, 1)}
            table = replace(table, header=[numbers.get(i, "ID") for i in range(len(table.header))])
        return Joined(table, found, variables, self.na_values)

    def _with_a_value(self, table: Table, others: Sequence[Key] = ()) -> Side:
        """The only column that could hold values is no key."""
        side = self.side(table, others)
        last = len(table.header) - 1
        labels = {key.columns[0] for key in side.keys if key.kind in (Kind.IDS, Kind.COUNTER)}
        labels = labels - {last} if len(labels) > last else labels
        if len(labels) < last:
            return side
        return replace(side, keys=[key for key in side.keys if set(key.columns) <= labels])


def with_pedigree(table: Table, design: Side) -> Table | None:
    """The table with its first two columns named, if it has no header and they are FID and IID."""
    ours = [key for key in design.keys if "iid" in key.words]
    first = table.first
    if table.headed or not (table.keyed and ours and table.header[first + 1 :]):
        return None
    family, individual = table.labels(first), table.labels(first + 1)
    theirs = [Key({"FID": family, "IID": individual}, (), Kind.IDS)]
    if individual.is_unique and (not family.is_unique or family.equals(individual)):
        theirs.append(Key({"IID": individual}, (), Kind.IDS))
    if not any(each.is_most for each in matches(ours, theirs)):
        return None
    header = [*table.header[:first], "FID", "IID", *table.header[first + 2 :]]
    return replace(table, header=header, headed=True, plink=True)


def _variables(table: Table, side: Side, found: Join) -> list[int]:
    """The columns but for the key, row counters, and others that are named as IDs."""
    keys = [each.theirs for each in found.matches[:1]]
    keys = keys or [key for key in side.keys if key.kind is Kind.IDS and key.labels.is_unique][:1]
    keys += [each.theirs for each in found.matches if each.theirs.kind is Kind.IDS]
    keys += [key for key in side.keys if key.kind is Kind.COUNTER]
    keys += [k for k in side.keys if k.kind is Kind.IDS and all(map(names.ID.fullmatch, k.parts))]
    labels = {position for key in keys for position in key.columns}
    labels |= {position for position in table.text if not table.names[position]}
    return [i for i in range(table.levels, len(table.header)) if i not in labels]


def aligned(table: Table, na_values: NaValues) -> Joined:
    """A table whose rows are the design's own."""
    columns = list(range(len(table.header)))
    return Joined(table, Join(np.arange(len(table))), columns, na_values, is_own=True)
