"""Does a column that nobody named, such as the patient or the cage, group the samples?"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dspur.data.tables.names import ID
from dspur.kernels.blocks import Array
from dspur.verdicts.advice import is_given, try_one
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.sample import centred_ranks, thinned

NAME = "unnamed groups"
_GROUPING = re.compile(rf"{ID.pattern}|(?i:donor|family|litter|cage|household|firm|unit)")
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
    if not may_depend(observed, finding):
        return None
    for name, groups in _candidates(observed):
        if could_explain(groups, observed, finding):
            found = (
                f"Samples with the same {name or 'unit'} are alike in the features and in the "
                "response, so they are not independent."
            )
            advice = try_one(observed.study, {"clusters": name or ...}, "Average each group.")
            return Check.of(NAME, groups.n_pairs, found, advice)
    return None


def may_depend(observed: Observed, finding: Finding) -> bool:
    """Whether there is a finding, and no remedy for dependent samples is in use."""
    remedied = observed.trait.exchange.clusters is not None or is_given(observed.study, "kinship")
    return finding.significant and not remedied and len(observed.correlations) > 0


def _candidates(observed: Observed) -> Iterator[tuple[str, Groups]]:
    """The columns with no role that look like groups, and then a panel's units."""
    study, rows = observed.study, observed.trait.layout.rows
    for name, cells in study.inputs.unused.items():
        if cells.dtype.kind == "f" and (cells.dropna() % 1).any():
            continue
        codes, labels = pd.factorize(cells.to_numpy()[rows])
        # A few large groups are subtypes or stages, unless their name says otherwise.
        fewest = 4 if _GROUPING.fullmatch(str(name)) else max(15, len(rows) // 25)
        if len(labels) >= fewest:
            yield str(name), Groups.of_codes(codes)
    if study.timeline.periods.units.any():
        yield "", Groups.of_codes(study.timeline.periods.units[rows])


def could_explain(groups: Groups, observed: Observed, finding: Finding) -> bool:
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
        excess = observed.mean_chi2 - 1
    return excess > 0.05 and not finding.survives_excess(excess)
