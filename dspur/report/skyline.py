"""A plot along a design of any width: the largest value in each bin of columns, and the hits."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dspur.kernels.blocks import Array
from dspur.report.figures import ACCENT, BAND, INK, SERIES, label_point

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def skyline(
    ax: "Axes",
    peaks: pd.DataFrame,
    leaders: pd.DataFrame,
    threshold: float,
    n_features: int,
    height: Callable[[ArrayLike], Array],
) -> None:
    """Both tables have a `column` and a `correlation`, which `height` puts on the vertical axis."""
    chromosomes = peaks["chromosome"].to_numpy() if "chromosome" in peaks else np.zeros(len(peaks))
    changes = np.append(True, chromosomes[1:] != chromosomes[:-1])
    colours = np.array([SERIES[0], BAND])[(np.cumsum(changes) - 1) % 2]
    tops = height(peaks["correlation"])
    ax.vlines(peaks["column"], 0, tops, colors=colours.tolist(), linewidth=0.7, rasterized=True)
    hits = leaders[leaders["significant"]][:5000]
    heights = height(hits["correlation"].abs().to_numpy())
    ax.scatter(hits["column"], heights, s=9, color=INK, zorder=3, rasterized=True)
    level = float(height(threshold))
    ax.axhline(level, color=ACCENT, linestyle="--", linewidth=1, label="the study's threshold")
    ax.set(xlabel="feature", ylim=(0, 1.12 * np.max(heights, initial=level)))
    ax.margins(x=0.01)
    if "chromosome" in peaks and changes.sum() <= 40:
        starts = np.append(peaks["column"][changes], n_features)
        middles = (starts[1:] + starts[:-1]) / 2
        ax.set_xticks(middles, chromosomes[changes], fontsize="x-small", parse_math=False)
        ax.set_xlabel("chromosome")
    placed: list[int] = []
    for hit, y in zip(hits[:200].itertuples(), heights, strict=False):
        if len(placed) < 5 and all(abs(hit.column - other) > n_features / 6 for other in placed):
            placed.append(hit.column)
            label_point(ax, hit.feature, hit.column, y)
