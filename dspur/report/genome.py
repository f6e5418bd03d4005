"""Plots along a genome. Tables have `chromosome`, `position` and `height`, which is −log₁₀ p."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dspur.report.figures import ACCENT, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHADES = (INK, "#8fa9c2")
_MOST_LABELS = 15
# The bands of r², and their colours, that regional plots have made customary.
_BANDS = (0.2, 0.4, 0.6, 0.8)
_BAND_COLOURS = ("#2f4b9a", "#7fc4e8", "#4daf4a", "#f5a623", "#d7301f")
_LEAD = "#7b3294"


def manhattan(ax: "Axes", points: pd.DataFrame, leads: pd.DataFrame, solid: float) -> None:
    """The points stand for many more, which would fill the plot up to the height `solid`."""
    extents = points.groupby("chromosome")["position"].agg(["min", "max"])
    extents = extents.loc[sorted(extents.index, key=_natural)]
    lengths = extents["max"] - extents["min"]
    gap = max(0.008 * lengths.sum(), 1)
    starts = (lengths + gap).cumsum() - lengths - gap
    shifts = starts - extents["min"]
    unit = 1e6 if len(extents) == 1 else 1
    if len(extents) == 1:
        shifts[:] = 0
        ax.set_xlabel(f"position on chromosome {_short(extents.index[0])} (Mb)", parse_math=False)
    else:
        _name_chromosomes(ax, starts + lengths / 2, lengths.sum())
    for number, name in enumerate(extents.index):
        own, shade = points[points["chromosome"] == name], _SHADES[number % 2]
        x = (own["position"] + shifts[name]) / unit
        if solid > 0:
            tops = np.minimum(own["height"], solid)
            ax.vlines(x, 0, tops, colors=shade, linewidth=2.2, rasterized=True)
        ax.scatter(x, own["height"], s=7, color=shade, linewidths=0, rasterized=True)
    x = (leads["position"] + leads["chromosome"].map(shifts)) / unit
    ax.scatter(x, leads["height"], s=16, color=ACCENT, marker="D", linewidths=0, zorder=3)
    ax.margins(x=0.01)
    _label_leads(ax, leads.assign(x=x))


def regional(ax: "Axes", points: pd.DataFrame, lead: pd.Series) -> None:
    """The points also have `r2`, with the lead."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import BoundaryNorm, ListedColormap

    scale = ScalarMappable(BoundaryNorm([0, *_BANDS, 1], 5), ListedColormap(_BAND_COLOURS))
    points = points.sort_values("r2")
    outline: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3}
    colours = scale.to_rgba(points["r2"].to_numpy())
    ax.scatter(points["position"] / 1e6, points["height"], s=22, c=colours, **outline)
    x = lead["position"] / 1e6
    ax.scatter([x], [lead["height"]], s=55, color=_LEAD, marker="D", zorder=3, **outline)
    key = ax.figure.colorbar(scale, cax=ax.inset_axes((1.02, 0.3, 0.018, 0.6)))
    key.set_label("r² with the lead", fontsize="small")
    key.ax.tick_params(labelsize="small")
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.set_xlabel(f"position on chromosome {_short(lead['chromosome'])} (Mb)", parse_math=False)
    _label_leads(ax, pd.DataFrame([lead]).assign(x=x))


def _short(name: str) -> str:
    return name[3:] if name.lower().startswith("chr") and len(name) > 3 else name


def _natural(name: str) -> tuple[float, str]:
    short = _short(name)
    if short.isdigit():
        return int(short), ""
    return np.inf, {"X": "0", "Y": "1"}.get(short.upper(), short)


def _name_chromosomes(ax: "Axes", middles: pd.Series, total: float) -> None:
    """Each one that has room for its name."""
    shown: dict[str, float] = {}
    edge = -np.inf
    for name, middle in middles.items():
        half = 0.005 * len(_short(name)) * total
        if middle - half >= edge:
            shown[_short(name)] = middle
            edge = middle + half
    ax.set_xticks(list(shown.values()), list(shown), fontsize="x-small", parse_math=False)
    ax.set_xlabel("chromosome")


def _label_leads(ax: "Axes", leads: pd.DataFrame) -> None:
    """Above each lead, strongest first, unless the label would cover a stronger one or its name."""
    (left, right), top = ax.get_xlim(), ax.get_ylim()[1]
    taken: list[tuple[float, float, float]] = []  # in shares of the axes: from, to and height
    for lead in leads[:200].itertuples():
        name = str(lead.feature)[:30]
        x, y, width = (lead.x - left) / (right - left), lead.height / top, 0.0115 * len(name)
        start = min(max(x - width / 2, 0.005), 1 - width)
        is_free = not any(a < start + width and start < b and h > y - 0.06 for a, b, h in taken)
        if is_free and len(taken) < _MOST_LABELS:
            place = start + width / 2, y + 0.025
            ax.annotate(
                name, place, xycoords="axes fraction", ha="center", size="x-small", parse_math=False
            )
            taken.append((start, start + width, y))
