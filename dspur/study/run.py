"""A study under way: its design as the engine holds it, and the traits that share its passes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from dspur.engine.runner import Runner, running
from dspur.engine.scanning import count_statuses, scan, use_device
from dspur.engine.shards import Shards
from dspur.engine.subsets import Fits, Fitter
from dspur.engine.tasks import gather
from dspur.engine.waves import Request
from dspur.errors import InfiniteValueError, InputError
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top
from dspur.nulls import Null
from dspur.study.components import with_components
from dspur.study.study import Study
from dspur.study.trait import Trait

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Run:
    study: Study
    shards: Shards
    traits: Sequence[Trait]
    settings: Mapping[str, object] = field(default_factory=dict)  # for the results' `options`
    unwhitened: "Run | None" = None  # under a mixed model, the same one trait as it was before

    @property
    def runner(self) -> Runner:
        return self.shards.runner

    def alone(self, trait: Trait) -> "Run":
        return replace(self, traits=[trait])

    def columns(self, trait: Trait, positions: Array) -> Array:
        """Some columns as rows of float64 in the trait's order, with NaN for missing."""
        return gather(self.shards, trait.layout, positions)

    def names(self, positions: Array) -> list[str | int]:
        return self.study.design.labels.names(positions)

    def requests(self, nulls: Sequence[Null], n_resamples: int | None = None) -> list[Request]:
        count = n_resamples or self.study.n_resamples
        return [Request(null, null.families(count)) for null in nulls]

    def scan(self, requests: Sequence[Sequence[Request]], label: str) -> list[list[Top]]:
        """The best columns for each trait's requests, from one pass."""
        return _regrouped(scan(self.shards, list(itertools.chain(*requests)), label), requests)

    def fit(self, fitter: Fitter, requests: Sequence[Sequence[Request]]) -> list[list[Fits]]:
        """The best subsets for each trait's requests, from the same passes."""
        return _regrouped(fitter.fit(list(itertools.chain(*requests))), requests)

    @cached_property
    def status_counts(self) -> Array:
        """Of the columns that a pass covers, for a run of one trait."""
        (trait,) = self.traits
        return count_statuses(self.shards, trait.layout)


@contextmanager
def on_scheduler(study: Study) -> Iterator[Shards]:
    """The study's design, where the caller asked for it to be computed on."""
    options, design = study.options, study.design
    with running(options["scheduler"], options["progress"]) as runner:
        use_device(runner, options["device"])
        try:
            yield Shards.of(design.source, runner)
        except InfiniteValueError as error:  # workers know a column only by its position
            (name,) = design.labels.names(np.array([error.column]))
            raise InputError(f"The feature {name!r} of the design has an infinite value.") from None


def start(study: Study, shards: Shards, settings: Mapping[str, object]) -> Run:
    """The run, with the differences and principal components that need the design's values."""
    if difference := study.timeline.difference:
        shards = shards.mapped(difference, shards.n, "difference")
    count = study.options["pcs"]
    traits = with_components(shards, study, count) if count else study.traits
    return Run(study, replace(shards, windows=study.genome.windows), traits, settings)


def _regrouped(results: list[T], requests: Sequence[Sequence[Request]]) -> list[list[T]]:
    remaining = iter(results)
    return [list(itertools.islice(remaining, len(own))) for own in requests]
