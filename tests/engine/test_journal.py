"""Checkpoints, and the lock that gives them one writer."""

import json
import threading

import numpy as np
import pytest

from dspur import RunError
from dspur.data.files import File
from dspur.engine import journal as module
from dspur.engine import lease
from dspur.engine.journal import Journal, Key
from dspur.engine.lease import Lease

FITS = Key("fits", (1,), lasting=True)
WAVE = Key("wave", (1,))


def test_many_checkpoints_share_a_few_files(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_BATCH_BYTES", 40_000)
    rows = rng.standard_normal((1000, 10))
    pairs = np.array([(1, 0.5)], [("column", "i4"), ("r", "f8")])
    journal = Journal(File.at(tmp_path))
    for number, row in enumerate(rows):
        journal.save(FITS.child(number), row=row, number=number, pairs=pairs, none=rows[:0].T)
    expected = rows.copy()
    rows[:] = 0  # a checkpoint is of the moment when it was saved
    journal.write()
    assert len(list(tmp_path.iterdir())) == 3
    reopened = Journal(File.at(tmp_path))
    for number in (0, 999, 500):
        saved = reopened.load(FITS.child(number))
        np.testing.assert_array_equal(saved["row"], expected[number])
        assert (saved["number"], saved["pairs"], saved["none"].shape) == (number, pairs, (10, 0))


def test_only_current_checkpoints_take_room(tmp_path):
    journal = Journal(File.at(tmp_path))
    journal.save(FITS, value=1)
    for done in range(5):
        journal.save(WAVE.child("job"), done=done)
        journal.write()
    assert len(list(tmp_path.iterdir())) == 2
    assert Journal(File.at(tmp_path)).load(WAVE.child("job"))["done"] == 4
    journal.discard(WAVE)
    journal.write()
    assert len(list(tmp_path.iterdir())) == 1
    assert Journal(File.at(tmp_path)).load(FITS)["value"] == 1


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-50], lambda data: data[:3000] + b"\0" + data[3001:]],
)
def test_a_damaged_checkpoint_is_not_used(tmp_path, damage):
    journal = Journal(File.at(tmp_path))
    journal.save(FITS, values=np.full(9000, 7, np.uint8))
    journal.write()
    (batch,) = tmp_path.iterdir()
    batch.write_bytes(damage(batch.read_bytes()))
    assert Journal(File.at(tmp_path)).load(FITS) is None


DEAD = json.dumps({"host": "elsewhere", "pid": 1, "time": 0})


@pytest.mark.parametrize("looks", [1, 2])
def test_one_of_two_runs_takes_over_a_dead_lock(tmp_path, monkeypatch, looks):
    """The second run does all that it can just after the first has looked at the lock."""
    (tmp_path / "lock").write_text(DEAD)
    holder = lease._holder
    seen = []
    winners = []

    def enter():
        try:
            winners.append(Lease(File.at(tmp_path)).__enter__())
        except RunError as error:
            assert "Another run" in str(error)

    def looking(file):
        found = holder(file)
        if file.url.endswith("lock") and threading.current_thread() is threading.main_thread():
            seen.append(found)
            if len(seen) == looks:
                (rival := threading.Thread(target=enter)).start()
                rival.join()
        return found

    monkeypatch.setattr(lease, "_holder", looking)
    enter()
    (winner,) = winners
    winner.check()
    winner.__exit__()
    assert not list(tmp_path.iterdir())


def test_a_run_that_died_while_taking_over_is_no_obstacle(tmp_path):
    for name in ("lock", "lock.takeover"):
        (tmp_path / name).write_text(DEAD)
    with Lease(File.at(tmp_path)) as mine:
        mine.check()
    assert not list(tmp_path.iterdir())
