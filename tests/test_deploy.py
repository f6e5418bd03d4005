"""The TLS set-up, really run; and the container files, against their schemas."""

import asyncio
import importlib.metadata
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import DSPUR, free_port
from tornado.iostream import IOStream, StreamClosedError

import dspur
import dspur.preload

DEPLOY = Path(__file__).parents[1] / "deploy"


def packaged(distribution, ending):
    """A schema that ships inside an installed package."""
    try:
        files = importlib.metadata.files(distribution)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"{distribution} is not installed")
    return max(file for file in files if str(file).endswith(ending)).read_text()


def strict(schema):
    """Kubernetes silently drops a field that its schema lacks; here that is an error."""
    if isinstance(schema, dict):
        closed = (
            {"additionalProperties": False} if isinstance(schema.get("properties"), dict) else {}
        )
        return closed | {key: strict(value) for key, value in schema.items()}
    return schema


@pytest.fixture
def keys(tmp_path):
    if not (shutil.which("openssl") and shutil.which("bash")):
        pytest.skip("needs openssl and bash")
    subprocess.run(
        [DEPLOY / "tls/make-certificates.sh", tmp_path / "keys"], check=True, capture_output=True
    )
    return tmp_path / "keys"


def test_a_peer_that_hangs_up_breaks_no_other_connection(keys):
    serving, calling = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    serving.load_cert_chain(keys / "member.pem", keys / "member.key")
    calling.load_verify_locations(keys / "ca.pem")
    calling.check_hostname = False

    async def pair():
        one, other = map(IOStream, socket.socketpair())
        return await asyncio.gather(one.start_tls(True, serving), other.start_tls(False, calling))

    async def exchange():
        (deserted, leaver), (healthy, peer) = await pair(), await pair()
        leaver.close()
        with pytest.raises(StreamClosedError):
            await deserted.write(b"anyone?")
        reading = healthy.read_bytes(4)
        await peer.write(b"here")
        with closing(healthy), closing(peer):
            return await reading

    assert asyncio.run(exchange()) == b"here"


def test_tls(study, keys, tmp_path, capfd):
    X, _y = study
    X.to_csv(tmp_path / "X.csv")
    address = f"tls://127.0.0.1:{free_port()}"
    plain = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    secure = plain | {
        "DASK_CONFIG": str(keys / "dask.yaml"),
        "WORKERS": "1",
        "DASK_DSPUR__TIMEOUT": "90",
    }
    cluster = subprocess.Popen(
        [DEPLOY / "tls/cluster.sh", address, "local"], env=secure, start_new_session=True
    )
    try:
        command = [
            *DSPUR,
            "null",
            tmp_path / "X.csv",
            "--seed",
            "1",
            "--json",
            "--scheduler",
            address,
        ]
        done = subprocess.run(command, env=secure, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert (
            json.loads(done.stdout)["samples"]
            == dspur.null_distribution(X, rng=1).to_dict()["samples"]
        )
        stranger = subprocess.run(
            command, env=plain | {"DASK_DSPUR__TIMEOUT": "1"}, capture_output=True, text=True
        )
        assert (
            stranger.returncode == 2
            and "certificates" in stranger.stderr
            and "Traceback" not in stranger.stderr
        )
    finally:
        os.killpg(cluster.pid, signal.SIGKILL)
        cluster.wait()
    # The scheduler, the nanny and the worker
    assert capfd.readouterr().err.count("Import preload module: dspur.preload") >= 3


def test_compose_file():
    compose = yaml.safe_load((DEPLOY / "docker/compose.yaml").read_text())
    jsonschema.validate(compose, json.loads(packaged("check-jsonschema", "compose-spec.json")))
    assert not any("ports" in service for service in compose["services"].values())
    assert compose["services"]["worker"]["image"] == f"dspur:{dspur.__version__}"


def test_dask_job():
    job = yaml.safe_load((DEPLOY / "kubernetes/job.yaml").read_text())
    definition = yaml.safe_load(packaged("dask-kubernetes", "crds/daskjob.yaml"))
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    jsonschema.validate(job["spec"], strict(schema), jsonschema.Draft4Validator)
    assert job["spec"]["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    assert job["spec"]["job"]["spec"]["containers"][0]["image"].endswith(f":{dspur.__version__}")


def test_network_policy():
    validate = pytest.importorskip("kubernetes_validate").validate
    policy = yaml.safe_load((DEPLOY / "kubernetes/network-policy.yaml").read_text())
    assert validate(policy, "1.33", strict=True)
