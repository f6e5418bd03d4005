"""A VCF's GT, DS and GP fields as counts of alleles, whether they come from VCF, BCF or Zarr.

A haploid call counts 0 or 2, as in PLINK, so that X gives one answer from every format.
"""

import numpy as np

from dspur.kernels.blocks import Array

DOSAGE_FIELDS = ("DS", "GP")
QUALITY_FIELDS = ("INFO", "R2", "DR2")  # as IMPUTE, Minimac and Beagle name their scores
_UNKNOWN, _PADDING = -1, -2


def allele_counts(alleles: Array) -> Array:
    """How many alleles along the last axis are not the reference; −1 if any is unknown."""
    counts = np.zeros(alleles.shape[:-1], np.int8)
    missing = alleles[..., 0] == _PADDING
    for copy in map(np.ascontiguousarray, np.moveaxis(alleles, -1, 0)):
        counts += (copy > 0).view(np.int8)
        missing |= copy == _UNKNOWN
    counts <<= is_haploid(alleles).view(np.int8)
    return counts | -missing.view(np.int8)


def is_haploid(alleles: Array) -> Array:
    """Of variants × samples × copies, or of one variant.

    Many files write any missing call as a lone dot, so that is haploid only beside haploid calls.
    """
    lone = (alleles[..., 1:2] == _PADDING).all(axis=-1)
    return lone & (lone & (alleles[..., 0] >= 0)).any(axis=-1, keepdims=True)


def as_floats(counts: Array) -> Array:
    return np.where(counts < 0, np.float32(np.nan), counts)


def dosages(field: str, values: Array, alleles: Array | None) -> Array:
    """Expected counts from DS or GP, whose last axis is padded with NaN. Calls fill any gaps."""
    if field == "GP":
        expected = _from_probabilities(values)
    elif values.shape[-1] == 1:
        expected = values[..., 0]
    else:
        expected = np.where(np.isnan(values[..., 0]), np.nan, np.nansum(values, axis=-1))
    if alleles is None:
        return expected
    if field == "DS" and (haploid := is_haploid(alleles)).any():
        expected = np.where(haploid, 2 * expected, expected)
    if (gaps := np.isnan(expected)).any():
        expected = expected.copy()
        expected[gaps] = as_floats(allele_counts(alleles[np.nonzero(gaps)]))
    return expected


def _from_probabilities(values: Array) -> Array:
    """NaN unless two or three values sum to 1: older files keep Phred scores in GP."""
    if values.shape[-1] < 2:
        return np.full(values.shape[:-1], np.nan, np.float32)
    expected = 2 * values[..., 1]
    if values.shape[-1] > 2:
        expected = np.where(np.isnan(values[..., 2]), expected, values[..., 1] + 2 * values[..., 2])
    usable = np.abs(np.nansum(values, axis=-1) - 1) < 0.02
    return np.where(usable & np.isnan(values[..., 3:]).all(axis=-1), expected, np.nan)


def dosage_note(field: str) -> str:
    return f"Used the dosages in {field}, not hard calls."
