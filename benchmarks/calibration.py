"""Size and power of the default null at a nominal 5%, over designs, noise and covariates.

Each run takes `discovery_test`'s own search, nulls and p-value at sizes up to 10. It leaves out
the checks and the steps, which can only turn a positive verdict into an inconclusive one, and it
draws 39 replicates of each null (rounded up to whole families), which is enough for level 0.05.
"""

import functools
import sys
from concurrent.futures import ProcessPoolExecutor

from common import SHARED, factor_design, np, table

import dspur
from dspur.engine.fitting import Fitter, Request
from dspur.inference.null import collect, correlations
from dspur.inference.runs import carry_out
from dspur.inference.sizes import SizeTest
from dspur.study.cases import Study
from dspur.study.options import Options

RUNS, BATCH, P = 2000, 250, 300
NOISES = ("Gaussian", "t₃", "log-normal", "10% cases", "heteroskedastic")


def coalescent(n, low, high):
    import msprime

    trees = msprime.sim_ancestry(
        n, sequence_length=1e6, recombination_rate=1e-8, population_size=1e4, random_seed=1
    )
    alleles = msprime.sim_mutations(
        trees, rate=1e-8, model="binary", random_seed=1
    ).genotype_matrix()
    counts = alleles[:, ::2] + alleles[:, 1::2]
    frequency = np.minimum(counts.mean(axis=1), 2 - counts.mean(axis=1)) / 2
    return counts[(low < frequency) & (frequency <= high)][:P].T.astype(np.int8)


def autoregressive(rng, n, p, rho):
    """Neighbouring columns correlate rho."""
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    return X.T


def real(name):
    return dspur.open(SHARED / "data" / name / "X.csv.gz").array.compute()


DESIGNS = {
    "independent": lambda rng: rng.standard_normal((40, P)),
    "AR(1) 0.8": lambda rng: autoregressive(rng, 90, P, 0.8),
    "factors": lambda rng: factor_design(rng, 120, P),
    "linked genotypes": lambda rng: coalescent(180, 0.05, 0.5),
    "rare genotypes": lambda rng: coalescent(300, 0, 0.02),
    "riboflavin": lambda rng: real("riboflavin"),
    "mice_bglr, part": lambda rng: real("mice_bglr")[::12, ::30],
}


@functools.cache
def design(name):
    return DESIGNS[name](np.random.default_rng(0))


def pvalues(X, responses, covariates, seed):
    """For each response, the p-values of check and of scan."""
    options = Options(covariates=covariates, n_resamples=39, rng=seed, scheduler="synchronous")
    study, found = Study(X, responses, options), []

    def compute(run):
        requests = [
            [Request(case.observed), *run.requests(study.nulls(case))] for case in run.cases
        ]
        for case, (own, *fits) in zip(
            run.cases, run.fit(Fitter(run.shards, 10, ""), requests), strict=True
        ):
            null, searched = collect(run, case, fits), correlations(own.squares[0])
            tests = [SizeTest.of(samples, searched) for samples in null.samples.values()]
            found.append(
                [max(test.pvalues(searched).min() for test in tests), null.pvalue(searched[0])]
            )
        return [null]

    carry_out(study, "null", {}, compute)
    return np.array(found)


def cell(name, adjusted, noise):
    X, rng = design(name), np.random.default_rng([len(name), adjusted, NOISES.index(noise)])
    n, Z, rejections = len(X), dspur.reference.standardise(X) * np.sqrt(len(X)), []
    for seed in range(2 * RUNS // BATCH):
        shape, signal = (n, BATCH), seed % 2
        covariates = np.column_stack(
            [rng.random(n) < 0.3, Z[:, 0] + rng.standard_normal(n), rng.standard_normal((n, 2))]
        )
        errors = {
            "t₃": rng.standard_t(3, shape) / np.sqrt(3),
            "log-normal": rng.lognormal(size=shape) / np.sqrt(np.e * (np.e - 1)),
            "heteroskedastic": rng.standard_normal(shape)
            * np.sqrt((0.25 + Z[:, rng.integers(Z.shape[1], size=BATCH)] ** 2) / 1.25),
        }.get(noise, rng.standard_normal(shape))
        y = errors + signal * 6 / np.sqrt(n) * Z[:, rng.integers(Z.shape[1], size=BATCH)]
        if noise == "10% cases":  # the risk group has more of them
            y = y + adjusted * covariates[:, :1]
            y = y > np.quantile(y, 0.9, axis=0)
        else:
            y = y + adjusted * covariates @ rng.standard_normal((4, BATCH))
        rejections.append(pvalues(X, y, covariates if adjusted else None, seed) <= 0.05)
    (size, scan), (power, _) = (np.concatenate(rejections[half::2]).mean(axis=0) for half in (0, 1))
    return f"{100 * size:.1f} / {100 * scan:.1f} / {100 * power:.0f}"


def main(names):
    """Cells are the % of noise that check passes / that scan passes / check's power at z = 6."""
    with ProcessPoolExecutor(2) as pool:
        cells = {
            (d, a): [pool.submit(cell, d, a, noise) for noise in NOISES]
            for d in names
            for a in (0, 1)
        }
        rows = (
            (
                "{}, {} × {:,}".format(d, *design(d).shape),
                4 * a,
                *(future.result() for future in futures),
            )
            for (d, a), futures in cells.items()
        )
        table(["design", "covariates", *NOISES], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(DESIGNS))
