"""P-values, thresholds and their Monte Carlo intervals, from the replicates of one null."""

import math

import numpy as np

from dspur.kernels.blocks import Array

TIE = 4e-6  # relative, in a correlation: a replicate this close counts against the observed value
# Replicates of a family are dependent: their error is up to 1.3 times that of independent ones.
_DESIGN_EFFECT = 1.3**2


def pvalue(replicates: Array, observed: Array | float) -> Array:
    """The share of the replicates, and the observed value itself, that are at least as large."""
    below = np.searchsorted(np.sort(replicates), observed, side="left")
    return (1 + len(replicates) - below) / (1 + len(replicates))


def threshold(replicates: Array, alpha: float) -> float:
    """The value beyond which the p-value is at most alpha; the largest, if it cannot be."""
    return _ranked(replicates, math.floor(alpha * (len(replicates) + 1) + 1e-9))


def threshold_interval(replicates: Array, alpha: float) -> list[float]:
    """A 95% interval for the true quantile, between two of the replicates."""
    count = len(replicates) + 1
    reach = 1.96 * math.sqrt(_DESIGN_EFFECT * count * alpha * (1 - alpha))
    ranks = math.ceil(alpha * count + reach), math.floor(alpha * count - reach)
    return [_ranked(replicates, rank) for rank in ranks]


def pvalue_interval(p: float, count: int) -> list[float]:
    """A 95% Clopper–Pearson interval for the p-value that endless replicates would give."""
    from scipy.special import betaincinv

    above = round(p * (count + 1)) - 1
    successes = above / _DESIGN_EFFECT
    failures = (count - above) / _DESIGN_EFFECT
    low = betaincinv(successes, failures + 1, 0.025) if successes else 0
    high = betaincinv(successes + 1, failures, 0.975) if failures else 1
    return [float(low), float(high)]


def widest(intervals: list[list[float]]) -> list[float]:
    """The interval of the larger of several quantities."""
    return [max(ends) for ends in zip(*intervals, strict=True)]


def _ranked(replicates: Array, rank: int) -> float:
    rank = min(max(rank, 1), len(replicates))
    return float(np.partition(replicates, -rank)[-rank])
