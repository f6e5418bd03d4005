"""Parquet, in one file or a folder of them. A large table of numbers is read where it lies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dspur.data import raw
from dspur.data.files import File
from dspur.data.formats import in_order
from dspur.data.sources import Dense, Source
from dspur.data.tables.table import EXACT, HEAD, Table, from_columns
from dspur.errors import InputError
from dspur.kernels.blocks import Array, Block


class Parquet(Source):
    """The columns `names` of files that hold one run of rows each."""

    dtype = np.dtype(np.float64)

    def __init__(self, files: list[File], names: list[str], n: int) -> None:
        self.files = files
        self.names = pa.array(names)
        self.shape = n, len(names)
        # Every read parses the file's footer, which grows with the number of columns.
        self.grain = max(1, min(len(names) // 16, 2**24 // max(n, 1)))

    def read(self, start: int, stop: int) -> Block:
        return self.take(np.arange(start, stop))

    def take(self, columns: Array) -> Block:
        return _values(_read(self.files, self.names.take(columns).to_pylist()))


def parts(folder: File) -> list[File]:
    """The Parquet files of a folder, in the order of their numbers."""
    system, path = folder.located
    found = in_order(folder, system.ls(path, detail=False))
    return [file for file in found if file.suffix in (".parquet", ".pq", ".parq")]


def read_parquet(file: File, na_words: Sequence[str]) -> Table:
    files = parts(file) if file.is_folder() else [file]
    try:
        with files[0].open() as stream:
            first = pq.ParquetFile(stream)
            schema = first.schema_arrow
            is_small = first.metadata.num_rows * len(files) * len(schema) * 8 <= raw.MEMORY_BYTES
            is_whole = is_small and len(files) == 1
            top = first.read() if is_whole else next(first.iter_batches(HEAD))
    except (pa.ArrowInvalid, IndexError, StopIteration) as error:
        raise InputError(f"{file} is truncated, or is not Parquet: {error}") from None
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    stored = [name for name in index if isinstance(name, str)]
    numeric = [field.name for field in schema if _is_numeric(field.type)]
    values = _values(top.select(numeric))
    long = {numeric[j] for j in np.flatnonzero((values[:HEAD] >= EXACT).any(axis=0))}
    aside = {name for name in long if pa.types.is_integer(schema.field(name).type)} | set(stored)
    if aside & set(numeric):
        values = values[:, [name not in aside for name in numeric]]
        numeric = [name for name in numeric if name not in aside]
    others = sorted(set(schema.names) - set(numeric), key=schema.get_field_index)
    rest = top.select(others) if is_whole else _read(files, others or numeric[:1]).select(others)
    frame = rest.to_pandas(ignore_metadata=True)

    source = Dense(values) if is_whole else Parquet(files, numeric, rest.num_rows)
    source.files = files
    header = [name for name in schema.names if name not in stored]
    text = {header.index(name): frame[name] for name in others if name not in stored}
    table = Table(str(file), header, source, text, top=values)
    if len(text) > len(numeric):  # numbers saved as text
        table = from_columns(table.frame(), str(file), na_words)
    levels = [pd.Index(frame[name]) for name in stored]
    for run in index if len(files) == 1 and not stored else ():  # pandas stores a range as its ends
        level = pd.RangeIndex(run["start"], run["stop"], run["step"], name=run["name"])
        levels = [level] if len(level) == len(table) else []
    return replace(table.after(levels), headed=header[:2] != ["0", "1"])


def _read(files: Sequence[File], names: list[str]) -> Any:
    tables = []
    for file in files:
        with file.open() as stream:
            tables.append(pq.ParquetFile(stream).read(names, use_threads=False))
    return pa.concat_tables(tables, promote_options="permissive")


def _is_numeric(kind: Any) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(check(kind) for check in checks)


def _values(table: Any) -> Array:
    values = np.empty((table.num_rows, table.num_columns), order="F")
    for target, column in zip(values.T, table.columns, strict=True):
        target[:] = column.to_numpy(zero_copy_only=False)
    return values
