"""Do the response and the leading features only share a trend?"""

import math

from dspur.verdicts.checks.base import Check, Finding, Observed

NAME = "trend"


def check(observed: Observed, finding: Finding) -> Check | None:
    timeline, layout = observed.study.timeline, observed.trait.layout
    if not (finding.significant and (timeline.dated or timeline.stated)):
        return None
    time = timeline.elapsed[layout.rows]
    r = float(layout.standardise(time[None])[0][0] @ observed.trait.response)
    found = f"The response has r = {r:.2f} with time."
    if abs(r) * math.sqrt(layout.freedom) < 1.96 or finding.survives_covariate(time):
        return Check.of(NAME, r, found)
    trouble = "Given that trend, the finding goes. Add a time index as a covariate."
    return Check.of(NAME, r, found, trouble)
