"""Carry a study out: on the caller's scheduler, and through the store if there is one."""

import functools
import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

import dspur
from dspur.data.columns import refuse_codes
from dspur.data.files import PathLike
from dspur.data.sources import Source
from dspur.engine.fitting import Fits, Fitter, Request
from dspur.engine.passes import count_fates, gather, use_device
from dspur.engine.runner import running
from dspur.engine.shards import Shards
from dspur.errors import InputError
from dspur.inference import structure
from dspur.inference.results import Result, Results, plain
from dspur.kernels.blocks import Array, unpack
from dspur.kernels.families import Resamples
from dspur.kernels.layout import digest
from dspur.kernels.panels import FATES
from dspur.study.cases import Case, Study

_SETTINGS = ("alpha", "lag", "difference", "block_length", "pcs", "screened", "rank_normal")


@dataclass(frozen=True)
class Run:
    """Cases that share one pass over `shards`."""

    study: Study
    shards: Shards
    cases: list[Case]
    settings: dict[str, Any]
    kinship: "structure.Kinship | None"

    def columns(self, case: Case, positions: Array) -> Array:
        return gather(self.shards, case.layout, positions)

    def requests(self, nulls: Sequence[Resamples], resamples: int | None = None) -> list[Request]:
        return [Request(null, null.families(resamples or self.study.resamples)) for null in nulls]

    def fit(self, fitter: Fitter, requests: Sequence[Sequence[Request]]) -> list[list[Fits]]:
        """The fits of each case's requests, from one pass."""
        found = iter(fitter.fit([request for mine in requests for request in mine]))
        return [[next(found) for _ in mine] for mine in requests]

    def record(self, case: Case, fates: Array) -> dict[str, Any]:
        """The fields that every result has."""
        if case.before:  # whitening hides why a column was left out
            fates = count_fates(
                replace(case.before[0], windows=[(0, self.shards.p)]), case.before[1].layout
            )
        if not fates[0]:
            counts = ", ".join(
                f"{count:,} {fate}" for fate, count in zip(FATES, fates, strict=True) if count
            )
            raise InputError(f"No feature is left to test among these samples: {counts}.")
        return {
            "response": plain(case.name),
            "n_samples": case.layout.n,
            "n_features": self.shards.p,
            "skipped": {
                fate: int(count) for fate, count in zip(FATES[1:], fates[1:], strict=True) if count
            },
            "notes": list(case.notes),
            "seed": self.study.seed,
            "options": self.settings | {"degrees_of_freedom": case.layout.freedom},
            "versions": versions(),
        }


def carry_out(
    study: Study,
    kind: str,
    own: dict[str, Any],
    compute: Callable[[Run], Sequence[Result]],
    inputs: Sequence[object] = (),
    whiten: bool = True,
    then: Callable[[Run, list[Any]], None] | None = None,
) -> Any:
    """The result of `compute`, or the stored one. `own` options and `inputs` identify the job.

    `then` gets the results, new or stored, while the design is still at hand.
    """
    options, filters = study.options, study.filters
    kinship = structure.Kinship.of(study)
    settings = plain(
        {name: getattr(options, name) for name in _SETTINGS}
        | {"methods": study.methods, "covariates": study.covariates, "kinship": bool(kinship)}
        | {"strata": options.strata is not None, "clusters": options.clusters is not None}
        | {"min_mac": filters.min_mac, "maf": filters.min_maf, "max_missing": filters.max_missing}
        | own
    )
    results: list[Any] = []
    store = None
    if options.store is not None:
        from dspur.engine.store import Store

        store = Store(options.store)
        job = {"kind": kind, "seed": study.seed, **settings}
        job |= {"design": _design_key(study), "response": _response_key(study)}
        job |= {"inputs": digest(*inputs, kinship and kinship.matrix)}
        if store.holds(job, study.resamples):
            results = [Result.from_tree(tree) for tree in store.results()[0]]
    if results and not then:
        return _packaged(results, study.several)
    with ExitStack() as stack:
        runner = stack.enter_context(running(options.scheduler, options.progress))
        use_device(runner, options.device)
        shards = Shards.of(study.design.source, runner)
        if not (study.design.genotypes or study.design.source.packed):
            refuse_codes(_first_columns(study.design.source, shards), study.design.name)
        if store and not results:
            runner.journal = stack.enter_context(store.open(job, study.resamples, versions()))
        if study.difference:
            shards = shards.mapped(study.difference, shards.n, "difference")
        with study.naming_features():
            cases = structure.with_components(shards, study) if options.pcs else study.cases
            run = Run(study, shards, cases, settings | {"n_resamples": study.resamples}, kinship)
            if not results:
                pairs = (kinship.whiten(shards, c) for c in cases) if kinship and whiten else None
                runs = (
                    [run]
                    if pairs is None
                    else (replace(run, shards=s, cases=[c]) for s, c in pairs)
                )
                results = [result for each in runs for result in compute(each)]
                if store:
                    store.finish([result.tree() for result in results], study.several)
                    runner.journal.drop("wave-")
            if then:
                then(run, results)
    return _packaged(results, study.several)


def _first_columns(source: Source, shards: Shards) -> Array:
    count = min(shards.p, max(1, min(256, 2**17 // shards.n)))
    if source.in_memory:
        return unpack(source.read(0, count))
    return unpack(shards.runner.compute([shards.take(np.arange(count))])[0])


def _packaged(results: list[Result], several: bool) -> Any:
    return Results((result.response, result) for result in results) if several else results[0]


def load(store: PathLike) -> Any:
    """Read the result, or the mapping of results by response, that a run left in `store`."""
    from dspur.engine.store import Store

    trees, several = Store(store).results()
    return _packaged([Result.from_tree(tree) for tree in trees], several)


@functools.cache
def versions() -> dict[str, str]:
    libraries = {
        name: version(name) for name in ("numpy", "scipy", "numba", "dask", "zarr", "pandas")
    }
    return {"dspur": dspur.__version__, "python": platform.python_version(), **libraries}


def _design_key(study: Study) -> str:
    design = study.design
    names = (
        []
        if design.source.files
        else [digest(t["feature"].tolist()) for t in design.labels.chunks()]
    )
    return digest(
        design.source.fingerprint(),
        design.shape,
        study.options.layer,
        study.options.features_in,
        *names,
    )


def _response_key(study: Study) -> str:
    """Covers the responses, the samples, their groups and covariates, and the excluded features."""
    return digest(
        *(
            part
            for case in study.cases
            for part in (
                case.name,
                case.values,
                case.layout.rows,
                case.layout.strata,
                case.layout.groups,
                case.layout.clusters,
                case.layout.filters.excluded,
            )
        ),
        *study.covariate_values,
    )
