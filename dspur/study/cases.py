"""A study: the design, and a case for each response, checked and ready before any long work."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dspur.data import selections
from dspur.engine.shards import Shards
from dspur.errors import InfiniteValueError, InputError
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given, Resamples
from dspur.kernels.layout import Filters, Layout
from dspur.kernels.shifts import resamples_of
from dspur.study import series
from dspur.study.arrangement import arrange
from dspur.study.inputs import Response, read_inputs
from dspur.study.options import MOST_SIZE, Options, whole

RESAMPLES = 999


@dataclass(frozen=True, eq=False)
class Case:
    """One response on its samples. Arrays are in layout order."""

    name: Any
    layout: Layout
    values: Array
    response: Array  # the residual of `values`, scaled to length 1
    length: float  # what its length was
    notes: list[str]
    before: "tuple[Shards, Case] | None" = None  # the design and case that were whitened

    @classmethod
    def of(cls, name: Any, layout: Layout, values: Array, notes: list[str]) -> "Case":
        (response,), (length,) = layout.standardise(values[None])
        return cls(name, layout, values, response, float(length), notes)

    @property
    def observed(self) -> Given:
        return Given(self.layout, self.response[None])

    def given(self, covariates: Array) -> "Case":
        """The same response with more covariates (vectors × n)."""
        return Case.of(self.name, self.layout.given(covariates), self.values, self.notes)


class Study:
    """`needs_response` is False for a null alone. `min_mac` is the default for genotype files."""

    def __init__(
        self,
        X: Any,
        y: Any,
        options: Options,
        resamples: int = RESAMPLES,
        needs_response: bool = True,
        min_mac: float = 0,
    ) -> None:
        self.options, self.seed = options, seed_of(options)
        self.resamples = options.n_resamples or resamples
        self.inputs = inputs = read_inputs(
            X,
            y,
            needs_response=needs_response,
            column=options.column,
            covariates=options.covariates,
            strata=options.strata,
            clusters=options.clusters,
            keep=options.keep,
            id_column=options.id_column,
            features_in=options.features_in,
            layer=options.layer,
            na_values=options.na_values,
        )
        self.design = design = inputs.design
        self.has_response = bool(inputs.responses)
        if not self.has_response and options.method not in ("auto", "multiplier"):
            raise InputError(f"The {options.method} null needs a response to resample.")
        auto = ("permutation", "wild") if self.has_response else ("multiplier",)
        self.methods = auto if options.method == "auto" else (options.method,)
        timed = bool(options.lag or options.difference or options.block_length)
        self.order, self._timing = series.time_order(design, timed or options.method == "shift")
        self.difference = (
            series.Difference(self.order, options.difference) if options.difference else None
        )
        mac = options.min_mac if options.min_mac is not None else min_mac * design.genotypes
        excluded = selections.excluded(options.exclude, design)
        self.filters = Filters(excluded, mac, options.maf, options.max_missing)
        self.cases = self._cases(y)
        self.several = len(self.cases) > 1 or isinstance(y, dict)

    def nulls(self, case: Case, **shape: int) -> list[Resamples]:
        layout, response = case.layout, case.response
        return [resamples_of(layout, response, m, self.seed, **shape) for m in self.methods]

    def size(self, name: str, size: Any, usual: int = 1) -> int:
        """A checked model size. None is `usual`, or less if there are few samples or features."""
        freedom, n = min((case.layout.freedom, case.layout.n) for case in self.cases)
        p = self.design.shape[1]
        if size is None:
            return max(1, min(usual, freedom - 2, p))
        size = whole(name, size, 1, 2**31)
        if size >= freedom:
            raise InputError(
                f"{name}={size} is too large for {n} samples: with the intercept and covariates, "
                f"any {freedom} features fit perfectly. Use {name}={freedom - 1} or less."
            )
        if size > p and usual == 1:
            raise InputError(f"{name}={size} is more than the {p} features of the design.")
        return min(whole(name, size, 1, MOST_SIZE), p)

    def _cases(self, y: Any) -> list[Case]:
        design, options, n = self.design, self.options, self.design.shape[0]
        inputs = self.inputs
        covariates = inputs.covariates
        self.covariates = list(covariates)
        self.covariate_values = [getattr(column, "codes", column) for column in covariates.values()]
        strata, clusters, usable = inputs.strata, inputs.clusters, inputs.kept
        responses = inputs.responses or {None: Response(np.zeros(n))}
        notes = inputs.notes + self._timing
        notes += [f"Kept {usable.sum():,} of {n:,} samples."] * (not usable.all())
        if self.difference:
            covariates = {name: self.difference.covariate(c) for name, c in covariates.items()}
        if options.block_length:
            clusters = np.argsort(self.order) // options.block_length
        absent = [pd.isna(column) for column in covariates.values()]
        absent += [labels < 0 for labels in (strata, clusters) if labels is not None]
        complete = ~np.any(absent, axis=0) if absent else np.ones(n, bool)
        matched = usable & inputs.matched
        named = [name for name in responses if isinstance(name, str) and name != "response"]
        labelled = named and design.labels.readers
        twins = design.labels.matching(named, any_case=True).to_dict() if labelled else {}

        cases, layouts = [], dict[bytes, tuple[Layout, list[str]]]()
        for name, response in responses.items():
            values, coding = response.values, response.note
            if self.difference:
                values = self.difference(values)
            values = series.ahead(values, self.order, options.lag) if options.lag else values
            rows = self.order[(usable & complete & ~np.isnan(values))[self.order]]
            _require_samples(name, values[rows] if self.has_response else None, len(rows), values)
            if rows.tobytes() not in layouts:
                seed = None if options.method == "shift" else self.seed
                layouts[rows.tobytes()] = arrange(rows, covariates, strata, clusters, seed)
            layout, remarks = layouts[rows.tobytes()]
            remarks = notes + remarks + [coding] * bool(coding)
            if (lost := int(matched.sum()) - len(rows)) > 0:
                why = "a missing value" + " or no earlier time" * bool(
                    options.lag or self.difference
                )
                remarks.append(f"Dropped {lost:,} sample{'s' * (lost > 1)} with {why}.")
            filters = self.filters
            own = [j for j, twin in twins.items() if twin.casefold() == str(name).casefold()]
            if own := [j for j in own if twins[j] == name] or own:
                filters = replace(filters, excluded=np.union1d(filters.excluded, own))
                remarks.append(
                    f"Left out the feature {twins[own[0]]!r}: it has the response's name."
                )
            values = values[layout.rows]
            values = _rank_normal(values) if options.rank_normal else values
            cases.append(Case.of(name, replace(layout, filters=filters), values, remarks))
            self.require_freedom(cases[-1])
        return cases

    @contextmanager
    def naming_features(self) -> Iterator[None]:
        """Workers know a bad column by its position; give it its name."""
        try:
            yield
        except InfiniteValueError as error:
            (name,) = self.design.labels.names(np.array([error.column]))
            raise InputError(f"The feature {name!r} of the design has an infinite value.") from None

    def require_freedom(self, case: Case, spent: int = 0) -> None:
        layout = case.layout
        if layout.freedom - spent < 2:
            raise InputError(
                f"There are too few samples: {layout.n}, and the intercept, covariates and strata "
                f"take {layout.n - layout.freedom + spent} degrees of freedom."
            )
        if self.has_response and not case.length:
            raise InputError(f"The covariates or strata explain {_called(case.name)} completely.")


def seed_of(options: Options) -> int:
    rng = options.rng
    if rng is None and options.store is not None:
        from dspur.engine.store import Store

        rng = ((Store(options.store).about or {}).get("job") or {}).get("seed")
    if rng is None:
        return secrets.randbits(31)
    if isinstance(rng, int | np.integer):
        return whole("rng (the seed)", rng, 0, 2**128)
    try:
        return int(np.random.default_rng(rng).integers(2**31))
    except TypeError:
        raise InputError(f"rng must be a whole number or a NumPy generator, not {rng!r}.") from None


def _called(name: Any) -> str:
    return "the response" if name in (None, "response") else f"the response {name!r}"


def _require_samples(name: Any, used: Array | None, count: int, values: Array) -> None:
    if np.isnan(values).all():
        raise InputError(f"There are no values in {_called(name)}: it is empty, or all missing.")
    if count < 3:
        raise InputError(f"Only {count} samples have {_called(name)} and every covariate.")
    if used is not None and used.min() == used.max():
        raise InputError(f"Nothing can fit {_called(name)}: it is constant, always {used[0]:g}.")


def _rank_normal(values: Array) -> Array:
    """Blom's scores, with ties given their mean rank."""
    from scipy.special import ndtri

    return ndtri((pd.Series(values).rank().to_numpy() - 3 / 8) / (len(values) + 1 / 4))
