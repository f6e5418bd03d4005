import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

import dspur
from dspur.study.study import prepare

DSPUR = [sys.executable, "-m", "dspur"]


def replicates(X, y, method, count, **options):
    """The replicates behind the first `count` samples of a null, with samples in design order."""
    study = prepare(X, y, {"method": method, **options}, needs_response=False)
    (trait,) = study.traits
    return study.nulls(trait)[0].raw(1 + np.arange(count))[:, np.argsort(trait.layout.rows)]


def genotypes(rng, n, p, stay=0.0, frequency=0.3):
    """Allele counts; a haplotype keeps its allele from one variant to the next with odds `stay`."""
    draws = rng.random((p, 2, n))
    for j in range(1, p if stay else 0):
        draws[j] = np.where(rng.random((2, n)) < stay, draws[j - 1], draws[j])
    return (draws < frequency).sum(axis=1).T.astype(np.int8)


def autoregressive(rng, n, p, rho):
    values = rng.standard_normal((n + 50, p))
    for t in range(1, len(values)):
        values[t] += rho * values[t - 1]
    return values[50:]


def write_bed(path, counts, **properties):
    from bed_reader import to_bed

    to_bed(path, counts.astype(np.float32), properties=properties)
    return path


def run_program(name, *arguments):
    """Run an outside program, or skip the test if it is not installed."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    subprocess.run([name, *map(str, arguments)], check=True, capture_output=True)


def at_most(runs, level=0.05):
    """The rejections that a test which holds its level exceeds once in 500 times."""
    from scipy.stats import binom

    return binom.ppf(0.998, runs, level)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def assert_same(ours, theirs, path=""):
    """Two results' dicts agree, with numbers within 1e-5."""
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), path
        for key in ours:
            assert_same(ours[key], theirs[key], f"{path}/{key}")
    elif isinstance(ours, list) and "samples" not in path:
        assert len(ours) == len(theirs), path
        for mine, yours in zip(ours, theirs, strict=True):
            assert_same(mine, yours, path)
    elif isinstance(ours, float | list):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=path)
    else:
        assert ours == theirs, path


def best(X, y, **options):
    result = dspur.max_correlation(X, y, **options)
    return (
        result.features,
        result.n_samples,
        pytest.approx(result.correlation),
        pytest.approx(result.coef[0]),
    )


def text(table, **options):
    return table.to_csv(lineterminator="\n", **options)
