"""The plots of a scan. They draw summaries, so their cost does not grow with the design."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dspur.kernels.blocks import Array
from dspur.report.figures import BAND, INK
from dspur.report.skyline import skyline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dspur.analyses.scan.result import AssociationScan


def manhattan(scan: "AssociationScan", ax: "Axes") -> None:
    skyline(ax, scan.peaks, scan.hits, scan.threshold, scan.n_features, partial(_neg_log10, scan))
    level = -np.log10(scan.bonferroni)
    ax.axhline(level, color="grey", linestyle=":", linewidth=1, label="Bonferroni's")
    ax.set_ylabel("−log₁₀ p")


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


def _neg_log10(scan: "AssociationScan", r: ArrayLike) -> Array:
    return -np.log10(scan.null.nominal_pvalue(r))
