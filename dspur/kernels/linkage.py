"""Linkage disequilibrium between one variant and others."""

import numpy as np

from dspur.kernels.blocks import Array

_STEPS = 500


def r_squared(lead: Array, others: Array) -> Array:
    """Of `lead` with each column of `others`, over the samples in which both are present.

    Between hard calls it is the r² of haplotypes, as in PLINK's --clump. Otherwise it is the
    squared correlation of the values.
    """
    dtype = np.result_type(others.dtype, np.float32)
    is_present = (lead == lead).astype(dtype)
    a = np.nan_to_num(lead).astype(dtype)
    present = others == others
    b = np.where(present, others, dtype.type(0))
    counts, sum_a, squares_a = np.array([is_present, a, a * a]) @ present.astype(dtype)
    sum_b, products = np.array([is_present, a]) @ b
    squares_b = is_present @ (b * b)
    unphased = (a == 1).astype(dtype) @ (b == 1).astype(dtype)
    sums = np.array([sum_a, sum_b, products, unphased, squares_a, squares_b], np.float64)
    means = sums / np.maximum(counts, 1)
    mean_a, mean_b, product, _, square_a, square_b = means
    variances = (square_a - mean_a**2) * (square_b - mean_b**2)
    found = (product - mean_a * mean_b) ** 2 / np.where(variances > 0, variances, np.inf)
    called = (variances > 0) & _are_calls(a) & _are_calls(b)
    found[called] = _haplotype_r_squared(*means[:4, called] / 2)
    return np.minimum(found, 1)


def _are_calls(values: Array) -> Array:
    return ((values == 0) | (values == 1) | (values == 2)).all(axis=0)


def _haplotype_r_squared(p: Array, q: Array, product: Array, unphased: Array) -> Array:
    """By EM, from the allele frequencies and half the mean product of the counts.

    Only double heterozygotes have an unknown phase. `unphased` is half their share of the samples,
    and so the most that they can add to the frequency of the haplotype with both alleles.
    """
    known = (product - unphased) / 2
    both = known + unphased / 2
    for _ in range(_STEPS):
        cis = both * (1 - p - q + both)
        trans = (p - both) * (q - both)
        before, both = both, known + unphased * cis / np.maximum(cis + trans, 1e-300)
        if np.allclose(before, both, rtol=0, atol=1e-9):
            break
    return (both - p * q) ** 2 / (p * (1 - p) * q * (1 - q))
