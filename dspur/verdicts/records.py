"""The fields that every result has, and values as plain data."""

import dataclasses
import functools
import math
import platform
from importlib.metadata import version
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pandas as pd

import dspur
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.kernels.panels import EXCLUDED, STATUSES, USED
from dspur.study.run import Run
from dspur.study.trait import Trait

Tree: TypeAlias = dict[str, Any]  # a result as a store holds it


class Record(TypedDict):
    """The keywords of `Result`."""

    response: str | int | None
    n_samples: int
    n_features: int
    skipped: dict[str, int]
    notes: list[str]
    seed: int | None
    options: dict[str, Any]
    versions: dict[str, str]


def record_of(run: Run, trait: Trait, status_counts: Array) -> Record:
    """`status_counts` counts the columns of the run's pass by what became of them."""
    status_counts = status_counts.copy()
    status_counts[EXCLUDED] += run.shards.p - status_counts.sum()  # a pass skips long runs of these
    skipped = {
        status: int(count) for status, count in zip(STATUSES, status_counts, strict=True) if count
    }
    if not skipped.pop(STATUSES[USED], 0):
        counts = ", ".join(f"{count:,} {status}" for status, count in skipped.items())
        raise InputError(f"No feature is left to test among these samples: {counts}.")
    return Record(
        response=plain(trait.name),
        n_samples=trait.layout.n,
        n_features=run.shards.p,
        skipped=skipped,
        notes=list(trait.notes),
        seed=run.study.seed,
        options={**run.settings, "degrees_of_freedom": trait.layout.freedom},
        versions=versions(),
    )


@functools.cache
def versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "numba", "dask", "zarr", "pandas")
    own = {"dspur": dspur.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in libraries}


def plain(value: object) -> Any:
    """The value in JSON's types. NaN and infinity become None."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value)
