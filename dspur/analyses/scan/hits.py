"""The pass of a scan, and the table of its strongest features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.engine.waves import Request
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top, merge
from dspur.study import marginals, mixed
from dspur.study.marginals import Marginals
from dspur.study.run import Run
from dspur.verdicts.features import feature_table
from dspur.verdicts.null import NullDistribution


@dataclass(frozen=True)
class Maxima:
    """What a pass over some of the columns found for one trait."""

    profile: Top  # of the observed response
    leaders: Marginals  # the profile's best columns
    replicates: list[Array]  # for each null, each replicate's largest |r|

    @classmethod
    def merged(cls, parts: Sequence["Maxima"]) -> "Maxima":
        if len(parts) == 1:
            return parts[0]
        by_null = zip(*(part.replicates for part in parts), strict=True)
        return cls(
            merge([part.profile for part in parts]),
            Marginals.concatenate([part.leaders for part in parts]),
            [np.max(null, axis=0) for null in by_null],
        )


def scan_traits(run: Run, top: int) -> list[Maxima]:
    """One pass for all the run's traits."""
    requests = [
        [Request(trait.observed, keep=top, profile=True), *run.requests(run.study.nulls(trait))]
        for trait in run.traits
    ]
    found = []
    for trait, (profile, *nulls) in zip(run.traits, run.scan(requests, "Scanning"), strict=True):
        leaders = marginals.exact(run, trait, profile.columns[profile.columns >= 0])
        found.append(Maxima(profile, leaders, [null.correlations for null in nulls]))
    return found


def hit_table(run: Run, maxima: Maxima, null: NullDistribution) -> pd.DataFrame:
    """The top features and every significant one, for a run of one trait that is not whitened."""
    design, alpha, top = run.study.design, run.study.alpha, null.options["top"]
    leaders = maxima.leaders.ranked()
    if len(leaders) < null.n_tested and null.pvalue(leaders.correlation[top - 1]) <= alpha:
        # More features may be significant than the scan kept.
        leaders = _beyond(run, null.quantile(1 - alpha) - 1e-6).ranked()
    table = feature_table(leaders, design.labels.take(leaders.position), null, design.genotypes)
    return table[: max(top, int(table["significant"].sum()))]


def _beyond(run: Run, threshold: float) -> Marginals:
    found = []
    for part in mixed.by_chromosome(run):
        (trait,) = part.traits
        pieces = marginals.everything(part, trait, "Collecting hits")
        positions = [piece.position[np.abs(piece.correlation) > threshold] for piece in pieces]
        found.append(marginals.exact(part, trait, np.concatenate(positions)))
    return Marginals.concatenate(found)
