"""Do the response and the leading features only share a trend?"""

from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.serial import Neighbours

NAME = "trend"


def check(observed: Observed, finding: Finding) -> Check | None:
    timeline, layout = observed.study.timeline, observed.trait.layout
    if not (finding.significant and (timeline.dated or timeline.stated)):
        return None
    time = timeline.elapsed[layout.rows]
    (trend,), _ = layout.standardise(time[None])
    response = observed.trait.response
    r = float(trend @ response)
    # A persistent series drifts by chance, as if it had fewer samples.
    rho = Neighbours.of(observed.study, observed.trait).autocorrelation(response - r * trend)
    effective = layout.freedom * max(1 - rho, 0) / (1 + max(rho, 0))
    found = f"The response has r = {r:.2f} with time."
    if r * r * effective < 1.96**2 * (1 - r * r) or finding.survives_covariate(time):
        return Check.of(NAME, r, found)
    trouble = "Given that trend, the finding goes. Add a time index as a covariate."
    return Check.of(NAME, r, found, trouble)
