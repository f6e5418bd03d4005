"""The plots of a cis scan, with a point for each gene."""

from typing import TYPE_CHECKING

import numpy as np

from dspur.kernels.blocks import Array
from dspur.report.figures import ACCENT, BAND, INK, label_point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dspur.analyses.cis.result import CisScan


def qq(scan: "CisScan", ax: "Axes") -> None:
    from scipy.special import betaincinv

    pvalues = scan.tested["pval_gene"].to_numpy()
    ranks = 1 + np.arange(len(pvalues))
    expected = -np.log10(ranks / (len(ranks) + 1))
    band = (-np.log10(betaincinv(ranks, ranks[::-1], level)) for level in (0.025, 0.975))
    ax.fill_between(expected, *band, color=BAND, label="chance (95% band)", rasterized=True)
    _points(scan, ax, expected, -np.log10(pvalues))
    level = -np.log10(scan.threshold_pvalue)
    ax.axhline(level, color=ACCENT, linestyle="--", linewidth=1, label="threshold")
    ax.set(
        xlabel="expected −log₁₀ p", ylabel="gene's counted −log₁₀ p", xlim=(0, None), ylim=(0, None)
    )


def distance(scan: "CisScan", ax: "Axes") -> None:
    genes = scan.tested
    kilobases = genes["start_distance"].to_numpy(np.float64) / 1000
    heights = -np.log10(genes["pval_nominal"].to_numpy())
    _points(scan, ax, kilobases, heights)
    ax.set(
        xlabel="lead variant's distance from the start (kb)",
        ylabel="nominal −log₁₀ p",
        ylim=(0, None),
    )
    top = heights.argmax()
    label_point(ax, genes["phenotype_id"].iloc[top], kilobases[top], heights[top])


def _points(scan: "CisScan", ax: "Axes", x: Array, y: Array) -> None:
    """In the order of `scan.tested`, where the significant come first."""
    count = len(scan.significant)
    for part, colour, label in (
        (slice(count, None), INK, "other genes"),
        (slice(count), ACCENT, "significant"),
    ):
        ax.plot(x[part], y[part], ".", markersize=4, color=colour, label=label, rasterized=True)
