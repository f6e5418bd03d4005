"""The plots of a scan. They draw summaries, so their cost does not grow with the design."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dspur.kernels.blocks import Array
from dspur.kernels.tails import neg_log10_pvalue
from dspur.report import genome
from dspur.report.figures import ACCENT, BAND, INK
from dspur.report.skyline import skyline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dspur.analyses.scan.result import AssociationScan

_PLACED = ("chromosome", "position", "correlation")


def manhattan(scan: "AssociationScan", ax: "Axes") -> None:
    if "position" in scan.peaks and scan.peaks["position"].nunique() > 1:
        tables = scan.peaks, scan.hits, scan.neighbours
        points = _with_heights(scan, pd.concat(table.filter(_PLACED) for table in tables))
        _frame(scan, ax, points)
        leads = scan.hits.set_index("column").loc[scan.loci["column"]]
        each = scan.n_tested / len(scan.peaks)  # variants that a peak is the strongest of
        solid = np.log10(each) if each > 2 else 0
        genome.manhattan(ax, points, _with_heights(scan, leads), solid)
    else:
        height = partial(_neg_log10, scan)
        skyline(ax, scan.peaks, scan.hits, scan.threshold, scan.n_features, height)
        ax.set_ylabel("−log₁₀ p")
    level = -np.log10(scan.bonferroni)
    ax.axhline(level, color="grey", linestyle=":", linewidth=1, label="Bonferroni's")


def regional(scan: "AssociationScan", lead: int, ax: "Axes") -> None:
    """Around the lead in that column of the design."""
    points = _with_heights(scan, scan.neighbours[scan.neighbours["lead"] == lead])
    _frame(scan, ax, points)
    genome.regional(ax, points, points.set_index("column").loc[lead])


def _frame(scan: "AssociationScan", ax: "Axes", points: pd.DataFrame) -> None:
    level = float(_neg_log10(scan, scan.threshold))
    ax.axhline(level, color=ACCENT, linestyle="--", linewidth=1, label="the study's threshold")
    top = max(level, -np.log10(scan.bonferroni), points["height"].max())
    ax.set(ylabel="−log₁₀ p", ylim=(0, 1.12 * top))


def _with_heights(scan: "AssociationScan", table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(height=_neg_log10(scan, table["correlation"].to_numpy()))


def qq(scan: "AssociationScan", ax: "Axes") -> None:
    counts = scan.histogram
    total = counts.sum()
    hits = scan.hits["correlation"].abs().to_numpy()[:5000]
    ranks = np.cumsum(counts[::-1])[::-1]
    bulk = (counts > 0) & (ranks > len(hits))
    sizes = np.append(hits, (np.flatnonzero(bulk)[::-1] / len(counts)) ** 2)
    expected = -np.log10(np.append(1 + np.arange(len(hits)), ranks[bulk][::-1]) / (total + 1))
    # The band joins the replicates' quantiles over the columns to the null of their maximum.
    lowest = min(np.quantile(null[:, 0], 0.025) for null in scan.null.samples.values())
    end = [total / (total + 1), lowest, scan.null.quantile(0.975)]
    inner = scan.envelope[scan.envelope[:, 0] < 1 - 3 / total]
    order, low, high = np.vstack([[0, 0, 0], inner, end]).T
    band = _neg_log10(scan, low), _neg_log10(scan, high)
    ax.fill_between(-np.log10(1 - order), *band, color=BAND, label="chance (95% band)")
    ax.plot([0, expected[0]], [0, expected[0]], color="white", linewidth=1)
    observed = _neg_log10(scan, sizes)
    ax.plot(expected, observed, ".", markersize=4, color=INK, label="your data", rasterized=True)
    ax.set(xlabel="expected −log₁₀ p", ylabel="observed −log₁₀ p", xlim=(0, None), ylim=(0, None))
    ax.text(0.02, 0.97, f"inflation λ = {scan.inflation:.2f}", transform=ax.transAxes, va="top")


def _neg_log10(scan: "AssociationScan", r: ArrayLike) -> Array:
    return neg_log10_pvalue(scan.null.nominal_pvalue(r), r, scan.options["degrees_of_freedom"])
