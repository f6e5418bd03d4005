"""Reaching a Dask cluster, making sure that it can do the job, and waiting for its results."""

import importlib.util
import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import distributed

import dspur
from dspur.errors import RunError, redact

_RETRIES = 5


def _patience() -> float:
    return float(dask.config.get("dspur.timeout", 15))


@contextmanager
def local_cluster(workers: int) -> Iterator[distributed.Client]:
    """Single-threaded worker processes that listen on loopback only."""
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=distributed.system.MEMORY_LIMIT // workers,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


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


def workers(client: distributed.Client) -> list[dict[str, Any]]:
    """The cluster's workers. A cluster that has none gets a little time to start one."""
    deadline = time.monotonic() + _patience()
    while True:
        if client.status != "running" or client.scheduler is None:
            raise RunError("The connection to the scheduler was lost.")
        if found := client.sync(client.scheduler.identity, n_workers=-1)["workers"]:
            return list(found.values())
        if time.monotonic() > deadline:
            raise RunError(
                f"The cluster has had no workers for {_patience():g} s. Start some, or set "
                "DASK_DSPUR__TIMEOUT to the seconds to wait for them."
            )
        time.sleep(0.1)


def check(client: distributed.Client, source: Any) -> None:
    """Refuse workers that have another dspur, or that cannot read `source` (None to skip)."""

    # A nested function travels by value, so it runs where dspur is missing.
    def probe(pickled: bytes, expected: str) -> str:
        version = __import__("dspur").__version__ if importlib.util.find_spec("dspur") else None
        if version != expected:
            has = f"dspur {version}" if version else "no dspur"
            return f"has {has}, and this is dspur {expected}. Install the same everywhere."
        try:
            if (design := pickle.loads(pickled)) is not None:
                for column in {0, design.shape[1] - 1}:
                    design.read(column, column + 1)
        except Exception as error:
            return (
                f"cannot read the design ({error}). Workers read it themselves: put it where all "
                "see it under one path or URL, if need be with dspur convert."
            )
        return ""

    answers = client.run(probe, pickle.dumps(source), dspur.__version__, on_error="ignore")
    problems = [
        f"The worker at {address} {problem}" for address, problem in answers.items() if problem
    ]
    # The scheduler unpickles every graph, so it needs dspur too.
    if problem := client.run_on_scheduler(probe, pickle.dumps(None), dspur.__version__):
        problems.append(f"The scheduler {problem}")
    if problems:
        raise RunError(redact(problems[0]))


def persist(client: distributed.Client, nodes: Sequence[Any]) -> list[Any]:
    """Keep results on the cluster. Unlike scattered data, they are remade if their worker dies."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(client.persist(list(nodes), optimize_graph=False))


def compute(
    client: distributed.Client, tasks: Sequence[Any], ticks: Sequence[Any], tick: Callable[[], Any]
) -> list[Any]:
    """The results of `tasks`, with a call of `tick` as each of `ticks` ends."""
    for _ in range(_RETRIES):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            signals = [dask.delayed(id)(task) for task in ticks]
            futures = client.compute([*tasks, *signals], optimize_graph=False)
        try:
            waiting, results = set(futures[len(tasks) :]), futures[: len(tasks)]
            while True:
                try:
                    with client.as_current():
                        distributed.wait(results, timeout=0.25 if ticks else 1)
                    break
                except TimeoutError:
                    workers(client)
                    if any(future.status == "error" for future in results):
                        results = [future for future in results if future.status == "error"]
                finally:
                    for future in [future for future in waiting if future.done()]:
                        waiting.remove(future)
                        tick()
            return list(client.gather(results))
        except distributed.KilledWorker:
            ticks = []
        except (distributed.CancelledError, distributed.comm.CommClosedError):
            workers(client)
            ticks = []
        finally:
            for future in futures:
                future.release()
    raise RunError("Workers keep dying on this job. Give each one more memory.")
