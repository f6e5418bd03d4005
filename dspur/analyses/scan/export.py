"""Write every feature of a scan to a file."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from dspur.analyses.scan.result import AssociationScan
from dspur.data import exporting
from dspur.data.files import File
from dspur.data.opening import is_path
from dspur.kernels.panels import FATES
from dspur.options.shared import Location
from dspur.study import marginals
from dspur.study.run import Run
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.features import feature_table

_STATUSES = np.array(["tested", *FATES[1:]], object)


def destination(export: Location, study: Study, y: object) -> File:
    """The file to write, which must not be one of the study's own."""
    given = [getattr(value, "path", value) for value in (y, *study.options.values())]
    inputs = [File.at(value) for value in given if is_path(value)]  # type: ignore[arg-type]
    file = File.at(export)
    exporting.require_writable(file, [*study.design.source.files, *inputs])
    return file


def write(file: File, runs: Iterable[Run], results: Sequence[AssociationScan]) -> None:
    traits = [(run, trait) for run in runs for trait in run.traits]
    tables = (
        table
        for (run, trait), result in zip(traits, results, strict=True)
        for table in _every_feature(run, trait, result)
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
