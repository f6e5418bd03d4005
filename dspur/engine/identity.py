"""Which design a job ran on: a hash of what is really read, not of the name that it goes by."""

from typing import Any

import dask
import pandas as pd

from dspur.data.design import Design
from dspur.data.sources import Chunked, dense, digest_of
from dspur.engine.runner import running
from dspur.kernels.layout import digest


def design_fingerprint(design: Design, scheduler: Any = None) -> str:
    """Covers the values, how they are read, and the features' names and annotations."""
    source = design.source
    if isinstance(source, Chunked):  # its name stays the same when the store under it changes
        tasks = [dask.delayed(_digest_chunk)(chunk) for chunk in source.array.to_delayed().ravel()]
        with running(scheduler) as runner:
            values = digest(*runner.compute(tasks))
    else:
        values = source.fingerprint()
    labels = [
        digest(pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy())
        for table in design.labels.chunks()
    ]
    return digest(values, design.shape, design.genotypes, *labels)


def _digest_chunk(chunk: Any) -> str:
    return digest_of(dense(chunk))
