"""How many samples does it take to find a model among many features?"""

import numbers
from typing import Any, cast

from dspur.analyses.null import null_distribution
from dspur.analyses.planning.power import MOST_SAMPLES, PowerCurve
from dspur.analyses.planning.result import StudyPlan
from dspur.errors import InputError, option
from dspur.options.option import MOST_SIZE, whole
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.records import versions

_LEAST_ALPHA = 1e-4


def plan_study(
    p: object,
    correlation: float,
    *,
    n: int | None = None,
    power: float = 0.8,
    size: int = 1,
    alpha: float = 0.05,
) -> StudyPlan:
    """The samples that `discovery_test` needs to find a true model, or its power with `n` of them.

    Parameters
    ----------
    p
        The number of independent features that will be searched. Or a pilot design, as anything
        that `dspur.open` takes, or its `null_distribution`: that gives the effective number.
    correlation
        The true model's multiple correlation with the response.
    n
        The number of samples. None finds the least that gives `power`.
    power
        The chance of the verdict "beats chance" to aim for.
    size
        The features in the true model, which share its R² equally.
    alpha
        The level of the test, for the whole search.
    """
    correlation = abs(_between("correlation", correlation, -1, 1))
    alpha = _between("alpha", alpha, 0, 1)
    power = _between("power", power, alpha, 1)
    if alpha < _LEAST_ALPHA:
        raise InputError(
            f"{option('alpha')} is the level of the whole search, and must be at least "
            f"{_LEAST_ALPHA:g}. The number of features, {option('p')}, allows for the many tests."
        )
    size = whole("size", size, 1, MOST_SIZE)
    n_features, notes = _features(p, alpha)
    if size > n_features:
        raise InputError(f"{option('size', size)} is more than the {n_features} features.")
    curve = PowerCurve(n_features, correlation, size, alpha)
    needed = curve.least_samples(power)
    planned = needed if n is None else whole("n", _whole(n), curve.fewest_samples, MOST_SAMPLES)
    return StudyPlan(
        n_samples=planned,
        n_features=n_features,
        n=planned,
        power=curve.power(planned),
        n_needed=needed,
        curve=curve.table(min(planned, needed // 3), max(planned, 3 * needed // 2)),
        notes=notes,
        options={"correlation": correlation, "size": size, "power": power, "alpha": alpha},
        versions=versions(),
    )


def pilot_null(X: object, **reading: Any) -> NullDistribution:
    """The null from which a pilot design's effective number of features is read."""
    return cast(NullDistribution, null_distribution(X, n_resamples=3999, rng=0, **reading))


def _features(p: object, alpha: float) -> tuple[int, list[str]]:
    """How many independent features `p` stands for, and a note on that."""
    if isinstance(p, numbers.Real):
        note = "These figures suppose independent features; correlated ones need fewer samples."
        return whole("p", _whole(p), 1, 10**12), [note]
    pilot = p if isinstance(p, NullDistribution) else pilot_null(p)
    effective = independent_features(pilot, alpha)
    return effective, [
        f"The pilot's {pilot.n_tested:,} features, in {pilot.n_samples:,} samples, act like "
        f"{effective:,} independent ones."
    ]


def independent_features(null: NullDistribution, alpha: float) -> int:
    return max(1, round(min(null.effective_features(max(alpha, 0.05)), null.n_tested)))


def _whole(value: object) -> object:
    """A count may be typed as 1e6."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _between(name: str, value: object, low: float, high: float) -> float:
    if not (isinstance(value, numbers.Real) and low < float(value) < high):
        raise InputError(f"{option(name)} must lie between {low:g} and {high:g}, not {value!r}.")
    return float(value)
