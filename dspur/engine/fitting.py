"""The best fit of every replicate at every size: scans and searches, in rounds, checkpointed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import dask
import numpy as np
from dask.delayed import Delayed

from dspur.engine import plan, searching
from dspur.engine.journal import Key
from dspur.engine.runner import share
from dspur.engine.scanning import Scan, scan, scan_pass
from dspur.engine.searching import Gathered, Work
from dspur.engine.shards import Shards
from dspur.engine.tasks import call, hold
from dspur.engine.waves import Arrays, Part, Request, in_waves
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given
from dspur.kernels.forward import PICKS
from dspur.kernels.layout import Layout
from dspur.kernels.panels import FATES
from dspur.kernels.scan import Top, stack


@dataclass(frozen=True)
class Fits:
    squares: Array  # replicates × sizes: 1 − R²
    picks: Array  # of `Given` vectors only
    fates: Array
    certified: bool = False  # by an exact search, for every replicate
    supports: Array | None = None  # that it found for `Given` vectors


class _Job:
    """Some families of one request, and how far each of their replicates has come."""

    def __init__(self, part: Part, size: int, chosen: plan.Plan) -> None:
        replicates = part.request.replicates
        self.plan = chosen
        self.layout = replicates.layout
        self.given = isinstance(replicates, Given)
        self.scan = Scan.of(replicates, part.families, chosen.pool)
        count = len(part.families) * replicates.family_size
        self.numbers = part.families.start * replicates.family_size + np.arange(count)
        self.squares = np.ones((count, size))
        self.fates = np.zeros(len(FATES), np.int64)
        self.picks = np.full((count, size, PICKS), -1, np.int32)
        self.round = np.zeros(count, np.int32)
        self.open = np.ones(count, bool)

    def fits(self) -> Arrays:
        picks = self.picks if self.given else self.picks[:0]
        return {"squares": self.squares, "picks": picks, "fates": self.fates}

    STATE = ("squares", "fates", "picks", "round", "open")


class Fitter:
    """Fits sizes 1..`size`. With `thorough`, it searches all columns if they fit in memory."""

    def __init__(self, shards: Shards, size: int, label: str, thorough: bool = False) -> None:
        self.shards, self.size, self.label, self.thorough = shards, size, label, thorough
        self.runner, self.journal = shards.runner, shards.runner.journal
        self.plans: dict[str, plan.Plan] = {}
        self.resident: dict[str, Delayed] = {}

    def fit(self, requests: Sequence[Request]) -> list[Fits]:
        if self.size == 1:
            return self._single_columns(requests)
        task = Key("fits", (*self.shards.identity, self.size), lasting=True)
        found = in_waves(self.journal, task, requests, self._candidates, self._run)
        self.resident.clear()
        return [
            Fits(
                np.concatenate([part["squares"] for part in parts])[: request.count],
                np.concatenate([part["picks"] for part in parts]),
                parts[0]["fates"],
            )
            for request, parts in zip(requests, found, strict=True)
        ]

    def subsets(self, given: Given, fits: Fits) -> Array:
        """The subset behind each of `fits.squares` (vectors × sizes × size, −1 for gaps)."""
        work = Work(np.arange(len(fits.picks)), fits.picks)
        task = dask.delayed(searching.subsets)(self._gathered(work), share(given), share(work))
        return self.runner.compute([task])[0]

    def _single_columns(self, requests: Sequence[Request]) -> list[Fits]:
        """The scan's best column is the answer. Only `Given` vectors have theirs rescored."""
        requests = [
            replace(request, keep=self._plan(request.replicates.layout).pool)
            if isinstance(request.replicates, Given)
            else request
            for request in requests
        ]
        found = []
        for request, top in zip(requests, scan(self.shards, requests, self.label), strict=True):
            squares = 1 - top.correlations**2
            picks = np.empty((0, 1, PICKS), np.int32)
            if isinstance(request.replicates, Given):
                picks = np.full((request.count, 1, PICKS), -1, np.int32)
                pools = np.sort(top.columns, axis=1)
                work = Work(np.arange(request.count), picks, pools, top.correlations.min(axis=1))
                shared = self._gathered(work), request.replicates, work
                picks, squares, _ = call(self.runner, searching.search, *shared)
            found.append(Fits(squares, picks, top.fates))
        return found

    def _candidates(self, request: Request) -> int:
        return 3 * self.size + self._plan(request.replicates.layout).pool

    def _plan(self, layout: Layout) -> plan.Plan:
        if layout.key not in self.plans:
            everything = (
                self.thorough and self.size > 1 and plan.fits_in_memory(layout, self.shards.p)
            )
            self.plans[layout.key] = (
                plan.Plan(0) if everything else plan.choose(self.shards, layout, self.size)
            )
        return self.plans[layout.key]

    def _run(self, wave: list[Part], key: Key) -> list[Arrays]:
        jobs = [_Job(part, self.size, self._plan(part.request.replicates.layout)) for part in wave]
        for name, value in (self.journal.load(key) or {}).items():
            field, _, number = name.partition("-")
            setattr(jobs[int(number)], field, value)
        by_layout: dict[str, list[_Job]] = {}
        for job in jobs:
            by_layout.setdefault(job.layout.key, []).append(job)
        for round_ in range(self.size):
            if not any((job.open & (job.round == round_)).any() for job in jobs):
                continue
            tops = self._nominate(jobs, round_, key.child(round_))
            for mine in by_layout.values():
                works = [pair for job in mine for pair in self._work(job, round_, tops.get(job))]
                for graph in self.runner.graphs(f"{self.label} (subsets)", len(works)):
                    self._search(works[graph])
                    state = {f"{f}-{i}": getattr(j, f) for i, j in enumerate(jobs) for f in j.STATE}
                    self.journal.save(key, **state)
        return [job.fits() for job in jobs]

    def _nominate(self, jobs: list[_Job], round_: int, key: Key) -> dict[_Job, Top]:
        """One pass, over the replicates themselves or over the residuals of the stale ones."""
        scans: list[tuple[_Job, Scan]] = []
        for job in jobs:
            if round_ == 0 and job.scan.keep:
                scans.append((job, job.scan))
            rows = np.flatnonzero(job.round >= max(round_, 1)) if round_ else np.empty(0, int)
            depth = 1 + job.plan.partial * round_
            step = max(1, 2**24 // job.layout.n // depth)
            for part in (rows[i : i + step] for i in range(0, len(rows), step)):
                work = Work(job.numbers[part], job.picks[part])
                held = self.resident.get(job.layout.key, self._gathered(work))
                node = dask.delayed(searching.residuals)(
                    held, job.scan.node, share(work), job.plan.partial
                )
                scans.append(
                    (job, Scan(node, job.layout, 1, range(len(part)), job.scan.keep, depth=depth))
                )
        found = (
            scan_pass(self.shards, [scan for _, scan in scans], key, self.label) if scans else []
        )
        tops = {
            job: stack([top for (owner, _), top in zip(scans, found, strict=True) if owner is job])
            for job in dict.fromkeys(job for job, _ in scans)
        }
        for job, top in tops.items():
            job.fates = top.fates
        return tops

    def _work(self, job: _Job, round_: int, top: Top | None) -> Iterator[tuple[_Job, Array, Work]]:
        """The job's open replicates in this round, in pieces of a task each."""
        members = np.flatnonzero(job.round >= round_)
        todo = np.flatnonzero(job.open[members] & (job.round[members] == round_))
        pool, n = job.plan.pool, job.layout.n
        seconds = len(todo) * self.size * n * (1.5e-10 * pool or 2e-11 * self.shards.p)
        count = self.runner.task_count(seconds)
        if pool and not self._holds_all(job):
            needed = min(len(todo) * pool, self.shards.p) * self.shards.column_bytes
            if needed > self.runner.budget // 2:
                count = max(
                    count,
                    math.ceil(2 * len(todo) * pool * self.shards.column_bytes / self.runner.budget),
                )
        step = max(1, math.ceil(len(todo) / count / (1 if pool else 32))) * (1 if pool else 32)
        pools = None if top is None else np.sort(top.columns, axis=1)
        cuts = None if top is None else top.correlations.min(axis=1)
        for part in (todo[i : i + step] for i in range(0, len(todo), step)):
            rows = members[part]
            nominated = (
                () if pools is None or cuts is None else (pools[part], cuts[part], job.plan.drift)
            )
            yield job, rows, Work(job.numbers[rows], job.picks[rows], *nominated)

    def _holds_all(self, job: _Job) -> bool:
        """Whether to standardise the whole design once, as the pools would touch much of it."""
        often = 2 * len(job.numbers) * job.plan.pool > self.shards.p
        size = 4 * job.layout.n * self.shards.p
        roomy = plan.fits_in_memory(job.layout, self.shards.p) and size <= 2 * self.runner.budget
        return not job.plan.pool or (often and roomy)

    def _gathered(self, work: Work) -> Delayed:
        positions = np.unique(work.wanted[work.wanted >= 0])
        return dask.delayed(Gathered)(self.shards.take(positions), share(positions))

    def _search(self, works: list[tuple[_Job, Array, Work]]) -> None:
        layout = works[0][0].layout
        if layout.key not in self.resident and any(self._holds_all(job) for job, _, _ in works):
            self.resident.clear()
            nodes = self.shards.nodes
            self.resident[layout.key] = hold(self.runner, searching.resident, layout, *nodes)
        whole = self.resident.get(layout.key)
        tasks = [
            dask.delayed(searching.search)(
                self._gathered(work) if whole is None else whole, job.scan.node, share(work)
            )
            for job, _, work in works
        ]
        results = self.runner.compute([*tasks, *([] if whole is None else [whole.fates])], tasks)
        for (job, rows, _), (picks, squares, stale) in zip(works, results, strict=False):
            job.picks[rows], job.squares[rows], job.open[rows] = picks, squares, stale
            job.round[rows] += stale
            job.fates = job.fates if whole is None else results[-1]
