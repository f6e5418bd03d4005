"""The result of `cis_scan`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from dspur.analyses.cis import plots
from dspur.analyses.cis.counting import ENOUGH
from dspur.errors import counted
from dspur.nulls import NULLS
from dspur.report.figures import Plot
from dspur.report.page import Section
from dspur.report.text import Line, names, percent
from dspur.verdicts.results import Result

_SHOWN = ["variant_id", "start_distance", "slope", "pval_nominal", "pval_gene", "qval"]
_HEADINGS = {
    "phenotype_id": "phenotype",
    "group_id": "group",
    "num_var": "variants",
    "variant_id": "lead variant",
    "effect_allele": "effect allele",
    "start_distance": "distance from start",
    "af": "frequency",
    "slope": "slope",
    "slope_se": "se",
    "pval_nominal": "nominal p-value",
    "pval_gene": "gene's p-value",
    "qval": "qvalue",
    "n_resamples": "replicates",
    "rank": "rank",
    "status": "reason",
}


@dataclass(kw_only=True, repr=False, eq=False)
class CisScan(Result, kind="cis"):
    """Which genes have a nearby variant that beats chance, at a false discovery rate.

    Attributes
    ----------
    genes
        A row for each phenotype, or each group: its lead variant, p-values and q-value.
    pairs
        Every significant pair of a phenotype and a variant.
    independent
        If they were asked for, each significant gene's conditionally independent signals.
    threshold_pvalue
        The gene-level p-value up to which a gene is significant.
    """

    genes: pd.DataFrame
    pairs: pd.DataFrame
    independent: pd.DataFrame | None = None
    threshold_pvalue: float

    @property
    def tested(self) -> pd.DataFrame:
        """The rows of `genes` that could be tested, strongest first."""
        return self.genes[self.genes["num_var"] > 0].sort_values(["pval_gene", "pval_nominal"])

    @property
    def significant(self) -> pd.DataFrame:
        """The rows of `genes` that are discoveries, strongest first."""
        tested = self.tested
        return tested[tested["qval"] <= self.options["fdr"]]

    def findings(self) -> Iterator[Line]:
        tested = self.tested
        n_significant = len(self.significant)
        yield (
            f"Cis-QTLs: {n_significant:,} of {counted(len(tested), 'gene')} "
            f"at a false discovery rate of {percent(self.options['fdr'])}"
        )
        yield (
            f"A gene needs p ≤ {self.threshold_pvalue:.2g} for the best of its variants within "
            f"{self.options['window']:,} bases. Significant pairs: {len(self.pairs):,}."
        )
        if self.independent is not None:
            n_several = int((self.independent["rank"] == 2).sum())
            yield (
                f"Independent signals: {len(self.independent):,}, with more than one in "
                f"{counted(n_several, 'gene')}."
            )
        yield tested[[self._key, *_SHOWN]].head(min(10, max(3, n_significant)))
        if len(untested := self._untested):
            yield (
                f"Not tested: {names(list(untested[self._key]), 3)}. "
                "The column 'status' of the genes says why."
            )

    def provenance(self) -> Iterator[str]:
        yield from super().provenance()
        first, most = self.options["n_resamples"], self.genes["n_resamples"].max()
        line = f"Replicates: {first:,} {' and '.join(self.options['methods'])} for every gene"
        if most > first:
            n_extended = int((self.genes["n_resamples"] > first).sum())
            line += f", and up to {most:,} for {n_extended:,} of them"
        yield f"{line}, seed {self.seed}."

    def aim(self) -> str:
        unit = "group of phenotypes" if "group_id" in self.genes else "phenotype"
        nulls = " and ".join(NULLS[method].description for method in self.options["methods"])
        if len(self.options["methods"]) > 1:
            nulls += ", taking the larger p-value of the two"
        aim = (
            f"For each {unit} we took the largest absolute correlation with a variant within "
            f"{self.options['window']:,} bases, and counted its p-value among {nulls} "
            f"(seed {self.seed}). Each had {self.options['n_resamples']:,} replicates, and up to "
            f"{self.genes['n_resamples'].max():,} while fewer than {ENOUGH} matched it and the "
            "significance boundary was not resolved (Besag and Clifford 1991). We controlled the "
            f"false discovery rate at {percent(self.options['fdr'])} (Benjamini and Hochberg "
            "1995), and took each one's threshold for pairs from its own replicates."
        )
        if self.independent is not None:
            aim += " Independent signals came from forward selection and a backward pass."
        return aim

    def page_parts(self) -> dict[str, list[Line]]:
        parts: dict[str, list[Line]] = {"Genes": [_for_page(self.tested.drop(columns="status"))]}
        if self.independent is not None:
            parts["Independent signals"] = [_for_page(self.independent)]
        parts["Not tested"] = [_for_page(self._untested[[self._key, "status"]])]
        return parts

    def section(self) -> Section:
        """The genes come whole further down, so the answer has only the words."""
        section = super().section()
        return replace(section, answer=[line for line in section.answer if isinstance(line, str)])

    def plots(self) -> dict[str, Plot]:
        return {"qq": partial(plots.qq, self), "distance": partial(plots.distance, self)}

    @property
    def _key(self) -> str:
        return "group_id" if "group_id" in self.genes else "phenotype_id"

    @property
    def _untested(self) -> pd.DataFrame:
        return self.genes[self.genes["num_var"] == 0]


def _for_page(table: pd.DataFrame) -> pd.DataFrame:
    return table.filter(_HEADINGS).rename(columns=_HEADINGS)
