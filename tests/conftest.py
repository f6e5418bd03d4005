import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings

from dspur.cli import main

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED = Path(os.environ.get("DSPUR_SHARED", Path(__file__).resolve().parents[2] / "shared"))


@pytest.fixture(scope="session")
def data():
    if not (SHARED / "data" / "expected.json").exists():
        pytest.skip("the real data sets are not here; DSPUR_SHARED names their folder")
    return SHARED / "data"


@pytest.fixture(scope="session")
def expected(data):
    return json.loads((data / "expected.json").read_text())


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def study(rng):
    """A labelled design whose response depends on g3 and g7."""
    X = pd.DataFrame(
        rng.standard_normal((60, 40)).round(4),
        index=pd.Index([f"s{i}" for i in range(60)], name="sample"),
        columns=[f"g{j}" for j in range(40)],
    )
    return X, (2 * X["g3"] - 1.5 * X["g7"] + rng.standard_normal(60)).round(4).rename("y")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder; gives its JSON, its text, or with code=2 its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        if code:
            return result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run


@pytest.fixture(scope="session")
def client():
    from dspur.engine.cluster import local_cluster

    with local_cluster(2) as client:
        yield client
