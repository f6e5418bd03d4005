"""The plots of each kind of result. They draw summaries, so their cost does not grow with p."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dspur.errors import InputError, listed
from dspur.inference.null import nominal_pvalue

_INK, _ACCENT, _BAND = "#1f4e79", "#c0392b", "#b8c4d0"
_NULLS = ("#5b7c99", "#d9a441")


def kinds(result: Any) -> dict[str, Callable[[Any, Any], None]]:
    """The result's plots by name, its main one first."""
    return {
        "discovery": {"sizes": _sizes, "null": _histogram},
        "scan": {"manhattan": _manhattan, "qq": _qq, "null": _histogram},
        "exogeneity": {"residuals": _residuals, "null": _histogram},
        "null": {"sizes": _sizes, "null": _histogram}
        if getattr(result, "max_size", 1) > 1
        else {"null": _histogram},
        "max_correlation": {"sizes": _sizes},
        "path": {"path": _path},
        "diagnosis": {"conditions": _conditions},
    }[result.kind]  # type: ignore[return-value]


def draw(result: Any, kind: str | None, ax: Any) -> Any:
    available = kinds(result)
    if kind is not None and kind not in available:
        raise InputError(f"This result has the plots {listed(available)}, not {kind!r}.")
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    available[kind or next(iter(available))](result, ax)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            frameon=False,
            fontsize="small",
            ncols=4,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0.2,
        )
    return ax


def figure(results: list[Any], first_only: bool = False) -> Any:
    """All the plots of some results, one under another, without pyplot or a display."""
    from matplotlib.figure import Figure

    panels = [
        (result, kind)
        for result in results
        for kind in list(kinds(result))[: 1 if first_only else None]
    ]
    drawing = Figure(figsize=(8, 3.6 * len(panels)), layout="constrained")
    for (result, kind), (ax,) in zip(
        panels, drawing.subplots(len(panels), squeeze=False), strict=True
    ):
        draw(result, kind, ax)
        if len(results) > 1:
            ax.set_title(str(result.response), loc="right", parse_math=False)
    return drawing


def _label(ax: Any, name: object, x: float, y: float) -> None:
    right = x > np.mean(ax.get_xlim())
    place = {
        "xytext": (-5 if right else 5, 2),
        "textcoords": "offset points",
        "ha": "right" if right else "left",
    }
    ax.annotate(str(name)[:30], (x, y), fontsize="small", parse_math=False, **place)


def _band(ax: Any, null: Any) -> None:
    sizes, alpha = np.arange(1, null.max_size + 1), null.options["alpha"]
    low, middle, high = (
        [null.quantile(q, size) for size in sizes] for q in (alpha, 0.5, 1 - alpha)
    )
    across = sizes if len(sizes) > 1 else [0.75, 1.25]
    repeat = len(across) // len(sizes)
    ax.fill_between(
        across, low * repeat, high * repeat, color=_BAND, label=f"chance ({1 - 2 * alpha:.0%} band)"
    )
    ax.plot(across, middle * repeat, color="white", linewidth=1)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="features in the model", ylabel="multiple correlation R")


def _sizes(result: Any, ax: Any) -> None:
    if result.kind != "max_correlation":
        _band(ax, getattr(result, "null", result))
    if result.kind == "discovery":
        shown = np.where(result.thresholds < 1, result.thresholds, np.nan)
        ax.plot(
            1 + np.arange(len(shown)), shown, "_--", color=_ACCENT, linewidth=1, label="to beat"
        )
    if result.kind != "null":
        ax.plot(1 + np.arange(len(result.path)), result.path, "o-", color=_INK, label="your data")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set(xlabel="features in the model", ylabel="multiple correlation R")


def _histogram(result: Any, ax: Any) -> None:
    null, size = getattr(result, "null", result), max(getattr(result, "size", 1), 1)
    edges = np.histogram_bin_edges(
        np.concatenate([s[:, size - 1] for s in null.samples.values()]), 45
    )
    for (method, samples), colour in zip(null.samples.items(), _NULLS, strict=False):
        ax.hist(
            samples[:, size - 1],
            edges,
            density=True,
            color=colour,
            alpha=0.55,
            label=f"{method} null",
        )
    threshold = (
        result.threshold
        if result.kind == "discovery"
        else null.quantile(1 - null.options["alpha"], size)
    )
    ax.axvline(threshold, color=_ACCENT, linestyle="--", linewidth=1, label="to beat")
    table = getattr(result, "hits", getattr(result, "leaders", None))
    observed = (
        result.path[size - 1 : size]
        if result.kind == "discovery"
        else []
        if table is None
        else table["correlation"][:1]
    )
    for value in observed:
        ax.axvline(abs(value), color=_INK, linewidth=2, label="your data")
    ax.set(
        xlabel="largest |r|" if size == 1 else f"best R with {size} features",
        ylabel="density",
        yticks=[],
    )


def _surprise(r: Any, result: Any) -> Any:
    """−log₁₀ of the nominal p-value."""
    return -np.log10(nominal_pvalue(r, result.options["degrees_of_freedom"]))


