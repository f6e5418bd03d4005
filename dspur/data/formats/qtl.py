"""Molecular phenotypes as a QTL-style BED, in any container: one a row, its place first."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.data.tables import names
from dspur.data.tables.table import Table
from dspur.errors import InputError, listed


def as_phenotypes(table: Table) -> Table | None:
    """The table with a row for each sample and with `places`, if it has a BED's columns."""
    words = [names.word(name) for name in table.names[:8]]
    chromosomes = names.matching(names.CHROMOSOME, table.names[:4])
    ends = [i for i, word in enumerate(words) if word in ("start", "end")]
    ends = ends or [i for i, word in enumerate(words) if word in ("pos", "position", "tss")][:1]
    if not (chromosomes and ends):
        return None
    placing = [chromosomes[0], *ends]
    free = [i for i in range(table.first, len(words)) if i not in placing]
    if len(free) < 2:
        return None
    label = free[0]
    last = max(label, *placing)
    # QTLtools adds a group and a strand.
    if last + 3 < len(table.header) and table.labels(last + 2).isin(["+", "-", "."]).all():
        last += 2
    while last + 1 in table.text and not table.labels(last + 1).str.match(r"[-\d]").any():
        last += 1

    ids = table.labels(label)
    if not ids.is_unique:
        repeated = listed(ids[ids.duplicated()].unique())
        raise InputError(f"There are several phenotypes named {repeated} in {table.name}.")
    places = {
        "chromosome": table.labels(chromosomes[0]),
        "start": _whole(table, ends[0], ids) + (len(ends) > 1),  # a BED counts its starts from 0
        "end": _whole(table, ends[-1], ids),
    }
    places |= {table.names[i]: table.labels(i) for i in free[1:] if i <= last}
    turned = table.turned(label, np.arange(last + 1, len(table.header)))
    return replace(turned, places=pd.DataFrame(places).set_axis(ids))


def _whole(table: Table, position: int, ids: pd.Index) -> pd.Index:
    labels = table.labels(position)
    if len(odd := ids[~labels.str.isdigit()]):
        raise InputError(
            f"In {table.name}, the {table.names[position]} of {listed(odd)} is not a whole number."
        )
    return labels.astype(np.int64)
