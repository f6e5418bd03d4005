"""The results that rest on a null and on checks of the assumptions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from dspur.kernels.blocks import Array
from dspur.report.page import Section
from dspur.report.text import Line
from dspur.verdicts.checks import Check
from dspur.verdicts.joint import Statistic
from dspur.verdicts.null import NullDistribution
from dspur.verdicts.records import Tree
from dspur.verdicts.results import Result
from dspur.verdicts.rule import BEATS, CHANCE, INCONCLUSIVE


@dataclass(kw_only=True, repr=False, eq=False)
class Checked(Result):
    """A result with `checks`: for each, its name, whether it passed, and what it found."""

    checks: list[Check] = field(default_factory=list)
    null: NullDistribution

    def replicates(self) -> Mapping[str, Array]:
        return self.null.samples

    def summary(self) -> list[Line]:
        findings = list(self.findings())
        said = {line for line in findings if isinstance(line, str)}
        failed = [check.finding for check in self.checks if not check.passed]
        remarks = [f"Note: {finding}" for finding in failed if finding not in said]
        return [*findings, *remarks, *self.provenance()]

    def page_parts(self) -> dict[str, list[Line]]:
        rows = [(check.name, check.outcome, check.finding) for check in self.checks]
        table = pd.DataFrame(rows, columns=["name", "outcome", "finding"])
        return {"Checks of the assumptions": [table]}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return super().from_tree(tree | {"checks": [Check(**check) for check in tree["checks"]]})


@dataclass(kw_only=True, repr=False, eq=False)
class Test(Checked):
    """What the tests share.

    Attributes
    ----------
    verdict, reasons
        The answer, and why, with what to do next.
    pvalue, pvalue_interval, pvalues
        The larger of the nulls' p-values, its 95% Monte Carlo interval, and each null's own.
    pvalue_estimate
        A fitted estimate where the p-value is beyond the replicates' reach, and otherwise None.
    checks
        Each check of the assumptions: its name, whether it passed, and what it found.
    null
        The null distribution.
    """

    __test__ = False  # for pytest, in projects that import it
    verdicts: ClassVar[tuple[str, str]] = (BEATS, CHANCE)  # on either side of alpha

    verdict: str
    reasons: list[str]
    pvalue: float
    pvalue_interval: list[float]
    pvalues: dict[str, float]
    pvalue_estimate: float | None = None

    @property
    def lead(self) -> str | int | None:
        """The feature that stands for it in a table of several responses."""
        return None

    def statistic_of(self, method: str) -> Statistic:
        """What its p-value under one null counts, for a test of several responses together."""
        raise NotImplementedError

    def _correlation_statistic(self, method: str, r: float) -> Statistic:
        """On a scale where the upper tail is nearly exponential, whatever the sample size."""
        squares = np.append(r, self.null.samples[method][:, -1]) ** 2
        fits = -np.log1p(-np.minimum(squares, 1 - 1e-12))
        return Statistic(fits[0], fits[1:], self.pvalues[method])

    def verdict_lines(self, heading: str = "Verdict") -> Iterator[str]:
        yield f"{heading}: {self.verdict} (p = {self.pvalue:.2g})"
        yield from self.reasons

    def pvalues_line(self) -> str:
        each = ", ".join(f"{method} {p:.2g}" for method, p in self.pvalues.items())
        low, high = self.pvalue_interval
        line = f"P-values: {each} (Monte Carlo interval {low:.2g} to {high:.2g})"
        if self.pvalue_estimate is not None:
            line += f"; a fitted tail estimates {self.pvalue_estimate:.0e}"
        return f"{line}."

    def section(self) -> Section:
        """Its tables come whole further down, so the answer has only the words."""
        section = super().section()
        words = [line for line in section.answer if isinstance(line, str)]
        return replace(section, answer=words, doubtful=self.verdict == INCONCLUSIVE)

    def _methods(self) -> Iterator[str]:
        yield from super()._methods()
        yield f"The verdict was “{self.verdict}” (p = {self.pvalue:.2g})."
