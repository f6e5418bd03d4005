"""Kinship matrices: arrays, labelled tables, and the files of GCTA, PLINK and GEMMA."""

import re
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.files import File
from dspur.data.formats.plink import read_ids
from dspur.data.opening import is_path, open_design
from dspur.data.tables.join import rows_of
from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array, unpack

_WITH_IDS = re.compile(r"\.(?P<kind>grm|rel|mibs|king)(?P<encoding>(\.(bin|gz|zst|sp))?)$")


def read_kinship(given: Any, design: Design, rows: Array) -> Array | tuple[Design, Array]:
    """The kinship among the design's rows `rows`; or genotypes, and those samples' rows in them."""
    name = str(File.at(given)) if is_path(given) else "the kinship matrix"
    if is_path(given) and (named := _WITH_IDS.search(name)):
        matrix, ids = _with_ids(File.at(given).require(), named["kind"], named["encoding"])
    else:
        table = open_design(given)
        ids = None if table.numbered else table.ids
        if table.genotypes:
            return table, _places(design, rows, ids, table.shape[0], table.name)
        if table.shape[0] != table.shape[1]:
            raise InputError(
                f"A kinship must be a square matrix or a file of genotypes, and {name} has shape "
                f"{table.shape}."
            )
        matrix = unpack(table.source.read(0, table.shape[1]))
    places = _places(design, rows, ids, len(matrix), name)
    matrix = matrix[np.ix_(places, places)].astype(np.float64, copy=False)
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        raise InputError(
            f"A kinship matrix must be finite with a positive diagonal, unlike {name}."
        )
    if not np.allclose(matrix[:200], matrix[:, :200].T, atol=1e-4 * matrix[0, 0]):
        raise InputError(f"A kinship matrix must be symmetric, and {name} is not.")
    return matrix


def _places(design: Design, rows: Array, ids: pd.DataFrame | None, n: int, name: str) -> Array:
    places, _ = rows_of(design, pd.DataFrame(index=range(n)) if ids is None else ids, name)
    absent = rows[places[rows] < 0]
    if len(absent):
        raise InputError(
            f"The samples {listed(design.samples[absent])} are not in {name}. "
            f"Add them to it, or drop them with {option('keep', ...)}."
        )
    return places[rows]


def _with_ids(file: File, kind: str, encoding: str) -> tuple[Array, pd.DataFrame]:
    listing = file.renamed(encoding, ".id")
    ids = read_ids(listing.require())
    try:
        if kind == "grm" and encoding != ".bin":
            return _from_pairs(file, len(ids), first=0 if encoding == ".sp" else 1), ids
        values = _binary(file, len(ids)) if encoding == ".bin" else _text(file)
        return _symmetric(values, len(ids)), ids
    except InputError:
        raise
    except (ValueError, IndexError) as error:
        raise InputError(
            f"{file} is not a matrix for the {len(ids):,} IDs in {listing}: {error}."
        ) from None


def _text(file: File) -> Array:
    with file.text() as stream:
        return np.concatenate([np.array(line.split(), np.float64) for line in stream])


def _binary(file: File, n: int) -> Array:
    """The size alone tells doubles from singles, whatever the shape."""
    size = file.size()
    doubles = size in (8 * n * n, 4 * n * (n + 1))
    return np.frombuffer(file.read(0, size), "<f8" if doubles else "<f4")


def _symmetric(values: Array, n: int) -> Array:
    """From a square, a square that is zero above the diagonal, or the lower triangle."""
    lower = np.tri(n, dtype=bool)
    if len(values) == n * n:
        square = values.reshape(n, n)
        if square[~lower].any():
            return square
        values = square[lower]
    if len(values) != n * (n + 1) // 2:
        raise ValueError(f"it has {len(values):,} values")
    matrix = np.zeros((n, n), values.dtype)
    matrix[lower] = matrix.T[lower] = values
    return matrix


def _from_pairs(file: File, n: int, first: int) -> Array:
    """From lines of two sample numbers, counted from `first`, and last their relatedness."""
    matrix = np.zeros((n, n))
    with file.text() as stream:
        for pairs in pd.read_csv(stream, sep=r"\s+", header=None, chunksize=2**20):
            rows, columns = (pairs[k].to_numpy() - first for k in (0, 1))
            matrix[rows, columns] = matrix[columns, rows] = pairs.iloc[:, -1]
    return matrix
