"""Write every feature of a scan to a file."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dspur.analyses.scan.result import AssociationScan
from dspur.data import exporting
from dspur.data.files import File
from dspur.data.opening import is_path
from dspur.kernels.panels import FATES
from dspur.options.shared import Location
from dspur.study import marginals, mixed
from dspur.study.run import Run
from dspur.study.study import Study
from dspur.verdicts.features import feature_table

_STATUSES = np.array(["tested", *FATES[1:]], object)


def destination(export: Location, study: Study, y: object) -> File:
    """The file to write, which must not be one of the study's own."""
    given = [getattr(value, "path", value) for value in (y, *study.options.values())]
    inputs = [File.at(value) for value in given if is_path(value)]  # type: ignore[arg-type]
    file = File.at(export)
    exporting.require_writable(file, [*study.design.source.files, *inputs])
    return file


def write(file: File, run: Run, results: Sequence[AssociationScan]) -> None:
    tables = (
        table
        for trait, result in zip(run.traits, results, strict=True)
        for table in _every_feature(run.alone(trait), result)
    )
    exporting.write(file, tables)


def _every_feature(run: Run, result: AssociationScan) -> Iterator[pd.DataFrame]:
    design = run.study.design
    for part in mixed.by_chromosome(run):
        labels = design.labels.cursor()
        for piece in marginals.everything(part, part.traits[0], "Exporting", effects=True):
            rows = labels(int(piece.position[0]), int(piece.position[-1]) + 1)
            table = feature_table(piece, rows, result.null, design.genotypes)
            if run.study.several:
                table.insert(0, "response", str(result.response))
            yield table.assign(status=_STATUSES[piece.fate])
