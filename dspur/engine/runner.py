"""Runs graphs on the caller's scheduler, in pieces that can be checkpointed, with progress."""

import functools
import math
import os
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import dask
import dask.threaded
from dask.base import get_scheduler, named_schedulers
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from dspur.engine.journal import Journal, checkpoint_seconds

if TYPE_CHECKING:
    from dspur.engine.cluster import Cluster

_LOCAL = ("threads", "threading", "processes", "sync", "synchronous", "single-threaded")
_TASK_BYTES = 2**28
_SHORTEST = 0.005  # seconds of work that are worth a task
_MOST_TASKS = 1024  # in one graph, unless the cluster is large


class Runner:
    """`workers` tasks run at once, and each may hold about `budget` bytes."""

    def __init__(self, get: Any, client: Any, progress: bool) -> None:
        self.get = get
        self.progress = progress
        self.journal = Journal()
        self.cluster: Cluster | None = None
        if client:
            from dspur.engine import cluster

            self.cluster = cluster.Cluster(client)
        self.bar: Any = None
        self.device = "cpu"
        self.survey()

    def survey(self) -> None:
        """Count the workers, which may come and go."""
        self.workers = 1 if self.get is dask.local.get_sync else _local_workers()
        self.budget = _TASK_BYTES
        if self.cluster:
            workers = self.cluster.workers()
            self.workers = sum(worker["nthreads"] for worker in workers)
            limits = [w["memory_limit"] // w["nthreads"] // 8 for w in workers if w["memory_limit"]]
            self.budget = min([_TASK_BYTES, *limits])

    def task_count(self, seconds: float) -> int:
        """The tasks for that much work: about one a second, and as many for each worker."""
        if seconds < self.workers * _SHORTEST:
            return max(1, int(seconds / _SHORTEST))
        return self.workers * math.ceil(seconds / self.workers)

    def alone(self) -> Any:
        """A context for algebra between graphs, in which BLAS may use the idle cores."""
        return _ONE_THREAD.pools[-1].limit(limits=min(self.workers, CPU_COUNT))

    def persist(self, nodes: Sequence[Delayed]) -> list[Delayed]:
        """Nodes whose results serve several graphs."""
        if self.cluster:
            return self.cluster.persist(nodes)
        return [share(value) for value in self.compute(nodes)]

    def compute(self, tasks: Sequence[Delayed], ticks: Sequence[Delayed] = ()) -> list[Any]:
        """The results of `tasks`. The progress bar moves as each of `ticks` ends."""
        self.journal.write_if_due()
        ticks = ticks if self.bar is not None else ()
        if self.cluster:
            return self.cluster.compute(tasks, ticks, lambda: self.bar.update())
        keys = {task.key for task in ticks}

        def after_task(key: object, *_: object) -> None:
            if key in keys:
                self.bar.update()

        options = {"callbacks": [(None, None, None, after_task, None)]} if keys else {}
        return list(self.get(_graph(tasks), [task.key for task in tasks], **options))

    def read(self, node: Delayed) -> Any:
        """The result of a short chain of tasks, which is not worth handing to another thread."""
        if self.cluster:
            return self.compute([node])[0]
        return dask.local.get_sync(_graph([node]), node.key)

    def graphs(self, label: str, total: int, each: int = 1, most: int = 0) -> Iterator[slice]:
        """Split `total` units of `each` tasks into small graphs, short ones if journalled."""
        done = 0
        tasks = self.workers if self.journal.keeps else _MOST_TASKS
        with self._showing(label, total * each):
            while done < total:
                tasks = min(tasks, most or max(_MOST_TASKS, 8 * self.workers))
                count = max(1, max(1, tasks // self.workers) * self.workers // each)
                began = time.monotonic()
                yield slice(done, min(done + count, total))
                done += count
                if self.journal.keeps:
                    seconds = max(time.monotonic() - began, 1e-3)
                    tasks = int(count * each * checkpoint_seconds() / seconds)
                else:
                    tasks = _MOST_TASKS
                if done < total:
                    self.survey()

    @contextmanager
    def _showing(self, label: str, total: int) -> Iterator[None]:
        if not self.progress:
            yield
            return
        from tqdm.auto import tqdm

        shape = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        pace = 0.1 if sys.stderr.isatty() else 10
        try:
            with tqdm(None, label, total, False, mininterval=pace, bar_format=shape) as self.bar:
                yield
        finally:
            self.bar = None


def _graph(tasks: Sequence[Delayed]) -> dict[Any, Any]:
    """A plain graph skips Dask's optimisers, which would cost more than small jobs."""
    layers = {name: layer for task in tasks for name, layer in task.dask.layers.items()}
    return {key: node for layer in layers.values() for key, node in layer.items()}


def share(value: object) -> Delayed:
    """Put a constant in a graph once, without hashing it or looking inside it."""
    return dask.delayed(value, name=f"{type(value).__name__}-{uuid.uuid4().hex}", traverse=False)


class _OneThread:
    """Keeps BLAS to one thread, since tasks supply the parallelism, while any run is under way."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.runs = 0
        self.pools: list[ThreadpoolController] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.runs:
                # Finding the libraries is slow, so it is repeated only once SciPy's has loaded.
                if len(self.pools) < 1 + ("scipy.linalg" in sys.modules):
                    self.pools.append(ThreadpoolController())
                self.limit = self.pools[-1].limit(limits=1)
            self.runs += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.runs -= 1
            if not self.runs:
                self.limit.restore_original_limits()


_ONE_THREAD = _OneThread()


_THREAD = threading.local()


def abandoned() -> bool:
    """Whether this task's run has ended without it, as on Ctrl-C. A long task should then stop."""
    return hasattr(_THREAD, "ended") and _THREAD.ended.is_set()


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    """Threads for one run. A forked process would inherit Dask's own pool without its threads."""
    ended = threading.Event()
    pool = ThreadPoolExecutor(_local_workers(), "dspur", lambda: setattr(_THREAD, "ended", ended))
    try:
        yield pool
    finally:
        ended.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _local_workers() -> int:
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def _on_a_worker() -> bool:
    worker = sys.modules.get("distributed.worker")
    return hasattr(getattr(worker, "thread_state", None), "execution_state")


def _get(scheduler: Any) -> Any:
    """Dask's choice of scheduler. Asking it imports distributed, which is slow."""
    name = scheduler or dask.config.get("scheduler", None)
    if isinstance(name, str) and name in _LOCAL:
        return named_schedulers[name]
    if name is None and "distributed" not in sys.modules:  # so there is no client
        return dask.threaded.get
    return get_scheduler(scheduler=scheduler) or dask.threaded.get


@contextmanager
def running(scheduler: Any, progress: bool = False) -> Iterator[Runner]:
    """A runner on `scheduler`: a Dask scheduler's name, client, cluster, address or file."""
    with ExitStack() as stack:
        if isinstance(scheduler, str | os.PathLike) and scheduler not in _LOCAL:
            from dspur.engine import cluster

            scheduler = stack.enter_context(cluster.connect(os.fspath(scheduler)))
        elif hasattr(scheduler, "get_client"):
            scheduler = scheduler.get_client()
        elif scheduler is None and _on_a_worker():
            scheduler = "synchronous"  # tasks that waited for tasks could fill every slot
        get = _get(scheduler)
        if get is dask.threaded.get and not dask.config.get("pool", None):
            get = functools.partial(get, pool=stack.enter_context(_threads()))
        client = getattr(get, "__self__", None)
        stack.enter_context(_ONE_THREAD)
        yield Runner(get, client if hasattr(client, "scheduler_info") else None, progress)
