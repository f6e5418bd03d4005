"""A long scan on one thread and on one and two worker processes, and what its tasks cost."""

import tempfile
import time
from pathlib import Path

import distributed
from common import fastest, np, seconds, table, write_bed

import dspur
from dspur.engine.cluster import local_cluster


def main(folder):
    rng = np.random.default_rng(0)
    design, y = dspur.open(write_bed(folder / "x", 2500, 1_000_000, rng)), rng.standard_normal(2500)
    small = write_bed(folder / "small", 2500, 5000, rng)

    def job(scheduler, design=design):
        return dspur.null_distribution(design, y, n_resamples=40_000, rng=1, scheduler=scheduler)

    job("synchronous", small)
    alone = fastest(job, "synchronous", repeats=1)[0]
    rows = [("one thread", seconds(alone), "1.00", "", "", "")]
    for workers in (1, 2):
        with local_cluster(workers) as client:
            job(client, small)
            moved = bytes_moved(client)
            # The scheduler runs in this process, so this CPU time is its and the client's.
            with distributed.get_task_stream(client) as stream:
                cpu = time.process_time()
                elapsed = fastest(job, client, repeats=1)[0]
                cpu = time.process_time() - cpu
            moved = f"{(bytes_moved(client) - moved) / 1e6:.1f} MB"
        rows.append(
            (
                f"{workers} worker{'s' * (workers > 1)}",
                seconds(elapsed),
                f"{alone / elapsed:.2f}",
                len(stream.data),
                moved,
                seconds(cpu),
            )
        )
    table(
        ["on", "time", "speed", "tasks", "moved between workers", "CPU of scheduler and client"],
        rows,
    )

    n, y = 500_000, rng.standard_normal(500_000)
    few, more = (
        fastest(job, "synchronous", write_bed(folder / "tall", n, p, rng), repeats=1)[0]
        for p in (200, 1200)
    )
    table(
        ["samples", "replicates", "one more variant"],
        [(f"{n:,}", "2 × 40,000", seconds((more - few) / 1000))],
    )


def bytes_moved(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
