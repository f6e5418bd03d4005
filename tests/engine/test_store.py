"""Stores: what they keep, what they refuse, and how a run resumes from one."""

import errno
import json
import shutil
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import assert_same, genotypes, write_bed

import dspur
from dspur import InputError, RunError
from dspur.data.files import File
from dspur.engine import journal, runner
from dspur.engine.lease import Lease
from dspur.engine.store import Store
from dspur.engine.subsets import plan
from dspur.kernels.scan import Scanner

FIXTURES = Path(__file__).parents[1] / "fixtures"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    [
        "max_correlation",
        "null_distribution",
        "discovery_test",
        "association_scan",
        "exogeneity_test",
        "chance_path",
    ],
)
@pytest.mark.parametrize("several", [False, True])
def test_results_come_back_whole(study, tmp_path, name, several):
    X, y = study
    options = {} if name == "max_correlation" else {"n_resamples": 50}
    result = getattr(dspur, name)(
        X, {"a/b": y, 3: y[::-1] ** 2} if several else y, store=tmp_path / "run", **options
    )
    loaded = dspur.load(tmp_path / "run")
    assert (
        type(loaded) is type(result)
        and loaded.to_dict() == result.to_dict()
        and str(loaded) == str(result)
    )


def trees(count):
    """Of every kind of member, in lengths and types that differ from one tree to the next."""
    for i in range(count):
        table = pd.DataFrame({"Name": [f"g{j}" for j in range(i % 3)], "hit": False})
        table["kind"] = pd.Categorical(table["Name"])
        yield {
            "response": f"trait {i}" if i % 2 else i,
            "options": {"alpha": 0.05, "lag": None},
            "hits": table.astype({"Name": object}),
            "steps": pd.DataFrame({"r": [i / 2]}, pd.Index([7], name="size")),
            "null": {"samples": {"a/b": np.zeros((i, 2), "f4" if i % 4 else "i8")}},
        }


