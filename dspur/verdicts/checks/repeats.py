"""Do the features show some samples to repeat each other, as replicates and relatives do?"""

import math

import numpy as np

from dspur.errors import counted
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.verdicts.advice import try_one
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.groups import Groups, could_explain, may_depend
from dspur.verdicts.checks.halves import halves_of
from dspur.verdicts.checks.sample import ColumnSample, thinned

NAME = "repeated samples"
_FEWEST_COLUMNS = 20
_FEWEST_GROUPS = 5
_MOST_COLUMNS = 1024
_QUICK_ROWS = 200
_MOST_ROWS = 1500
_NEAREST = 3


def check(observed: Observed, finding: Finding) -> Check | None:
    study = observed.study
    is_series = study.timeline.stated or observed.trait.own_lags  # whose neighbours are alike
    too_few = len(observed.correlations) < _FEWEST_COLUMNS
    if is_series or too_few or not may_depend(observed, finding):
        return None
    linked = observed.sample.shared(linked_samples)
    found = f"The features show {counted(linked.n_pairs, 'pair')} of samples to be near repeats."
    if not could_explain(linked, observed, finding):
        return Check.of(NAME, linked.n_pairs, found)
    if observed.genotypes and observed.sample.shared(halves_of) is None:
        return None  # within one region, strangers share haplotypes
    first, second = study.design.samples[observed.trait.layout.rows[linked.members[:2]]]
    remedies = {"kinship": "auto"} if observed.genotypes else {}
    advice = try_one(study, remedies | {"clusters": ...}, "Keep one of each.")
    trouble = (
        f"The closest is {first} and {second}. Their responses agree too, so they may be "
        f"replicates or relatives. {advice}"
    )
    return Check.of(NAME, linked.n_pairs, found, trouble)


def linked_samples(sample: ColumnSample) -> Groups:
    """The pairs of samples that are far more alike than others, given all the rest."""
    n = sample.layout.n
    columns = thinned(sample.columns, _MOST_COLUMNS)
    rows = _likely_rows(columns, _QUICK_ROWS)
    pairs = _links(sample, columns, rows)
    if len(rows) < n and len(pairs) >= _FEWEST_GROUPS:
        rows = _likely_rows(columns, _MOST_ROWS)
        pairs = _links(sample, columns, rows)
    return Groups.of_pairs(pairs, complete=len(rows) == n)


def _likely_rows(columns: Array, most: int) -> Array:
    """All the rows if they are few. Otherwise some, each with those most like it."""
    n = columns.shape[1]
    if n <= most:
        return np.arange(n)
    anchors = thinned(np.arange(n), min(most // (1 + _NEAREST), max(16, 2**23 // n)))
    likeness = columns[:, anchors].T @ columns
    likeness /= np.sqrt(np.einsum("ij,ij->j", columns, columns) + 1e-12)
    return np.unique(np.argpartition(likeness, -1 - _NEAREST, axis=1)[:, -1 - _NEAREST :])


def _links(sample: ColumnSample, columns: Array, rows: Array) -> Array:
    """By partial correlation, which the factors that all samples share do not raise."""
    from scipy.special import ndtri

    if len(rows) < 2 * _FEWEST_GROUPS:
        return np.empty((0, 2), np.int64)
    # Two samples with a few huge values in common are no repeats.
    limit = 3 / math.sqrt(sample.layout.n)
    values = columns[:, rows].clip(-limit, limit)
    values /= np.sqrt(np.einsum("ij,ij->j", values, values) + 1e-12)
    # The covariates' directions are put back, or they would dominate the inverse. Then a ridge.
    gram = values.T @ values + _hat(sample.layout, rows) + np.eye(len(rows))
    precision = np.linalg.inv(gram.astype(np.float32))
    scale = np.sqrt(precision.diagonal())
    first, second = np.triu_indices(len(rows), 1)
    partial = -precision[first, second] / (scale[first] * scale[second])
    few = thinned(partial, 4096)
    centre = np.median(few)
    bonferroni = -ndtri(0.01 / len(partial)) * 1.4826 * np.median(np.abs(few - centre))
    # Real data have a few pairs past the Bonferroni point. A design of replicates has little else.
    linked = partial > centre + bonferroni
    if len(np.union1d(first[linked], second[linked])) < 0.6 * len(rows):
        linked = partial > centre + 1.5 * bonferroni
    strongest = np.flatnonzero(linked)[np.argsort(-partial[linked], kind="stable")]
    return rows[np.column_stack([first[strongest], second[strongest]])]


def _hat(layout: Layout, rows: Array) -> Array:
    """The projection on the intercepts and covariates, among those rows."""
    group = np.searchsorted(layout.groups, rows, side="right")
    basis = layout.basis[rows]
    return (group[:, None] == group) / layout.group_sizes[rows] + basis @ basis.T
