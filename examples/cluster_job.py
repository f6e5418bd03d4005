"""One job on a LocalCluster, or on a remote scheduler: python examples/cluster_job.py [ADDRESS]

It checkpoints to run.zarr in the current folder, so running it again resumes or reads the result.
"""

import sys

import dask.array
import numpy as np
from distributed import Client, LocalCluster

import dspur


def job(client):
    # The workers make this design themselves. For a file, give a path or URL that they all see.
    X = dask.array.random.default_rng(0).standard_normal((500, 40_000), chunks=(500, 5000))
    y = 0.4 * X[:, 7].compute(scheduler=client) + np.random.default_rng(1).standard_normal(500)
    print(dspur.discovery_test(X, y, max_size=3, rng=1, store="run.zarr", scheduler=client))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with Client(sys.argv[1]) as client:
            job(client)
    else:  # without these addresses, Dask's dashboard would listen on every interface
        with (
            LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
            Client(cluster) as client,
        ):
            job(client)
