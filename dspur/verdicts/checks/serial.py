"""Are neighbouring samples alike, as in a time series?"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dspur.kernels.blocks import Array
from dspur.study.study import Study
from dspur.study.trait import Trait
from dspur.verdicts.advice import is_given, try_one
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.sample import thinned

NAME = "serial dependence"
# Own lags are estimated too small, which raises chance correlations by about this much, over n
# times the two autocorrelations' distances from 1. Measured from AR(0.9) to random walks.
_LAG_BIAS = 4
_MOST_CLASSES = 10


@dataclass(frozen=True)
class Neighbours:
    """The pairs of a trait's samples that follow each other in a unit's time."""

    earlier: Array
    later: Array
    induced: float  # the autocorrelation that adjusting gives white noise: −½ for matched pairs

    @classmethod
    def of(cls, study: Study, trait: Trait) -> "Neighbours":
        layout = trait.layout
        order = np.argsort(trait.exchange.times)
        within = np.diff(study.timeline.periods.units[layout.rows[order]]) == 0
        earlier, later = order[:-1][within], order[1:][within]
        group = np.searchsorted(layout.groups, np.arange(layout.n), side="right")
        shared = (group[earlier] == group[later]) @ (1 / layout.group_sizes[later])
        fitted = np.einsum("ij,ij->", layout.basis[earlier], layout.basis[later])
        return cls(earlier, later, -float(shared + fitted) / layout.freedom)

    def autocorrelations(self, vectors: Array) -> Array:
        """At lag 1, of centred vectors, one a row."""
        squares = np.einsum("ij,ij->i", vectors, vectors)
        products = np.einsum("ij,ij->i", vectors[:, self.earlier], vectors[:, self.later])
        return products / np.where(squares > 1e-8, squares, np.inf) - self.induced

    def autocorrelation(self, vector: Array) -> float:
        return float(self.autocorrelations(vector[None])[0])


def check(observed: Observed, finding: Finding) -> Check:
    study, trait, n = observed.study, observed.trait, observed.trait.layout.n
    neighbours = Neighbours.of(study, trait)
    response = neighbours.autocorrelation(trait.response)
    noticeable = 3 / math.sqrt(n)
    given = " given its own past" if trait.own_lags else ""
    found = f"Lag-1 autocorrelation is {response:.2f} in the response{given}"
    if abs(response) <= noticeable and not (trait.own_lags and finding.significant):
        return Check.of(NAME, response, f"{found}.")

    typical, leading = _in_columns(observed, finding, neighbours)
    features = max(typical, leading, key=lambda value: value * response)
    trouble = ""
    if abs(response) > noticeable and abs(features) > noticeable and response * features > 0.01:
        trouble = _dependence(observed, finding, response, features)
    if trait.own_lags and finding.significant and not trouble:
        features = max(typical, leading)
        trouble = _persistence(finding, neighbours, features)
    return Check.of(NAME, response, f"{found}, and {features:.2f} in the features.", trouble)


def _in_columns(
    observed: Observed, finding: Finding, neighbours: Neighbours
) -> tuple[float, float]:
    """The median autocorrelation of some columns, and that of the leading one.

    The response is projected out of them, by class if it has few values: a file that is sorted by
    the response is not a series.
    """
    response = observed.trait.response
    classes, members = np.unique(observed.trait.values, return_inverse=True)
    fitted = response[:, None]
    if len(classes) <= min(_MOST_CLASSES, len(response) // 5):
        fitted = np.column_stack([fitted, members[:, None] == np.arange(len(classes))])
    few = thinned(observed.sample.columns, max(15, min(128, 2**21 // len(response))))
    columns = np.vstack([finding.columns[:1], few])
    if not len(columns):
        return 0.0, 0.0
    each = neighbours.autocorrelations(columns - (columns @ fitted) @ np.linalg.pinv(fitted))
    typical = float(np.median(each))
    return typical, float(each[0]) if len(finding.positions) else typical


def _wanders(n: int, response: float, features: float) -> bool:
    """So persistent that the series holds only a few independent stretches."""
    return min(response, features) > max(0.5, 1 - 20 / n) and response > 1 - 12 / n


def _differences(study: Study) -> str:
    return try_one(study, {"difference": 1}, "Difference the series once more.")


def _dependence(observed: Observed, finding: Finding, response: float, features: float) -> str:
    study, trait, options = observed.study, observed.trait, observed.study.options
    if _wanders(trait.layout.n, response, features):
        return f"Series that wander like this correlate by accident. {_differences(study)}"
    if study.null_types[0].in_time_order or is_given(study, "clusters"):
        return ""
    # Blocks this long keep all but a twentieth of the variance of a correlation.
    joint = min(response * features, 0.999)
    needed = math.ceil(40 * joint / (1 - joint**2))
    if options["block_length"]:
        if options["block_length"] >= needed:
            return ""
        return f"Blocks that short cut the dependence. Make them {needed} long."
    # Bartlett's formula covers short memory, and the mean χ² long runs, as of a sorted file.
    excess = max(2 * joint / (1 - joint), observed.mean_chi2 - 1)
    if finding.significant and finding.survives_excess(excess):
        return ""
    alike = "Neighbouring samples are alike, which fools a test that reshuffles them."
    if study.timeline.stated or study.timeline.dated:
        remedies = {"own_lags": trait.own_lags + 4, "block_length": needed}
        return f"{alike} {try_one(study, remedies, 'Take more own lags.')}"
    series = try_one(study, {"own_lags": 2}, "Allow it some own lags.")
    groups = try_one(study, {"clusters": ...}, "Average each.")
    return f"{alike} Is it a time series? {series} Are they batches or repeated measures? {groups}"


def _persistence(finding: Finding, neighbours: Neighbours, features: float) -> str:
    """What own lags leave undone: random walks, and series that come near them."""
    study, trait, n = finding.run.study, finding.trait, finding.trait.layout.n
    bare = replace(trait.layout, basis=np.empty((n, 0)))
    levels = bare.residuals(trait.values)
    response = neighbours.autocorrelation(levels / np.linalg.norm(levels))
    alone = f"The response's own is {response:.2f}"
    if _wanders(n, response, features):
        return f"{alone}: series that wander like this correlate by accident. {_differences(study)}"
    if min(response, features) > 0.5:
        bias = _LAG_BIAS / max(n * (2 - response - features), 1)
        if not finding.survives_inflation(1 + bias):
            return (
                f"{alone}: series this persistent win narrowly by accident. {_differences(study)}"
            )
    return ""
