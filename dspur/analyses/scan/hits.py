"""The pass of a scan, and the table of its strongest features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.engine.waves import Request
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top
from dspur.study import marginals
from dspur.study.marginals import Marginals
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.features import feature_table
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.replicates import over_classes, profile_over_classes


@dataclass(frozen=True)
class Maxima:
    """What a pass found for one trait."""

    profile: Top  # of the observed response
    leaders: Marginals  # the profile's best columns
    replicates: list[Array]  # for each null, each replicate's largest |r|


def scan_traits(run: Run, top: int) -> list[Maxima]:
    """One pass for all the run's traits."""
    requests = [
        [Request(each.observed, keep=top, profile=True), *run.requests(run.study.nulls(each))]
        for trait in run.traits
        for each in trait.contrasts
    ]
    scans = iter(run.scan(requests, "Scanning"))
    found = []
    for trait in run.traits:
        own = [next(scans) for _ in trait.contrasts]
        profile = profile_over_classes([tops[0] for tops in own])
        replicates = over_classes([null.correlations for null in tops[1:]] for tops in own)
        leaders = marginals.exact(run, trait, profile.columns[profile.columns >= 0])
        found.append(Maxima(profile, leaders, replicates))
    return found


def hit_table(run: Run, trait: Trait, maxima: Maxima, null: NullDistribution) -> pd.DataFrame:
    """The top features and every significant one."""
    design, alpha, top = run.study.design, run.study.alpha, null.options["top"]
    leaders = maxima.leaders.ranked()
    if len(leaders) < null.n_tested and null.pvalue(leaders.correlation[top - 1]) <= alpha:
        # More features may be significant than the scan kept.
        leaders = _beyond(run, trait, null.quantile(1 - alpha) - 1e-6).ranked()
    table = feature_table(leaders, design.labels.take(leaders.position), null, design.genotypes)
    return table[: max(top, int(table["significant"].sum()))]


def _beyond(run: Run, trait: Trait, threshold: float) -> Marginals:
    pieces = marginals.everything(run, trait, "Collecting hits")
    positions = [piece.position[np.abs(piece.correlation) > threshold] for piece in pieces]
    return marginals.exact(run, trait, np.concatenate(positions))
