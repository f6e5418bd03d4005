"""In counts, does the response follow the rows' totals, as with unequal sequencing depth?"""

import math

import numpy as np

from dspur.kernels.blocks import Array, unpack
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.sample import ColumnSample, cosine

NAME = "row totals"
_FEWEST_COLUMNS = 20
_REMEDY = (
    "Every raw count rises with its sample's depth. Normalise the counts, as with log counts per "
    "million, or add the totals as a covariate."
)


def check(observed: Observed, finding: Finding) -> Check | None:
    if not finding.significant or len(observed.correlations) < _FEWEST_COLUMNS:
        return None
    totals = None if observed.genotypes else observed.sample.shared(_totals)
    if totals is None:
        return None
    layout = observed.trait.layout
    r = cosine(layout.standardise(totals[None])[0][0], observed.trait.response)
    found = f"The features look like counts, whose row totals have r = {r:.2f} with the response."
    if abs(r) * math.sqrt(layout.freedom) < 1.96:
        return Check.of(NAME, r, found)
    if finding.survives_covariate(totals):
        remark = f"The lead stands given them, but weaker hits may not. {_REMEDY}"
        return Check.of(NAME, r, found, remark, decisive=False)
    return Check.of(NAME, r, found, f"Given them, the finding goes. {_REMEDY}")


def _totals(sample: ColumnSample) -> Array | None:
    """Less the few largest columns, one of which could be the signal. None if not counts."""
    if not _are_counts(sample.glimpse):
        return None
    counts = np.nan_to_num(unpack(sample.block)[sample.layout.rows])
    sizes = counts.sum(axis=0, dtype=np.float64)
    ordinary = np.isin(sample.sampled, sample.positions) & (sizes <= np.quantile(sizes, 0.95))
    return counts.sum(axis=1, dtype=np.float64, where=ordinary)


def _are_counts(values: Array) -> bool:
    """Mostly whole numbers, as they stand or as the logarithms of one more."""
    positive = values[values > 0].astype(np.float64)
    if not len(positive) or values.min() < 0:
        return False
    logs = positive[positive < 7]  # rounding hides whether larger ones are whole
    readings = positive, np.expm1(logs), np.exp2(logs) - 1
    whole = [np.abs(each - np.rint(each)) < 0.01 for each in readings if each.max(initial=0) > 10]
    return len(np.unique(positive)) > 10 and any(each.mean() > 0.5 for each in whole)
