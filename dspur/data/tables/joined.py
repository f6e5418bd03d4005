"""A table about the samples, the right way round and lined up with the rows of a design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dspur.data.tables import names, orientation
from dspur.data.tables.codes import NaValues
from dspur.data.tables.columns import Coding, Response
from dspur.data.tables.join import Join, Side, is_most, join, match
from dspur.data.tables.keys import Key, Kind, candidates, header_key
from dspur.data.tables.table import Table
from dspur.kernels.blocks import Array


@dataclass(frozen=True, eq=False)
class Joined:
    """`variables` are the positions of the table's columns that are not IDs."""

    table: Table
    join: Join
    variables: list[int]
    na_values: NaValues

    @property
    def coding(self) -> Coding:
        has_pedigree = any(names.word(name) in ("fid", "iid") for name in self.table.names[:50])
        return Coding(self.na_values, self.table.plink or has_pedigree)

    def where(self, position: int) -> str:
        name = self.table.names[position]
        is_alone = self.table.name == f"the {name}"
        return self.table.name if is_alone else f"column {name!r} of {self.table.name}"

    def column(self, position: int) -> pd.Series:
        """With a missing value for each sample that the table lacks."""
        column = self.table.column(position)
        if column.dtype.kind in "biu":
            column = column.astype(object if position in self.table.text else np.float64)
        return column.reindex(self.join.rows).reset_index(drop=True)

    def responses(self, positions: Sequence[int]) -> list[Response]:
        """The columns of numbers go together, since there may be one for every gene."""
        coding = self.coding
        numeric = [i for i in positions if i not in self.table.text]
        values = self.table.matrix(numeric).T.take(self.join.rows, axis=1).astype(float, copy=False)
        values[:, self.join.rows < 0] = np.nan
        plain = coding.responses(values.T, lambda j: self.where(numeric[j]))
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
        # The last column that could hold values is no key.
        labels = [key.columns[0] for key in keys if key.kind in (Kind.IDS, Kind.COUNTER)]
        labels = [i for i in labels if i < table.levels or i < len(table.header) - 1]
        if len(set(labels)) == len(table.header) - 1:
            keys = [key for key in keys if set(key.columns) <= set(labels) or _is_named(key)]
        return Side(table.name, len(table), keys)

    def hint(self, table: Table) -> Side:
        """The labels that the design's samples may have, before the table's way round is known."""
        side = self.side(table)
        is_wide = len(table.header) > len(table) and table.first in table.text
        if table.upright or not is_wide:
            return side
        keys = [] if names.FEATURE.fullmatch(table.names[table.first]) else side.keys
        return replace(side, keys=[*keys, *header_key(table)])

    def joined(self, table: Table, design: Side) -> Joined:
        side = self.side(table, design.keys)
        is_across = len(table) != design.length == len(table.header) - (table.first in table.text)
        is_unkeyed = not any(key.kind is not Kind.COUNTER for key in design.keys) or not side.keys
        if not table.upright and (
            orientation.has_samples_in_columns(table, side.keys, design)
            or (is_across and is_unkeyed)
        ):
            table = orientation.turned(table, design)
            side = self.side(table, design.keys)
        if (
            not table.headed
            and table.keyed
            and table.header[2:]
            and starts_with_pedigree(table, design)
        ):
            table = replace(table, header=["FID", "IID", *table.header[2:]], headed=True)
            return _numbered(self.joined(replace(table, upright=True), design))
        found = join(design, side)
        keys = [each.theirs for each in found.matches if each.theirs.kind is not Kind.NUMBERS]
        keys += [each.theirs for each in found.matches[:1]]
        keys += [key for key in side.keys if key.kind is Kind.COUNTER or _is_named(key)]
        if not found.matches:
            keys += [key for key in side.keys if key.kind is Kind.IDS and key.labels.is_unique][:1]
        labels = {position for key in keys for position in key.columns} | {*range(table.levels)}
        labels |= {i for i in table.text if not table.names[i]}
        variables = [i for i in range(len(table.header)) if i not in labels]
        result = Joined(table, found, variables, self.na_values)
        return (
            result
            if table.headed or table.header[-1] != f"column{len(table.header)}"
            else _numbered(result)
        )


def _is_named(key: Key) -> bool:
    return key.kind is Kind.IDS and all(map(names.ID.fullmatch, key.parts))


def starts_with_pedigree(table: Table, design: Side) -> bool:
    """Whether a table with no header has PLINK's FID and IID as its first two columns."""
    ours = [key for key in design.keys if "iid" in key.words]
    if not ours or len(table.header) < 2:
        return False
    family, individual = table.labels(0), table.labels(1)
    pair = Key({"FID": family, "IID": individual}, (0, 1), Kind.IDS)
    second = Key({"IID": individual}, (1,), Kind.IDS)
    if any(is_most(match(key, pair)) for key in ours if len(key.parts) > 1):
        return True
    is_shared = not family.is_unique or family.equals(individual)
    return is_shared and individual.is_unique and any(is_most(match(key, second)) for key in ours)


def _numbered(joined: Joined) -> Joined:
    """With no header, the columns are numbered from the first that is not an ID."""
    header = ["ID"] * len(joined.table.header)
    for count, position in enumerate(joined.variables, 1):
        header[position] = f"column{count}"
    table = replace(joined.table, header=header, plink=joined.coding.plink)
    return replace(joined, table=table)


def aligned(table: Table, na_values: NaValues) -> Joined:
    """A table whose rows are the design's own."""
    rows: Array = np.arange(len(table))
    return Joined(table, Join(rows), list(range(len(table.header))), na_values)
