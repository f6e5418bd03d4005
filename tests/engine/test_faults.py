"""Twenty kills of real processes, at random moments: no result is lost or changed."""

import json
import os
import signal
import subprocess
import threading
import time

import psutil
import pytest
from helpers import DSPUR, assert_same, genotypes, write_bed

import dspur
from dspur import InputError
from dspur.engine.cluster import local_cluster

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")]


@pytest.fixture
def cohort(rng, tmp_path):
    X = genotypes(rng, 200, 20_000)
    return write_bed(tmp_path / "x.bed", X, pheno=X[:, 7] + rng.standard_normal(200))


def test_ten_kills_of_workers(cohort, rng):
    truth, kills = dspur.discovery_test(cohort, None, n_resamples=4000, rng=1).to_dict(), []
    with local_cluster(2) as client:

        def kill():
            while len(kills) < 10:
                time.sleep(rng.uniform(1, 2.5))
                pids = [
                    nanny.pid
                    for nanny in client.cluster.workers.values()
                    if nanny.pid not in (None, *kills)
                ]
                if pids:
                    kills.append(int(rng.choice(pids)))
                    psutil.Process(kills[-1]).kill()

        (killer := threading.Thread(target=kill, daemon=True)).start()
        while killer.is_alive():  # the nannies start new workers, which join in mid-run
            assert_same(
                dspur.discovery_test(
                    cohort, None, n_resamples=4000, rng=1, scheduler=client
                ).to_dict(),
                truth,
            )
    assert len(kills) == 10


def test_ten_kills_of_the_client(cohort, rng, tmp_path):
    command = [*DSPUR, "check", cohort, "--resamples", "8000", "--seed", "1", "--json", "--out"]
    quick = os.environ | {"DASK_DSPUR__CHECKPOINT_SECONDS": "0.1"}
    truth = dspur.discovery_test(cohort, None, n_resamples=8000, rng=1).to_dict()
    store, kills = tmp_path / "run0", 0
    while True:
        run = subprocess.Popen(
            [*command, store],
            env=quick,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # Tests that a shell runs in the background inherit a deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while kills < 10 and run.poll() is None and not holds_lock(store, run.pid):
            time.sleep(0.01)
        if kills < 10:
            time.sleep(rng.uniform(0, 1.6))
            run.send_signal(signal.SIGINT if kills == 4 else signal.SIGKILL)
        output, errors = run.communicate()
        assert "Traceback" not in errors and run.returncode in (
            0,
            130,
            -signal.SIGKILL,
            -signal.SIGINT,
        ), errors
        assert run.returncode != 130 or "same command carries on" in errors
        kills += run.returncode != 0
        try:
            assert_same(dspur.load(store).to_dict(), truth)
        except InputError as error:
            assert run.returncode and ("unfinished" in str(error) or "no store" in str(error))
            continue
        if run.returncode == 0:
            assert_same(json.loads(output), truth)
        if kills >= 10:
            break
        store = store.with_name(f"{store.name}+")


def holds_lock(store, pid):
    try:
        return json.loads((store / "lock").read_text())["pid"] == pid
    except (OSError, ValueError):
        return False
