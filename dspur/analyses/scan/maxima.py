"""What a scan keeps of a null: each replicate's best column, and more columns of the first few."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dspur.engine.waves import Request
from dspur.kernels.blocks import Array
from dspur.kernels.scan import Top
from dspur.nulls import Null
from dspur.nulls.base import Later
from dspur.study.run import Run
from dspur.verdicts.replicates import profile_over_classes

_FEWEST_DEEP = 64  # replicates that keep more than their best column
_DEPTH = 16  # the columns that they keep


@dataclass(frozen=True)
class Maxima:
    """Values of |r|. The first row of each stands for the observed response."""

    best: Array  # replicates × 1
    deep: Array  # the first replicates × their best columns, in no order

    @classmethod
    def of(cls, tops: Sequence[Top]) -> "Maxima":
        """From the answers to `requests_for`."""
        found = [top.correlations for top in tops]
        return cls(np.concatenate([part.max(axis=1) for part in found])[:, None], found[0])

    @classmethod
    def over_classes(cls, contrasts: Sequence["Maxima"]) -> "Maxima":
        """Contrasts share their replicates, so each replicate takes its best over them."""
        if len(contrasts) == 1:
            return contrasts[0]
        deep = np.sort(np.hstack([each.deep for each in contrasts]), axis=1)
        best = np.max([each.best for each in contrasts], axis=0)
        return cls(best, deep[:, -contrasts[0].deep.shape[1] :])


def scan_traits(run: Run, top: int) -> Iterator[tuple[Top, list[Maxima]]]:
    """From one pass: each trait's profile, with its `top` columns, and the maxima of its nulls."""
    study = run.study
    requests = []
    for contrast in (contrast for trait in run.traits for contrast in trait.contrasts):
        requests.append([Request(contrast.observed, keep=top, profile=True)])
        requests += [requests_for(null, study.n_resamples) for null in study.nulls(contrast)]
    found = iter(run.scan(requests, "Scanning"))
    for trait in run.traits:
        profiles, maxima = [], []
        for _ in trait.contrasts:
            profiles += next(found)
            maxima.append([Maxima.of(next(found)) for _ in study.null_types])
        by_null = zip(*maxima, strict=True)
        yield profile_over_classes(profiles), [Maxima.over_classes(null) for null in by_null]


def requests_for(null: Null, n_resamples: int) -> list[Request]:
    """Kernels take families two or more at a time, so the first two cost little apart."""
    families = null.families(n_resamples)
    deep = min(families, max(2, math.ceil(_FEWEST_DEEP / null.family_size)))
    requests = [Request(null, deep, _DEPTH)]
    if families > deep:
        requests.append(Request(Later(null, deep), families - deep))
    return requests
