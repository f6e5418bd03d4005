"""Designs in typed tables: DataFrames and Parquet files."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dspur.data import raw
from dspur.data.design import Design, as_text, index_ids, is_counted, is_default
from dspur.data.features import Features
from dspur.data.files import File
from dspur.data.sources import Dense, Source, Sparse
from dspur.data.wide import NEUTRAL_NAME, SAMPLE_NAME, Hints, names_ids, word
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array, Block


def from_frame(frame: pd.DataFrame, hints: Hints) -> Design:
    if hints.id_column is not None and hints.id_column in frame.columns:
        frame = frame.set_index(hints.id_column)
    elif is_counted(frame.index) and not hints.features_in and (keys := _id_columns(frame)):
        if frame[keys[0]].dtype.kind in "iu":  # leaving it out would move every position
            raise InputError(
                f"The design's column {keys[0]!r} looks like sample IDs. If it is, pass "
                f"id_column={keys[0]!r}; if it is a feature, pass features_in='columns'."
            )
        frame = frame.set_index(keys[0])
    kinds = set(frame.dtypes)
    if np.dtype(object) in kinds:
        frame = frame.infer_objects()
        kinds = set(frame.dtypes)
    if any(kind.kind not in "biuf" for kind in kinds):
        text = [name for name, kind in frame.dtypes.items() if kind.kind not in "biuf"]
        raise InputError(
            f"The design's columns must be numbers, and {listed(text)} are not. "
            "Move sample IDs to the index with set_index, and encode categories as numbers."
        )
    if hints.features_in == "rows" or (hints.features_in is None and _samples_across(frame, hints)):
        frame = frame.T
    source: Source
    if kinds and all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in kinds):
        source = Sparse(frame.sparse.to_coo())
    elif len(kinds) == 1 and isinstance(next(iter(kinds)), np.dtype):
        source = Dense(frame.to_numpy())
    else:
        source = Dense(frame.to_numpy(np.float64, na_value=np.nan))
    features = Features(frame.shape[1]) if is_default(frame.columns) else Features.of(frame.columns)
    design = Design(source, features, index_ids(frame.index), numbered=is_default(frame.index))
    if frame.index.nlevels > 1 and all(frame.index.names):  # so that clusters="firm" finds a level
        design.phenotypes = frame.index.to_frame(index=False, allow_duplicates=True)
    return design


def _id_columns(frame: pd.DataFrame) -> list[Any]:
    """Columns at either end that are named as IDs or dates, and that tell the rows apart."""
    return [
        name
        for name in dict.fromkeys([*frame.columns[:8], *frame.columns[-8:]])
        if (names_ids(name) or SAMPLE_NAME.fullmatch(word(name)))
        and isinstance(column := frame[name], pd.Series)
        and column.dtype.kind in ("OMiu" if names_ids(name) else "OM")
        and column.is_unique
    ]


def _samples_across(frame: pd.DataFrame, hints: Hints) -> bool:
    """Whether the response's labels name the columns, and none of the rows."""
    if not hints.samples or is_default(frame.index) or is_default(frame.columns):
        return False
    named = hints.samples.intersection
    return (
        not named(as_text(frame.index)) and 2 * len(named(as_text(frame.columns))) > frame.shape[1]
    )


class Parquet(Source):
    """The columns `names` of a file with a row for each sample."""

    dtype = np.dtype(np.float64)

    def __init__(self, file: File, names: list[str], n: int) -> None:
        self.files, self.names, self.shape = [file], pa.array(names), (n, len(names))
        # Every read parses the file's footer, which grows with the number of columns.
        self.grain = max(1, min(len(names) // 16, 2**24 // max(n, 1)))

    def read(self, start: int, stop: int) -> Block:
        return self.take(np.arange(start, stop))

    def take(self, columns: Array) -> Block:
        import pyarrow.parquet

        with self.files[0].open() as stream:
            names = self.names.take(columns).to_pylist()
            table = pyarrow.parquet.ParquetFile(stream).read(names, use_threads=False)
        return _values(table).T


def read_parquet(file: File, hints: Hints) -> Design:
    import pyarrow.parquet

    with file.open() as stream:
        try:
            parquet = pyarrow.parquet.ParquetFile(stream)
        except pa.ArrowInvalid as error:
            raise InputError(f"{file} is truncated, or is not Parquet: {error}") from None
        schema = parquet.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        text = [field.name for field in schema if not _is_numeric(field.type)]
        first = schema.field(0)
        named = any(p.fullmatch(word(first.name)) for p in (SAMPLE_NAME, NEUTRAL_NAME))
        keys = [name for name in (hints.id_column, *index, *text[:1]) if name in schema.names]
        keys += [first.name] if named and pa.types.is_integer(first.type) else []
        if set(text) - set(keys):
            raise InputError(f"{file}: the columns {listed(text)} are not numbers.")
        names = [name for name in schema.names if name not in keys]
        down = as_text(parquet.read(keys[:1])[0].to_pandas()) if keys else []
        for counted in index:  # pandas stores an evenly spaced index as its range
            if not keys and (counted["name"] or counted["start"]):
                down = as_text(range(counted["start"], counted["stop"], counted["step"]))
        if hints.transposed(file, str(keys[0]) if keys else "", down, names):
            batches = parquet.iter_batches(max(1, 2**22 // len(names)), columns=names)
            source = raw.Spool(_values(batch).T for batch in batches).source(file, True)
            features = Features.of(down) if down else Features(source.shape[1])
            return Design(source, features, pd.DataFrame({"ID": names}), str(file))
        source = Parquet(file, names, parquet.metadata.num_rows)
        if len(names) * source.column_bytes <= raw.MEMORY_BYTES:  # once is quicker than every pass
            source = Dense(_values(parquet.read(names)).T)
    return Design(
        source, Features.of(names), pd.DataFrame({"ID": down}) if down else None, str(file)
    )


def _is_numeric(kind: Any) -> bool:
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(check(kind) for check in checks)


def _values(table: Any) -> Array:
    """A row of float64 for each column of an Arrow table."""
    values = np.empty((table.num_columns, table.num_rows))
    for row, column in zip(values, table.columns, strict=True):
        row[:] = column.to_numpy(zero_copy_only=False)
    return values
