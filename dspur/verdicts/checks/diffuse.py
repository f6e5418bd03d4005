"""Where no few features beat chance, do all of them together?"""

from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.profile import pvalue

NAME = "diffuse evidence"
_FEWEST_COLUMNS = 20
_LEVEL = 0.01


def check(observed: Observed, finding: Finding) -> Check | None:
    if finding.significant or not finding.searched or len(observed.correlations) < _FEWEST_COLUMNS:
        return None
    bulk = observed.profile.bulk
    p = pvalue(bulk, observed.replicates.bulk)
    if p <= _LEVEL:
        p = max(pvalue(bulk, replicates.bulk) for replicates in observed.own_replicates())
    if p > _LEVEL:
        return Check.of(NAME, p, f"All the features together have p = {p:.2g}.", decisive=False)
    found = f"All the features together do follow the response (p = {p:.2g})."
    remark = (
        "If the samples are independent, the evidence is spread over many weak features, which a "
        "search for a few misses. dspur's prediction test is made for that."
    )
    return Check.of(NAME, p, found, remark, decisive=False)
