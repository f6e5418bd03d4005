"""Write every pair of a phenotype and a variant in its window to a file."""

from collections.abc import Sequence

import numpy as np

from dspur.analyses.cis.genes import Gene, Segment, Windows
from dspur.analyses.cis.sweep import Sweep
from dspur.analyses.cis.tables import Tables
from dspur.data import exporting
from dspur.data.files import File
from dspur.data.sources import Source
from dspur.engine.ranges import Arrays, map_ranges
from dspur.study.run import Run

_TASK_PAIRS = 2**20


def write_pairs(
    file: File, run: Run, windows: Windows, genes: Sequence[Gene], tables: Tables
) -> None:
    items = [(segment.span, segment) for segment in windows.segments(genes, _TASK_PAIRS)]
    parts = map_ranges(run.shards, "Exporting", _every_pair, items)
    exporting.write(file, (tables.pairs(part["pairs"]) for part in parts))


def _every_pair(source: Source, segment: Segment) -> Arrays:
    sweep = Sweep(source, segment)
    return {"pairs": np.concatenate([sweep.pairs(gene) for gene in sweep])}
