"""What plots share: their colours, their frame, and figures of several."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Plot: TypeAlias = "Callable[[Axes], None]"

INK = "#1f4e79"
ACCENT = "#c0392b"
BAND = "#b8c4d0"
SERIES = ("#5b7c99", "#d9a441")


def draw(plot: Plot, title: str, ax: "Axes | None" = None) -> "Axes":
    """One plot in the common frame, on new pyplot axes if there are none."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    plot(ax)
    ax.spines[["top", "right"]].set_visible(False)
    labels = ax.get_legend_handles_labels()[1]
    if labels:
        ax.legend(
            frameon=False,
            fontsize="small",
            ncols=4,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0.2,
        )
    if title:
        legend_rows = -(-len(labels) // 4)
        ax.set_title(title, loc="left", pad=8 + 14 * legend_rows, parse_math=False)
    return ax


def figure(panels: Sequence[tuple[Plot, str]]) -> "Figure":
    """Plots with their titles, one under another, without pyplot or a display."""
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(8, 3.6 * len(panels)), layout="constrained")
    axes = drawing.subplots(len(panels), squeeze=False)[:, 0]
    for (plot, title), ax in zip(panels, axes, strict=True):
        draw(plot, title, ax)
    return drawing


def label_point(ax: "Axes", name: object, x: float, y: float) -> None:
    """Write a name beside a point, towards the middle of the plot."""
    right = x > np.mean(ax.get_xlim())
    ax.annotate(
        str(name)[:30],
        (x, y),
        xytext=(-5 if right else 5, 2),
        textcoords="offset points",
        ha="right" if right else "left",
        fontsize="small",
        parse_math=False,
    )


def size_axes(ax: "Axes") -> None:
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="features in the model", ylabel="multiple correlation R")


def correlation_path(ax: "Axes", correlations: ArrayLike) -> None:
    """The user's own correlation at each size from 1 up."""
    sizes = 1 + np.arange(np.size(correlations))
    ax.plot(sizes, correlations, "o-", color=INK, label="your data")
    size_axes(ax)
