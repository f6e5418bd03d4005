"""Linkage disequilibrium between one variant and others."""

import numpy as np

from dspur.kernels.blocks import Array

_STEPS = 500


def r_squared(lead: Array, others: Array) -> Array:
    """Of `lead` with each row of `others`, over the samples in which both are present.

    Between hard calls it is the r² of haplotypes, as in PLINK's --clump. Otherwise it is the
    squared correlation of the values.
    """
    present = ~np.isnan(others) & ~np.isnan(lead)
    a, b = np.where(present, lead, 0), np.where(present, others, 0)
    counts = np.maximum(present.sum(axis=1), 1)
    mean_a, mean_b = a.sum(axis=1) / counts, b.sum(axis=1) / counts
    product = _dots(a, b) / counts
    variances = (_dots(a, a) / counts - mean_a**2) * (_dots(b, b) / counts - mean_b**2)
    found = (product - mean_a * mean_b) ** 2 / np.where(variances > 0, variances, np.inf)
    called = (variances > 0) & _are_calls(b) & _are_calls(a)
    unphased = ((a == 1) & (b == 1)).sum(axis=1) / counts
    moments = (part[called] / 2 for part in (mean_a, mean_b, product, unphased))
    found[called] = _haplotype_r_squared(*moments)
    return np.minimum(found, 1)


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def _are_calls(values: Array) -> Array:
    return ((values == 0) | (values == 1) | (values == 2)).all(axis=1)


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
