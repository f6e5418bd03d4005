"""Kinship matrices: arrays, labelled tables, and the files of GCTA, PLINK and GEMMA."""

from typing import Any

import numpy as np
import pandas as pd

from dspur.data import grid
from dspur.data.cells import CellError, numbers
from dspur.data.design import Design
from dspur.data.files import File
from dspur.data.join import join
from dspur.data.opening import is_path, open_design
from dspur.data.tables import Table
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array, unpack


def read_kinship(given: Any, design: Design, rows: Array) -> Array:
    """The kinship among the design's rows `rows`."""
    name = str(File.at(given)) if is_path(given) else "the kinship matrix"
    matrix, ids = _matrix(given)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"A kinship matrix must be square, and {name} has shape {matrix.shape}.")
    places = join(design, Table(name, pd.DataFrame(index=range(len(matrix))), ids))[0][rows]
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
    if file is None or not file.url.endswith((".grm.bin", ".rel")):
        table = open_design(given)
        return unpack(table.source.read(0, table.shape[1])), None if table.numbered else table.ids
    listing = file.renamed(".bin" if file.suffix == ".bin" else "", ".id")
    people = [row for _, row in grid.cells(listing) if row and not row[0].startswith("#")]
    ids, n = pd.DataFrame(people).iloc[:, :2], len(people)
    try:
        if file.suffix == ".bin":
            values = np.frombuffer(file.read(0, file.size()), "<f4")
        else:
            with file.text() as stream:
                values = np.concatenate([numbers(line.split()) for line in stream])
    except (CellError, ValueError) as error:
        raise InputError(f"{file} cannot be read: {error}.") from None
    if len(values) == n * (n + 1) // 2:
        matrix, lower = np.zeros((n, n), values.dtype), np.tri(n, dtype=bool)
        matrix[lower] = matrix.T[lower] = values
    elif len(values) == n * n:
        matrix = values.reshape(n, n)
    else:
        raise InputError(
            f"{file} has {len(values):,} values, which does not fit the {n} IDs in {listing}."
        )
    return matrix, ids.set_axis(["FID", "IID"][-ids.shape[1] :], axis=1)
