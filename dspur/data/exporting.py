"""Write a long table in pieces, as TSV, CSV or Parquet."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from dspur.data.files import File
from dspur.errors import InputError, RunError, redact

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ",", ".parquet": "", ".pq": ""}


def require_writable(file: File, inputs: Iterable[File]) -> None:
    """Refuse a destination before the work that would fill it."""
    if file.suffix not in _SEPARATORS or file.compression not in (None, "gzip"):
        raise InputError(
            f"Name the table to write .tsv, .csv (either with .gz) or .parquet, not {file}."
        )
    if file.is_folder() or any(file.same_as(source) for source in inputs):
        raise InputError(f"{file} is an input or a folder, and will not be overwritten.")
    if file.local and not File.at(file.url.rpartition("/")[0] or "/").is_folder():
        raise InputError(f"The folder for {file} does not exist.")


def write(file: File, tables: Iterable[pd.DataFrame]) -> None:
    """The file appears, or is replaced, only once it is whole."""
    separator = _SEPARATORS[file.suffix]
    arrows = (_arrow(table) for table in tables)
    try:
        with file.replacing(compression=file.compression) as stream:
            if separator:
                _write_text(stream, arrows, separator)
            else:
                _write_parquet(stream, arrows)
    except OSError as error:
        raise RunError(f"Cannot write {file}: {redact(str(error))}.") from None


def _arrow(table: pd.DataFrame) -> Any:
    kinds = {
        name: None if dtype.kind in "biuf" else pa.string() for name, dtype in table.dtypes.items()
    }
    return pa.table(
        {name: pa.array(table[name], kind, from_pandas=True) for name, kind in kinds.items()}
    )


def _write_parquet(stream: Any, tables: Iterator[Any]) -> None:
    import pyarrow.parquet

    first = next(tables)
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _write_text(stream: Any, tables: Iterator[Any], separator: str) -> None:
    import pyarrow.compute as pc
    import pyarrow.csv

    for number, table in enumerate(tables):
        quoting = "none"
        for i, field in enumerate(table.schema):
            if field.type == pa.string():
                # A leading apostrophe keeps a name from running as a formula in a spreadsheet.
                text = pc.replace_substring_regex(table[i], r"^([=@+\-\t\r](?s:.+))$", r"'\1")
                table = table.set_column(i, field, text)
                if pc.any(pc.match_substring_regex(text, f'["\r\n{separator}]')).as_py():
                    quoting = "needed"
        if number == 0:
            stream.write((separator.join(table.column_names) + "\n").encode())
        style = {"include_header": False, "delimiter": separator, "quoting_style": quoting}
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(**style))
