"""The null of the user's own selector: refit it to every replicate of the response."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd

from dspur.data.fitted import support
from dspur.engine.runner import share
from dspur.errors import InputError
from dspur.inference.models import Model
from dspur.inference.null import NullDistribution, correlations
from dspur.inference.runs import Run
from dspur.kernels.blocks import Array, Block
from dspur.kernels.families import Resamples
from dspur.kernels.layout import digest
from dspur.kernels.panels import FATES, fates_of, finite_columns
from dspur.study.cases import Case, Study

SELECTOR_RESAMPLES = 199
_MOST_CELLS = 2**28


@dataclass(frozen=True)
class _Prepared:
    """What the selector sees, with samples in the design's order."""

    X: Any
    positions: Array
    fates: Array


class Refitter:
    def __init__(self, study: Study, selector: Any, size: int) -> None:
        from sklearn.base import clone, is_classifier

        if not hasattr(selector, "get_params") or not hasattr(selector, "fit"):
            raise InputError(f"The selector must be a scikit-learn estimator, not {selector!r}.")
        if np.prod(study.design.shape, dtype=float) > _MOST_CELLS:
            raise InputError(
                f"A selector needs the design in memory, up to {_MOST_CELLS:,} values. "
                "Pass its selection as selected=, or use select='lasso'."
            )
        self.selector, self.size, self.labels = clone(selector), size, is_classifier(selector)
        if self.labels:
            plain = (
                all(not case.layout.basis.size for case in study.cases) and not study.options.pcs
            )
            if (
                study.options.method not in ("auto", "permutation", "shift")
                or not plain
                or study.options.kinship is not None
            ):
                raise InputError(
                    "A classifier needs class labels, which only permuting or shifting keeps, and "
                    "only with strata in place of covariates. Use a regressor as the selector."
                )
            study.methods = study.methods[:1]
        settings = sorted(
            (key, re.sub(r" at 0x\w+", "", repr(value)))
            for key, value in selector.get_params().items()
        )
        self.description = f"{type(selector).__name__} {digest(settings)[:8]}"

    def fit(self, run: Run, case: Case) -> tuple[Array, NullDistribution, Array]:
        """The selection on the response, the null, and the response's own path."""
        runner, design, study = run.shards.runner, run.study.design, run.study
        names = design.features if design.labels.readers and design.features.is_unique else None
        whole, me, mine = run.shards.take(np.arange(run.shards.p)), share(self), share(case)
        (prepared,) = runner.persist(
            [dask.delayed(Refitter._prepare)(me, whole, mine, share(names))]
        )
        first = dask.delayed(Refitter._select)(me, prepared, mine, share(case.response))
        (positions, own), fates = runner.compute([first, prepared.fates])
        samples = {}
        for resamples in study.nulls(case, most_shifts=1):
            numbers, node = (
                np.arange(1, resamples.families(study.resamples) * resamples.shifts),
                share(resamples),
            )
            parts = [numbers[i : i + 8] for i in range(0, len(numbers), 8)]
            rows: list[Array] = []
            for stretch in runner.stretches(f"Refitting ({resamples.method})", len(parts)):
                keys = [
                    f"fits-{digest(resamples.key, self.description, part)}"
                    for part in parts[stretch]
                ]
                done = {key: saved["paths"] for key in keys if (saved := runner.journal.load(key))}
                tasks = {
                    key: dask.delayed(Refitter._refit)(me, prepared, mine, node, share(part))
                    for key, part in zip(keys, parts[stretch], strict=True)
                    if key not in done
                }
                for key, paths in zip(
                    tasks, runner.compute([*tasks.values()], [*tasks.values()]), strict=True
                ):
                    runner.journal.save(key, paths=paths)
                    done[key] = paths
                rows += [done[key] for key in keys]
            samples[resamples.method] = np.concatenate(rows)
        return positions, NullDistribution(samples=samples, **run.record(case, fates)), own

    def _prepare(self, block: Block, case: Case, names: Any) -> _Prepared:
        layout, everything = case.layout, np.arange(block.shape[1])
        fate = fates_of(block, everything, layout)
        positions = np.flatnonzero(fate <= FATES.index("constant"))
        values = finite_columns(block, everything, layout)[positions]
        means = np.nansum(values, axis=1, keepdims=True) / np.maximum(
            (values == values).sum(1, keepdims=True), 1
        )
        values = np.where(np.isnan(values), means, values)
        if not self.labels and layout.freedom < layout.n - 1:
            values = layout.residuals(values) + means
        X = np.asfortranarray(values[:, np.argsort(layout.rows)].T)
        X = X if names is None else pd.DataFrame(X, columns=names[positions], copy=False)
        return _Prepared(X, positions, np.bincount(fate, minlength=len(FATES)))

    def _refit(
        self, prepared: _Prepared, case: Case, resamples: Resamples, numbers: Array
    ) -> Array:
        return np.array([self._select(prepared, case, row)[1] for row in resamples.raw(numbers)])

    def _select(self, prepared: _Prepared, case: Case, replicate: Array) -> tuple[Array, Array]:
        """The selection for one replicate, and its correlation at each size."""
        from sklearn.base import clone

        layout, order = case.layout, np.argsort(case.layout.rows)
        if self.labels:
            y, levels = (
                case.values + case.length * (replicate - case.response),
                np.unique(case.values),
            )
            y = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, y)]
        else:
            left = layout.residuals(replicate)
            y = case.values.mean() + case.length * left / max(float(np.linalg.norm(left)), 1e-300)
        with warnings.catch_warnings(action="ignore"):  # fits to noise rarely converge quietly
            fitted = clone(self.selector).fit(prepared.X.copy(), y[order])
        kept = np.sort(support(fitted, len(prepared.positions)))
        values = np.asarray(prepared.X)[:, kept].T[:, np.argsort(order)]
        squares = Model.of(Case.of(None, layout, y, []), kept, values).squares[: self.size]
        path = np.pad(correlations(np.append(1, squares)), (0, self.size - len(squares)), "edge")[
            1:
        ]
        return prepared.positions[kept], path
