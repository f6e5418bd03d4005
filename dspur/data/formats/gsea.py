"""GSEA's files: .gct for expression, and .cls for the samples' classes."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.data.files import File
from dspur.data.formats import text
from dspur.data.tables.rows import MARK, Row, filled, from_rows
from dspur.data.tables.table import Table, from_columns
from dspur.errors import InputError


def read_gct(file: File, na_words: Sequence[str]) -> Table:
    def rows() -> Iterator[Row]:
        return filled(text.rows(file, "\t,;"))

    sizes = [int(size) for size in re.findall(r"\d+", next(rows(), (0, ""))[1])]
    if not 2 <= len(sizes) <= 4:
        raise InputError(f"{file} is not a GCT file: its second line must give its size.")
    features, samples, about_features, about_samples = (*sizes, 1, 0)[:4]
    subheads = [row.split(MARK) for _, row in itertools.islice(rows(), 2, 2 + about_samples)]

    def body() -> Iterator[Row]:
        return (row for i, row in enumerate(rows()) if i == 1 or i >= 2 + about_samples)

    table = replace(from_rows(file, body, na_words, headed=True), subheads=subheads)
    found = len(table), len(table.header) - 1 - about_features
    if found != (features, samples):
        raise InputError(
            f"{file} is truncated or altered: it states {features} features and {samples} samples, "
            f"and has {found[0]} and {found[1]}."
        )
    return table.turned(0, np.arange(1 + about_features, len(table.header)))


def read_cls(file: File) -> Table:
    """Classes or numbers, in the order of the design's samples."""
    with file.text() as stream:
        lines = [re.split(r"[\s,;]+", line.strip(" \t\r\n,;")) for line in stream if line.strip()]
    columns = {}
    if lines and lines[0] == ["#numeric"]:
        pairs = zip(lines[1::2], lines[2::2], strict=False)
        columns = {" ".join(name).lstrip("# "): values for name, values in pairs}
    elif len(lines) == 3 and lines[0][0] == str(len(lines[2])):
        classes = " ".join(lines[1]).lstrip("# ").split()
        labels = lines[2]
        if not set(labels) <= set(classes):  # other labels take the names in order of appearance
            meaning = dict(zip(dict.fromkeys(labels), classes, strict=False))
            labels = [meaning.get(label, label) for label in labels]
        columns = {"class": labels}
    if len(set(map(len, columns.values()))) != 1:
        raise InputError(f"{file} is not a .cls file, or has fewer labels than it states.")
    return from_columns(pd.DataFrame(columns), str(file))
