"""Do some samples repeat each other, as replicates or members of a group that nobody named?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout
from dspur.verdicts.advice import is_given, try_one
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.inflation import is_one_region
from dspur.verdicts.checks.sample import ColumnSample, centred_ranks, thinned

NAME = "repeated samples"
_FEWEST_COLUMNS = 20
_FEWEST_GROUPS = 5
_MOST_COLUMNS = 1024
_QUICK_ROWS = 200
_MOST_ROWS = 1500
_NEAREST = 3
_AGREEING = 2.33  # a z that chance passes once in a hundred
_STILL_AGREEING = 1


@dataclass(frozen=True)
class Groups:
    """Sets of samples that may be alike. A sample can be in several."""

    members: Array  # positions in the layout, a set at a time
    starts: Array  # of each set in `members`
    complete: bool = True  # whether every sample was looked at

    @classmethod
    def of_pairs(cls, pairs: Array, complete: bool) -> "Groups":
        return cls(pairs.ravel(), np.arange(0, pairs.size, 2), complete)

    @classmethod
    def of_codes(cls, codes: Array) -> "Groups":
        """A negative code is no group."""
        members = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
        return cls(members, np.unique(codes[members], return_index=True)[1])

    @property
    def n_pairs(self) -> int:
        sizes = np.diff(self.starts, append=len(self.members))
        return int(sizes @ (sizes - 1)) // 2

    def products(self, vectors: Array) -> float:
        """The sum of the vectors' products over all pairs of samples in one set."""
        values = vectors[..., self.members]
        sums = np.add.reduceat(values, self.starts, axis=-1)
        return float(np.sum(sums**2) - np.sum(values**2)) / 2

    def agreement(self, values: Array) -> float:
        """A z for how alike the values' ranks are within sets."""
        from scipy.special import ndtri

        scores = ndtri(0.5 + centred_ranks(values) / len(values))
        scores -= scores.mean()
        return self.products(scores) / max(scores.var(), 1e-300) / math.sqrt(self.n_pairs)


def check(observed: Observed, finding: Finding) -> Check | None:
    study = observed.study
    seen_to = observed.trait.exchange.clusters is not None or is_given(study, "kinship")
    if seen_to or not finding.significant or not len(observed.correlations):
        return None
    for name, groups in _named_groups(observed):
        if _could_explain(groups, observed, finding):
            found = f"Samples with the same {name} are alike in the features and in the response."
            remedies = {"clusters": ... if name == "unit" else name}
            advice = try_one(study, remedies, "Average each group into one row.")
            return Check.of(NAME, groups.n_pairs, found, f"They are not independent. {advice}")
    one_series = study.timeline.stated or observed.trait.own_lags
    if one_series or len(observed.correlations) < _FEWEST_COLUMNS:
        return None
    linked = observed.sample.shared(linked_samples)
    found = f"Pairs of samples that look like repeats of each other: {linked.n_pairs:,}."
    if not _could_explain(linked, observed, finding):
        return Check.of(NAME, linked.n_pairs, found)
    if observed.genotypes and is_one_region(observed.sample):  # where strangers share haplotypes
        return None
    first, second = study.design.samples[observed.trait.layout.rows[linked.members[:2]]]
    remedies = {"kinship": "auto"} if observed.genotypes else {}
    advice = try_one(study, remedies | {"clusters": ...}, "")
    trouble = (
        f"One is {first} and {second}. Their responses agree too, so they may be replicates or "
        f"relatives. {advice or 'Keep one of each.'}"
    )
    return Check.of(NAME, linked.n_pairs, found, trouble)


def _named_groups(observed: Observed) -> Iterator[tuple[str, Groups]]:
    """A panel's units, and each column with no role whose labels make many small groups."""
    study, rows = observed.study, observed.trait.layout.rows
    if study.timeline.periods.units.any():
        yield "unit", Groups.of_codes(study.timeline.periods.units[rows])
    for name, cells in study.inputs.unused.items():
        if cells.dtype.kind == "f" and (cells.dropna() % 1).any():
            continue
        codes, labels = pd.factorize(cells.to_numpy()[rows])
        if len(labels) >= max(_FEWEST_GROUPS, math.sqrt(len(rows)) / 4):
            yield str(name), Groups.of_codes(codes)


def _could_explain(groups: Groups, observed: Observed, finding: Finding) -> bool:
    """Whether the sets' responses agree, and by enough to have made the finding."""
    response = observed.trait.response
    if not groups.n_pairs or groups.agreement(response) < _AGREEING:
        return False
    # A real signal makes like samples agree too, but not beyond itself.
    lead = finding.columns[:1]
    if groups.agreement(response - (lead @ response) @ lead) < _STILL_AGREEING:
        return False
    if groups.complete:
        terms = thinned(observed.sample.columns, 256) * response.astype(np.float32)
        excess = 2 * groups.products(terms) / float(np.sum(terms**2))
    else:
        excess = float(np.mean(observed.correlations**2)) * observed.trait.layout.freedom - 1
    # The variance of a chance correlation is 1 + excess times the usual. Twice that is for safety.
    return excess > 0.05 and not finding.survives_inflation(math.sqrt(1 + 2 * excess))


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
    values = columns[:, rows]
    gram = values.T @ values
    # The covariates' directions are put back, or they would dominate the inverse. Then a ridge.
    gram = gram / gram.diagonal().mean() + _hat(sample.layout, rows) + np.eye(len(rows))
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
