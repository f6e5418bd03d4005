"""Is the noise large in the samples whose features are? Only the wild null allows for that."""

import math

import numpy as np

from dspur.kernels.blocks import Array
from dspur.nulls import Permutation, Wild
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.sample import ColumnSample, centred_ranks, cosine
from dspur.verdicts.checks.serial import Neighbours

NAME = "size of the noise"
_MOST_Z = 2.58


def check(observed: Observed, finding: Finding) -> Check | None:
    """It matters only for a rejection that the wild null does not share."""
    alpha, pvalues = observed.study.alpha, finding.pvalues
    has_wild = Wild.name in pvalues
    lone = has_wild and pvalues.get(Permutation.name, 1) <= alpha < pvalues[Wild.name]
    if not (lone or (finding.significant and not has_wild)) or not len(observed.correlations):
        return None
    design = observed.sample.shared(_row_sizes)
    noise = _ranked_sizes(observed.sample, finding.residuals**2)
    r = cosine(design, noise)
    # Bartlett's allowance for sizes that persist in time.
    neighbours = Neighbours.of(observed.study, observed.trait)
    joint = np.prod(neighbours.autocorrelations(np.array([design, noise]))).clip(0, 0.99)
    z = r * math.sqrt(observed.trait.layout.freedom * (1 - joint) / (1 + joint))
    found = f"The size of the noise has a rank correlation of {r:.2f} with that of the features."
    if z <= _MOST_Z:
        return Check.of(NAME, r, found)
    if has_wild:
        remark = "That fools permutations, so the wild null alone decides."
        return Check.of(NAME, r, found, remark, decisive=False)
    (method,) = pvalues
    trouble = f"That fools the {method} null. Use the default one, which allows for it."
    return Check.of(NAME, r, found, trouble)


def _row_sizes(sample: ColumnSample) -> Array:
    return _ranked_sizes(sample, np.einsum("ij,ij->j", sample.columns, sample.columns))


def _ranked_sizes(sample: ColumnSample, squares: Array) -> Array:
    """Within groups, and with leverage allowed for: it shrinks every residual of its sample."""
    layout = sample.layout
    return layout.residuals(centred_ranks(squares / np.maximum(1 - layout.leverage, 1e-8)))
