"""Write every feature of a scan to a file."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from dspur.analyses.scan.result import AssociationScan
from dspur.data import exporting
from dspur.data.files import File
from dspur.kernels.panels import FATES
from dspur.study import marginals
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.features import feature_table

_STATUSES = np.array(["tested", *FATES[1:]], object)


def write(file: File, runs: Iterable[Run], results: Sequence[AssociationScan]) -> None:
    traits = [(run, trait) for run in runs for trait in run.traits]
    tables = (
        table
        for (run, trait), result in zip(traits, results, strict=True)
        for contrast in trait.contrasts
        for table in _every_feature(run, contrast, result)
    )
    exporting.write(file, tables)


def _every_feature(run: Run, trait: Trait, result: AssociationScan) -> Iterator[pd.DataFrame]:
    design = run.study.design
    labels = design.labels.cursor()
    for piece in marginals.everything(run, trait, "Exporting", effects=True):
        rows = labels(int(piece.position[0]), int(piece.position[-1]) + 1)
        table = feature_table(piece, rows, result.null, design.genotypes)
        if run.study.several:
            table.insert(0, "response", str(result.response))
        table["status"] = _STATUSES[piece.fate]
        yield table[~run.study.genome.is_untested(piece.position)]
