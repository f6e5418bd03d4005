"""Reaching a Dask cluster, making sure that it can do the job, and waiting for its results."""

import asyncio
import importlib.util
import logging
import multiprocessing.resource_tracker
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import dask
import distributed

import dspur
import dspur.preload  # this end of a TLS connection needs it too
from dspur.data.sources import Source
from dspur.engine.copies import ClientFile, Compared, on_disk
from dspur.errors import RunError, redact

_RETRIES = 5
_DROPPED = (distributed.CancelledError, distributed.comm.CommClosedError)
T = TypeVar("T")


def _patience() -> float:
    return float(dask.config.get("dspur.timeout", 15))


@contextmanager
def local_cluster(workers: int) -> Iterator[distributed.Client]:
    """Single-threaded worker processes that listen on loopback only."""
    settings = {
        "distributed.worker.profile.enabled": False,
        # Dask retires a worker that is down this long after any death, even while it restarts.
        "distributed.deploy.lost-worker-timeout": "365d",
    }
    with dask.config.set(settings), ExitStack() as stack:
        # A worker that is killed leaves its own folder behind.
        folder = stack.enter_context(
            TemporaryDirectory(prefix="dspur-", ignore_cleanup_errors=True)
        )
        stack.enter_context(dask.config.set({"temporary-directory": folder}))
        with _deferring_interrupts():
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=distributed.system.MEMORY_LIMIT // workers,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        yield client


