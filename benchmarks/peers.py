"""The LASSO and the subset searches against other tools. Needs R with glmnet and leaps."""

import multiprocessing
import sys
import tempfile
import warnings
from pathlib import Path

from common import (
    SHARED,
    drawn_replicates,
    factor_design,
    fastest,
    np,
    process,
    real_design,
    seconds,
    table,
)

import dspur
from dspur import reference

PATIENCE = 20  # seconds
rng = np.random.default_rng(0)


def r_seconds(script):
    return float(process("Rscript", "-e", script)[2].split()[-1])


def real(name):
    """X and y of a real data set, or None if it is not here."""
    X = real_design(name)
    if X is None:
        return None
    return X, np.loadtxt(SHARED / "data" / name / "y.csv", delimiter=",", skiprows=1, usecols=1)


def patiently(function, warm_up):
    """Its time and result, or None if it takes more than PATIENCE seconds once warm."""
    context = multiprocessing.get_context("fork")
    queue = context.Queue()

    def work():
        warnings.simplefilter("ignore")
        warm_up()
        queue.put(None)
        queue.put(fastest(function, repeats=1))

    (child := context.Process(target=work)).start()
    queue.get()
    try:
        return queue.get(timeout=PATIENCE)
    except multiprocessing.queues.Empty:
        return None
    finally:
        child.kill()


def lasso(folder):
    """100 penalties on 500 × 200,000. The peers keep their default accuracy, which is looser."""
    import skglm
    from sklearn.linear_model import lasso_path

    X = np.asfortranarray(reference.standardise(rng.standard_normal((500, 200_000)))) * np.sqrt(500)
    y = reference.residuals(X[:, :20] @ rng.standard_normal(20) + 2 * rng.standard_normal(500))
    ours, path = fastest(dspur.Lasso(scheduler="synchronous").path, X, y, repeats=2)
    alphas = path.alphas

    def breach(last):
        """How far the last fit breaks the optimality conditions, as a share of its penalty."""
        return f"{max(np.abs((y - X @ last) @ X).max() / 500 / alphas[-1] - 1, 0):.0e}"

    rows = [("dspur", seconds(ours), "", breach(path.coefs[:, [-1]].toarray()[:, 0]))]
    for name, values in (("X", X.T), ("y", y), ("alphas", alphas)):
        values.tofile(folder / name)
    theirs = r_seconds(
        f'setwd("{folder}"); suppressMessages(library(glmnet)); glmnet.control(fdev=0, devmax=1);'
        'X <- matrix(readBin("X", "double", 1e8), 500); y <- readBin("y", "double", 500);'
        "time <- system.time(fit <- glmnet(X, y, "
        'lambda=readBin("alphas", "double", 100), standardize=FALSE));'
        'writeBin(as.numeric(fit$beta[, 100]), "last"); cat(time[["elapsed"]])'
    )
    rows.append(
        ("glmnet", seconds(theirs), f"{theirs / ours:.1f}×", breach(np.fromfile(folder / "last")))
    )
    for name, fit in (
        ("skglm", lambda X, alphas: skglm.Lasso(fit_intercept=False).path(X, y, alphas)[1][:, -1]),
        ("scikit-learn", lambda X, alphas: lasso_path(X, y, alphas=alphas)[1][:, -1]),
    ):
        found = patiently(
            lambda fit=fit: fit(X, alphas), lambda fit=fit: fit(X[:, :50], alphas[:30])
        )
        late = (name, f"over {PATIENCE} s", f"over {PATIENCE / ours:.0f}×", "")
        rows.append(
            late
            if found is None
            else (name, seconds(found[0]), f"{found[0] / ours:.1f}×", breach(found[1]))
        )
    table(["LASSO path", "time", "÷ dspur", "optimality breach"], rows)


def exact(folder):
    if (data := real("gasoline")) is None:
        return
    X, y = data
    np.savetxt(folder / "gasoline", np.column_stack([y, X]))
    ours, best = fastest(
        dspur.max_correlation, X, y, size=3, search="exact", scheduler="synchronous"
    )
    theirs = r_seconds(
        f'library(leaps); d <- as.matrix(read.table("{folder}/gasoline"));'
        "time <- system.time(suppressWarnings(capture.output("
        "leaps:::leaps.exhaustive(leaps:::leaps.setup("
        'd[, -1], d[, 1], nvmax=3, warn.dep=FALSE), really.big=TRUE)))); cat(time[["elapsed"]])'
    )
    table(
        ["gasoline, size 3", "leaps", "dspur", "ratio"],
        [(f"R = {best.correlation:.6f}", seconds(theirs), seconds(ours), f"{theirs / ours:.0f}×")],
    )


def searches(_):
    """Mean R on the same Gaussian replicates; differences are in the null's standard deviations."""
    from abess import LinearRegression

    count = 100  # replicates that abess and the exact search get

    def abess(X, noise, size):
        fits = (LinearRegression(support_size=size, thread=1).fit(X, y) for y in noise)
        return [np.flatnonzero(fit.coef_) for fit in fits]

    def row(name, X, size, certify):
        options = {"max_size": size, "rng": 1, "scheduler": "synchronous"}
        ours, null = fastest(dspur.null_distribution, X, **options)
        fits = null.samples["multiplier"][:, -1]
        noise = drawn_replicates(X, None, count, rng=1)
        theirs, supports = fastest(abess, X, noise, size, repeats=1)
        pairs = zip(supports, noise, strict=True)
        peer = np.mean([reference.multiple_correlation(X[:, support], y) for support, y in pairs])
        gap = ""
        if certify:
            best = dspur.null_distribution(X, search="exact", n_resamples=count, **options)
            shortfall = fits[:count] - best.samples["multiplier"][:count, -1]
            gap = f"{shortfall.mean() / fits.std():+.2f}"
        lead = f"{(fits[:count].mean() - peer) / fits.std():+.2f}"
        speed = f"{theirs / count / (ours / len(fits)):.0f}×"
        return "{}, {} × {:,}".format(name, *X.shape), size, gap, lead, speed

    riboflavin = real_design("riboflavin")
    designs = [
        ("gasoline", real_design("gasoline"), 3, True),
        ("riboflavin", riboflavin, 2, True),
        ("Gaussian", rng.standard_normal((100, 300)), 3, True),
        ("factors", factor_design(rng, 100, 30), 6, True),
        ("riboflavin", riboflavin, 10, False),
        ("Gaussian", rng.standard_normal((400, 5000)), 10, False),
    ]
    table(
        ["design", "size", "default less exact", "default less abess", "speed against abess"],
        (row(*design) for design in designs if design[1] is not None),
    )


def tail(_):
    """The tail fitted to 999 replicates, against a million: median (range) of 20 seeds."""

    def rows():
        for name, size in [("riboflavin", 1), ("colon", 1), ("gasoline", 1), ("gasoline", 3)]:
            if (data := real(name)) is None:
                continue
            X, y = data
            options = {"max_size": size, "method": "permutation"}
            many = dspur.null_distribution(X, y, n_resamples=10**6, rng=0, **options)
            few = [dspur.null_distribution(X, y, rng=seed, **options) for seed in range(1, 21)]
            cells = []
            for level in (1e-3, 1e-4, 1e-5):
                ratios = [
                    null.tail_pvalue(many.quantile(1 - level, size), size) / level for null in few
                ]
                cells.append(f"{np.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})")
            yield name, size, *cells

    table(["design", "size", "estimate ÷ truth at 10⁻³", "at 10⁻⁴", "at 10⁻⁵"], rows())


if __name__ == "__main__":
    for name in sys.argv[1:] or ["lasso", "exact", "searches", "tail"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
