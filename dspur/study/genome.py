"""What a study knows of the genome: its chromosomes, the variants to test, and the samples' sex."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dspur.data import regions, selections
from dspur.data.design import Design
from dspur.data.maps import with_map
from dspur.data.regions import Chromosomes
from dspur.kernels.blocks import Array, unpack
from dspur.kernels.layout import Filters, Layout, digest
from dspur.options.sets import Options
from dspur.study.inputs import Inputs

_GAP = 2**12  # untested columns in a row that are worth skipping


@dataclass(frozen=True, eq=False)
class Genome:
    """`untested` columns are outside `extract` or `region`, but still tell of ancestry."""

    chromosomes: Chromosomes | None
    filters: Filters  # they leave out the untested too
    untested: Array
    windows: list[tuple[int, int]]  # ranges that hold all the columns to test
    tested: list[str]  # the chromosomes with any such column
    sex_linked: list[str]  # X and Y, if they are among them
    sex: Array | None  # a number for each row of the design, or −1 where it is unknown

    @classmethod
    def of(cls, inputs: Inputs, options: Options, usual_mac: float) -> "Genome":
        design = inputs.design
        min_mac = options["min_mac"]
        if min_mac is None:
            min_mac = usual_mac if design.genotypes else 0
        chromosomes = Chromosomes.of(design.labels)
        poor, min_info = regions.poorly_imputed(design, options["min_info"] or 0)
        faulty = np.union1d(selections.excluded(options["exclude"], design), poor)
        wanted = regions.wanted(design, chromosomes, options["extract"], options["region"])
        if wanted is None:
            excluded, untested, windows = faulty, faulty[:0], [(0, design.shape[1])]
        else:
            windows = _windows(np.flatnonzero(wanted))
            unwanted = ~wanted
            unwanted[faulty] = True
            excluded = np.flatnonzero(unwanted)
            untested = np.setdiff1d(excluded, faulty, assume_unique=True)
        filters = Filters(excluded, min_mac, options["maf"], options["max_missing"], min_info)
        tested, sex_linked = [], []
        if chromosomes:
            tested = chromosomes.distinct if wanted is None else chromosomes.with_any(wanted)
            sex_linked = [name for name in chromosomes.sex_linked if name in tested]
        sex = _sex(inputs) if sex_linked else None
        return cls(chromosomes, filters, untested, windows, tested, sex_linked, sex)

    @property
    def keys(self) -> list[str]:
        """What a store must know of it, beyond the design and the filters."""
        return [] if self.sex is None else [digest(self.sex)]

    def is_untested(self, positions: Array) -> Array:
        return Filters(self.untested).excludes(positions)

    def whole(self, layout: Layout) -> Layout:
        """The layout with the untested columns back in."""
        excluded = np.setdiff1d(layout.filters.excluded, self.untested, assume_unique=True)
        return replace(layout, filters=replace(layout.filters, excluded=excluded))


def with_variants(inputs: Inputs, options: Options) -> Inputs:
    """The inputs with the map's places, and with the variants to condition on as covariates."""
    design = with_map(inputs.design, options["feature_map"])
    notes = inputs.notes + list(design.notes[len(inputs.design.notes) :])
    covariates = inputs.covariates | _conditions(design, options["condition"])
    return replace(inputs, design=design, covariates=covariates, notes=notes)


def _conditions(design: Design, given: object) -> dict[str, Array]:
    """A missing call takes the variant's mean, as it does when the variant is tested."""
    if given is None:
        return {}
    if isinstance(given, tuple | list) and len(given) == 1:  # which may then be a file
        (given,) = given
    positions = np.sort(selections.positions(given, design))
    values = pd.DataFrame(unpack(design.source.take(positions)), dtype=np.float64)
    columns = values.fillna(values.mean()).fillna(0).to_numpy().T
    return dict(zip(map(str, design.labels.names(positions)), columns, strict=True))


def _windows(columns: Array) -> list[tuple[int, int]]:
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > _GAP) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def _sex(inputs: Inputs) -> Array | None:
    """From the first column named for it, in the caller's tables or the design's, that has both."""
    tables = inputs.covariates, inputs.unused, inputs.design.phenotypes
    for name, column in (item for table in tables for item in table.items()):
        if str(name).lower() in ("sex", "gender"):
            initials = pd.Series(column).dropna().astype(str).str.strip().str.lower().str[:1]
            codes = initials[initials.isin(list("012fm"))].reindex(range(len(column)))
            if codes.nunique() > 1:
                return pd.factorize(codes)[0]
    return None
