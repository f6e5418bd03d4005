"""The result of `association_scan`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from dspur.analyses.scan import plots
from dspur.analyses.scan.loci import LISTED
from dspur.kernels.blocks import Array
from dspur.report.figures import Plot
from dspur.report.text import Line, scientific, with_interval
from dspur.study.sex import ADJUSTED_ALL, ADJUSTED_APART
from dspur.verdicts.features import for_page
from dspur.verdicts.joint import Statistic
from dspur.verdicts.tests import Test

_SHOWN = (
    "feature",
    "chromosome",
    "position",
    "start",
    "end",
    "count",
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
    loci
        Where chromosomes are known, the significant variants clumped by distance and r²: each
        lead `feature` with its effect, the `start` and `end` of its locus, and their `count`.
    peaks, neighbours, histogram, envelope
        What the plots need of all the other features.
    """

    threshold: float
    threshold_interval: list[float]
    threshold_pvalue: float
    bonferroni: float
    hits: pd.DataFrame
    loci: pd.DataFrame = field(default_factory=pd.DataFrame)
    peaks: pd.DataFrame
    neighbours: pd.DataFrame = field(default_factory=pd.DataFrame)
    histogram: Array
    envelope: Array

    @property
    def inflation(self) -> float:
        """The genomic inflation λ: the median χ² over all tested features, against chance's."""
        from scipy.special import chdtri

        levels = np.linspace(0, 1, len(self.histogram) + 1) ** 2
        ranks = np.append(0, np.cumsum(self.histogram))
        median = np.interp(ranks[-1] / 2, ranks, levels)
        return float(chdtri(1, self.null.nominal_pvalue(median)) / chdtri(1, 0.5))

    @property
    def lead(self) -> str | int | None:
        return self.hits["feature"].iloc[0]

    def statistic_of(self, method: str) -> Statistic:
        return self._correlation_statistic(method, self.hits["correlation"].iloc[0])

    def findings(self) -> Iterator[Line]:
        yield from self.verdict_lines()
        yield (
            f"Threshold: |r| > {with_interval(self.threshold, self.threshold_interval)}, "
            f"a nominal p of {self.threshold_pvalue:.2g}; Bonferroni's is {self.bonferroni:.2g}."
        )
        if len(self.loci):
            yield _for_summary(self.loci[:LISTED])
            if len(self.loci) > LISTED:
                yield f"There are {len(self.loci):,} loci in all."
        else:
            yield _for_summary(self.hits[: min(LISTED, max(3, self.hits["significant"].sum()))])
        yield self.pvalues_line()

    def aim(self) -> str:
        return (
            "We controlled the family-wise error rate with the null distribution of the largest "
            "absolute correlation."
        )

    def page_parts(self) -> dict[str, list[Line]]:
        loci: dict[str, list[Line]] = {"Loci": [self.loci]} if len(self.loci) else {}
        return loci | {"Top features": [for_page(self.hits)], **super().page_parts()}

    def plots(self) -> dict[str, Plot]:
        leads = self.neighbours["lead"].unique() if len(self.neighbours) else []
        names = ["regional", *(f"regional-{rank}" for rank in range(2, len(leads) + 1))]
        return {
            "manhattan": partial(plots.manhattan, self),
            **{
                name: partial(plots.regional, self, lead)
                for name, lead in zip(names, leads, strict=False)
            },
            "qq": partial(plots.qq, self),
            "null": partial(self.null.draw_histogram, observed=self.hits["correlation"].iloc[0]),
        }

    def _methods(self) -> Iterator[str]:
        *opening, verdict = super()._methods()
        yield from opening
        options = self.options
        if "heritability" in options:
            yield _mixed_model(options["heritability"], options["left_out"])
        yield from (note for note in self.notes if note in (ADJUSTED_APART, ADJUSTED_ALL))
        if "chromosome" in self.hits:
            yield f"The genomic inflation was {self.inflation:.2f}."
        if len(self.loci):
            yield (
                f"Significant variants were clumped into loci within {options['clump_kb']:g} kb "
                f"of a lead variant, at r² ≥ {options['clump_r2']:g}."
            )
        yield verdict


def _mixed_model(heritability: float, left_out: Mapping[str, float]) -> str:
    text = (
        "Relatedness was modelled by a linear mixed model with one random effect, whose variance "
        f"was estimated by restricted maximum likelihood (heritability {heritability:.2f}). "
    )
    if left_out:
        low, high = min(left_out.values()), max(left_out.values())
        text += (
            "Each chromosome was tested with a kinship from the standardised genotypes of the "
            f"other chromosomes, and its own estimate (from {low:.2f} to {high:.2f}). "
        )
    else:
        text += "No chromosome was left out of the kinship. "
    return text + (
        "Variants were tested by generalised least squares at that estimate, and the replicates "
        "were drawn from the whitened residuals."
    )


def _for_summary(table: pd.DataFrame) -> pd.DataFrame:
    """A p-value too small for a float is shown from its logarithm."""
    shown = table.filter(_SHOWN)
    if "neg_log10_pvalue" in table and (table["pvalue"] < 1e-290).any():
        shown["pvalue"] = [scientific(size, 2) for size in table["neg_log10_pvalue"]]
    return shown
