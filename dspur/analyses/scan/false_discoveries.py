"""Q-values of a scan's hits, from how many columns of a replicate are as strong as each."""

from collections.abc import Sequence

import numpy as np

from dspur.analyses.scan.maxima import Maxima
from dspur.kernels.blocks import Array
from dspur.verdicts import montecarlo
from dspur.verdicts.null import NullDistribution


def hit_qvalues(
    sizes: Array, n_tests: int, null: NullDistribution, maxima: Sequence[Maxima]
) -> Array:
    """For the largest values of |r|, in falling order: the least false discovery rate of any list
    of them that includes each.

    The false discoveries expected are the most that any null gives. Replicates keep too few columns
    to show a long run of linked ones, so the nominal count is a floor.
    """
    nominal = null.nominal_pvalue(sizes)
    expected = [n_tests * nominal, null.pvalue(sizes)]
    expected += [_as_strong(sizes, nominal, null, each.deep[1:]) for each in maxima]
    rates = np.max(expected, axis=0) / (1 + np.arange(len(sizes)))
    return np.minimum.accumulate(np.minimum(rates, 1)[::-1])[::-1]


def _as_strong(sizes: Array, nominal: Array, null: NullDistribution, deep: Array) -> Array:
    """The mean number of a replicate's columns that reach each size."""
    reach = sizes * (1 - montecarlo.TIE)
    weakest = np.sort(deep.min(axis=1))
    counts = deep.size - np.searchsorted(np.sort(deep, axis=None), reach)
    # Below the weakest column that a replicate kept, its count grows as the nominal p-value does.
    exhausted = len(weakest) - np.searchsorted(weakest, reach)
    weights = np.append(0, np.cumsum(1 / null.nominal_pvalue(weakest[::-1])))
    return (counts + deep.shape[1] * (nominal * weights[exhausted] - exhausted)) / len(deep)
