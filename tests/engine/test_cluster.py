"""One answer on every scheduler, and prompt errors from a cluster that cannot do the job."""

import itertools
import json
import os
import subprocess
import sys
import types

import dask
import dask.array
import distributed
import fsspec
import numpy as np
import psutil
import pytest
import scipy.sparse
from helpers import assert_same, free_port, genotypes, write_bed

import dspur
from dspur import InputError, RunError
from dspur.data import files
from dspur.data.sources import Source
from dspur.engine import cluster, runner, waves
from dspur.engine.copies import ClientFile
from dspur.engine.subsets import plan


@pytest.fixture
def cohort(rng, tmp_path):
    X = genotypes(rng, 150, 6000, stay=0.9)
    return write_bed(tmp_path / "x.bed", X), X, X[:, 9] + rng.standard_normal(150) > 1


@pytest.fixture
def fine(monkeypatch):
    """Many small tasks, several graphs and several waves, as a large job has."""
    monkeypatch.setattr(runner.Runner, "task_count", lambda *_: 23)
    monkeypatch.setattr(runner, "_MOST_TASKS", 8)
    monkeypatch.setattr(waves, "WAVE_BYTES", 2**18)


TESTS = {
    "check": lambda X, y, **o: dspur.discovery_test(X, y, max_size=4, **o),
    "scan": lambda X, y, **o: dspur.association_scan(X, y, top=20, min_mac=0, **o),
    "exogeneity": dspur.exogeneity_test,
    "kinship": lambda X, y, **o: dspur.discovery_test(X, y, max_size=2, kinship="auto", pcs=1, **o),
}


@pytest.mark.parametrize("name", TESTS)
def test_one_answer_everywhere(cohort, client, monkeypatch, request, name):
    bed, X, y = cohort
    monkeypatch.setattr(plan, "fits_in_memory", lambda *_: False)

    def answer(design, scheduler):
        return TESTS[name](design, y, scheduler=scheduler, rng=1, n_resamples=300).to_dict()

    on_disk, in_memory = answer(bed, "synchronous"), answer(X, "synchronous")
    request.getfixturevalue("fine")
    assert_same(answer(bed, client), on_disk)
    assert_same(answer(X, client), in_memory)
    assert_same(answer(dask.array.from_array(X, chunks=(40, 777)), "threads"), in_memory)


def hang_up(on):
    """The scheduler drops a client's connection, and with it all that the client keeps there."""
    scheduler = on.cluster.scheduler
    scheduler.loop.add_callback(lambda: scheduler.client_comms[on.id].comm.abort())


@pytest.mark.parametrize("name", ["check", "exogeneity"])
def test_a_dropped_connection_changes_nothing(cohort, client, monkeypatch, name):
    _, X, y = cohort  # in memory, so the workers hold parts that must be sent again
    truth = TESTS[name](X, y, rng=1, n_resamples=300).to_dict()
    submit, count = cluster._submit, itertools.count(1)

    def flaky(method, nodes):
        futures = submit(method, nodes)
        if next(count) in (1, 4, 8):
            hang_up(own)
        return futures

    monkeypatch.setattr(cluster, "_submit", flaky)
    with distributed.Client(client.cluster, set_as_default=False) as own:
        assert_same(TESTS[name](X, y, rng=1, n_resamples=300, scheduler=own).to_dict(), truth)
    assert next(count) > 9


def test_a_connection_that_keeps_dropping_is_named(study, client, monkeypatch):
    def never(self, *_):
        endless = own.submit(lambda: None, workers=["nobody"], pure=False)
        hang_up(own)
        endless.result()

    monkeypatch.setattr(cluster.Cluster, "_attempt", never)
    with (
        distributed.Client(client.cluster, set_as_default=False) as own,
        pytest.raises(RunError, match="keeps dropping"),
    ):
        dspur.null_distribution(study[0], scheduler=own)


def test_a_scheduler_that_dies_is_named(study):
    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = subprocess.Popen(
        [sys.executable, "-m", "dask", "scheduler", "--host", address, *quiet]
    )
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as own:
            own._timeout = 1  # for its attempts to reconnect
            scheduler.kill()
            scheduler.wait()
            with pytest.raises(RunError, match="was lost"):
                dspur.null_distribution(study[0], scheduler=own)
    finally:
        scheduler.kill()


def test_estimators_selectors_and_conversion_on_a_cluster(cohort, client, tmp_path):
    bed, X, y = cohort
    np.testing.assert_allclose(
        dspur.Lasso(0.05, scheduler=client).fit(bed, y).coef_,
        dspur.Lasso(0.05).fit(X, y).coef_,
        atol=1e-8,
    )
    for options in ({"selector": dspur.Lasso(0.1)}, {"search": "exact"}):
        here, there = (
            dspur.discovery_test(
                X[:, :50], y, max_size=3, n_resamples=19, rng=1, scheduler=s, **options
            )
            for s in (None, client)
        )
        assert_same(here.to_dict(), there.to_dict())
    np.testing.assert_array_equal(
        dspur.convert(bed, tmp_path / "x.zarr", scheduler=client).array.compute(), X
    )


def test_the_current_client_and_a_scheduler_file_are_used(cohort, client, cli, tmp_path):
    bed, _, _y = cohort
    with (
        client.as_current(),
        dask.config.set(scheduler="dask.distributed"),
        distributed.get_task_stream(client) as stream,
    ):
        truth = dspur.null_distribution(bed, rng=1).to_dict()
    assert any("scan" in str(task["key"]) for task in stream.data)
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    for where in ("scheduler.json", client.scheduler.address):
        assert cli("null", bed, "--seed", 1, "--json", "--scheduler", where) == truth


