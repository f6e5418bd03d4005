"""Check and time everything on an NVIDIA GPU: python benchmarks/gpu.py [--emulated] [NAME ...]

It needs the extras `cuda` and `test`, PyTorch for the baselines, and 10 GB each of memory and of
temporary disk; with dask-cuda it also checks a worker for each GPU. It exits with 1 if a result is
wrong. A missed target is only reported.

`--emulated` runs the same code on tiny designs and the tests' stand-in for a GPU. Its times mean
nothing.
"""

import argparse
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest import mock

import baselines
from common import ROOT, fastest, np, seconds, table, write_bed

# isort: split
import dask

import dspur
from dspur.engine.cluster import local_cluster

TOLERANCE = 1e-5
PEER_COLUMNS = 2**15  # in one of PyTorch's products
HOST_THREADS = 8  # that feed the card


@dataclass(frozen=True)
class Workload:
    n: int
    p: int
    resamples: int


@dataclass
class Bench:
    folder: Path
    emulated: bool

    @cached_property
    def scan(self):
        """With the observed response, 10,239 permutations make ten whole families."""
        return Workload(80, 200, 63) if self.emulated else Workload(2560, 2**20, 10_239)

    @cached_property
    def search(self):
        return Workload(60, 300, 31) if self.emulated else Workload(500, 100_000, 1000)

    @cached_property
    def bed(self):
        return write_bed(self.folder / "x", self.scan.n, self.scan.p, np.random.default_rng(0))

    @cached_property
    def counts(self):
        return np.asfortranarray(dspur.open(self.bed).array.astype(np.int8).compute())

    @cached_property
    def torch_device(self):
        return "cpu" if self.emulated else "cuda"

    @cached_property
    def cpu_samples(self):
        return null(self.bed, self.scan, device="cpu")


def response(n):
    return np.random.default_rng(1).standard_normal(n)


def null(X, workload, **options):
    options = {"device": "cuda", "scheduler": "threads"} | options
    result = dspur.null_distribution(
        X,
        response(workload.n),
        method="permutation",
        n_resamples=workload.resamples,
        rng=1,
        **options,
    )
    return result.samples["permutation"]


def require_equal(found, expected, what, tolerance=TOLERANCE):
    difference = np.abs(found - expected).max()
    if not difference < tolerance:
        sys.exit(f"{what} is off by {difference:.1e}.")


def against(theirs, ours, target):
    """The cells that set dspur's time beside a peer's."""
    outcome = "met" if theirs / ours >= target else "missed"
    return seconds(theirs), seconds(ours), f"{theirs / ours:.1f}×", f"{target}×, {outcome}"


def checks(bench):
    """The tests of `device="cuda"`. The card itself has already been found, so none may skip."""
    which = "stand-in" if bench.emulated else "not stand-in"
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "tests/kernels/test_cuda.py"]
    if subprocess.run([*command, "-k", which], cwd=ROOT, check=False).returncode:
        sys.exit("The tests of the GPU fail.")


@contextmanager
def kept_on_card():
    """Inside, each panel of an array is copied to the card only the first time."""
    card = importlib.import_module("dspur.kernels.cuda").Card
    upload, kept = card.upload, {}

    def upload_once(self, panel):
        key = panel.ctypes.data, panel.shape
        if key not in kept:
            stored, kind = upload(self, panel)
            kept[key] = stored.copy(), kind
        return kept[key]

    with mock.patch.object(card, "upload", upload_once):
        yield


def torch_scan(features, replicates):
    """As tensorQTL does it: a product with standardised features (rows), and its maximum."""
    largest = replicates.new_zeros(len(replicates))
    for part in features.split(PEER_COLUMNS):
        low, high = (replicates @ part.T).aminmax(dim=1)
        largest = largest.maximum(high.maximum(-low))
    return largest.float().cpu().numpy()


def torch_forward(features, residuals, size):
    """`baselines.dense_forward` for all replicates at once."""
    import torch

    scores = residuals @ features.T
    lengths = torch.ones_like(scores)
    basis, coefficients = [], []
    for step in range(size):
        direction = features[scores.square().div_(lengths.clamp_min(1e-4)).argmax(dim=1)]
        for earlier in basis:
            direction -= earlier * (earlier * direction).sum(dim=1, keepdim=True)
        basis.append(direction / direction.norm(dim=1, keepdim=True))
        coefficients.append((basis[-1] * residuals).sum(dim=1, keepdim=True))
        if step + 1 < size:
            products = basis[-1] @ features.T
            scores.addcmul_(products, coefficients[-1], value=-1)
            lengths.addcmul_(products, products, value=-1)
    return torch.cat(coefficients, dim=1).square().cumsum(dim=1).sqrt().cpu().numpy()


def torch_inputs(X, count, device):
    """The standardised features and `count` permutations, in float32 on the device."""
    import torch

    features = torch.from_numpy(X.T).to(device).float().clone()
    features -= features.mean(dim=1, keepdim=True)
    features /= features.norm(dim=1, keepdim=True)
    replicates = baselines.permutations(response(len(X)), count, np.random.default_rng(2))
    return features, torch.from_numpy(replicates).to(device)


