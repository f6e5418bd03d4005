"""Reproduce the simulations of Fan, Shao and Zhou.

python examples/talk_figure.py [maximum|residuals] [RUNS]

maximum: the true law of the maximum spurious correlation, against the multiplier bootstrap.
residuals: the exogeneity statistic of oracle and one-step LLA residuals, against its limit.
Each writes a PNG of its name to the current folder, and prints Kolmogorov distances.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import ks_2samp

import dspur

N, FEATURES, SIZES, SUPPORT, LINKED = 400, (2000, 5000), (1, 2, 5, 10), [0, 1, 2, 3, 4], 1000
SERIAL = {"scheduler": "synchronous"}


def noise(rng):
    return rng.uniform(-np.sqrt(3), np.sqrt(3), N)


def true_maximum(seed):
    """Every simulation draws a new design and new noise."""
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((max(FEATURES), N), np.float32).T, noise(rng)
    return [dspur.max_correlation(X[:, :p], y, size=10, **SERIAL).path for p in FEATURES]


def residual_statistics(seed):
    """Five coefficients of 1σ, which is above (a + 1)·λ, among columns that all correlate 0.3."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(0.7) * rng.standard_normal((N, LINKED)) + np.sqrt(0.3) * rng.standard_normal((N, 1))
    y = X[:, SUPPORT].sum(axis=1) + noise(rng)
    errors = (
        dspur.reference.residuals(y, X[:, SUPPORT]),
        y - dspur.SCAD(0.2, alpha_lasso=0.1, **SERIAL).fit(X, y).predict(X),
    )
    columns = X - X.mean(axis=0)
    return [np.abs(e @ columns / np.linalg.norm(columns, axis=0)).max() / e.std() for e in errors]


def panel(ax, title, truth, rivals):
    edges = np.histogram_bin_edges(np.concatenate([truth, *rivals.values()]), 40)
    ax.hist(truth, edges, density=True, color="#b8c4d0", label="true")
    distances = {name: ks_2samp(truth, samples).statistic for name, samples in rivals.items()}
    for (name, samples), colour in zip(rivals.items(), ("#1f4e79", "#c0392b"), strict=False):
        ax.hist(
            samples,
            edges,
            density=True,
            histtype="step",
            color=colour,
            label=f"{name}, D = {distances[name]:.3f}",
        )
    ax.set(title=title, yticks=[], ylim=(0, 1.4 * ax.get_ylim()[1]))
    ax.legend(frameon=False, fontsize="x-small", loc="upper right")
    ax.spines[["top", "right", "left"]].set_visible(False)
    print(title, *(f"{name} {distance:.3f}" for name, distance in distances.items()), sep="; ")


def maximum(simulate, runs):
    truth, figure = simulate(true_maximum), Figure(figsize=(12, 5.5), layout="constrained")
    for row, (axes, p) in enumerate(zip(figure.subplots(2, 4), FEATURES, strict=True)):
        X = np.random.default_rng([p, 1]).standard_normal((N, p))
        bootstrap = partial(dspur.null_distribution, X, max_size=10, n_resamples=runs, rng=p)
        nulls = {"studentised": bootstrap(), "raw": bootstrap(studentised=False)}
        for ax, s in zip(axes, SIZES, strict=True):
            rivals = {name: null.samples["multiplier"][:, s - 1] for name, null in nulls.items()}
            panel(ax, f"p = {p:,}, s = {s}", truth[:, row, s - 1], rivals)
    figure.supxlabel(f"maximum correlation R(s) with noise, n = {N}")
    return figure


def residuals(simulate, runs):
    truth, figure = simulate(residual_statistics), Figure(figsize=(8, 3), layout="constrained")
    limit = dspur.schur_limit(0.7 * np.eye(LINKED) + 0.3, SUPPORT, n_resamples=5 * runs, rng=1)
    for ax, name, statistics in zip(
        figure.subplots(1, 2), ("oracle", "one-step LLA"), truth.T, strict=True
    ):
        panel(ax, f"{name} residuals", statistics, {"limit": limit.samples})
    figure.supxlabel(f"T = √n · max |correlation|, n = {N}, p = {LINKED:,}")
    return figure


def simulations(runs, function):
    with ProcessPoolExecutor(initializer=one_thread) as pool:
        return np.array(list(pool.map(function, range(runs), chunksize=10)))


def one_thread():
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)


if __name__ == "__main__":
    name, runs = (sys.argv[1:] or ["maximum"])[0], int((sys.argv[2:] or [1600])[0])
    drawn = {"maximum": maximum, "residuals": residuals}[name](partial(simulations, runs), runs)
    drawn.savefig(f"{name}.png", dpi=80)