@contextmanager
def _deferring_interrupts() -> Iterator[None]:
    """A terminal sends Ctrl-C to every process. Those started here inherit a deafness to it."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    multiprocessing.resource_tracker.ensure_running()  # whose start would lift the mask
    interrupts = []
    handler = signal.signal(signal.SIGINT, lambda *_: interrupts.append(signal.SIGINT))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if interrupts:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def connect(where: str) -> Iterator[distributed.Client]:
    """A client of the scheduler at an address, or of the one that wrote a scheduler file."""
    is_file = "://" not in where and (Path(where).exists() or ":" not in where)
    if is_file and not Path(where).is_file():
        raise RunError(
            f"{where!r} is neither a scheduler file, an address such as tcp://HOST:8786, nor one "
            "of 'threads', 'processes' and 'synchronous'."
        )
    place = {"scheduler_file": where} if is_file else {"address": where}
    client = distributed.Client.__new__(distributed.Client)
    try:
        distributed.Client.__init__(client, **place, timeout=_patience(), set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, KeyError) as error:
        client.status = "closed"  # or it would try, noisily, to close when it is collected
        cause = redact(str(error.__cause__ or error))
        raise RunError(
            f"Cannot reach the scheduler at {redact(where)}: {cause}. Check that it is running "
            "and, for TLS, that Dask's configuration names your certificates."
        ) from None
    with client:
        yield client


class Cluster:
    """One run's use of a client. It outlasts dead workers and dropped connections."""

    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        self._kept: list[tuple[Sequence[Any], list[Any]]] = []  # nodes, and the same as persisted

    def workers(self) -> list[dict[str, Any]]:
        """The cluster's workers. A cluster that has none gets a little time to start one."""
        deadline = time.monotonic() + _patience()
        while not (found := self._retrying(self._identity)["workers"]):
            if time.monotonic() > deadline:
                raise RunError(
                    f"The cluster has had no workers for {_patience():g} s. Start some, or set "
                    "DASK_DSPUR__TIMEOUT to the seconds to wait for them."
                )
            time.sleep(0.1)
        return list(found.values())

    def admit(self, source: Source) -> Source:
        """The source for workers to read. Refuses those that cannot, or have another dspur."""
        originals = [ClientFile(part) for part in on_disk(source)]
        for who, (problem, differing) in self._retrying(partial(self._probe, originals)).items():
            if problem:
                raise RunError(redact(f"The {who} {problem}"))
            for number in differing:
                if not originals[number].allow_copies():
                    raise originals[number].refusal(who)
        return Compared(source, originals) if originals else source

    def _probe(self, originals: list[ClientFile]) -> dict[str, tuple[str, list[int]]]:
        """From each process: what keeps it from the job, and which files look different."""

        # Nested functions travel by value, so they run where dspur is missing.
        def look(pickled: bytes, expected: str) -> tuple[str, list[int]]:
            version = __import__("dspur").__version__ if importlib.util.find_spec("dspur") else None
            if version != expected:
                has = f"dspur {version}" if version else "no dspur"
                return f"has {has}, and this is dspur {expected}. Install the same everywhere.", []
            try:
                mine = pickle.loads(pickled)
                differing = [i for i, file in enumerate(mine) if not file.looks_the_same()]
                if mine and not differing:
                    first, last = mine[0].source, mine[-1].source
                    first.read(0, 1)
                    last.read(last.shape[1] - 1, last.shape[1])
            except Exception as error:
                return (
                    f"cannot read the design ({error}). Workers read it themselves: put it where "
                    "all see it under one path or URL, if need be with dspur convert."
                ), []
            return "", differing

        async def probe(pickled: bytes, expected: str) -> tuple[str, list[int]]:
            return await asyncio.to_thread(look, pickled, expected)  # heartbeats must go on

        version = dspur.__version__
        answers = self.client.run(probe, pickle.dumps(originals), version, on_error="ignore")
        # The scheduler unpickles every graph, so it needs dspur too.
        own = self.client.run_on_scheduler(probe, pickle.dumps([]), version)
        return {f"worker at {at}": said for at, said in answers.items()} | {"scheduler": own}

    def persist(self, nodes: Sequence[Any]) -> list[Any]:
        """Keep results on the cluster. Unlike scattered data, they are remade if they are lost."""
        self._kept.append((nodes, _submit(self.client.persist, nodes)))
        return self._kept[-1][1]

    def compute(
        self, tasks: Sequence[Any], ticks: Sequence[Any], tick: Callable[[], Any]
    ) -> list[Any]:
        """The results of `tasks`, with a call of `tick` as each of `ticks` ends."""
        signals = [dask.delayed(id)(task) for task in ticks]
        return self._retrying(partial(self._attempt, tasks, signals, tick))

    def _attempt(
        self, tasks: Sequence[Any], signals: list[Any], tick: Callable[[], Any]
    ) -> list[Any]:
        # The scheduler forgets a client's results when its connection drops.
        for index, (nodes, held) in enumerate(self._kept):
            if any(future.cancelled() for future in distributed.futures_of(held)):
                self._kept[index] = nodes, _submit(self.client.persist, nodes)
        futures = _submit(self.client.compute, [*tasks, *signals])
        results = futures[: len(tasks)]
        waiting = dict(zip(futures[len(tasks) :], signals, strict=True))
        try:
            while True:
                is_done = self._wait(results, 0.25 if signals else 1)
                for future in [future for future in waiting if future.status == "finished"]:
                    del waiting[future]
                    tick()
                if is_done:
                    return list(self.client.gather(results))
                self.workers()
                results = [future for future in results if future.status == "error"] or results
        finally:
            signals[:] = waiting.values()  # so that another attempt ticks only for the rest
            for future in futures:
                future.release()
            self.client.sync(asyncio.sleep, 0)  # or another attempt would get these futures again

    def _wait(self, futures: list[Any], seconds: float) -> bool:
        """Whether the futures end in that time. A task's own TimeoutError is not raised here."""
        try:
            with self.client.as_current():
                distributed.wait(futures, timeout=seconds)
        except TimeoutError:
            return False
        return True

    def _identity(self) -> dict[str, Any]:
        return dict(self.client.sync(self.client.scheduler.identity, n_workers=-1))

    def _retrying(self, action: Callable[[], T]) -> T:
        problem = ""
        for _ in range(_RETRIES):
            while self.client.status == "connecting":  # until the client's own timeout
                time.sleep(0.05)
            if self.client.status != "running":
                raise RunError("The connection to the scheduler was lost.")
            try:
                return action()
            except distributed.KilledWorker:
                problem = "Workers keep dying on this job. Give each one more memory."
            except Exception as error:
                if self.client.status == "running" and not isinstance(error, _DROPPED):
                    raise
                problem = "The connection to the scheduler keeps dropping."
        raise RunError(problem)


def _submit(method: Callable[..., Any], nodes: Sequence[Any]) -> list[Any]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(method(list(nodes), optimize_graph=False))
