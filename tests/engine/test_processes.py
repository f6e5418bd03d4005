"""dspur in a process that forks, is signalled, or can write nowhere."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import DSPUR

import dspur

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses fork and POSIX signals")


@pytest.mark.parametrize("name", ["exogeneity_test", "chance_path", "discovery_test"])
def test_the_global_generator_is_left_alone(study, name):
    before = repr(np.random.get_state())  # noqa: NPY002
    getattr(dspur, name)(*study, n_resamples=20)
    assert repr(np.random.get_state()) == before  # noqa: NPY002


def test_a_call_in_a_forked_pool(tmp_path):
    script = """
import multiprocessing
import numpy as np
import dspur

X = np.random.default_rng(0).standard_normal((30, 20))

def null(name):
    return dspur.null_distribution(X, n_resamples=99, rng=1, store=name).to_dict()

first = null("parent")
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(null, ["child"]).get(60) == first
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.fixture
def exact_search(rng, tmp_path):
    """Starts a command that would take an hour, in a process group like a terminal's."""
    np.save(tmp_path / "x.npy", rng.standard_normal((60, 500)))
    np.savetxt(tmp_path / "y.txt", rng.standard_normal(60))
    (tmp_path / "tmp").mkdir()
    command = "check x.npy --response y.txt --search exact --time-limit 3600 --resamples 19"
    runs = []

    def start(*flags):
        runs.append(
            subprocess.Popen(
                [*DSPUR, *command.split(), *flags],
                cwd=tmp_path,
                env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
                # Tests that a shell runs in the background inherit a deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return runs[-1]

    yield start
    for run in runs:
        if run.poll() is None:
            os.killpg(run.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_an_exact_search(exact_search, tmp_path, number):
    run = exact_search("--out", "run", "--max-size", "8", "--progress")
    shown = b""
    while b"(exact)" not in shown and run.poll() is None:
        shown += os.read(run.stderr.fileno(), 1000)
    time.sleep(1)
    os.killpg(run.pid, number)
    _, errors = run.communicate(timeout=30)
    assert run.returncode == 128 + number and "Traceback" not in errors, errors
    assert not (tmp_path / "run/lock").exists() and not list((tmp_path / "tmp").iterdir())


@pytest.mark.slow
def test_ctrl_c_while_workers_start(exact_search):
    run = exact_search("--workers", "1")
    while len(children := psutil.Process(run.pid).children()) < 2:  # one tracks resources
        time.sleep(0.01)
    time.sleep(0.2)
    os.killpg(run.pid, signal.SIGINT)
    _, errors = run.communicate(timeout=60)
    assert run.returncode == 130 and errors.strip().startswith("Interrupted"), errors
    assert not psutil.wait_procs(children, 30)[1] or all(
        child.status() == psutil.STATUS_ZOMBIE for child in children if child.is_running()
    )


@pytest.mark.slow
def test_a_read_only_install_and_home():
    """Root may write anywhere, so every folder that a cache could use is a file instead."""
    script = """
import numpy as np
import dspur

X = np.random.default_rng(0).standard_normal((30, 20))
result = dspur.null_distribution(X, method="multiplier", n_resamples=99)
print(dspur.__file__, len(result.to_html()) > 0)
"""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = Path(dspur.__file__).parent
        shutil.copytree(source, folder / "dspur", ignore=shutil.ignore_patterns("__pycache__"))
        for package in folder.rglob("__init__.py"):
            package.with_name("__pycache__").touch()
        (folder / "home").touch()
        caches = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
        environment = {name: value for name, value in os.environ.items() if name not in caches}
        environment["HOME"] = str(folder / "home")
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True
        )
    assert done.stdout.decode().endswith(f"{folder.name}/dspur/__init__.py True\n"), done.stderr
