"""The best fit of every replicate at every size: scans and searches, in rounds, checkpointed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import dask
import numpy as np
from dask.delayed import Delayed

from dspur.engine import plan, searching
from dspur.engine.passes import Scan, scan_pass
from dspur.engine.runner import share
from dspur.engine.searching import Gathered, Work
from dspur.engine.shards import Shards
from dspur.kernels.blocks import Array
from dspur.kernels.families import GROUP, Given, Replicates
from dspur.kernels.forward import PICKS
from dspur.kernels.layout import Layout, digest
from dspur.kernels.panels import FATES
from dspur.kernels.scan import Top, stack

_WAVE_BYTES = 2**29  # of replicates in one pass; fixed, so that any cluster can resume a run


@dataclass(frozen=True)
class Request:
    """The first `families` families of some replicates. With `profile`, its best columns."""

    replicates: Replicates
    families: int = 1
    profile: int = 0


@dataclass(frozen=True)
class Fits:
    squares: Array  # replicates × sizes: 1 − R²
    picks: Array  # of `Given` vectors only
    fates: Array
    top: Top | None = None
    certified: bool = False  # by an exact search, for every replicate
    supports: Array | None = None  # that it found for `Given` vectors


class _Job:
    """Some families of one request, and how far each of their replicates has come."""

    def __init__(self, request: Request, families: range, size: int, chosen: plan.Plan) -> None:
        replicates = request.replicates
        self.request, self.plan, self.layout = request, chosen, replicates.layout
        # At size 1 the scan's best column is the answer; only the observed one is rescored.
        self.direct = bool(request.profile) or (size == 1 and not isinstance(replicates, Given))
        keep = request.profile or (1 if self.direct else chosen.pool)
        self.scan = Scan.of(replicates, families, keep, bool(request.profile))
        count = len(families) * replicates.shifts
        self.numbers = families.start * replicates.shifts + np.arange(count)
        self.squares, self.fates = np.ones((count, size)), np.zeros(len(FATES), np.int64)
        self.picks = np.full((0 if self.direct else count, size, PICKS), -1, np.int32)
        self.round, self.open = np.zeros(count, np.int32), np.ones(count, bool)
        self.top: Top | None = None

    STATE = ("squares", "fates", "picks", "round", "open")


class Fitter:
    """Fits sizes 1..`size`. With `thorough`, it searches all columns if they fit in memory."""

    def __init__(self, shards: Shards, size: int, label: str, thorough: bool = False) -> None:
        self.shards, self.size, self.label, self.thorough = shards, size, label, thorough
        self.runner, self.journal = shards.runner, shards.runner.journal
        self.plans: dict[str, plan.Plan] = {}
        self.resident: dict[str, Delayed] = {}

    def fit(self, requests: Sequence[Request]) -> list[Fits]:
        parts = [self._stored(request) for request in requests]
        for wave in self._waves(requests, parts):
            jobs = [job for _, job in wave]
            name = digest(
                *(self._name(job.request, job.scan.families.start) for job in jobs),
                [len(job.numbers) for job in jobs],
            )
            self._run(jobs, name)
            for number, job in wave:
                given = isinstance(job.request.replicates, Given)
                picks = job.picks if given else job.picks[:0]
                parts[number].append(Fits(job.squares, picks, job.fates, job.top))
                if not job.request.profile:
                    saved = {"squares": job.squares, "picks": picks, "fates": job.fates}
                    self.journal.save(self._name(job.request, job.scan.families.start), **saved)
        self.resident.clear()
        return [
            Fits(
                np.concatenate([f.squares for f in fits])[
                    : request.families * request.replicates.shifts
                ],
                np.concatenate([f.picks for f in fits]),
                fits[0].fates,
                fits[0].top,
            )
            for request, fits in zip(requests, parts, strict=True)
        ]

    def subsets(self, given: Given, fits: Fits) -> Array:
        """The subset behind each of `fits.squares` (vectors × sizes × size, −1 for gaps)."""
        work = Work(np.arange(len(fits.picks)), fits.picks)
        task = dask.delayed(searching.subsets)(self._gathered(work), share(given), share(work))
        return self.runner.compute([task])[0]

    def _name(self, request: Request, first: int) -> str:
        if not self.journal.keeps:
            return ""
        where = self.shards.key, self.shards.windows
        return "fits-" + digest(request.replicates.key, *where, self.size, request.profile, first)

    def _stored(self, request: Request) -> list[Fits]:
        """The fits that an earlier run, perhaps with fewer replicates, left in the journal."""
        found: list[Fits] = []
        while saved := self.journal.load(self._name(request, _families(found, request))):
            found.append(Fits(saved["squares"], saved["picks"], saved["fates"]))
        return found

    def _plan(self, layout: Layout) -> plan.Plan:
        if layout.key not in self.plans:
            everything = (
                self.thorough and self.size > 1 and plan.fits_in_memory(layout, self.shards.p)
            )
            self.plans[layout.key] = (
                plan.Plan(0) if everything else plan.choose(self.shards, layout, self.size)
            )
        return self.plans[layout.key]

    def _waves(
        self, requests: Sequence[Request], parts: list[list[Fits]]
    ) -> Iterator[list[tuple[int, _Job]]]:
        wave, room = list[tuple[int, _Job]](), _WAVE_BYTES
        for number, request in enumerate(requests):
            replicates, start = request.replicates, _families(parts[number], request)
            while start < request.families:
                chosen = self._plan(replicates.layout)
                kept = 3 * self.size + chosen.pool if self.size > 1 else 4
                each = 4 * replicates.layout.n + 16 * kept * replicates.shifts
                count = min(request.families - start, max(1, room // each // GROUP) * GROUP)
                wave.append((number, _Job(request, range(start, start + count), self.size, chosen)))
                start, room = start + count, room - count * each
                if room < GROUP * each:
                    yield wave
                    wave, room = [], _WAVE_BYTES
        if wave:
            yield wave

    def _run(self, jobs: list[_Job], name: str) -> None:
        for key, value in (self.journal.load(f"wave-{name}") or {}).items():
            field, _, number = key.partition("-")
            setattr(jobs[int(number)], field, value)
        for round_ in range(self.size):
            if not any((job.open & (job.round == round_)).any() for job in jobs):
                continue
            tops = self._nominate(jobs, round_, f"wave-{name}-{round_}")
            for key in dict.fromkeys(job.layout.key for job in jobs if not job.direct):
                mine = [job for job in jobs if job.layout.key == key and not job.direct]
                works = [pair for job in mine for pair in self._work(job, round_, tops.get(job))]
                for stretch in self.runner.stretches(f"{self.label} (subsets)", len(works)):
                    self._search(works[stretch])
                    state = {f"{f}-{i}": getattr(j, f) for i, j in enumerate(jobs) for f in j.STATE}
                    self.journal.save(f"wave-{name}", **state)

    def _nominate(self, jobs: list[_Job], round_: int, name: str) -> dict[_Job, Top]:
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
            scan_pass(self.shards, [scan for _, scan in scans], name, self.label) if scans else []
        )
        tops = {
            job: stack([top for (owner, _), top in zip(scans, found, strict=True) if owner is job])
            for job in dict.fromkeys(job for job, _ in scans)
        }
        for job, top in tops.items():
            job.fates = top.fates
            if job.direct:
                job.squares[:, 0], job.open[:] = 1 - top.correlations.max(axis=1) ** 2, False
                job.top = top if job.request.profile else None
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
        return not job.plan.pool or (often and roomy and self.size > 1)

    def _gathered(self, work: Work) -> Delayed:
        positions = np.unique(work.wanted[work.wanted >= 0])
        return dask.delayed(Gathered)(self.shards.take(positions), share(positions))

    def _search(self, works: list[tuple[_Job, Array, Work]]) -> None:
        layout = works[0][0].layout
        if layout.key not in self.resident and any(self._holds_all(job) for job, _, _ in works):
            self.resident.clear()
            node = dask.delayed(searching.resident)(share(layout), list(self.shards.nodes))
            (self.resident[layout.key],) = self.runner.persist([node])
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


def _families(parts: list[Fits], request: Request) -> int:
    return sum(len(part.squares) for part in parts) // request.replicates.shifts