def _skyline(
    result: Any, ax: Any, heights: Callable[[Any], Any], table: Any, threshold: float
) -> None:
    """The largest value in each stretch of the design, and the leading features as points."""
    peaks = result.peaks
    names = peaks["chromosome"].to_numpy() if "chromosome" in peaks else np.zeros(len(peaks))
    changes = np.append(True, names[1:] != names[:-1])
    colours = np.array([_NULLS[0], _BAND])[(np.cumsum(changes) - 1) % 2]
    ax.vlines(
        peaks["column"],
        0,
        heights(peaks["correlation"]),
        colors=colours,
        linewidth=0.7,
        rasterized=True,
    )
    hits = table[table["significant"]][:5000]
    ax.scatter(
        hits["column"],
        heights(hits["correlation"].abs()),
        s=9,
        color=_INK,
        zorder=3,
        rasterized=True,
    )
    ax.axhline(
        heights(threshold),
        color=_ACCENT,
        linestyle="--",
        linewidth=1,
        label="the study's threshold",
    )
    ax.set(
        xlabel="feature",
        ylim=(0, 1.12 * heights(max(threshold, abs(table["correlation"].iloc[0])))),
    )
    ax.margins(x=0.01)
    if "chromosome" in peaks and changes.sum() <= 40:
        starts = np.append(peaks["column"][changes], result.n_features)
        ax.set_xticks(
            (starts[1:] + starts[:-1]) / 2, names[changes], fontsize="x-small", parse_math=False
        )
        ax.set_xlabel("chromosome")
    placed: list[int] = []
    for hit in hits[:200].itertuples():
        if len(placed) < 5 and all(
            abs(hit.column - other) > result.n_features / 6 for other in placed
        ):
            placed.append(hit.column)
            _label(ax, hit.feature, hit.column, heights(abs(hit.correlation)))


def _manhattan(result: Any, ax: Any) -> None:
    _skyline(result, ax, lambda r: _surprise(r, result), result.hits, result.threshold)
    ax.axhline(
        -np.log10(result.bonferroni), color="grey", linestyle=":", linewidth=1, label="Bonferroni's"
    )
    ax.set_ylabel("−log₁₀ p")


def _residuals(result: Any, ax: Any) -> None:
    _skyline(result, ax, np.asarray, result.leaders, result.threshold / np.sqrt(result.n_samples))
    ax.set_ylabel("|correlation| with the residuals")


def _qq(result: Any, ax: Any) -> None:
    counts, hits = result.histogram, result.hits["correlation"].abs().to_numpy()[:5000]
    total, ranks = counts.sum(), np.cumsum(counts[::-1])[::-1]
    bulk = (counts > 0) & (ranks > len(hits))
    sizes = np.append(hits, (np.flatnonzero(bulk)[::-1] / len(counts)) ** 2)
    expected = -np.log10(np.append(1 + np.arange(len(hits)), ranks[bulk][::-1]) / (total + 1))
    # The band joins the replicates' quantiles over the columns to the null of their maximum.
    ends = [
        min(np.quantile(s[:, 0], 0.025) for s in result.null.samples.values()),
        result.null.quantile(0.975),
    ]
    order, low, high = np.vstack(
        [
            [0, 0, 0],
            result.envelope[result.envelope[:, 0] < 1 - 3 / total],
            [total / (total + 1), *ends],
        ]
    ).T
    ax.fill_between(
        -np.log10(1 - order),
        _surprise(low, result),
        _surprise(high, result),
        color=_BAND,
        label="chance (95% band)",
    )
    ax.plot([0, expected[0]], [0, expected[0]], color="white", linewidth=1)
    ax.plot(
        expected,
        _surprise(sizes, result),
        ".",
        markersize=4,
        color=_INK,
        label="your data",
        rasterized=True,
    )
    ax.set(xlabel="expected −log₁₀ p", ylabel="observed −log₁₀ p", xlim=(0, None), ylim=(0, None))


def _path(result: Any, ax: Any) -> None:
    path = result.path
    ax.fill_between(
        path["alpha"],
        0,
        path["threshold"],
        step="mid",
        color=_BAND,
        label="chance at the model's size",
    )
    ax.plot(
        path["alpha"],
        path["correlation"],
        color=_INK,
        label=f"{result.options['penalty'].upper()} fit",
    )
    if result.stop is not None:
        ax.axvline(
            result.stop,
            color=_ACCENT,
            linestyle="--",
            linewidth=1,
            label=f"stop: {len(result.selected)} features",
        )
    ax.set(
        xscale="log",
        xlabel="penalty (alpha), falling",
        ylabel="correlation of the fit with the response",
        ylim=(0, 1),
    )
    ax.xaxis.set_major_formatter("{x:.2g}")
    ax.xaxis.set_minor_formatter("")
    ax.xaxis.get_major_locator().set_params(subs=(1, 2, 3, 5))
    ax.invert_xaxis()


def _conditions(result: Any, ax: Any) -> None:
    table = result.quantities[::-1]
    low, high = table["low"].clip(lower=1e-4), table["high"].clip(lower=1e-4)
    ax.hlines(
        table["name"],
        low,
        high.fillna(10 * low.max()),
        color=_BAND,
        linewidth=5,
        label="lies in this range",
    )
    ax.plot(low, table["name"], "|", high, table["name"], "|", color=_INK)
    ax.set(xscale="log", xlabel="value (0.0001 stands for less)")
