"""A table as a design: which way round it is, which columns are IDs, and which are features."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dspur.data import views
from dspur.data.design import Design, as_text
from dspur.data.features import Features
from dspur.data.sources import Dense, SideBySide, Source
from dspur.data.tables import names, orientation
from dspur.data.tables.cells import CellError, numbers
from dspur.data.tables.codes import NaValues
from dspur.data.tables.join import Side
from dspur.data.tables.keys import Key, Kind, candidates
from dspur.data.tables.table import Table
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array

# What htseq-count and STAR add to a table of genes.
_SUMMARY = re.compile(
    r"(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
_CALL = re.compile(r"[ACGTBID0-]([/|: ]?[ACGTBID0-])|[012.][/|][012.]|[ABH]")


@dataclass(frozen=True)
class Reading:
    """What the caller says, and what the response shows, about how to read a design."""

    features_in: str | None = None  # "rows" or "columns"
    id_column: str | None = None
    layer: str | None = None
    na_values: NaValues = field(default_factory=NaValues)
    response: Side | None = None
    reserved: Sequence[str] = ()  # columns that are named as a response or a covariate


def from_table(table: Table, reading: Reading) -> Design:
    keys = _candidates(table, reading)
    is_turned = reading.features_in == "rows" and not table.upright
    if reading.features_in is None:
        is_turned = orientation.has_samples_in_columns(table, keys, reading.response)
    if is_turned:
        table = orientation.turned(table, reading.response)
        keys = _candidates(table, reading)

    own = _own_key(table, keys)
    ids = set(own.columns if own else ())
    labels = ids | {k.columns[0] for k in keys if k.kind is not Kind.NUMBERS and not k.columns[1:]}
    converted = _converted(table, labels, reading.na_values)
    aside = (labels | set(table.text)) - set(converted)
    summaries = names.matching(_SUMMARY, table.names)
    features = np.delete(np.arange(len(table.header)), [*aside, *summaries])
    _require_features(table, features)

    # A table that is joined later may match any of the candidates, so the design keeps them all.
    others = sorted(aside.union(*(key.columns for key in keys)) - ids)
    phenotypes = table.frame(i for i in others if table.names[i] or table.labels(i).any())
    header = np.array(table.names, object)
    notes = list(table.notes)
    if named := [name for name in header[sorted(aside - ids)] if not names.COUNTER.fullmatch(name)]:
        notes.append(f"The columns {listed(named)} of {table.name} are text or IDs, not features.")
    if own and ids - set(table.text) and not names.LABEL.fullmatch(own.name):
        notes.append(_holds_ids(table.name, own.name))
    if summaries:
        notes.append(f"Left out {listed(header[summaries])}, which count reads outside any gene.")
    return Design(
        _source(table, features, converted),
        Features.of(header[features]) if table.headed else Features(len(features)),
        own.frame() if own else None,
        table.name,
        phenotypes=phenotypes.rename(columns=lambda name: str(name) or "index"),
        notes=tuple(notes),
        dtype=np.float64 if table.narrowed else None,
    )


def _candidates(table: Table, reading: Reading) -> list[Key]:
    others = reading.response.keys if reading.response else ()
    return candidates(table, reading.id_column, reading.reserved, others)


def _own_key(table: Table, keys: list[Key]) -> Key | None:
    """The key that names the samples, whichever one a table is joined on."""
    likeliest = itertools.chain(
        (key for key in keys if key.is_chosen or {"fid", "iid"} <= key.words),
        (key for key in keys if key.kind is Kind.IDS),
        (key for key in keys if _leads_as_ids(table, key)),
        (key for key in keys if key.kind is not Kind.NUMBERS),
    )
    return next(likeliest, None)


def _holds_ids(table: str, column: str) -> str:
    return f"In {table}, {column} holds the sample IDs, and is not a feature."


def without(design: Design, name: str) -> Design:
    """The design less a feature that turns out to be its key."""
    found = design.labels.matching([name]).index if design.labels.readers else []
    if not len(found):
        return design
    kept = np.delete(np.arange(design.shape[1]), found)
    labels = design.labels.take(kept)
    return replace(
        design,
        source=views.picked(design.source, kept),
        labels=Features.of(labels["feature"], labels.iloc[:, 1:]),
        notes=(*design.notes, _holds_ids(design.name, name)),
    )


def _leads_as_ids(table: Table, key: Key) -> bool:
    """Whether a first column of whole numbers is unlike any feature, though nothing matches it."""
    if key.kind is not Kind.NUMBERS or key.columns != (table.first,) or not key.labels.is_unique:
        return False
    rest = table.head[:, table.numeric > table.first][:, :1000].astype(np.float64)
    has_counts = ((rest % 1 == 0).all(axis=0) & (rest > 2).any(axis=0)).any()
    return key.is_serial or (table.headed and rest.shape[1] >= 10 and not has_counts)


def _converted(table: Table, labels: set[int], na_values: NaValues) -> dict[int, Array]:
    """The columns of text that are numbers after all, such as those with a unit."""
    found = {}
    for position, column in table.text.items():
        is_text = column.dtype.kind == "O" and column.dtype != "category"
        if position in labels or position < table.levels or not is_text:
            continue
        try:
            values = numbers(as_text(column), na_values.words)
        except CellError as error:
            if error.share <= 0.5:
                continue
            raise InputError(
                f"In column {table.names[position]!r} of {table.name}, {error}."
            ) from None
        if table.names[position] or not np.isnan(values).all():
            found[position] = values
    return found


def _source(table: Table, features: Array, converted: dict[int, Array]) -> Source:
    if not converted:
        return table.source(features)
    both = SideBySide([table.values, Dense(np.column_stack(list(converted.values())))])
    order = pd.Index([*table.numeric, *converted]).get_indexer(features)
    return views.picked(both, order)


def _is_call(cell: str) -> bool:
    return bool(_CALL.fullmatch(cell))


def _require_features(table: Table, features: Array) -> None:
    texts = list(table.text)
    if len(features) and (len(texts) <= len(features) or len(texts) < 20):
        return
    calls = [i for i in texts[-20:] if 2 * sum(map(_is_call, table.labels(i))) > len(table)]
    if 2 * len(calls) >= len(texts[-20:]) > 0:
        raise InputError(
            f"The genotypes in {table.name} are written as letters, such as "
            f"{table.labels(calls[0])[0]!r}. Recode each as the count of one allele, 0, 1 or 2, "
            "as plink --recode A does, or give dspur the .bed or VCF."
        )
    if not len(features):
        raise InputError(f"There are no columns of numbers in {table.name}: {listed(table.names)}.")
