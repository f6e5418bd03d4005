"""A module for each file format, found by the file's suffix. Any other suffix is text.

A reader takes the file, and whichever of `transposed`, `layer` and `na_words` it declares.
It gives a `Design` if the format says what is a sample and what a feature, and else a `Table`.
"""

import importlib
import inspect
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dspur.data.files import File
from dspur.errors import InputError, option

if TYPE_CHECKING:
    from dspur.data.design import Design
    from dspur.data.tables.table import Table

_TABLES = {
    ".csv .tsv .txt .xlsx .xlsm .bed": "text.read_text",
    ".parquet .pq": "parquet.read_parquet",
    ".gct": "gsea.read_gct",
    ".cls": "gsea.read_cls",
    ".fam .psam": "plink_tables.read_samples",
    ".phe .pheno .cov .covar .eigenvec": "plink_tables.read_phenotypes",
    ".sample": "plink_tables.read_oxford",
}
_DESIGNS = {
    ".bed .bim .fam .pgen .pvar .psam": "plink.read_fileset",
    ".vcf .bcf": "vcf.read_vcf",
    ".bgen": "bgen.read_bgen",
    ".zarr .vcz .vcz3": "zarrs.read_zarr",
    ".h5ad": "h5ad.read_h5ad",
    ".npy": "arrays.read_npy",
    ".npz": "arrays.read_npz",
}
_UNREAD = {
    ".ped": "convert it first, with plink --file NAME --make-bed",
    ".xls .ods": "save this spreadsheet as .xlsx or .csv",
}


def read_design(file: File, layer: str | None, **options: Any) -> "Design | Table":
    is_packed = file.suffix == ".bed" and file.compression  # a QTL-style BED, not PLINK's
    reader = None if is_packed else _lookup(_DESIGNS, file)
    if reader is None and file.is_folder() and not _holds_parquet(file):
        reader = "zarrs.read_zarr"
    if layer and reader not in ("h5ad.read_h5ad", "zarrs.read_zarr"):
        raise InputError(f"{option('layer')} is for AnnData, and {file} is not one.")
    found: Design | Table = _call(reader or _table_reader(file), file, layer=layer, **options)
    return found


def read_table(file: File, na_words: Sequence[str] = (), headed: bool | None = None) -> "Table":
    """Columns about samples, or any other small table."""
    table: Table = _call(_table_reader(file.require()), file, na_words=na_words, headed=headed)
    return table


def names_table(file: File) -> bool:
    return file.suffix == ".npy" or _lookup(_TABLES, file) is not None


def in_order(near: File, paths: list[str]) -> list[File]:
    """Paths on the file system of `near`, with chr2 before chr10."""
    paths = sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
    return [File.at(p if near.local else near.located[0].unstrip_protocol(p)) for p in paths]


def _table_reader(file: File) -> str:
    if advice := _lookup(_UNREAD, file):
        raise InputError(f"{file}: {advice}.")
    return (
        "parquet.read_parquet" if file.is_folder() else _lookup(_TABLES, file) or "text.read_text"
    )


def _holds_parquet(folder: File) -> bool:
    from dspur.data.formats.parquet import parts

    return bool(parts(folder))


def _lookup(readers: dict[str, str], file: File) -> str | None:
    return next(
        (name for suffixes, name in readers.items() if file.suffix in suffixes.split()), None
    )


def _call(reader: str, file: File, **options: Any) -> Any:
    module, name = reader.split(".")
    function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    declared = inspect.signature(function).parameters
    return function(file, **{key: value for key, value in options.items() if key in declared})
