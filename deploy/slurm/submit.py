"""Run one dspur command on workers that SLURM starts, over TLS with keys made for this run.

python deploy/slurm/submit.py --jobs 4 --cores 16 --memory 64GB -- scan cohort.bed --out run.zarr
"""

import argparse
import socket

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from dspur.cli import main as dspur


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="SLURM jobs to submit")
    parser.add_argument("--cores", type=int, default=8, help="workers in each job")
    parser.add_argument("--memory", default="32GB", help="of each job")
    parser.add_argument("--walltime", default="04:00:00")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account")
    parser.add_argument(
        "--host", default=socket.gethostname(), help="this node, as the others see it"
    )
    parser.add_argument("--wait", type=float, default=3600, help="seconds to wait for a worker")
    parser.add_argument("command", nargs="+", help="the dspur command, after --")
    given = parser.parse_args()

    # The keys are temporary files that only you can read, in this folder: the nodes must share it.
    with (
        dask.config.set({"dspur.timeout": given.wait}),
        SLURMCluster(
            n_workers=given.jobs * given.cores,
            cores=given.cores,
            processes=given.cores,
            memory=given.memory,
            walltime=given.walltime,
            queue=given.queue,
            account=given.account,
            security=True,
            shared_temp_directory=".",
            scheduler_options={
                "host": given.host,
                "dashboard": False,
                "preload": "dspur.preload",
                "dashboard_address": "127.0.0.1:0",
            },
            worker_extra_args=[
                *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
                *("--preload", "dspur.preload", "--preload-nanny", "dspur.preload"),
            ],
        ) as cluster,
        Client(cluster),
    ):
        dspur(given.command, prog_name="dspur")


if __name__ == "__main__":
    main()
