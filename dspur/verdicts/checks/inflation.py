"""Do relatives or ancestry inflate a scan of genotypes?

A polygenic trait inflates it too, and so does one strong signal among linked variants. So inflation
counts only if the halves of the genome are related, and it remains given the leading signals.
"""

import math

import numpy as np

from dspur.study.kinship import MOST_RELATED
from dspur.verdicts.advice import try_one
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.halves import halves_of
from dspur.verdicts.checks.profile import Profile, pvalue
from dspur.verdicts.checks.sample import ColumnSample

NAME = "inflation"
_FEWEST_COLUMNS = 20
_CHI2_MEDIAN = 0.4549364231195724
_MOST_SIGNALS = 5
_CLEAR_LEAD = 1.5  # times the threshold
_CLEAR = 8  # times the median |r|: z = 5.4, with the inflation allowed for
_POLYGENIC = "Distant variants show no relatedness, so that is widespread or linked signal."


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

    halves = observed.sample.shared(halves_of)
    if halves is None and _are_inbred(observed.sample):
        advice = "Scan the whole genome, or give its kinship matrix."
        return Check.of(NAME, value, found, f"Inbred lines are seldom unrelated. {advice}")
    if halves is None:
        remark = "Within one region, structure cannot be told from linkage: it was not checked."
        return Check.of(NAME, value, found, remark, decisive=False)
    if not halves.are_related(observed):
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


def _are_inbred(sample: ColumnSample) -> bool:
    alleles = np.rint(sample.glimpse)
    return bool(np.sum(alleles == 1) < 0.1 * min(np.sum(alleles == 0), np.sum(alleles == 2)))


def _inflated(profile: Profile, replicates: Profile, level: float) -> bool:
    noticeable = profile.median[0] ** 2 > 1.1 * np.median(replicates.median) ** 2
    return bool(noticeable) and pvalue(profile.median, replicates.median) <= level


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
