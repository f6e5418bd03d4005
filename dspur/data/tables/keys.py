"""The columns of a table that could identify its rows."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dspur.data.design import as_text, fused
from dspur.data.tables import names
from dspur.data.tables.cells import FEW, share_of_numbers
from dspur.data.tables.dates import dates
from dspur.data.tables.table import HEAD, Table

_BLANK = ["", "NA", "NaN", "nan"]  # labels that identify nobody
_NEARLY = 0.9  # IDs with a few repeats must lead to a refusal, not to the order of the rows
_FRACTION = re.compile(r"\W?(\d*[.,]\d+\D*$|\d[.,]\d+[eE])")
_SEVERAL = 8  # more columns of distinct whole numbers than this make a table of counts


class Kind(Enum):
    IDS = auto()  # distinct text, or whole numbers that are named or indexed as IDs
    NUMBERS = auto()  # distinct whole numbers, which are IDs only if they match
    REPEATED = auto()  # named or placed as IDs, but far from distinct
    COUNTER = auto()  # whole numbers with no name


NAMED = {Kind.IDS, Kind.NUMBERS}


@dataclass(frozen=True, eq=False)
class Key:
    """A candidate for the key: one column of labels, or several that go together."""

    parts: dict[str, pd.Index]
    columns: tuple[int, ...]
    kind: Kind
    is_serial: bool = False  # whole numbers that lead the table and fill their range
    is_chosen: bool = False  # by `id_column`

    @property
    def name(self) -> str:
        return " and ".join(self.parts) or "its unnamed column"

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(map(names.word, self.parts))

    @cached_property
    def labels(self) -> pd.Index:
        return fused(list(self.parts.values()))

    @cached_property
    def text(self) -> pa.Array:
        """The labels, with a null for each that is blank."""
        parts = [pa.array(part.to_numpy(), pa.string()) for part in self.parts.values()]
        text = pc.binary_join_element_wise(*parts, "_")
        if pc.mean(pc.ends_with(text, ".0")).as_py() > 0.5:  # whole numbers saved as floats
            text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
        return pc.if_else(pc.is_in(text, pa.array(_BLANK)), None, text)

    @cached_property
    def folded(self) -> pa.Array:
        return pc.utf8_lower(pc.utf8_normalize(self.text, "NFKC"))

    @cached_property
    def unpunctuated(self) -> pa.Array:
        """R writes S-1 as S.1, and 1A as X1A. A mark between digits stays: 1-11 is not 11-1."""
        text = pc.replace_substring_regex(self.folded, r"^x(\d)", r"\1")
        text = pc.replace_substring_regex(text, r"[[:punct:] ]+", ".")
        return pc.replace_substring_regex(text, r"(^|\D)\.|\.(\D|$)", r"\1\2")

    @cached_property
    def is_whole(self) -> bool:
        return bool(pc.all(pc.utf8_is_digit(self.text)).as_py())

    def counts_from(self, *starts: int) -> bool:
        """Whether the labels only number the rows in turn."""
        if not self.is_whole or self.labels[0] not in map(str, starts):
            return False
        return all(label == str(i) for i, label in enumerate(self.labels, int(self.labels[0])))

    @property
    def is_default(self) -> bool:
        """Whether it is pandas' default index, which may mean the rows' numbers, or nothing."""
        return self.kind is Kind.COUNTER and self.counts_from(0)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.parts)


def candidates(
    table: Table,
    id_column: str | None = None,
    reserved: Collection[str] = (),
    others: Collection[Key] = (),
) -> list[Key]:
    """The likeliest first. `reserved` are columns of values; `others`, the other side's keys."""
    if not len(table):
        return []
    if id_column is not None and (chosen := table.find(id_column)) is not None:
        rest = [key for key in candidates(table, None, reserved) if chosen not in key.columns]
        return [replace(_key(table, [chosen], Kind.IDS), is_chosen=True), *rest]
    named = names.matching(names.LABEL, table.names) if table.headed else []
    taken = {name.lower() for name in reserved}
    found = []
    pedigree = _pedigree(table, named)
    considered = {*table.text, *named, *_whole_numbers(table, others)} if table.keyed else set()
    considered |= {*range(table.levels)}
    if pedigree:
        considered -= {i for i in named if names.word(table.names[i]) in ("fid", "iid")}
    for position in sorted(considered):
        key = _key(table, [position], Kind.IDS)
        if kind := _kind(table, key, table.names[position].lower() in taken):
            is_serial = kind is Kind.NUMBERS and position == table.first and _is_serial(key.labels)
            found.append(replace(key, kind=kind, is_serial=is_serial))
    found.sort(key=lambda key: (key.kind.value, not names.ID.fullmatch(key.name)))
    if pedigree:
        return pedigree + found
    single = [key for key in found if key.kind is Kind.IDS and key.labels.is_unique]
    return single + list(_compounds(table)) + [key for key in found if key not in single]


def header_key(table: Table) -> list[Key]:
    """The header, which holds the IDs if the samples are in columns."""
    has_corner = table.first in table.text and share_of_numbers(table.labels(table.first)) < 0.5
    corner = table.first + 1 if has_corner else table.first
    key = Key({"ID": pd.Index([""] * corner + table.names[corner:], dtype=object)}, (), Kind.IDS)
    return [key] if table.headed and not table.upright else []


def _key(table: Table, columns: list[int], kind: Kind) -> Key:
    parts = {}
    for turn, position in enumerate(columns):
        name = table.names[position]
        parts[name if name not in parts else f"level_{turn}"] = table.labels(position)
    return Key(parts, tuple(columns), kind)


