"""The columns that a task of the search holds: the whole design, or those that it needs."""

from dataclasses import dataclass, replace

import numpy as np

from dspur.data.sources import Source
from dspur.engine.subsets.plan import Plan, Sketched
from dspur.kernels.blocks import Array, Block
from dspur.kernels.layout import Layout
from dspur.kernels.panels import STATUSES, USED, unit_columns
from dspur.kernels.simd import aligned, padded
from dspur.kernels.sketch import Sketch, sketch


@dataclass(frozen=True)
class Resident:
    """Every column of the design, standardised, one a row."""

    columns: Array
    status_counts: Array
    lengths: Array  # what the columns' lengths were; zero for those that are left out
    sketch: Sketch | None = None

    def __sizeof__(self) -> int:
        return self.columns.nbytes + (self.sketch.whole.nbytes if self.sketch else 0)


@dataclass(frozen=True)
class Gathered:
    """Some columns as the design stores them, which for genotypes is a sixteenth of the size."""

    block: Block
    positions: Array


def resident(layout: Layout, *sources: Source) -> Resident:
    p = sum(source.shape[1] for source in sources)
    columns = aligned((padded(p), padded(layout.n)))
    status_counts = np.zeros(len(STATUSES), np.int64)
    lengths = np.zeros(p)
    origin = 0
    for source in sources:
        for low, block in source.blocks(0, source.shape[1]):
            start = origin + low
            stop = start + block.shape[1]
            found = unit_columns(block, np.arange(start, stop), layout, columns[start:stop])
            status_counts += np.bincount(found.status, minlength=len(STATUSES))
            lengths[start:stop] = np.where(found.status == USED, found.length, 0)
        origin += source.shape[1]
    return Resident(columns, status_counts, lengths)


def resident_for(plan: Plan, layout: Layout, *sources: Source) -> Resident:
    """With the sketch that the plan needs, if any."""
    whole = resident(layout, *sources)
    if isinstance(plan, Sketched):
        return replace(whole, sketch=sketch(whole.columns, layout.n, plan.components))
    return whole
