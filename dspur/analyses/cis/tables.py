"""The tables of a cis scan. Their columns have tensorQTL's names where they mean the same."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dspur.analyses.cis.genes import Gene, Windows
from dspur.analyses.cis.rounds import Finding
from dspur.analyses.cis.sweep import PAIR, strengths
from dspur.data.design import as_text
from dspur.engine.ranges import Arrays
from dspur.kernels.blocks import Array
from dspur.study.outcomes.least_squares import nominal_pvalue, regression
from dspur.study.study import Study

_VARIANT = ["chromosome", "position", "other_allele"]  # too much to repeat for every pair


class Tables:
    """Gives names, places and effects to the pairs of some genes."""

    def __init__(
        self, study: Study, windows: Windows, genes: Sequence[Gene], grouped: bool
    ) -> None:
        self._study = study
        self._windows = windows
        self._places = windows.places
        self._grouped = grouped
        self._ids = np.array(as_text(self._places.index), object)
        self._lengths = np.zeros(len(self._ids))  # of each phenotype's residuals
        self._freedom = np.zeros(len(self._ids), np.int64)
        for gene in genes:
            for phenotype in gene.phenotypes:
                self._lengths[phenotype.row] = phenotype.trait.length
                self._freedom[phenotype.row] = phenotype.trait.layout.freedom

    def genes(self, findings: Sequence[Finding], qvals: Array, boundary: float) -> pd.DataFrame:
        """A row for every gene, in the caller's order, whether or not it could be tested."""
        numbers = self._windows.numbers
        table = self._tested(findings, qvals, boundary)
        table.index = pd.Index([finding.gene.number for finding in findings])
        untested = np.delete(np.unique(numbers, return_index=True)[1], table.index)
        if untested.size:
            reasons = [self._why_untested(row) for row in untested.tolist()]
            rest = pd.DataFrame(self._named(untested), numbers[untested])
            table = pd.concat([table, rest.assign(num_var=0, n_resamples=0, status=reasons)])
        table = table.sort_index().reset_index(drop=True)
        if self._grouped:
            table.insert(2, "group_size", np.bincount(numbers))
        return table

    def pairs(self, pairs: Array) -> pd.DataFrame:
        rows = pairs["row"]
        table = self._measured(pairs, self._lengths[rows], self._freedom[rows])
        return table.drop(columns=_VARIANT, errors="ignore")

    def significant_pairs(self, discoveries: Sequence[Finding], boundary: float) -> pd.DataFrame:
        parts = [
            each.pairs[strengths(each.pairs) > each.tally.threshold(boundary)]
            for each in discoveries
        ]
        pairs = np.concatenate([np.empty(0, PAIR), *parts])
        return self.pairs(pairs[np.argsort(pairs["row"], kind="stable")])

    def signals(self, found: Arrays) -> pd.DataFrame:
        table = self._measured(found["lead"], found["length"], found["freedom"])
        counts = self._counted(found["pvalues"], found["n_resamples"])
        table = table.assign(**counts, rank=found["rank"])
        order = np.lexsort((found["rank"], self._windows.numbers[found["lead"]["row"]]))
        return table.iloc[order].reset_index(drop=True)

    def _tested(self, findings: Sequence[Finding], qvals: Array, boundary: float) -> pd.DataFrame:
        leads = np.concatenate([each.lead for each in findings])
        freedom = self._freedom[leads["row"]]
        table = self._measured(leads, self._lengths[leads["row"]], freedom)
        table["n_samples"] = [each.gene.layout.n for each in findings]
        # These stay whole numbers beside the gaps of genes that are not tested.
        table = table.astype(dict.fromkeys(table.select_dtypes("integer"), "Int64"))
        n_variants = [each.n_variants for each in findings]
        table.insert(table.columns.get_loc("variant_id"), "num_var", n_variants)
        tallies = [each.tally for each in findings]
        pvalues = np.array([tally.pvalues for tally in tallies])
        thresholds = [tally.threshold(boundary) for tally in tallies]
        return table.assign(
            **self._counted(pvalues, np.array([tally.n_resamples for tally in tallies])),
            qval=qvals,
            pval_nominal_threshold=nominal_pvalue(thresholds, freedom),
            status="tested",
        )

    def _named(self, rows: Array) -> dict[str, Array]:
        names = {"phenotype_id": self._ids[rows]}
        if self._grouped:
            names["group_id"] = self._places["gene"].to_numpy()[rows]
        return names

    def _measured(self, pairs: Array, lengths: Array, freedom: Array) -> pd.DataFrame:
        labels = self._study.design.labels.take(pairs["column"])
        rows = pairs["row"]
        position = labels["position"].to_numpy()
        fit = regression(np.clip(pairs["correlation"], -1, 1), pairs["length"], lengths, freedom)
        af = pairs["mean"] / 2
        columns = {
            **self._named(rows),
            "variant_id": labels["feature"].to_numpy(),
            "chromosome": labels["chromosome"].to_numpy(),
            "position": position,
            **{name: labels[name].to_numpy() for name in labels.filter(like="_allele")},
            "start_distance": position - self._places["start"].to_numpy()[rows],
            "end_distance": position - self._places["end"].to_numpy()[rows],
            "af": af,
            "ma_count": np.rint(2 * pairs["present"] * np.minimum(af, 1 - af)).astype(np.int64),
            "pval_nominal": fit["pvalue"],
            "slope": fit["beta"],
            "slope_se": fit["se"],
        }
        return pd.DataFrame(columns, copy=False)

    def _counted(self, pvalues: Array, n_resamples: Array) -> dict[str, Array]:
        names = [f"pval_{method}".replace("permutation", "perm") for method in self._study.methods]
        by_null = dict(zip(names, pvalues.T, strict=True))
        return {**by_null, "pval_gene": pvalues.max(axis=1), "n_resamples": n_resamples}

    def _why_untested(self, row: int) -> str:
        windows, chromosomes = self._windows, self._study.genome.chromosomes
        if reason := self._study.unusable.get(self._places.index[row]):
            return reason
        if chromosomes and windows.chromosomes[row] not in chromosomes.names:
            name = self._places["chromosome"].iloc[row]
            return f"There are no variants on its chromosome, {name}."
        if windows.starts[row] == windows.stops[row]:
            return "There are no variants in its window."
        return "Every variant in its window is constant or filtered out."
