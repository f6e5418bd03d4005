"""A map: the chromosome and position of each feature, for a design that lacks them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design, as_text
from dspur.data.features import Features
from dspur.data.files import File
from dspur.data.formats import plink, read_table
from dspur.data.opening import is_path
from dspur.errors import InputError, counted, listed

UNPLACED = "0"  # PLINK's chromosome for a variant whose place is unknown
_HEADERS = {
    "chromosome": r"chr|chrom|chromosome|chr(om|omosome)?name|contig|scaffold|seqnames?",
    "position": r"(pos|position|location)?(bp|kbp?|mbp?)|pos|position|basepairlocation|start",
    "effect_allele": r"effectallele",
    "other_allele": r"otherallele",
}


def with_map(design: Design, given: Any) -> Design:
    """The design with the places in `given`: a table, its file, or a .map, .bim or .pvar."""
    if given is None:
        return design
    name = str(File.at(given)) if is_path(given) else "the map"
    table = _table(given)
    places = _places(table, name)
    features = pd.Index(as_text(design.features))
    rows = _rows(table, features, name)
    found = places.reindex(rows).reset_index(drop=True)
    unplaced = found["chromosome"].isna()
    found["chromosome"] = found["chromosome"].fillna(UNPLACED)
    if "position" in found:
        found["position"] = found["position"].fillna(0).round().astype(np.int64)

    def tables() -> Iterator[pd.DataFrame]:
        for own in design.labels.chunks():
            # The design's own alleles say what it counts, so a map never replaces them.
            new = found.drop(columns=[c for c in own if c.endswith("_allele")], errors="ignore")
            yield own.assign(**new.loc[own.index])

    notes = design.notes
    if unplaced.any():
        notes += (f"Put {counted(unplaced.sum(), 'feature')} that {name} lacks on chromosome 0.",)
    return replace(design, labels=Features(len(features), [tables]), notes=notes)


def _table(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given.reset_index(drop=given.index.equals(pd.RangeIndex(len(given))))
    if not is_path(given):
        raise InputError("The map must be a DataFrame or a file, with a row for each feature.")
    file = File.at(given).require()
    if file.suffix in (".bim", ".pvar"):
        # Its alleles are dropped: another file need not count the same one.
        variants = pd.concat(plink.read_variants(file), ignore_index=True)
        return variants[["feature", "chromosome", "position"]]
    if file.suffix == ".map":
        table = read_table(file, headed=False).frame()
        if table.shape[1] in (3, 4) and table.dtypes.iloc[-1].kind in "fi":  # it has no header
            return table.iloc[:, [0, 1, -1]].set_axis(["chromosome", "name", "position"], axis=1)
    return read_table(file).frame()


def _places(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The columns that `_HEADERS` knows, under its names, with positions in base pairs."""
    words = {column: re.sub(r"[\W_]", "", str(column).lower()) for column in table}
    places = pd.DataFrame(index=table.index)
    for role, pattern in _HEADERS.items():
        columns = [column for column, word in words.items() if re.fullmatch(pattern, word)]
        if len(columns) > 1:
            raise InputError(f"Any of {listed(columns)} in {name} may be the {role}. Keep one.")
        for column in columns:
            values = table[column].dropna()
            if role != "position":
                places[role] = pd.Series(as_text(values), values.index, object)
                continue
            scale = {"kb": 1e3, "mb": 1e6}.get(words[column].removesuffix("p")[-2:], 1)
            places[role] = scale * pd.to_numeric(values, errors="coerce")
            if scale == 1 and not (places[role].dropna() % 1 == 0).all():
                raise InputError(
                    f"The positions in {name} are not whole base pairs. "
                    f"If they are megabases, rename {column!r} to 'mb'."
                )
    if "chromosome" not in places:
        raise InputError(
            f"A map needs columns named chromosome and position; {name} has {listed(table)}."
        )
    return places


def _rows(table: pd.DataFrame, features: pd.Index, name: str) -> pd.Index:
    """The map's row for each feature, or −1. PLINK's .raw adds an allele to each name."""
    for names in (features, features.str.replace(r"_[^_]+$", "", regex=True)):
        matches = {}
        for column in table:
            labels = pd.Index(as_text(table[column]))
            if labels.is_unique and 2 * labels.isin(names).sum() > min(len(labels), len(names)):
                matches[column] = labels.get_indexer(names)
        if len({rows.tobytes() for rows in matches.values()}) > 1:
            raise InputError(f"Any of {listed(matches)} in {name} may name the features. Keep one.")
        if matches:
            return pd.Index(next(iter(matches.values())))
    raise InputError(
        f"No column of {name} names each feature once. The design has {listed(features, 3)}."
    )
