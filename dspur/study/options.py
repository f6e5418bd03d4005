"""The keywords that the tests share, and their limits."""

import inspect
import numbers
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from dspur.errors import InputError
from dspur.kernels.families import METHODS

MOST_SIZE = 100
MOST_RESAMPLES = 10**7
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Options:
    """
    column
        The columns of `y` to use, where it is a table or a file.
    covariates
        Columns to project out: an array, a table, a file, or names of columns in the response's
        file or the design. Text and two-valued ones are also strata.
    strata
        Labels of groups to compare within: each has its own intercept, and is permuted by itself.
    clusters
        Labels of groups of dependent samples, which are resampled whole.
    kinship
        A samples × samples matrix, a file of one, or "auto": whiten by a mixed model first.
    pcs
        How many principal components of the design to add to the covariates.
    alpha
        The level of the test.
    method
        "permutation", "wild", "multiplier" or "shift". "auto" takes the larger p-value and
        threshold of the first two, or the multiplier when there is no response.
    n_resamples
        The fewest replicates of each null; it is rounded up to whole families.
    rng
        A seed or a NumPy generator. Without one, a seed is drawn and recorded.
    lag, difference, block_length
        For time series: pair the response with the design `lag` samples earlier; difference
        both that many times; resample in blocks of that many samples.
    screened
        False states that the columns were not chosen by looking at the response.
    keep, exclude
        The samples to use, and the features to leave out: labels, positions, a mask or a file.
    min_mac, maf, max_missing
        Leave out features with a lower minor allele count or frequency, or a higher share missing.
    rank_normal
        Replace the response by the normal quantiles of its ranks.
    id_column, features_in, layer
        As for `dspur.open`; `id_column` also applies to the response and covariates.
    store
        A folder or URL that keeps the checkpoints and the result, for `dspur.load`.
    scheduler
        A Dask client, cluster, address, scheduler file or scheduler name. By default, Dask's own.
    device
        Where the scan runs: "cpu", or "cuda" for an NVIDIA GPU.
    progress
        Show progress bars on standard error.
    """

    column: Any = None
    covariates: Any = None
    strata: Any = None
    clusters: Any = None
    kinship: Any = None
    pcs: int = 0
    alpha: float = 0.05
    method: str = "auto"
    n_resamples: int | None = None
    rng: Any = None
    lag: int = 0
    difference: int = 0
    block_length: int | None = None
    screened: bool | None = None
    keep: Any = None
    exclude: Any = None
    min_mac: float | None = None
    maf: float = 0.0
    max_missing: float = 1.0
    rank_normal: bool = False
    id_column: str | None = None
    features_in: str | None = None
    layer: str | None = None
    na_values: Any = None
    store: Any = None
    scheduler: Any = None
    device: str = "cpu"
    progress: bool = False

    def __post_init__(self) -> None:
        one_of("method", self.method, ("auto", *METHODS))
        one_of("device", self.device, ("cpu", "cuda"))
        if not (isinstance(self.alpha, numbers.Real) and 0 < float(self.alpha) < 1):
            raise InputError(f"alpha must lie between 0 and 1, not {self.alpha!r}.")
        for name, most in (("maf", 0.5), ("max_missing", 1), ("min_mac", float("inf"))):
            if not 0 <= (getattr(self, name) or 0) <= most:
                raise InputError(f"{name} must lie between 0 and {most}.")
        limits = {
            "n_resamples": (1, MOST_RESAMPLES),
            "pcs": (0, 100),
            "lag": (0, 10**6),
            "difference": (0, 2),
            "block_length": (1, 10**6),
        }
        for name, (least, most) in limits.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole(name, getattr(self, name), least, most))
        grouped = self.clusters is not None or self.block_length is not None
        if self.clusters is not None and self.block_length is not None:
            raise InputError("Give clusters or block_length, not both.")
        if grouped and self.method in ("multiplier", "shift"):
            raise InputError(f"The {self.method} null does not resample clusters or blocks.")
        if self.strata is not None and self.method == "shift":
            raise InputError("Circular shifts cannot stay within strata. Pass them as covariates.")


def whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def with_options(function: _Function) -> _Function:
    """Spell out a function's `**options` in its signature and its docstring."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    shared = [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        for field in fields(Options)
    ]
    function.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    function.__doc__ = inspect.cleandoc(function.__doc__ or "") + textwrap.dedent(
        Options.__doc__ or ""
    )
    return function