def scan(bench):
    """Size 1. The first call of each kind compiles, or fills the card, and is not the fastest."""
    with kept_on_card():
        on_card, samples = fastest(null, bench.counts, bench.scan, repeats=4)
    require_equal(samples, bench.cpu_samples, "The scan of an array")
    from_host, _ = fastest(null, bench.counts, bench.scan)
    from_file, samples = fastest(null, bench.bed, bench.scan, repeats=4)
    require_equal(samples, bench.cpu_samples, "The scan of a .bed")

    features, replicates = torch_inputs(bench.counts, len(samples), bench.torch_device)
    first = bench.counts[:, :PEER_COLUMNS]
    expected = baselines.dense_scan(first, replicates.cpu().numpy())
    require_equal(torch_scan(features[:PEER_COLUMNS], replicates), expected, "PyTorch's scan")
    single = fastest(torch_scan, features, replicates)[0]
    half = fastest(torch_scan, features.half(), replicates.half())[0]
    table(
        ["data on the card", "PyTorch", "dspur, whole call", "ratio", "target"],
        [("float32", *against(single, on_card, 20)), ("float16", *against(half, on_card, 2))],
    )
    outcome = "met" if from_file < 0.5 else "missed"
    table(
        ["data on the host", "dspur, whole call", "target"],
        [
            ("int8 in memory", seconds(from_host), ""),
            (".bed in the page cache", seconds(from_file), f"500 ms, {outcome}"),
        ],
    )


def subsets(bench):
    """Size 10. PyTorch starts with standardised data on the card, and dspur from the host."""
    workload = bench.search
    X = np.random.default_rng(3).standard_normal((workload.n, workload.p), np.float32)
    ours, samples = fastest(null, X, workload, max_size=10)
    require_equal(samples, null(X, workload, max_size=10, device="cpu"), "The subset search")
    features, replicates = torch_inputs(X, len(samples), bench.torch_device)
    theirs, fits = fastest(torch_forward, features, replicates, 10)
    expected = baselines.dense_forward(X, replicates[:16].cpu().numpy(), 10)
    require_equal(fits[:16], expected, "PyTorch's forward selection", tolerance=1e-3)
    row = f"{workload.n:,} × {workload.p:,}", *against(theirs, ours, 2)
    table(["size 10", "PyTorch", "dspur, whole call", "ratio", "target"], [row])


def workers(bench):
    """The CPU's scan of the .bed on more and more worker processes."""

    def rows():
        times = []
        for count in (1, 2) if bench.emulated else (1, 2, 4, 8, 16):
            if count > os.cpu_count():
                return
            with local_cluster(count) as client:
                elapsed, samples = fastest(
                    null, bench.bed, bench.scan, device="cpu", scheduler=client, repeats=2
                )
            require_equal(samples, bench.cpu_samples, f"The scan on {count} workers")
            times.append(elapsed)
            yield count, seconds(elapsed), f"{times[0] / elapsed:.1f}×"

    table(["CPU workers", "time", "speed"], rows())


def gpu_workers(bench):
    """The .bed on dask-cuda's worker for each GPU."""
    if bench.emulated or not importlib.util.find_spec("dask_cuda"):
        print("\nA worker for each GPU was not checked: that needs a GPU and dask-cuda.")
        return
    from dask_cuda import LocalCUDACluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCUDACluster(threads_per_worker=HOST_THREADS, **loopback) as cluster,
        cluster.get_client() as client,
    ):
        elapsed, samples = fastest(null, bench.bed, bench.scan, scheduler=client)
        require_equal(samples, bench.cpu_samples, "The scan on dask-cuda")
        table(["GPU workers", "time"], [(len(cluster.workers), seconds(elapsed))])


def find_card(emulated):
    """The name of the card, once dspur can use it."""
    if emulated:
        sys.path.append(str(ROOT / "tests" / "kernels"))
        sys.modules.update(importlib.import_module("fake_gpu").MODULES)
        return "an emulated GPU, so the times mean nothing"
    try:
        cupy = importlib.import_module("dspur.kernels.cuda").cupy
    except dspur.RunError as error:
        sys.exit(str(error))
    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()


def main():
    parts = {part.__name__: part for part in (checks, scan, subsets, workers, gpu_workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emulated", action="store_true")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(parts))
    arguments = parser.parse_args()
    names = arguments.names or list(parts)
    if not set(names) <= set(parts):
        parser.error(f"the names are {', '.join(parts)}")
    print(f"On {find_card(arguments.emulated)}, with {os.cpu_count()} cores.", flush=True)
    if {"scan", "subsets"} & set(names) and not importlib.util.find_spec("torch"):
        sys.exit("The baselines need PyTorch: pip install torch")
    threads = min(HOST_THREADS, os.cpu_count())
    with tempfile.TemporaryDirectory() as scratch, dask.config.set(num_workers=threads):
        bench = Bench(Path(scratch), arguments.emulated)
        for name in names:
            parts[name](bench)


if __name__ == "__main__":
    main()
