"""False discovery rates for a family of p-values (Benjamini and Hochberg 1995)."""

import numpy as np
from numpy.typing import ArrayLike

from dspur.kernels.blocks import Array


def qvalues(pvalues: ArrayLike) -> Array:
    """The lowest false discovery rate at which each test is a discovery.

    A NaN is no test, and stays NaN. The share of true nulls is taken to be 1: an estimate of it
    (Storey's) is unstable for few tests, and lets the rate rise when tests are correlated.
    """
    pvalues = np.asarray(pvalues, np.float64)
    count = np.count_nonzero(~np.isnan(pvalues))
    order = np.argsort(pvalues)[:count]  # NaN sorts last
    rates = pvalues[order] * count / np.arange(1, count + 1)
    # Counted p-values often give a rate of exactly 0.05, which must not come out just above it.
    rates = np.where(rates > 1e-6, rates.round(15), rates)
    found = np.full(len(pvalues), np.nan)
    found[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return found
