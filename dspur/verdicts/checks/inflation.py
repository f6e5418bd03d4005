"""Do relatives or ancestry inflate a scan of genotypes?

A polygenic trait inflates it too, and so does one strong signal among linked variants. So inflation
counts only if the halves of the genome are related, and it remains given the leading signals.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.kernels.blocks import Array
from dspur.study.kinship import MOST_RELATED
from dspur.verdicts.advice import try_one
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.profile import Profile, pvalue
from dspur.verdicts.checks.sample import ColumnSample, cosine, thinned

NAME = "inflation"
_FEWEST_COLUMNS = 20
_CHI2_MEDIAN = 0.4549364231195724
_REGION = 10**7  # base pairs
_MOST_LEAK = 0.05
_MOST_Z = 3
_MOST_SIGNALS = 5
_CLEAR_LEAD = 1.5  # times the threshold
_CLEAR = 8  # times the median |r|: z = 5.4, with the inflation allowed for
_POLYGENIC = "Distant variants show no relatedness, so that is widespread or linked signal."


@dataclass(frozen=True)
class Halves:
    """Two sets of unit columns that no linkage joins."""

    first: Array  # which of the sampled columns
    second: Array
    across: Array  # the z of each correlation between some of the one and some of the other
    error: float  # of the mean z², in unrelated samples

    def leaky(self, pcs: int) -> bool:
        """Whether the halves correlate more than those of unrelated samples would.

        Each principal component mixes the halves, and leaves one direction of correlation behind.
        """
        squares = np.sum(self._singular_values[pcs:] ** 2) if pcs else np.sum(self.across**2)
        return bool(squares / self.across.size - 1 > max(_MOST_LEAK, 3 * self.error))

    @cached_property
    def _singular_values(self) -> Array:
        return np.linalg.svdvals(self.across)


def check(observed: Observed, finding: Finding) -> Check | None:
    if len(observed.correlations) < _FEWEST_COLUMNS:
        return None
    study, scale = observed.study, observed.trait.layout.freedom / _CHI2_MEDIAN
    value = observed.profile.median[0] ** 2 * scale
    ordered = np.sort(observed.replicates.median) ** 2 * scale
    low, high = ordered[[len(ordered) // 40, -1 - len(ordered) // 40]]
    genotypes = observed.genotypes
    name = "Genomic inflation" if genotypes else "The inflation of the median χ²"
    found = f"{name} is {value:.2f}, against {low:.2f} to {high:.2f} in replicates."
    decisive = genotypes and finding.searched and study.kinship is None
    # Real signal inflates most other data, and the result of a mixed model is its own remedy.
    suspect = decisive and finding.significant
    if not (suspect and _inflated(observed.profile, observed.replicates, 0.01)):
        return Check.of(NAME, value, found, decisive=decisive)

    halves = observed.sample.shared(_halves)
    if halves is None and _are_inbred(observed.sample):
        advice = "Scan the whole genome, or give its kinship matrix."
        return Check.of(NAME, value, found, f"Inbred lines are seldom unrelated. {advice}")
    if halves is None:
        remark = "Within one region, structure cannot be told from linkage: it was not checked."
        return Check.of(NAME, value, found, remark, decisive=False)
    if not halves.leaky(study.options["pcs"]) and _agreement(observed, halves) <= _MOST_Z:
        return Check.of(NAME, value, f"{found} {_POLYGENIC}")
    # A marker of ancestry also takes much of the inflation with it, but it wins only narrowly.
    clear = finding.survives_inflation(min(math.sqrt(value), _CLEAR_LEAD))
    if clear and not _remains(observed, finding):
        return Check.of(NAME, value, f"{found} The leading signals account for it.")
    remedies = {"kinship": "auto", "pcs": 10}
    if observed.trait.layout.n > MOST_RELATED:
        del remedies["kinship"]
    advice = try_one(study, remedies, "Remove close relatives, or take more components.")
    trouble = f"Distant variants correlate, so the samples are related or stratified. {advice}"
    return Check.of(NAME, value, found, trouble)


def is_one_region(sample: ColumnSample) -> bool:
    return sample.shared(_halves) is None


def _are_inbred(sample: ColumnSample) -> bool:
    alleles = np.rint(sample.glimpse)
    return bool(np.sum(alleles == 1) < 0.1 * min(np.sum(alleles == 0), np.sum(alleles == 2)))


def _inflated(profile: Profile, replicates: Profile, level: float) -> bool:
    noticeable = profile.median[0] ** 2 > 1.1 * np.median(replicates.median) ** 2
    return bool(noticeable) and pvalue(profile.median, replicates.median) <= level


def _halves(sample: ColumnSample) -> Halves | None:
    """Odd and even chromosomes or else the two outer thirds. None for one region."""
    labels, count = sample.labels.take(sample.positions), len(sample.positions)
    chromosomes = pd.factorize(labels.get("chromosome", pd.Series(np.zeros(count))))[0]
    first = chromosomes % 2 == 0
    second = ~first
    apart = min(first.sum(), second.sum()) >= count // 10
    if not apart:
        first = np.arange(count) < count // 3
        second = first[::-1]
    ours, theirs = (sample.columns[thinned(np.flatnonzero(half), 256)] for half in (first, second))
    across = ours @ theirs.T
    freedom = sample.layout.freedom
    if not apart and _is_region(labels, sample.columns, float(np.mean(across**2)) - 1 / freedom):
        return None
    error = math.sqrt(2 * _unevenness(ours, freedom) * _unevenness(theirs, freedom))
    return Halves(first, second, math.sqrt(freedom) * across, error)


def _is_region(labels: pd.DataFrame, columns: Array, across: float) -> bool:
    """Linked neighbours, in a short span or with linkage (an r² of `across`) from end to end."""
    adjacent = np.mean(np.einsum("ij,ij->i", columns[1:], columns[:-1]) ** 2)
    linked = adjacent - 1 / columns.shape[1] > max(2 * across, 0.05) or across > 0.2
    span = np.ptp(labels["position"].to_numpy()) if "position" in labels else 0
    return bool(linked and (span < _REGION if span else across > 0.03))


def _unevenness(columns: Array, freedom: int) -> float:
    """The mean r² of pairs of columns, beyond what columns spread over every direction have."""
    return max(float(np.mean((columns @ columns.T) ** 2)) - 1 / freedom, 0)


def _agreement(observed: Observed, halves: Halves) -> float:
    """A z for how alike the halves' fits to the response are, beyond the response itself."""
    response, columns = observed.trait.response, observed.sample.columns
    weights = np.array([halves.first, halves.second]) * observed.correlations
    fits = weights @ columns
    first, second = fits - np.outer(fits @ response, response)
    return math.sqrt(observed.trait.layout.freedom) * cosine(first, second)


def _remains(observed: Observed, finding: Finding) -> bool:
    """Given the lead, and any others that stand clear of the inflation."""
    signals = finding.columns[:1]
    for _ in range(_MOST_SIGNALS):
        if observed.trait.layout.freedom < 4:
            break
        observed = observed.given(signals)
        sizes = np.abs(observed.correlations)
        if len(sizes) < _FEWEST_COLUMNS or not observed.trait.length:
            return False
        if sizes.max() < _CLEAR * observed.profile.median[0]:
            break
        signals = observed.sample.columns[[sizes.argmax()]]
    return all(_inflated(observed.profile, each, 0.025) for each in observed.own_replicates())
