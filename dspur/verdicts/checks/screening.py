"""Were the columns chosen by looking at the response?"""

import math

import numpy as np

from dspur.errors import option
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.profile import Profile, pvalue
from dspur.verdicts.checks.sample import centred_ranks, cosine

NAME = "screened features"
_FEWEST_COLUMNS = 8
_FEWEST_FOR_GAP = 20
_WIDEST_SEARCH = 10**8  # features: a lead that would pass among so many owes nothing to screening
_FULL_MATRIX = "The null must cover all that were searched: pass the full matrix."


def check(observed: Observed, finding: Finding) -> Check | None:
    stated, count = observed.study.options["screened"], len(observed.correlations)
    if not finding.searched:
        return None
    if stated:
        return Check.of(NAME, count, "You said that the features were screened.", _FULL_MATRIX)
    if stated is False or count < _FEWEST_COLUMNS:
        return None
    profile, n = observed.profile, observed.trait.layout.n
    quartile = profile.lower_quartile[0]
    found = f"A quarter of the features have |r| under {quartile:.2g}."
    screened = looks_screened(profile, observed.replicates, count, n) and all(
        looks_screened(profile, replicates, count, n) for replicates in observed.own_replicates()
    )
    if not screened:
        return Check.of(NAME, quartile, found)
    if _beyond_any_search(observed, finding):
        remark = "No screening could give so strong a lead, but it could give the weaker hits."
        return Check.of(NAME, quartile, found, remark, decisive=False)
    trouble = (
        f"Too few are near zero, as if they had been screened on this response. {_FULL_MATRIX} "
        f"If they were not screened, say {option('screened', False)}."
    )
    return Check.of(NAME, quartile, found, trouble)


def looks_screened(profile: Profile, replicates: Profile, count: int, n: int) -> bool:
    """Screening leaves a gap round zero or, if a few controls fill that, a narrow high band."""
    # A gap narrower than a tenth of a standard error is luck.
    gap = profile.smallest[0] > replicates.smallest.max() + 0.1 / math.sqrt(n)
    narrow = profile.lower_quartile[0] > 0.7 * profile.upper_quartile[0]
    if gap and count >= _FEWEST_FOR_GAP:
        return True
    return bool(narrow) and pvalue(profile.lower_quartile, replicates.lower_quartile) <= 0.05


def _beyond_any_search(observed: Observed, finding: Finding) -> bool:
    """By its ranks too, since outliers can give any correlation."""
    from scipy.special import betainc

    if not len(finding.positions):
        return False
    lead, response = finding.columns[0], observed.trait.response
    ranked = cosine(centred_ranks(lead), centred_ranks(response))
    r = np.abs([cosine(lead, response), ranked]).min()
    nominal = betainc((observed.trait.layout.freedom - 1) / 2, 0.5, max(1 - r * r, 0))
    return bool(nominal * _WIDEST_SEARCH < observed.study.alpha)
