"""PLINK's tables: genotypes as .raw and .traw, and samples as .fam, .psam and Oxford .sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.data import views
from dspur.data.design import Design
from dspur.data.features import Features, variants
from dspur.data.files import File
from dspur.data.formats import plink, text
from dspur.data.tables.names import word
from dspur.data.tables.table import Table, from_columns
from dspur.errors import InputError, listed

_RAW = ["fid", "iid", "pat", "mat", "sex", "phenotype"]
_TRAW = ["chr", "snp", "cm", "pos", "counted", "alt"]


def as_genotypes(table: Table) -> Design | None:
    """The design, if the table has the header of a .raw or a .traw."""
    start = table.first
    words = [word(name) for name in table.names[start : start + 6]]
    if words not in (_RAW, _TRAW):
        return None
    if text := [table.names[position] for position in table.text if position >= start + 6]:
        raise InputError(f"The columns {listed(text)} of {table.name} are not all numbers.")
    first = [pd.Series(table.labels(start + i)) for i in range(6)]
    names = table.names[start + 6 :]
    source = table.source(np.arange(start + 6, len(table.header)))
    if words == _RAW:
        ids = pd.DataFrame({"FID": first[0], "IID": first[1]})
        traits = plink.known_sex(pd.DataFrame({"SEX": first[4], "PHENOTYPE": first[5]}))
        return Design(source, Features.of(names), ids, table.name, True, traits, dtype=float)
    sites = variants(first[1], first[0], first[3].astype(np.int64), first[4], first[5])
    features = Features.of(sites["feature"], sites.iloc[:, 1:])
    return Design(views.transposed(source), features, _split(names), table.name, True, dtype=float)


def _split(fused: list[str]) -> pd.DataFrame:
    """A .traw's FID_IID as two columns. Either may have an underscore of its own."""
    if not all("_" in name for name in fused):
        return pd.DataFrame({"ID": fused})
    pairs = []
    for name in fused:
        half = name[: len(name) // 2]
        pairs.append([half, half] if name == f"{half}_{half}" else name.split("_", 1))
    return pd.DataFrame(pairs, columns=["FID", "IID"])


def read_samples(file: File, na_words: Sequence[str]) -> Table:
    samples = plink.read_samples(file).drop(columns=["PAT", "MAT"], errors="ignore")
    if "SID" in samples and not samples.duplicated(samples.columns[:2]).any():
        samples = samples.drop(columns="SID")
    return replace(from_columns(samples, str(file), na_words), plink=True)


def read_phenotypes(file: File, na_words: Sequence[str]) -> Table:
    return replace(text.read_text(file, na_words), plink=True)


def read_oxford(file: File, na_words: Sequence[str]) -> Table:
    """The row under the header gives each column's type: 0 for IDs, and D for categories."""
    header, *rows = text.cells(file) or [[]]
    if not rows or any(len(row) != len(header) for row in rows):
        raise InputError(f"{file} is not a .sample file: a header, then rows of its length.")
    types = rows.pop(0) if set(rows[0]) <= set("0DCPB") else ["0"] * len(header)
    frame = pd.DataFrame(rows, columns=header, dtype=object)
    for name, kind in zip(header, types, strict=True):
        if kind == "D":
            frame[name] = pd.Categorical(frame[name].mask(frame[name].isin(["NA", "-9"])))
    ids = {"ID_1": "FID", "ID_2": "IID"} if "ID_2" in header else {"ID_1": "IID"}
    frame = frame.rename(columns=ids).drop(columns="missing", errors="ignore")
    return replace(from_columns(frame, str(file), na_words), plink=True)
