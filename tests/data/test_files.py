"""Paths, URLs, exports and temporary copies."""

import errno
import functools
import gzip
import http.server
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from helpers import free_port

import dspur
from dspur import InputError, RunError
from dspur.data import exporting, files, raw
from dspur.data.files import File


def test_an_export_never_replaces_an_input(study, tmp_path, monkeypatch):
    X, y = study
    (tmp_path / "sub").mkdir()
    X.to_csv(tmp_path / "x.csv")
    y.to_csv(tmp_path / "y.csv")
    (tmp_path / "soft.csv").symlink_to("x.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "y.csv")
    (tmp_path / "folder").symlink_to(tmp_path)
    before = (tmp_path / "x.csv").read_bytes(), (tmp_path / "y.csv").read_bytes()
    monkeypatch.chdir(tmp_path / "sub")
    spellings = ["../x.csv", "../y.csv", "../soft.csv", "../hard.csv", "../folder/x.csv"]
    for export in [*spellings, (tmp_path / "x.csv").as_uri()]:
        with pytest.raises(InputError, match="is an input"):
            dspur.association_scan(tmp_path / "x.csv", tmp_path / "y.csv", export=export)
    assert before == ((tmp_path / "x.csv").read_bytes(), (tmp_path / "y.csv").read_bytes())


def test_a_failed_export_leaves_every_file_as_it_was(tmp_path):
    def tables():
        yield pd.DataFrame({"a": [1]})
        raise OSError(errno.ENOSPC, "No space left on device")

    for name in ("t.tsv", "t.tsv.partial"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(RunError, match="No space left"):
        exporting.write(File.at(tmp_path / "t.tsv"), tables())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]


def test_file_urls_are_local_paths(study, tmp_path):
    X, y = study
    folder = tmp_path / "my data"
    folder.mkdir()
    design = dspur.convert(X, (folder / "x.zarr").as_uri())
    targets = {"store": (folder / "run").as_uri(), "export": (folder / "all.tsv.gz").as_uri()}
    result = dspur.association_scan(design, y, n_resamples=20, **targets)
    assert dspur.load(folder / "run").to_dict() == result.to_dict()
    assert len(pd.read_table(folder / "all.tsv.gz")) == 40


def test_a_signed_url_keeps_its_compression(study, tmp_path):
    X, _ = study
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(X.to_csv().encode()))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    pytest.importorskip("aiohttp")
    pytest.importorskip("requests")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        design = dspur.open(f"http://127.0.0.1:{server.server_port}/x.csv.gz?sig=a.b")
        server.shutdown()
    np.testing.assert_allclose(design.array.compute(), X, rtol=1e-6)
    assert File.at("https://host/x.bed?sig=1").renamed(".bed", ".fam").url.endswith("x.fam?sig=1")


def test_an_unreachable_endpoint_is_named(study, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ACCESS_KEY_ID": "testkey",
        "AWS_SECRET_ACCESS_KEY": "verysecret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    monkeypatch.setattr(s3fs.S3FileSystem, "cachable", False)
    for call in (
        lambda: dspur.open("s3://study/x.bed"),
        lambda: dspur.load("s3://study/run"),
        lambda: dspur.convert(study[0], "s3://study/x.zarr"),
        lambda: dspur.association_scan(*study, export="s3://study/all.tsv"),
    ):
        with pytest.raises(RunError, match=r"Cannot reach s3://study/.*127\.0\.0\.1"):
            call()


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(raw, "MEMORY_BYTES", 0)
    monkeypatch.setattr(files.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(File, "open", full)
    with pytest.raises(RunError, match=f"temporary folder {tmp_path}: No space.*TMPDIR"):
        raw.Spool([np.ones((2, 2))])


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_sigterm_removes_temporary_copies_but_not_those_of_a_parent(tmp_path):
    script = """
import os, signal
from dspur.data.files import Scratch

scratch = Scratch()
if os.fork():
    os.wait()
    print(scratch.folder.exists(), flush=True)
signal.raise_signal(signal.SIGTERM)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, b"True\n")
    assert not list(tmp_path.iterdir())
