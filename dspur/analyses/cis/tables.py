"""The tables of a cis scan. Their columns have tensorQTL's names where they mean the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.analyses.cis.genes import Genome
from dspur.analyses.cis.rounds import Finding
from dspur.analyses.cis.sweep import PAIR, strengths
from dspur.data.design import as_text
from dspur.engine.ranges import Arrays
from dspur.kernels.blocks import Array
from dspur.study.outcomes.least_squares import nominal_pvalue, regression
from dspur.study.run import Run
from dspur.study.trait import Trait

_VARIANT = ["chromosome", "position", "other_allele"]  # too much to repeat for every pair
_COUNTS = ["position", "start_distance", "end_distance", "ma_count", "n_samples"]


@dataclass(frozen=True, eq=False)
class Tables:
    """`places` has a row for each phenotype."""

    run: Run
    places: pd.DataFrame
    grouped: bool

    def pairs(self, pairs: Array) -> pd.DataFrame:
        lengths, freedom = self._of_traits[:, pairs["row"]]
        table = self._measured(pairs, lengths, freedom)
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
        order = np.lexsort((found["rank"], self.numbers[found["lead"]["row"]]))
        return table.iloc[order].reset_index(drop=True)

    def genes(
        self, genome: Genome, findings: Sequence[Finding], qvals: Array, boundary: float
    ) -> pd.DataFrame:
        """A row for every gene, in the caller's order, whether or not it could be tested."""
        leads = np.concatenate([each.lead for each in findings])
        lengths, freedom = self._of_traits[:, leads["row"]]
        tallies = [each.tally for each in findings]
        thresholds = np.array([tally.threshold(boundary) for tally in tallies])
        pvalues = np.array([tally.pvalues for tally in tallies])
        tested = self._measured(leads, lengths, freedom).assign(
            n_samples=[each.gene.layout.n for each in findings],
            **self._counted(pvalues, np.array([tally.n_resamples for tally in tallies])),
            qval=qvals,
            pval_nominal_threshold=nominal_pvalue(thresholds, freedom),
            status="tested",
        )
        tested.insert(
            tested.columns.get_loc("variant_id"), "num_var", [each.n_variants for each in findings]
        )
        tested.index = pd.Index([each.gene.number for each in findings])
        firsts = np.unique(self.numbers, return_index=True)[1]
        rows = np.delete(firsts, tested.index)
        untested = self._named(rows) | {
            "num_var": 0,
            "n_resamples": 0,
            "status": [self._why_untested(genome, row) for row in rows.tolist()],
        }
        tested = tested.astype(
            {name: "Int64" for name in _COUNTS if tested[name].dtype.kind == "i"}
        )
        parts = [tested, pd.DataFrame(untested, self.numbers[rows])]
        table = pd.concat([part for part in parts if len(part)]).sort_index()
        if self.grouped:
            table.insert(2, "group_size", np.bincount(self.numbers))
        return table.reset_index(drop=True)

    @cached_property
    def traits(self) -> dict[int, Trait]:
        """By row, of the phenotypes that have one."""
        rows = {name: row for row, name in enumerate(self.places.index)}
        return {rows[trait.name]: trait for trait in self.run.traits}

    @cached_property
    def numbers(self) -> Array:
        """Of each phenotype's gene."""
        return pd.factorize(self.places["gene"])[0]

    @cached_property
    def _of_traits(self) -> Array:
        """For each phenotype, the length of its residuals and their degrees of freedom."""
        found = np.full((2, len(self.places)), np.nan)
        for row, trait in self.traits.items():
            found[:, row] = trait.length, trait.layout.freedom
        return found

    @cached_property
    def _ids(self) -> Array:
        return np.array(as_text(self.places.index), object)

    def _named(self, rows: Array) -> dict[str, Array]:
        names = {"phenotype_id": self._ids[rows]}
        if self.grouped:
            names["group_id"] = self.places["gene"].to_numpy()[rows]
        return names

    def _measured(self, pairs: Array, lengths: Array, freedom: Array) -> pd.DataFrame:
        labels = self.run.study.design.labels.take(pairs["column"])
        rows = pairs["row"]
        position = labels["position"].to_numpy()
        r = np.clip(pairs["correlation"], -1, 1)
        fit = regression(r, pairs["length"], lengths, freedom)
        af = pairs["mean"] / 2
        columns = {
            **self._named(rows),
            "variant_id": labels["feature"].to_numpy(),
            "chromosome": labels["chromosome"].to_numpy(),
            "position": position,
            **{name: labels[name].to_numpy() for name in labels.filter(like="_allele")},
            "start_distance": position - self.places["start"].to_numpy()[rows],
            "end_distance": position - self.places["end"].to_numpy()[rows],
            "af": af,
            "ma_count": np.rint(2 * pairs["present"] * np.minimum(af, 1 - af)).astype(np.int64),
            "pval_nominal": fit["pvalue"],
            "slope": fit["beta"],
            "slope_se": fit["se"],
        }
        return pd.DataFrame(columns, copy=False)

    def _counted(self, pvalues: Array, n_resamples: Array) -> dict[str, Array]:
        names = [
            f"pval_{method}".replace("permutation", "perm") for method in self.run.study.methods
        ]
        by_null = dict(zip(names, pvalues.T, strict=True))
        return {**by_null, "pval_gene": pvalues.max(axis=1), "n_resamples": n_resamples}

    def _why_untested(self, genome: Genome, row: int) -> str:
        if row not in self.traits:
            return self.run.study.unusable[self.places.index[row]]
        if not genome.has_chromosome[row]:
            return (
                f"There are no variants on its chromosome, {self.places['chromosome'].iloc[row]}."
            )
        if genome.starts[row] == genome.stops[row]:
            return "There are no variants in its window."
        return "Every variant in its window is constant or filtered out."
