"""The best fit that the search finds for every replicate, at every size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dspur.engine.journal import Key
from dspur.engine.scanning import scan
from dspur.engine.shards import Shards
from dspur.engine.subsets import plan
from dspur.engine.subsets.plan import AllColumns, Plan, Pools
from dspur.engine.subsets.rounds import Job, Rounds, gathered
from dspur.engine.subsets.work import Work, search, subsets
from dspur.engine.tasks import call
from dspur.engine.waves import Arrays, Part, Request, in_waves
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given
from dspur.kernels.scan import Top
from dspur.kernels.steps import no_picks

# Raise it with any change to what a search finds: a run must not mix the fits of two searches.
_SEARCH_VERSION = 2
_RESCORED = Pools(32)  # of a given vector's best single columns


@dataclass(frozen=True)
class Fits:
    squares: Array  # replicates × sizes: 1 − R²
    picks: Array  # of `Given` vectors only
    status_counts: Array
    certified: bool = False  # by an exact search, for every replicate
    supports: Array | None = None  # that it found for `Given` vectors


class Fitter:
    """Fits sizes 1..`size`. With `thorough`, it searches all columns if they fit in memory."""

    def __init__(self, shards: Shards, size: int, label: str, thorough: bool = False) -> None:
        self.shards, self.size, self.label, self.thorough = shards, size, label, thorough
        self.runner = shards.runner
        self.plans: dict[str, Plan] = {}

    def fit(self, requests: Sequence[Request]) -> list[Fits]:
        if self.size == 1:
            return self._single_columns(requests)
        rounds = Rounds(self.shards, self.size, self.label)

        def compute(wave: list[Part], key: Key) -> list[Arrays]:
            jobs = [
                Job(part, self.size, self._plan(part.request), key.child("job", index))
                for index, part in enumerate(wave)
            ]
            rounds.run(jobs, key)
            return [job.fits() for job in jobs]

        settings = self.size, self.thorough, _SEARCH_VERSION
        task = Key("fits", (*self.shards.identity, *settings), lasting=True)
        found = in_waves(self.runner.journal, task, requests, self._candidates, compute)
        return [
            Fits(
                np.concatenate([part["squares"] for part in parts])[: request.count],
                np.concatenate([part["picks"] for part in parts]),
                parts[0]["status_counts"],
            )
            for request, parts in zip(requests, found, strict=True)
        ]

    def subsets(self, given: Given, fits: Fits) -> Array:
        """The subset behind each of `fits.squares` (vectors × sizes × size, −1 for gaps)."""
        work = Work(np.arange(len(fits.picks)), fits.picks)
        return call(self.runner, subsets, gathered(self.shards, work), given, work)

    def _single_columns(self, requests: Sequence[Request]) -> list[Fits]:
        """The scan's best column is the answer. Only `Given` vectors have theirs rescored."""
        requests = [
            replace(request, keep=_RESCORED.size)
            if isinstance(request.replicates, Given)
            else request
            for request in requests
        ]
        tops = scan(self.shards, requests, self.label)
        return [
            self._rescored(request.replicates, top)
            if isinstance(request.replicates, Given)
            else Fits(1 - top.correlations**2, no_picks(0, 1), top.status_counts)
            for request, top in zip(requests, tops, strict=True)
        ]

    def _rescored(self, given: Given, top: Top) -> Fits:
        count = len(top.keys)
        pools = np.sort(top.columns, axis=1)
        work = Work(np.arange(count), no_picks(count, 1), pools, top.correlations.min(axis=1))
        found = call(self.runner, search, gathered(self.shards, work), given, work, _RESCORED)
        return Fits(found.squares, found.picks, top.status_counts)

    def _candidates(self, request: Request) -> int:
        chosen = self._plan(request)
        return 3 * self.size + (chosen.size if isinstance(chosen, Pools) else 0)

    def _plan(self, request: Request) -> Plan:
        layout = request.replicates.layout
        if self.thorough and plan.fits_in_memory(layout, self.shards.p):
            return AllColumns()
        if layout.key not in self.plans:
            self.plans[layout.key] = plan.choose(self.shards, layout, self.size)
        return self.plans[layout.key]
