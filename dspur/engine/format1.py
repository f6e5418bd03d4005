"""Telling a lost chunk from an empty one in format 1, which left out the chunks of only zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dspur.data import zarr_arrays

_OFTEN_ZERO = ("missing", "position", "size", "near_duplicates")
_POSITIONS = ("column", "feature", "support")
_UNDERFLOW = 600  # −log of a p-value that may be too small for a float


def refuse_lost(array: Any, results: Sequence[dict[str, Any]]) -> None:
    """Refuse an array under `results/` that lacks a chunk where its result rules out zeros."""
    _, number, *path = array.path.split("/")
    for chunk in zarr_arrays.absent_chunks(array):
        rows = zarr_arrays.extent(array, chunk)[0]
        if not _may_be_zero(results[int(number)], path, rows, array.dtype):
            raise zarr_arrays.damaged(array, chunk)


def _may_be_zero(result: dict[str, Any], path: list[str], rows: slice, dtype: Any) -> bool:
    name = path[-1]
    if name in _OFTEN_ZERO:
        return True
    if name in _POSITIONS:  # the design's first column, alone
        return dtype.kind == "i" and rows.stop - rows.start == 1
    if len(path) != 2 or path[0] == "samples":
        return False
    table = result[path[0]][rows]
    if name == "significant":
        return bool((table["pvalue_adjusted"] > result["options"]["alpha"]).all())
    if name == "passes":
        return bool((table["pvalue"] > result["options"]["alpha"]).all())
    if name == "beats":
        return not (table["correlation"] > table["threshold"]).any()
    if name in ("pvalue", "se") and path[0] == "hits":  # fits that are all but perfect
        unexplained = 1 - table["correlation"] ** 2
        return bool((unexplained <= np.exp(-2 * _UNDERFLOW / result["n_samples"]) + 1e-12).all())
    return False
