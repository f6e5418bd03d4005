"""P-values that are too small for a float, as logarithms."""

import numpy as np
from numpy.typing import ArrayLike

from dspur.kernels.blocks import Array

_SMALL = 1e-280
_TERMS = 8  # each is over 70 times smaller than the last, for a p-value that small


def neg_log10_pvalue(pvalue: ArrayLike, r: ArrayLike, freedom: ArrayLike) -> Array:
    """−log₁₀ of the t test's `pvalue`, which is found anew from `r` where it is tiny.

    It is the incomplete beta function I(1 − r²; a, ½), with a = (freedom − 1) / 2. The far tail
    is its leading factor times the hypergeometric series F(½, 1; a + 1; 1 − 1/r²).
    """
    from scipy.special import betaln

    pvalue, r, freedom = np.broadcast_arrays(pvalue, r, freedom)
    found = np.array(0 - np.log10(pvalue))
    far = pvalue < _SMALL
    a = (freedom[far] - 1) / 2
    squared = np.minimum(np.square(r[far], dtype=np.float64), 1 - 2**-52)
    series = term = np.ones(len(a))
    for k in range(_TERMS):
        term = term * (k + 0.5) / (a + 1 + k) * (1 - 1 / squared)
        series = series + term
    log = a * np.log1p(-squared) - np.log(squared) / 2 - np.log(a) - betaln(a, 0.5)
    found[far] = -(log + np.log(series)) / np.log(10)
    return found
