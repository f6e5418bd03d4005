"""Write every feature of a scan to a file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.analyses.scan import ssf
from dspur.analyses.scan.result import AssociationScan
from dspur.data import exporting
from dspur.data.files import File
from dspur.errors import InputError, counted, option
from dspur.kernels.panels import STATUSES
from dspur.options.option import one_of
from dspur.options.shared import Location
from dspur.study import marginals
from dspur.study.run import Run
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.features import feature_table

_STATUS_NAMES = np.array(["tested", *STATUSES[1:]], object)


@dataclass(frozen=True)
class Export:
    """One file for all the traits or, in GWAS-SSF, one for each."""

    files: list[File]
    is_ssf: bool

    @classmethod
    def of(cls, location: Location | None, form: str, study: Study, y: object) -> "Export | None":
        """Checked before the scan, so that no work is lost to a wrong name."""
        one_of("export_format", form, ("table", "gwas-ssf"))
        if location is None:
            if form != "table":
                raise InputError(f"{option('export_format')} needs {option('export', ...)}.")
            return None
        file = study.destination(location, y)
        if form == "table":
            return cls([file], is_ssf=False)
        if not file.shown.endswith((".tsv", ".tsv.gz")):
            raise InputError(f"A GWAS-SSF file is named .tsv or .tsv.gz, unlike {file}.")
        ssf.require_variants(study)
        if not study.several:
            return cls([file], is_ssf=True)
        ending = file.shown[file.shown.rindex(".tsv") :]
        names = [re.sub(r"[^\w.+-]", "_", str(trait.name)) for trait in study.traits]
        if len({name.casefold() for name in names}) < len(names):
            names = [f"{number}_{name}" for number, name in enumerate(names, 1)]
        files = [study.destination(file.renamed(ending, f".{name}{ending}"), y) for name in names]
        return cls(files, is_ssf=True)

    def write(self, runs: Iterable[Run], results: Sequence[AssociationScan]) -> None:
        traits = ((run, trait) for run in runs for trait in run.traits)
        scans = ((run, trait, result) for (run, trait), result in zip(traits, results, strict=True))
        if not self.is_ssf:
            exporting.write(self.files[0], (table for scan in scans for table in _tables(*scan)))
            return
        for file, scan in zip(self.files, scans, strict=True):
            exporting.write(file, _standard_tables(file, *scan))


def _tables(run: Run, trait: Trait, result: AssociationScan) -> Iterator[pd.DataFrame]:
    study = run.study
    for contrast in trait.contrasts:
        labels = study.design.labels.cursor()
        for piece in marginals.everything(run, contrast, "Exporting", effects=True):
            rows = labels(int(piece.position[0]), int(piece.position[-1]) + 1)
            # A map that gives alleles says that the values count them.
            counts = study.design.genotypes or "effect_allele" in rows
            table = feature_table(piece, rows, result.null, counts)
            if study.several:
                table.insert(0, "response", str(result.response))
            table["status"] = _STATUS_NAMES[piece.status]
            yield table[~study.genome.is_untested(piece.position)]


def _standard_tables(
    file: File, run: Run, trait: Trait, result: AssociationScan
) -> Iterator[pd.DataFrame]:
    """Once they are all given, the result's notes say what the file holds."""
    chromosomes, written = run.study.genome.chromosomes, 0
    assert chromosomes is not None
    for table in _tables(run, trait, result):
        rows = ssf.rows(table, trait.outcome.family, chromosomes)
        written += len(rows)
        yield rows
    note = f"Wrote {counted(written, 'variant')} to {file}."
    if written < result.n_tested:
        note += (
            f" GWAS-SSF cannot hold the other {result.n_tested - written:,}: it needs a numbered "
            "chromosome, two alleles of A, C, G and T, and a finite effect."
        )
    result.notes.append(note)
