"""Find the responses, covariates and groups that a call names, and line them up with the design."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import formats
from dspur.data.design import Design
from dspur.data.files import File
from dspur.data.opening import as_table, is_path
from dspur.data.tables import names
from dspur.data.tables.columns import Column, Response
from dspur.data.tables.join import Side, about_samples
from dspur.data.tables.joined import Joined, Joiner, aligned
from dspur.data.tables.keys import Kind
from dspur.data.tables.table import Table, from_columns, require
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array, unpack

_LOOKED_AT = 20  # columns of a table that has no IDs
EVENTS = {"event", "status"}  # beside "time", these make a table one survival outcome
Place = tuple[Joined, int]  # a table, and the position of a column in it


@dataclass(frozen=True)
class Named:
    """Columns by name, to be looked for first in the file at `path`, if there is one."""

    path: Any
    names: list[str]


def is_name(value: Any) -> bool:
    """A string names a column unless it looks like a file."""
    if not isinstance(value, str):
        return False
    file = File.at(value)
    return not (
        formats.names_table(file) or "://" in value or (file.exists() and not file.is_folder())
    )


class Variables:
    """Every column comes back with a value, or a missing one, for each row of the design."""

    def __init__(self, design: Design, joiner: Joiner, response: Table | None) -> None:
        self.design = design
        self.joiner = joiner
        self.tables: list[Joined] = []  # all that were joined
        self.searched: list[Joined] = []  # those in which a name is looked for, in turn
        self.used: set[Place] = set()
        self.notes: list[str] = []
        self.response_table: Joined | None = None
        if response is not None:
            self.response_table = self.join(response, is_response=True)
            self.searched.append(self.response_table)

    @cached_property
    def own(self) -> Joined:
        return aligned(about_samples(self.design), self.joiner.na_values)

    @cached_property
    def side(self) -> Side:
        return self.joiner.side(self.own.table)

    def join(self, table: Table, is_response: bool = False) -> Joined:
        side = Side(self.design.name, self.design.shape[0], [])
        if table.keyed or table.levels:
            side = self._side_for(table)
        elif self.design.ids is not None and not self.design.numbered:  # and need not be examined
            self.notes.append(f"Samples were matched by row order: {table.name} has no IDs.")
        joined = self.joiner.joined(table, side)
        while not is_response and (name := self._shared_quantity(joined)):
            self.joiner = replace(self.joiner, reserved=[*self.joiner.reserved, name])
            side = replace(side, keys=[key for key in side.keys if key.name != name])
            joined = self.joiner.joined(table, side)
        if not joined.join.matches:
            self._refuse_reordered_copy(joined.table)
        self.tables.append(joined)
        self.notes += [*joined.table.notes, joined.join.note]
        return joined

    def _refuse_reordered_copy(self, table: Table) -> None:
        """Decimal IDs such as 1.10 pass for a quantity, but can show that the rows differ."""
        labels = self.design.labels
        if not (labels.readers and table.headed):
            return
        theirs = {table.names[position]: position for position in table.numeric[:_LOOKED_AT]}
        for position, name in labels.matching(theirs)[:_LOOKED_AT].items():
            ours = unpack(self.design.source.take(np.array([position])))[:, 0]
            values = table.matrix([theirs[name]])[:, 0]
            is_distinct = len(np.unique(values)) > 0.9 * len(values)
            is_copy = is_distinct and np.allclose(np.sort(ours), np.sort(values), 1e-6, 0)
            if is_copy and not np.allclose(ours, values, 1e-6, 0):
                raise InputError(
                    f"{self.design.name} and {table.name} have the same values of {name!r} in "
                    "another order, and no other IDs. If it identifies the samples, say "
                    f"{option('id_column', name)}."
                )

    def _shared_quantity(self, joined: Joined) -> str | None:
        """In covariates=X[["income"]], the join on income says no more than the rows' order."""
        earlier = {each.ours.name for table in self.tables for each in table.join.matches}
        for match in joined.join.matches[:1]:
            is_in_order = np.array_equal(match.rows, np.arange(len(joined.table)))
            if match.kinds == {Kind.NUMBERS} and is_in_order and match.ours.name not in earlier:
                return match.ours.name
        return None

    def _side_for(self, table: Table) -> Side:
        """A file that was opened with no IDs in sight may have them among its counts."""
        design = self.design
        has_ids = any(key.kind is Kind.IDS for key in self.side.keys)
        if has_ids or design.genotypes or not (design.source.files and design.labels.readers):
            return self.side
        others = [key for key in self.joiner.hint(table).keys if key.is_whole]
        if not others:
            return self.side
        features = Table(design.name, list(design.features), design.source, {})
        known = {key.name for key in self.side.keys}
        hidden = [key for key in self.joiner.side(features, others).keys if key.name not in known]
        return replace(self.side, keys=[*self.side.keys, *hidden])

    def covariates(self, given: Any) -> dict[str, Column]:
        found: dict[str, Column] = {}
        for table, position in self.places(given, "covariates"):
            name = table.table.names[position]
            while name in found:
                name += "'"
            found[name] = table.coding.interpret(table.column(position), table.where(position))
            if pd.isna(found[name]).all():
                raise InputError(f"The covariate {name!r} has no values for these samples.")
        return found

    def groups(self, given: Any, role: str) -> Array | None:
        """A number for each combination of labels, or −1 where one is missing."""
        places = self.places(given, role)
        if not places:
            return None
        codes = np.column_stack([t.coding.categories(t.column(i)).codes for t, i in places])
        groups = np.unique(codes, axis=0, return_inverse=True)[1]
        return np.where((codes < 0).any(axis=1), -1, groups)

    def responses(self, asked: list[str], event: Any) -> dict[Any, Response]:
        """With no names, the columns of the response's table that have no other role."""
        events = self.places(event, "event")
        if self.response_table is None:
            places = [self.find(name) for name in asked]
        elif asked:
            places = [
                (self.response_table, require(self.response_table.table, name)) for name in asked
            ]
        else:
            places = [
                (self.response_table, position) for position in self._free(self.response_table)
            ]
            words = {names.word(table.table.names[i]): (table, i) for table, i in places[:2]}
            if len(places) == 2 and "time" in words and EVENTS & set(words) and not events:
                places = [words.pop("time")]
                events = list(words.values())
        self.used.update(places + events)

        found: dict[Any, Response] = {}
        for table, group in itertools.groupby(places, key=lambda place: place[0]):
            positions = [position for _, position in group]
            for position, response in zip(positions, table.responses(positions), strict=True):
                if (name := table.table.header[position]) in found:
                    raise InputError(f"There are two responses named {name!r}.")
                found[name] = response
        if len(events) > 1:
            raise InputError(f"{option('event')} must be one column, not {len(events)}.")
        for table, position in events:
            flags, note = table.coding.event(table.column(position), table.where(position))
            event_name = table.table.names[position]
            for name, times in found.items():
                found[name] = Response(times.values, note, times.classes, flags, event_name)
        return found

    def _free(self, response_table: Joined) -> list[int]:
        """Beside other columns, IDs, a .fam's sex and text that is not two-valued are left."""
        free = [
            position
            for position in response_table.variables
            if (response_table, position) not in self.used
        ]
        if not free:
            raise InputError(f"There is no response in {response_table.table.name}.")
        header = response_table.table.names
        ids = names.matching(names.ID, header)
        aside = {i for i in ids if response_table.table.labels(i).str.isalnum().all()}
        aside |= {i for i in free[:9] if response_table.coding.plink and header[i].lower() == "sex"}
        aside |= {
            i for i in response_table.table.text if i in free and _is_remark(response_table, i)
        }
        tested = [position for position in free if position not in aside] or free
        if len(tested) < len(free):
            shown = listed(header[i] for i in free if i in aside)
            self.notes.append(f"Did not test {shown}; {option('column')} names the responses.")
        return tested

    def places(self, given: Any, role: str) -> list[Place]:
        if given is None:
            return []
        if isinstance(given, Named):
            whole = [] if given.path is None else self._whole(File.at(given.path), role)
            places = [self.find(name) for name in given.names]
            # The names choose among the file's columns, or else they add to them.
            if whole and all(table is not whole[0][0] for table, _ in places):
                places = whole + places
        elif listing := named(given, self.design.shape[0]):
            places = [self.find(name) for name in listing]
        elif _is_list_of_columns(given):
            places = [place for column in given for place in self._whole(column, role)]
        else:
            places = self._whole(given, role)
        self.used.update(places)
        return places

    def _whole(self, given: Any, role: str) -> list[Place]:
        table = self.join(as_table(given, role, self.joiner.na_values))
        if not table.variables:
            raise InputError(f"There are no {role} in {table.table.name}, only sample IDs.")
        if role == "covariates" and (is_path(given) or isinstance(given, pd.DataFrame)):
            self.searched.insert(0, table)
        # A year that no join has used is a trend.
        dated = [] if table.join.matches else names.matching(names.DATE, table.table.names)
        trends = {i for i in dated if table.table.labels(i).str.fullmatch(r"\d{1,4}").all()}
        trends -= {*range(table.table.levels)}
        return [(table, position) for position in sorted({*table.variables, *trends})]

    def find(self, name: str) -> Place:
        """A column of the covariates' file, of the response's table, or of the design."""
        searched = [*self.searched, self.own]
        found = [(each, i) for each in searched if (i := each.table.find(name)) is not None]
        # The response's table may hold a covariate too, and must not have it tested.
        self.used.update(found)
        if found:
            return found[0]
        if not len(self.design.labels.matching([name], any_case=True)):
            raise InputError(f"There is no file or column named {name!r}.{columns_of(searched)}")
        position = self.design.labels.find([name])
        values = unpack(self.design.source.take(position))
        frame = pd.DataFrame(values, columns=self.design.labels.names(position))
        return aligned(from_columns(frame, self.design.name), self.joiner.na_values), 0

    def unused(self) -> pd.DataFrame:
        found: dict[str, pd.Series] = {}
        has_own = self.design.ids is not None or len(self.design.phenotypes.columns)
        for table in [*self.searched, self.own] if has_own else self.searched:
            for position in table.leftovers():
                if (table, position) not in self.used:
                    found.setdefault(table.table.names[position] or "date", table.column(position))
        return pd.DataFrame(found, index=pd.RangeIndex(self.design.shape[0]))


def named(given: Any, n: int = 2**10) -> list[str]:
    """The names of columns in an argument, unless it holds a label for each sample."""
    if isinstance(given, Named):
        return given.names
    if is_name(given):
        return [given]
    is_few = isinstance(given, list | tuple) and len(given) < min(n, 2**10)
    if is_few and all(isinstance(name, str) for name in given) and len(set(given)) == len(given):
        return list(given)
    return []


def columns_of(tables: list[Joined]) -> str:
    """For a message on a column that none of them has."""
    known = {each.table.name: [*filter(None, each.table.names)] for each in tables}
    return "".join(f" In {name}: {listed(header, 12)}." for name, header in known.items() if header)


def _is_list_of_columns(given: Any) -> bool:
    is_list = isinstance(given, list | tuple)
    return is_list and all(np.ndim(column) == 1 and len(column) > len(given) for column in given)


def _is_remark(table: Joined, position: int) -> bool:
    column = table.column(position)
    try:
        values = table.coding.interpret(column, "")
    except InputError:
        return column.dtype.kind == "M"
    return isinstance(values, pd.Categorical) and len(values.categories) != 2
