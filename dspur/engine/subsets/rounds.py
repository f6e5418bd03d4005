"""The search of one wave of replicates, in rounds: scan for pools, search them, checkpoint.

A replicate whose pool has gone stale waits for the next round. Plans without pools need just one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import dask
import numpy as np

from dspur.engine.journal import Key
from dspur.engine.runner import share
from dspur.engine.scanning import Scan, scan_pass
from dspur.engine.shards import Shards
from dspur.engine.subsets import plan
from dspur.engine.subsets.columns import Gathered, resident_for
from dspur.engine.subsets.plan import Plan, Pools
from dspur.engine.subsets.work import Progress, Work, residuals, search
from dspur.engine.tasks import Node, hold
from dspur.engine.waves import Arrays, Part
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given
from dspur.kernels.panels import STATUSES
from dspur.kernels.scan import Top, stack
from dspur.kernels.steps import no_picks

_RESIDUAL_VALUES = 2**24  # in the vectors of one later scan
_GANG = 32  # replicates that a search of all columns takes together


class Job:
    """Some families of one request, and how far each of their replicates has come."""

    def __init__(self, part: Part, size: int, chosen: Plan, key: Key) -> None:
        self.key = key  # of its checkpoint
        self.replicates = part.request.replicates
        self.node = share(self.replicates)
        self.layout = self.replicates.layout
        self.families = part.families
        self.plan = chosen
        count = len(part.families) * self.replicates.family_size
        self.numbers = part.families.start * self.replicates.family_size + np.arange(count)
        self.squares = np.ones((count, size))
        self.status_counts = np.zeros(len(STATUSES), np.int64)
        self.picks = no_picks(count, size)
        self.round = np.zeros(count, np.int32)  # that each replicate is in, or ended in
        self.open = np.ones(count, bool)

    def state(self) -> Arrays:
        names = "squares", "status_counts", "picks", "round", "open"
        return {name: getattr(self, name) for name in names}

    def waiting(self, round_: int) -> Array:
        """Which replicates that round has yet to search."""
        return self.open & (self.round == round_)

    def record(self, rows: Array, progress: Progress) -> None:
        self.picks[rows] = progress.picks
        self.squares[rows] = progress.squares
        self.open[rows] = progress.stale
        self.round[rows[progress.stale]] += 1
        if progress.status_counts is not None:
            self.status_counts = progress.status_counts

    def fits(self) -> Arrays:
        picks = self.picks if isinstance(self.replicates, Given) else self.picks[:0]
        return {"squares": self.squares, "picks": picks, "status_counts": self.status_counts}


@dataclass(frozen=True)
class _Task:
    job: Job
    rows: Array  # of the job's replicates
    work: Work


def gathered(shards: Shards, work: Work) -> Node:
    """The columns that some work touches."""
    positions = np.unique(work.wanted[work.wanted >= 0])
    return dask.delayed(Gathered)(shards.take(positions), share(positions))


class Rounds:
    """Searches waves of jobs at one size. It keeps at most one layout's columns resident."""

    def __init__(self, shards: Shards, size: int, label: str) -> None:
        self.shards, self.size, self.label = shards, size, label
        self.runner = shards.runner
        self.resident: dict[str, Node] = {}

    def run(self, jobs: list[Job], key: Key) -> None:
        by_layout: dict[str, list[Job]] = {}
        for job in jobs:
            vars(job).update(self.runner.journal.load(job.key) or {})
            by_layout.setdefault(job.layout.key, []).append(job)
        for round_ in range(self.size):
            if not any(job.waiting(round_).any() for job in jobs):
                continue
            tops = self._nominate(jobs, round_, key.child(round_))
            for alike in by_layout.values():
                tasks = [task for job in alike for task in self._tasks(job, round_, tops.get(job))]
                for graph in self.runner.graphs(f"{self.label} (subsets)", len(tasks)):
                    self._search(tasks[graph])

    def _nominate(self, jobs: list[Job], round_: int, key: Key) -> dict[Job, Top]:
        """One pass, which gives a pool to each replicate that has reached this round."""
        scans = [(job, scan) for job in jobs for scan in self._scans(job, round_)]
        if not scans:
            return {}
        found = scan_pass(self.shards, [scan for _, scan in scans], key, self.label)
        tops: dict[Job, list[Top]] = {}
        for (job, _), top in zip(scans, found, strict=True):
            tops.setdefault(job, []).append(top)
            job.status_counts = top.status_counts
        return {job: stack(parts) for job, parts in tops.items()}

    def _scans(self, job: Job, round_: int) -> Iterator[Scan]:
        """Of the replicates themselves at first, and later of what their picks leave of them."""
        if not isinstance(job.plan, Pools):
            return
        if round_ == 0:
            family_size = job.replicates.family_size
            yield Scan(job.node, job.layout, family_size, job.families, job.plan.size)
            return
        depth = 1 + round_ if job.plan.partial else 1
        step = max(1, _RESIDUAL_VALUES // job.layout.n // depth)
        for rows in _pieces(np.flatnonzero(job.round >= round_), step):
            work = Work(job.numbers[rows], job.picks[rows])
            arguments = self._columns(job, work), job.node, share(work), job.plan.partial
            node = dask.delayed(residuals)(*arguments)
            yield Scan(node, job.layout, 1, range(len(rows)), job.plan.size, depth=depth)

    def _tasks(self, job: Job, round_: int, top: Top | None) -> Iterator[_Task]:
        """`top` has a row for each replicate that reached this round, even if it has ended."""
        reached = np.flatnonzero(job.round >= round_)
        waiting = np.flatnonzero(job.waiting(round_)[reached])
        pools = None if top is None else np.sort(top.columns, axis=1)
        cuts = None if top is None else top.correlations.min(axis=1)
        for places in _pieces(waiting, self._task_size(job, len(waiting))):
            rows = reached[places]
            nominated = () if pools is None or cuts is None else (pools[places], cuts[places])
            yield _Task(job, rows, Work(job.numbers[rows], job.picks[rows], *nominated))

    def _task_size(self, job: Job, count: int) -> int:
        """How many of `count` replicates one task should search."""
        values = count * self.size * job.layout.n
        if not isinstance(job.plan, Pools):
            seconds = values * self.shards.p * (2e-11 if job.plan == plan.AllColumns() else 4e-12)
            return _GANG * max(1, math.ceil(count / self.runner.task_count(seconds) / _GANG))
        n_tasks = self.runner.task_count(values * job.plan.size * 1.5e-10)
        if not self._holds_all(job):
            pooled = count * job.plan.size
            room = self.runner.budget / 2 / self.shards.column_bytes
            if min(pooled, self.shards.p) > room:
                n_tasks = max(n_tasks, math.ceil(pooled / room))
        return max(1, math.ceil(count / n_tasks))

    def _holds_all(self, job: Job) -> bool:
        """Whether to standardise the whole design once, as even pools would touch much of it."""
        if not isinstance(job.plan, Pools):
            return True
        p = self.shards.p
        often = 2 * len(job.numbers) * job.plan.size > p
        within_budget = 4 * job.layout.n * p <= 2 * self.runner.budget
        return often and within_budget and plan.fits_in_memory(job.layout, p)

    def _columns(self, job: Job, work: Work) -> Node:
        if job.layout.key in self.resident:
            return self.resident[job.layout.key]
        return gathered(self.shards, work)

    def _search(self, tasks: list[_Task]) -> None:
        """The tasks have one layout, and so one plan."""
        layout, chosen = tasks[0].job.layout, tasks[0].job.plan
        if layout.key not in self.resident and any(self._holds_all(task.job) for task in tasks):
            self.resident.clear()
            sources = self.shards.nodes
            self.resident[layout.key] = hold(self.runner, resident_for, chosen, layout, *sources)
        shared_plan = share(chosen)
        nodes = [
            dask.delayed(search)(
                self._columns(task.job, task.work), task.job.node, share(task.work), shared_plan
            )
            for task in tasks
        ]
        for task, progress in zip(tasks, self.runner.compute(nodes, nodes), strict=True):
            task.job.record(task.rows, progress)
        for job in {task.job for task in tasks}:
            self.runner.journal.save(job.key, **job.state())


def _pieces(values: Array, step: int) -> list[Array]:
    return [values[start : start + step] for start in range(0, len(values), step)]