def assert_trees_equal(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_trees_equal(ours[key], theirs[key])
    elif isinstance(ours, pd.DataFrame):
        assert ours.to_dict() == theirs.to_dict() and ours.index.name == theirs.index.name
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def stored(folder, results):
    store = Store(folder)
    with store.open({}, 1, {"dspur": dspur.__version__}):
        store.finish(results, len(results), True)
    return [path for path in sorted(folder.rglob("*")) if path.is_file()]


def test_any_trees_come_back_from_files_that_do_not_follow_their_number(tmp_path):
    files = {}
    for count in (3, 12, 200):
        results = list(trees(count))
        files[count] = stored(tmp_path / str(count), results)
        loaded, several = Store(tmp_path / str(count)).results()
        assert several
        assert_trees_equal(dict(enumerate(loaded)), dict(enumerate(results)))
    assert len(files[12]) == len(files[200])


@pytest.mark.parametrize("count", [2, 12])
def test_a_result_needs_every_file(tmp_path, count):
    for path in stored(tmp_path, list(trees(count))):
        if "work" not in path.parts and path.parent.name not in ("results", "stacks"):
            data = path.read_bytes()
            path.unlink()
            with pytest.raises(InputError, match=r"damaged|is not a store"):
                list(Store(tmp_path).results()[0])
            path.write_bytes(data)


@pytest.mark.filterwarnings("error")
def test_many_responses_come_back_whole_and_extend_quietly(study, tmp_path, monkeypatch):
    monkeypatch.setattr("dspur.engine.trees._STACK_CHUNK", 20_000)  # several for the histograms
    X, _ = study
    job = {"X": X.iloc[:, 12:], "y": X.iloc[:, :12], "store": tmp_path}
    dspur.association_scan(**job, n_resamples=20)
    (tmp_path / "work/000000099.npz").write_bytes(b"PK")  # as a kill leaves it
    results = dspur.association_scan(**job, n_resamples=100)
    assert dspur.load(tmp_path).to_dict() == results.to_dict()
    assert "stacked/stacks/hits.pvalue" in dict(zarr.open_group(tmp_path).members(max_depth=None))


def test_plain_zarr_reads_a_store(study, tmp_path):
    result = dspur.association_scan(*study, rng=5, store=tmp_path / "run")
    root = zarr.open_group(tmp_path / "run", mode="r")
    about = root.attrs["dspur"]
    assert (about["format_version"], about["job"]["seed"], about["versions"]["numpy"]) == (
        2,
        5,
        np.__version__,
    )
    assert root["results/0"].attrs["verdict"] == result.verdict
    np.testing.assert_array_equal(root["results/0/null/samples/wild"], result.null.samples["wild"])
    assert list(root["results/0/hits/feature"][:]) == list(result.hits["feature"])
    xarray = pytest.importorskip("xarray")
    hits = xarray.open_zarr(tmp_path / "run", group="results/0/hits", consolidated=False)
    np.testing.assert_array_equal(hits["beta"], result.hits["beta"])


def known_part(found, stored):
    """Without the fields that later releases added."""
    if isinstance(stored, dict):
        return {key: known_part(found[key], value) for key, value in stored.items()}
    return found


@pytest.mark.parametrize("fixture", ["format-1.zip", "format-2.zip"])
def test_stores_of_every_format_open(tmp_path, fixture):
    shutil.unpack_archive(FIXTURES / fixture, tmp_path)
    known = json.loads((tmp_path / "expected.json").read_text())
    for name, stored in known["results"].items():
        result = dspur.load(tmp_path / name)
        assert known_part(result.to_dict(), stored) == stored
        assert "Methods" in result.to_html()
    for name, stored in known["designs"].items():
        design = dspur.open(tmp_path / name)
        np.testing.assert_array_equal(design.array.compute(), np.array(stored["values"], float))
        assert [list(design.samples), list(design.features)] == stored["labels"]


def test_other_jobs_and_other_folders_are_left_untouched(study, tmp_path):
    X, y = study
    job = {"X": X, "y": y, "rng": 1, "n_resamples": 100, "store": tmp_path / "run"}
    dspur.discovery_test(**job)
    zarr.create_group(tmp_path / "theirs")
    (tmp_path / "file").write_text("mine")
    before = contents(tmp_path)
    for change, message in (
        ({"X": X.assign(g0=X["g0"].mask(X.index == "s9", 0))}, "design"),
        ({"X": X.rename(columns={"g0": "h0"})}, "design"),
        ({"y": y + X["g1"]}, "response"),
        ({"covariates": X["g1"]}, "covariates"),
        ({"selected": ["g3"]}, "inputs"),
        ({"rng": 2}, "seed"),
        ({"max_size": 3}, "max_size"),
        ({"n_resamples": 50}, "only grow"),
        *(({"store": tmp_path / name}, "is not a store") for name in ("", "theirs", "file")),
    ):
        with pytest.raises(InputError, match=message):
            dspur.discovery_test(**job | change)
    assert contents(tmp_path) == before


def test_a_second_writer_is_refused_until_the_lock_expires(study, tmp_path):
    with Lease(File.at(tmp_path / "run")), pytest.raises(RunError, match="Another run is writing"):
        dspur.null_distribution(*study, store=tmp_path / "run")
    (tmp_path / "run/lock").write_text(json.dumps({"host": "elsewhere", "pid": 1, "time": 0}))
    assert dspur.null_distribution(*study, store=tmp_path / "run").n_samples == 60
    assert not (tmp_path / "run/lock").exists()


def test_a_later_format_is_refused(study, tmp_path):
    dspur.null_distribution(*study, store=tmp_path / "run")
    root = zarr.open_group(tmp_path / "run")
    root.attrs["dspur"] = root.attrs["dspur"] | {"format_version": 99}
    with pytest.raises(InputError, match="later dspur"):
        dspur.load(tmp_path / "run")


@pytest.fixture
def scanned(monkeypatch):
    """Counts columns × replicates scanned, in a run cut into many checkpoints."""
    work, end_block = [0], Scanner.end_block

    def counting(scanner, first, status):
        work[0] += len(status) * len(scanner.floor)
        end_block(scanner, first, status)

    monkeypatch.setattr(Scanner, "end_block", counting)
    monkeypatch.setattr(plan, "fits_in_memory", lambda *_: False)
    monkeypatch.setattr(runner.Runner, "task_count", lambda *_: 3)
    with dask.config.set({"dspur.checkpoint-seconds": 0, "scheduler": "synchronous"}):
        yield work


@pytest.mark.parametrize(
    ("name", "options"), [("discovery_test", {"max_size": 4}), ("association_scan", {})]
)
def test_a_run_that_fails_at_any_write_resumes(rng, tmp_path, monkeypatch, scanned, name, options):
    X = genotypes(rng, 60, 4000, stay=0.9)
    options = options | {
        "X": X,
        "y": X[:, 5] + rng.standard_normal(60),
        "n_resamples": 150,
        "method": "wild",
    }
    truth = getattr(dspur, name)(**options, rng=1).to_dict()
    whole = scanned[0]
    write = journal.Journal._write_batch
    room = 0

    def filling(self, names):
        nonlocal room
        room -= 1
        with self._writing():
            if room < 0:
                raise OSError(errno.ENOSPC, "No space left on device")
        write(self, names)

    monkeypatch.setattr(journal.Journal, "_write_batch", filling)
    scanned[0] = failures = 0
    while True:  # every attempt saves two checkpoints, and then the disk is full
        room = 2
        try:
            result = getattr(dspur, name)(
                **options, store=tmp_path / "run", rng=None if failures else 1
            )
            break
        except RunError as error:
            failures += 1
            assert "No space left" in str(error) and failures < 60
        with pytest.raises(InputError, match="unfinished"):
            dspur.load(tmp_path / "run")
    assert failures >= 1 and scanned[0] < 2 * whole
    assert_same(result.to_dict(), truth)


def test_more_replicates_extend_a_run(rng, tmp_path, scanned):
    X, y = rng.standard_normal((100, 500)), rng.standard_normal(100)
    truth, whole = dspur.null_distribution(X, y, n_resamples=1000, rng=1).to_dict(), scanned[0]
    scanned[0] = 0
    for resamples in (600, 1000, 1000):
        result = dspur.null_distribution(X, y, n_resamples=resamples, rng=1, store=tmp_path / "run")
    assert (
        result.to_dict() == truth == dspur.load(tmp_path / "run").to_dict() and scanned[0] == whole
    )


@pytest.fixture
def bucket(monkeypatch):
    server, s3fs = pytest.importorskip("moto.server"), pytest.importorskip("s3fs")
    mock = server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    mock.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{mock.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "testkey",
        "AWS_SECRET_ACCESS_KEY": "verysecret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    (system := s3fs.S3FileSystem()).mkdir("study")
    yield system
    mock.stop()


@pytest.mark.slow
def test_s3(rng, tmp_path, bucket, caplog):
    X = genotypes(rng, 80, 300)
    y = X[:, 3] + rng.standard_normal(80)
    write_bed(tmp_path / "x.bed", X)
    np.save(tmp_path / "x.npy", np.ascontiguousarray(X))
    np.savetxt(tmp_path / "y.txt", y)
    for path in tmp_path.iterdir():
        bucket.put_file(str(path), f"study/{path.name}")
    truth = dspur.discovery_test(X, y, rng=1, max_size=2)
    dspur.convert("s3://study/x.bed", "s3://study/x.zarr")
    for name in ("x.bed", "x.npy", "x.zarr"):
        store = "s3://study/x.bed.run" if name == "x.bed" else None
        result = dspur.discovery_test(
            f"s3://study/{name}", "s3://study/y.txt", rng=1, max_size=2, store=store
        )
        np.testing.assert_allclose(result.thresholds, truth.thresholds)
    np.testing.assert_allclose(dspur.load("s3://study/x.bed.run").thresholds, truth.thresholds)
    bucket.pipe_file("study/dead/lock", json.dumps({"host": "elsewhere", "time": 0}).encode())
    with Lease(File.at("s3://study/dead")) as taken_over:
        taken_over.check()
    with pytest.raises(InputError, match="different job"):
        dspur.discovery_test(X, y, store="s3://study/x.bed.run")
    with Lease(File.at("s3://study/busy")), pytest.raises(RunError, match="Another run"):
        dspur.discovery_test(X, y, store="s3://study/busy")
    assert not any(b"verysecret" in data for data in bucket.cat(bucket.find("study")).values())
    assert "verysecret" not in caplog.text


def test_credentials_in_a_url_reach_no_store_or_message(study, tmp_path):
    X, y = study
    with File.at("memory://me:hunter2@host/y.csv?token=hunter2").open("wb") as stream:
        stream.write(y.to_csv().encode())
    result = dspur.max_correlation(
        X, "memory://me:hunter2@host/y.csv?token=hunter2", store=tmp_path / "run"
    )
    assert "memory://host/y.csv" in result.notes[0]
    assert not any(b"hunter2" in data for data in contents(tmp_path).values())
    with pytest.raises(InputError, match=r"^memory://host/z.csv does not exist"):
        dspur.open("memory://me:hunter2@host/z.csv")
