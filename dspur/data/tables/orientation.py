"""Whether a table has its samples in rows or in columns, and turning it so that they are rows."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dspur.data.tables import names
from dspur.data.tables.cells import share_of_numbers
from dspur.data.tables.join import Side
from dspur.data.tables.keys import Key, Kind, header_key
from dspur.data.tables.matching import Match, matches
from dspur.data.tables.table import Table
from dspur.errors import InputError, listed, option


def has_samples_in_columns(table: Table, keys: Sequence[Key], other: Side | None) -> bool:
    """From where the `other` side's IDs are, or else from the name of the first column."""
    if table.upright:
        return False
    known = _identifying(other)
    corner = table.names[table.first]
    has_labels = table.first in table.text or any(table.first in key.columns for key in keys)
    lists_features = bool(has_labels and names.FEATURE.fullmatch(corner))
    # Each look costs in proportion to its labels, so the shorter side is tried first.
    down = functools.cache(lambda: _down(keys, known))
    is_wide = len(table) < len(table.header)
    if is_wide and not lists_features and any(not each.ours.is_whole for each in down()):
        return False
    across = [each for each in _matches(header_key(table), known) if _is_header(each, table)]
    if not across:
        has_its_length = other and not known and other.length == len(table)
        return lists_features and not (down() or has_its_length)
    if lists_features or not down():
        return True
    if not (across[0].theirs.is_whole and all(each.ours.is_whole for each in down())):
        return all(each.ours.is_whole for each in down())
    whole_side = any(each.count == len(table) for each in down())
    whole_top = any(each.count >= len(table.numeric) for each in across)
    if names.ID.fullmatch(corner) or whole_side != whole_top:
        return whole_top and not names.ID.fullmatch(corner)
    raise InputError(
        f"The sample IDs match both the rows and the columns of {table.name}. Say where the "
        f"features are with {option('features_in', 'rows')} or {option('features_in', 'columns')}."
    )


def turned(table: Table, other: Side | None) -> Table:
    """One column names the new columns. Others that describe the rows are named in a note."""
    is_sample = np.zeros(len(table.header), bool)
    for each in _matches(header_key(table), _identifying(other)):
        is_sample |= each.rows >= 0
    described = set(names.matching(names.ANNOTATION, table.names))
    described |= set(names.matching(names.LABEL, table.names[: table.first + 1]))
    is_known = is_sample.any()
    described |= {i for i in table.text if is_known or share_of_numbers(table.labels(i)) <= 0.9}
    # Whole numbers name the features, unless theirs is the column of a sample that is not known.
    shapes = {names.shape(table.names[i]) for i in np.flatnonzero(is_sample)[:100]}
    is_odd = names.shape(table.names[table.first]) not in shapes
    if is_known and is_odd and _is_whole(table, table.first):
        described.add(table.first)
    described = {position for position in described if not is_sample[position]}
    label = table.first if table.first in described else min(described, default=None)
    result = table.turned(label, np.delete(np.arange(len(table.header)), list(described)))
    if aside := [table.names[i] for i in sorted(described) if i > (label or 0)]:
        note = f"The columns {listed(aside)} of {table.name} are not samples."
        result = replace(result, notes=(*result.notes, note))
    return result


def _identifying(other: Side | None) -> list[Key]:
    keys = other.keys if other else []
    named = [key for key in keys if key.kind is not Kind.COUNTER]
    return named or [key for key in keys if not key.is_default]


def _matches(keys: Sequence[Key], known: Sequence[Key]) -> list[Match]:
    """Text does not match by luck, so a few labels will do."""
    return [m for m in matches(keys, known) if m.is_most or (m.count > 2 and not m.theirs.is_whole)]


def _down(keys: Sequence[Key], known: Sequence[Key]) -> list[Match]:
    found = _matches([key for key in keys if key.kind is not Kind.REPEATED], known)
    return [each for each in found if each.ours.kind is Kind.IDS or each.is_wide]


def _is_header(match: Match, table: Table) -> bool:
    """Features are often numbered, or named X1, X2, …, so a match with numbers needs more."""
    if not match.theirs.is_whole:
        return True
    has_names = table.first in table.text and not names.ID.fullmatch(table.names[table.first])
    return has_names or (2 * match.count > len(table.numeric) and not match.is_loose)


def _is_whole(table: Table, position: int) -> bool:
    labels = table.labels(position)
    return bool(labels.is_unique and labels.str.isdigit().all())