def test_data_on_disk_never_passes_through_the_client(cohort, client, monkeypatch):
    design = dspur.open(cohort[0])
    monkeypatch.setattr(
        type(design.source), "read", lambda *_: pytest.fail("the client read the design")
    )
    assert (
        dspur.association_scan(design, cohort[2], scheduler=client, rng=1).hits["significant"].any()
    )


def test_many_replicates_of_few_features_use_every_worker(rng, client):
    def workers():
        with distributed.get_task_stream(client) as stream:
            X = rng.standard_normal((300, 900))
            dspur.null_distribution(X, n_resamples=200_000, scheduler=client)
        return {task["worker"] for task in stream.data if "scan" in str(task["key"])}

    # On a busy machine the scheduler may give two short tasks to the worker that answers first.
    assert any(len(workers()) == 2 for _ in range(8))


def test_graphs_stay_small_at_a_hundred_million_features(monkeypatch):
    class Vast(Source):
        shape, dtype, packed = (500_000, 10**8), np.dtype(np.float32), True

        def read(self, start, stop):
            raise AssertionError

    def count(self, tasks, ticks=()):
        raise InterruptedError(sum(len(task.dask) for task in tasks))

    monkeypatch.setattr(runner.Runner, "compute", count)
    with pytest.raises(InterruptedError) as stop:
        dspur.null_distribution(dspur.Design(Vast(), dspur.data.features.Features(10**8)))
    assert 100 < stop.value.args[0] < 4000


def test_everything_listens_on_loopback(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [
        c
        for pid in pids
        for c in psutil.Process(pid).net_connections()
        if c.status == psutil.CONN_LISTEN
    ]
    assert len(sockets) >= 3 and {c.laddr.ip for c in sockets} == {"127.0.0.1"}


def test_bad_input_found_by_a_worker_is_named(study, client):
    with pytest.raises(InputError, match="'g5'"):
        dspur.discovery_test(study[0].assign(g5=np.inf), study[1], scheduler=client)


def save(url, values):
    """Each process has a memory:// of its own, as each machine has a /tmp."""
    with fsspec.open(url, "wb") as stream:
        np.save(stream, np.asfortranarray(values))


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_another_file_is_refused(study, client, tmp_path, monkeypatch, joins_late):
    X, y = (part.to_numpy(copy=True) for part in study)
    url = f"memory://{tmp_path}/x.npy"
    scipy.sparse.save_npz(tmp_path / "more.npz", scipy.sparse.csc_array(X[:, :2] ** 2))
    save(url, X)
    client.run(by_value(save), url, X)
    assert dspur.max_correlation(url, y, scheduler=client).features == [3]
    X[30, 20] += 1
    client.run(by_value(save), url, X)
    if joins_late:
        monkeypatch.setattr(cluster.Cluster, "_probe", lambda *_: {})
    for design in (url, [url, tmp_path / "more.npz"]):
        with pytest.raises(RunError, match=r"worker .* reads a different memory://.*x\.npy"):
            dspur.max_correlation(design, y, scheduler=client)


def by_value(function):
    """Workers cannot import this module."""
    return types.FunctionType(function.__code__, {"fsspec": fsspec, "np": np})


def test_a_large_copy_with_another_time_is_compared_whole(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_HASHED_BYTES", 0)
    monkeypatch.setattr(files, "_READ_BYTES", 200)
    X = rng.standard_normal((20, 30))
    np.save(tmp_path / "x.npy", X)
    os.utime(tmp_path / "x.npy", (0, 0))
    wary, same, other = (ClientFile(dspur.open(tmp_path / "x.npy").source) for _ in range(3))
    assert same.allow_copies() and other.allow_copies()
    os.utime(tmp_path / "x.npy")
    assert same.is_the_same() and not wary.is_the_same()
    X[10, 10] = 0
    np.save(tmp_path / "x.npy", X)
    assert not other.is_the_same()


@pytest.mark.timeout(60)
def test_a_timeout_in_a_task_ends_the_run(study, client):
    def slow_server(chunk):
        raise TimeoutError("the server took too long")

    X = dask.array.from_array(study[0].to_numpy()).map_blocks(slow_server, meta=np.empty((0, 0)))
    with pytest.raises(TimeoutError, match="too long"):
        dspur.null_distribution(X, scheduler=client)


def test_a_cluster_that_cannot_do_the_job_says_why(cohort, client, tmp_path, monkeypatch):
    _, X, _ = cohort
    with dask.config.set({"dspur.timeout": 0.5}):
        with pytest.raises(RunError, match="Cannot reach the scheduler"):
            dspur.null_distribution(X, scheduler=f"tcp://127.0.0.1:{free_port()}")
        with pytest.raises(RunError, match="neither a scheduler file"):
            dspur.null_distribution(X, scheduler="absent.json")
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with (
            distributed.LocalCluster(n_workers=0, **local) as empty,
            pytest.raises(RunError, match="no workers"),
        ):
            dspur.null_distribution(X, scheduler=empty.scheduler_address)
    here_only = f"memory://{tmp_path}/x.npy"
    save(here_only, X)
    with pytest.raises(RunError, match=r"worker at .* cannot read the design"):
        dspur.null_distribution(here_only, scheduler=client)
    monkeypatch.setattr(dspur, "__version__", "99")
    with pytest.raises(RunError, match="this is dspur 99"):
        dspur.null_distribution(X, scheduler=client)
