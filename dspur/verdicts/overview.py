"""A study of several responses as a whole: one verdict, and a row for each response."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dspur.errors import counted
from dspur.report.figures import BAND, INK, label_point
from dspur.report.text import Line
from dspur.verdicts.fdr import qvalues
from dspur.verdicts.joint import JointNull
from dspur.verdicts.rule import INCONCLUSIVE
from dspur.verdicts.tests import Test

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRINTED = 10


@dataclass(frozen=True)
class Overview:
    verdict: str
    pvalue: float
    alpha: float
    table: pd.DataFrame
    doubt: str  # why the strongest inconclusive response is so
    notes: list[str]  # those that every response has

    @property
    def ranked(self) -> pd.DataFrame:
        return self.table.sort_values(["pvalue_adjusted", "pvalue"], kind="stable")

    def findings(self) -> Iterator[Line]:
        table, alpha = self.table, self.alpha
        responses = counted(len(table), "response")
        yield f"Verdict on {responses} together: {self.verdict} (p = {self.pvalue:.2g})"
        own, joint, fdr = (table[["pvalue", "pvalue_adjusted", "qvalue"]] <= alpha).sum()
        yield (
            f"{own:,} pass at {alpha:g} by themselves, where noise would give about "
            f"{alpha * len(table):,.1f}; {joint:,} pass allowing for all the responses, and "
            f"{fdr:,} at that false discovery rate."
        )
        if doubtful := int((table["verdict"] == INCONCLUSIVE).sum()):
            yield f"Inconclusive: {counted(doubtful, 'response')}. {self.doubt}"
        yield self.ranked[:_PRINTED].drop(columns="n_samples")
        if len(table) > _PRINTED:
            yield f"These are the strongest {_PRINTED}; the verdicts are each response's own."

    def draw_pvalues(self, ax: "Axes") -> None:
        """Each response's own p-value against what independent noise would give."""
        from scipy.special import betaincinv

        ranked = self.table.sort_values(["pvalue", "pvalue_adjusted"], kind="stable")
        ranks = 1 + np.arange(len(ranked))
        expected = -np.log10(ranks / (len(ranks) + 1))
        low, high = (-np.log10(betaincinv(ranks, ranks[::-1], q)) for q in (0.975, 0.025))
        ax.fill_between(expected, low, high, color=BAND, label="chance (95% band)")
        observed = -np.log10(ranked["pvalue"].to_numpy())
        ax.plot(expected, observed, ".", color=INK, label="a response", rasterized=True)
        ax.set(xlabel="expected −log₁₀ p", ylabel="each response's own −log₁₀ p", ylim=(0, None))
        if ranked["pvalue_adjusted"].iloc[0] <= self.alpha:
            label_point(ax, ranked["response"].iloc[0], expected[0], observed[0])


class Tally:
    """Gathers an overview from results that need not stay in memory."""

    def __init__(self, first: Test) -> None:
        self.first = first
        self.rows: list[tuple[object, ...]] = []
        self.nulls = {method: JointNull() for method in first.pvalues}
        self.notes = list(first.notes)
        self.doubt = math.inf, ""  # the least p-value of an inconclusive response, and its reason

    def add(self, result: Test) -> None:
        self.rows.append(
            (result.response, result.verdict, result.lead, result.n_samples, result.pvalue)
        )
        for method, null in self.nulls.items():
            null.add(result.statistic_of(method))
        if result.verdict == INCONCLUSIVE and result.pvalue < self.doubt[0]:
            self.doubt = result.pvalue, f"For {result.response}: {result.reasons[0]}"
        self.notes = [note for note in self.notes if note in result.notes]

    def overview(self) -> Overview:
        alpha = self.first.options["alpha"]
        columns = ["response", "verdict", "feature", "n_samples", "pvalue"]
        table = pd.DataFrame(self.rows, columns=columns)
        by_null = [null.adjusted() for null in self.nulls.values()]
        table["pvalue_adjusted"] = np.max(by_null, axis=0)
        pooled = np.max([null.pooled() for null in self.nulls.values()], axis=0)
        table["qvalue"] = np.maximum(qvalues(pooled), table["pvalue"])
        significant, otherwise = self.first.verdicts
        doubtful = table["verdict"] == INCONCLUSIVE
        if (table["pvalue_adjusted"][~doubtful] <= alpha).any():
            verdict = significant
        elif doubtful.all() or (np.min(by_null, axis=0)[doubtful] <= alpha).any():
            verdict = INCONCLUSIVE
        else:
            verdict = otherwise
        pvalue = float(table["pvalue_adjusted"].min())
        return Overview(verdict, pvalue, alpha, table, self.doubt[1], self.notes)
