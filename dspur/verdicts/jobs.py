"""A study with the question asked of it, carried out through the caller's store if there is one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from dspur.engine.identity import design_fingerprint
from dspur.kernels.layout import digest
from dspur.study import mixed
from dspur.study.run import Run, on_scheduler, start
from dspur.study.study import Study
from dspur.verdicts.records import Tree, plain, versions
from dspur.verdicts.results import Result
from dspur.verdicts.several import Results, packaged, unpackaged

if TYPE_CHECKING:
    from dspur.engine.store import Store

R = TypeVar("R", bound=Result)


class Job(Generic[R]):
    """`own` are the analysis's own options, which results record. `inputs` are any more data."""

    def __init__(
        self,
        study: Study,
        result_type: type[R],
        own: Mapping[str, object],
        inputs: Sequence[object] = (),
    ) -> None:
        self.study = study
        self.result_type = result_type
        self.inputs = inputs
        self.settings = plain({**study.recorded, "methods": study.methods, **own})

    def answer(self, compute: Callable[[Run], Iterable[R]]) -> R | Results[R]:
        """The stored results, or else those that `compute` gives for the traits of a run."""
        if self.stored is not None:
            return self.stored
        with self.running() as run:
            return self.keep(result for each in mixed.whitened(run) for result in compute(each))

    @cached_property
    def stored(self) -> R | Results[R] | None:
        """The answer to this very job, if the store has it. Another job's store is refused."""
        if not (self._store and self._store.holds(self._identity, self.study.n_resamples)):
            return None
        trees, several = self._store.results()
        return packaged(map(self.result_type.from_tree, trees), several)

    @contextmanager
    def running(self) -> Iterator[Run]:
        """Open the scheduler and the device, and write to the store unless it is finished."""
        study = self.study
        with ExitStack() as stack:
            shards = stack.enter_context(on_scheduler(study))
            if self._store and self.stored is None:
                writing = self._store.open(self._identity, study.n_resamples, versions())
                shards.runner.journal = stack.enter_context(writing)
            yield start(study, shards, self.settings | {"n_resamples": study.n_resamples})

    def keep(self, results: Iterable[R]) -> R | Results[R]:
        """The answer that the results make up, once it is in the store."""
        answer = packaged(results, self.study.several)
        if self._store:
            kept = unpackaged(answer)
            self._store.finish((result.tree() for result in kept), len(kept), self.study.several)
        return answer

    @cached_property
    def _store(self) -> "Store | None":
        location = self.study.options["store"]
        if location is None:
            return None
        from dspur.engine.store import Store  # Zarr is slow to import

        return Store(location)

    @cached_property
    def _identity(self) -> Tree:
        study = self.study
        return {
            "kind": self.result_type.kind,
            "seed": study.seed,
            **self.settings,
            "design": design_fingerprint(study.design, study.options["scheduler"]),
            "response": _response_key(study),
            "inputs": digest(*self.inputs, study.kinship and study.kinship.key, *study.genome.keys),
        }


def _response_key(study: Study) -> str:
    """Covers the responses, the samples, their groups and covariates, and the excluded features.

    A layout's own key would not do: its basis may differ in the last bits between machines.
    """
    parts: list[object] = []
    for trait in study.traits:
        layout = trait.layout
        parts += [trait.name, trait.outcome.key, trait.exchange.key]
        parts += [layout.rows, layout.groups, layout.filters.excluded]
    covariates = study.inputs.covariates.values()
    return digest(*parts, *(getattr(column, "codes", column) for column in covariates))