def _kind(table: Table, key: Key, is_reserved: bool) -> Kind | None:
    (position,) = key.columns
    name = table.names[position]
    leads = position == table.first
    present = key.text.drop_null()
    if 2 * len(present) <= len(table):
        return None
    distinct = present.unique()
    share = len(distinct) / len(present)
    some = distinct[:200].to_pylist()
    if names.COUNTER.fullmatch(name) and key.is_whole and share >= _NEARLY:
        return Kind.COUNTER
    is_measured = 2 * sum(bool(_FRACTION.match(label)) for label in some) > len(some)
    is_declared = (
        position < table.levels
        or (position == 0 and name != "index" and names.COUNTER.fullmatch(name))
        or (names.ID.fullmatch(name) and (not is_measured or (leads and share == 1)))
        or (names.DATE.fullmatch(name) and leads and not (is_reserved and share < 1))
    )
    if is_declared:
        return Kind.IDS if share > 0.5 else Kind.REPEATED
    if is_reserved or not (position in table.text or key.is_whole):
        return None
    if key.is_whole:
        is_spelt = position in table.text and not names.DATE.fullmatch(name)  # such as 00731
        if share < _NEARLY:
            return None
        is_dated = leads and len(some[0]) >= 6 and dates(pd.Index(some))
        return Kind.IDS if is_spelt or is_dated else Kind.NUMBERS
    if share_of_numbers(some) > 0.5 and (is_measured or not leads):
        return Kind.NUMBERS if share >= _NEARLY and not is_measured else None
    if share > 0.5:
        return Kind.IDS
    return Kind.REPEATED if leads and len(distinct) > FEW else None


def _whole_numbers(table: Table, others: Collection[Key]) -> list[int]:
    """The columns of numbers whose first rows are whole and nearly distinct."""
    head = table.head
    columns = np.arange(head.shape[1])
    for rows in (2, 6, HEAD):
        part = np.sort(head[:rows, columns].astype(np.float64), axis=0)
        is_whole = ((part == np.rint(part)) & (part >= 0) | np.isnan(part)).all(axis=0)
        repeats = (part[1:] == part[:-1]).sum(axis=0) + np.isnan(part).sum(axis=0)
        columns = columns[is_whole & (repeats <= 1 + rows // 4)]
    positions = table.numeric[columns]
    if len(columns) <= _SEVERAL:
        return list(positions.tolist())
    # Among thousands of genes, some would match a short list of IDs by luck.
    likely = positions == table.first
    for other in others:
        shared = {name.lower() for name in other.parts}
        likely |= [table.names[position].lower() in shared for position in positions]
        if other.is_whole and not other.is_default and len(table) >= 20:
            known = pd.to_numeric(other.labels, errors="coerce")
            share = np.isin(head[:HEAD, columns], known).mean(axis=0)
            alike = share >= 0.7 * min(1, len(known) / len(table))
            likely |= alike & (alike.sum() <= _SEVERAL)
    return list(positions[likely].tolist())


def _is_serial(labels: pd.Index) -> bool:
    values = pd.to_numeric(labels, errors="coerce")
    return bool(labels.is_unique and values.max() - values.min() < 1.5 * len(values))


def _pedigree(table: Table, named: list[int]) -> list[Key]:
    """PLINK's keys. FID alone is one only where IID is not."""
    words = {names.word(table.names[position]): position for position in named}
    columns = [words[word] for word in ("fid", "iid") if word in words]
    if "iid" not in words:
        return []
    individual = _key(table, [words["iid"]], Kind.IDS)
    if individual.labels.is_unique:
        return [individual] + ([_key(table, columns, Kind.IDS)] if len(columns) > 1 else [])
    if "SID" in table.names and not _key(table, columns, Kind.IDS).labels.is_unique:
        columns.append(table.names.index("SID"))
    family = _key(table, columns[:1], Kind.IDS)
    keys = [_key(table, columns, Kind.IDS), individual]
    return [family, *keys] if family.labels.is_unique else keys


def _compounds(table: Table) -> Iterator[Key]:
    """The levels of an index, or else a unit and its dates."""
    if table.levels > 1:
        yield _key(table, list(range(table.levels)), Kind.IDS)
    if table.levels > 1 or not table.keyed:
        return

    def repeats(position: int) -> bool:
        return 2 * table.column(position).nunique() <= len(table)

    timed = names.matching(names.TIME, table.names) if table.headed else []
    texts = list(table.text)[:_SEVERAL]
    timed += [i for i in texts if dates(pd.Index(as_text(table.text[i][:HEAD])))]
    times = [position for position in sorted(set(timed))[:_SEVERAL] if repeats(position)]
    if not times:
        return
    leading = range(table.first, min(table.first + 2, len(table.header)))
    units = {*leading, *texts, *names.matching(names.ID, table.names)}
    units = {position for position in units - set(timed) if repeats(position)}
    choices = [[unit, time] for unit in sorted(units) for time in times]
    if len(times) > 1:  # such as a year and a month
        choices += [times[:2], *([unit, *times[:2]] for unit in sorted(units))]
    for columns in choices:
        key = _key(table, columns, Kind.IDS)
        cells = np.prod([float(part.nunique()) for part in key.parts.values()])
        # In a grid much larger than that, the pairs could be distinct by luck.
        if key.labels.is_unique and len(table) ** 2 > 10 * cells:
            yield key
            return
