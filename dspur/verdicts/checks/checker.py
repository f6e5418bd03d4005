"""Run the checks on one sample of a design's columns."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from dspur.engine.tasks import read_block
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array, Block
from dspur.study.run import Run
from dspur.study.trait import Trait
from dspur.verdicts.checks import (
    diffuse,
    groups,
    inflation,
    noise_size,
    repeats,
    screening,
    serial,
    totals,
    trend,
)
from dspur.verdicts.checks.base import Check, Finding, Observed
from dspur.verdicts.checks.sample import ColumnSample

# Each gives a `Check`, or None where it has no bearing.
CHECKS = (
    serial.check,
    trend.check,
    screening.check,
    inflation.check,
    groups.check,
    totals.check,
    noise_size.check,
    diffuse.check,
)


class Checker:
    """Checks each trait of a run. Traits in a row with one layout share the work on the design."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._last: Observed | None = None

    def check(
        self,
        trait: Trait,
        leading: Array,
        pvalues: Mapping[str, float],
        *,
        threshold: float | None = None,
        size: int = 1,
        searched: bool = True,
    ) -> list[Check]:
        """The checks that bear on a test's p-values.

        `leading` holds the positions of the columns that fit best, strongest first. The verdict
        rests on the first `size` of them, which had to beat the correlation `threshold`.
        """
        observed = self.observed(trait)
        finding = Finding(self.run, trait, leading[:size], pvalues, threshold, searched)
        checks = [check(observed, finding) for check in CHECKS]
        if not any(check and check.outcome == "failed" for check in checks):
            checks.append(repeats.check(observed, finding))  # the costliest, and the vaguest
        return [check for check in checks if check]

    def envelope(self, trait: Trait) -> Array:
        """Rows of: a quantile of |r| over the columns, and its null 2.5% and 97.5% points."""
        observed = self.observed(trait)
        return observed.replicates.envelope if len(observed.correlations) else np.empty((0, 3))

    def observed(self, trait: Trait) -> Observed:
        last, study = self._last, self.run.study
        if last and last.trait is trait:
            return last
        if last and last.trait.layout.key == trait.layout.key:
            sample = last.sample
        else:
            sample = ColumnSample(*self._block, study.design.labels, trait.layout, study.seed)
        self._last = Observed.of(self.run, trait, sample)
        return self._last

    @cached_property
    def _block(self) -> tuple[Block, Array]:
        shards = self.run.shards
        positions = shards.sample(min(8192, max(256, 2**23 // shards.n)), 8)
        return read_block(shards, positions), positions


def refuse_copy(run: Run, trait: Trait, leading: Array) -> None:
    """The first of the leading columns must not be the response itself."""
    if run.unwhitened:
        run = run.unwhitened
        (trait,) = run.traits
    for values in run.columns(trait, leading[:1]):
        if np.allclose(values, trait.values, rtol=1e-7, atol=0):
            (name,) = run.names(leading[:1])
            raise InputError(
                f"The feature {name!r} is an exact copy of the response, so it fits perfectly. "
                f"Remove it from the design, or leave it out with {option('exclude', ...)}."
            )
