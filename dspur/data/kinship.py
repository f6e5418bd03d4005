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
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array, unpack

_WITH_IDS = re.compile(r"\.(?P<kind>grm|rel|mibs|king)(?P<encoding>(\.(bin|gz|zst|sp))?)$")


def read_kinship(given: Any, design: Design, rows: Array) -> Array:
    """The kinship among the design's rows `rows`."""
    name = str(File.at(given)) if is_path(given) else "the kinship matrix"
    matrix, ids = _matrix(given)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"A kinship matrix must be square, and {name} has shape {matrix.shape}.")
    places = rows_of(design, pd.DataFrame(index=range(len(matrix))) if ids is None else ids, name)[
        0
    ][rows]
    if (places < 0).any():
        raise InputError(
            f"The samples {listed(design.samples[rows[places < 0]])} are not in {name}. "
            "Add them to it, or drop them with --keep."
        )
    matrix = matrix[np.ix_(places, places)].astype(np.float64, copy=False)
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        raise InputError(
            f"A kinship matrix must be finite with a positive diagonal, unlike {name}."
        )
    if not np.allclose(matrix[:200], matrix[:, :200].T, atol=1e-4 * matrix[0, 0]):
        raise InputError(f"A kinship matrix must be symmetric, and {name} is not.")
    return matrix


def _matrix(given: Any) -> tuple[Array, pd.DataFrame | None]:
    file = File.at(given).require() if is_path(given) else None
    named = _WITH_IDS.search(file.shown) if file else None
    if file is None or named is None:
        table = open_design(given)
        return unpack(table.source.read(0, table.shape[1])), None if table.numbered else table.ids
    listing = file.renamed(named["encoding"], ".id")
    ids = read_ids(listing.require())
    try:
        if named["kind"] == "grm" and named["encoding"] != ".bin":
            return _from_pairs(file, len(ids), first=0 if named["encoding"] == ".sp" else 1), ids
        values = _binary(file, len(ids)) if named["encoding"] == ".bin" else _text(file)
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
