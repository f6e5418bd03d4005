"""The result of `association_scan`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pandas as pd

from dspur.analyses.scan import plots
from dspur.kernels.blocks import Array
from dspur.report.figures import Plot
from dspur.report.text import Line, with_interval
from dspur.verdicts.features import for_page
from dspur.verdicts.tests import Test

_SHOWN = (
    "feature",
    "chromosome",
    "position",
    "class",
    "correlation",
    "beta",
    "se",
    "pvalue",
    "pvalue_adjusted",
)


@dataclass(kw_only=True, repr=False, eq=False)
class AssociationScan(Test, kind="scan"):
    """Whether any single feature beats chance: "beats chance", "chance" or "inconclusive".

    Attributes
    ----------
    threshold, threshold_interval
        The |r| that a feature must exceed, and its 95% Monte Carlo interval.
    threshold_pvalue, bonferroni
        That threshold as a nominal p-value, and Bonferroni's for the features tested.
    hits
        The top features and every significant one, strongest first.
    peaks, histogram, envelope
        What the plots need of all the other features.
    """

    threshold: float
    threshold_interval: list[float]
    threshold_pvalue: float
    bonferroni: float
    hits: pd.DataFrame
    peaks: pd.DataFrame
    histogram: Array
    envelope: Array

    def findings(self) -> Iterator[Line]:
        yield from self.verdict_lines()
        yield (
            f"Threshold: |r| > {with_interval(self.threshold, self.threshold_interval)}, "
            f"a nominal p of {self.threshold_pvalue:.2g}; Bonferroni's is {self.bonferroni:.2g}."
        )
        yield self.hits.filter(_SHOWN).head(min(10, max(3, self.hits["significant"].sum())))
        yield self.pvalues_line()

    def aim(self) -> str:
        return (
            "We controlled the family-wise error rate with the null distribution of the largest "
            "absolute correlation."
        )

    def page_parts(self) -> dict[str, list[Line]]:
        return {"Top features": [for_page(self.hits)], **super().page_parts()}

    def plots(self) -> dict[str, Plot]:
        return {
            "manhattan": partial(plots.manhattan, self),
            "qq": partial(plots.qq, self),
            "null": partial(self.null.draw_histogram, observed=self.hits["correlation"].iloc[0]),
        }
