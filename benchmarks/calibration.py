"""Level and power of the public functions at their defaults, on studies that meet the assumptions.

Arguments, if any, are parts of the names of the rows to measure.
"""

import functools
import sys
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from common import SHARED, factor_design, linked_genotypes, np, table

import dspur

RUNS, POWER_RUNS = 1000, 200
BATCH = 50  # responses in one call, where the design stays the same


@dataclass(frozen=True)
class Rates:
    """The verdicts of some runs."""

    counts: Counter

    @classmethod
    def of(cls, name: str, runs: int, draw: Callable) -> "Rates":
        """`draw(rng)` gives a result, or a mapping of results. The name is the seed."""
        rng, counts = np.random.default_rng(zlib.crc32(name.encode())), Counter()
        while counts.total() < runs:
            found = draw(rng)
            results = found.values() if hasattr(found, "values") else [found]
            counts.update(getattr(result, "verdict", result) for result in results)
        return cls(counts)

    def percent(self, *verdicts: str) -> str:
        return f"{100 * sum(self.counts[v] for v in verdicts) / self.counts.total():.1f}"

    def __str__(self) -> str:
        return f"{self.percent('beats chance', 'rejected')} ({self.percent('inconclusive')})"


def check(rng, X, y, *selected, **options):
    return dspur.discovery_test(X, y, *selected, rng=rng, scheduler="synchronous", **options)


def scan(rng, X, y, **options):
    return dspur.association_scan(X, y, rng=rng, scheduler="synchronous", **options)


def wanted(name, parts):
    return not parts or any(part in name for part in parts)


@functools.cache
def real(name):
    return dspur.open(SHARED / "data" / name / "X.csv.gz").array.compute()


def standardised(X):
    return dspur.reference.standardise(X) * np.sqrt(len(X))


def rare_variants(rng, n, p):
    X = rng.binomial(2, rng.uniform(0.002, 0.02, p), (n, p)).astype(np.int8)
    return X[:, X.any(axis=0)]


DESIGNS = {
    "independent": lambda rng: rng.standard_normal((40, 300)),
    "factors": lambda rng: factor_design(rng, 120, 300),
    "linked genotypes": lambda rng: linked_genotypes(rng, 180, 300),
    "rare variants": lambda rng: rare_variants(rng, 300, 300),
    "riboflavin": lambda rng: real("riboflavin"),
}
CELLS = [  # design, noise, whether there are covariates
    ("independent", "Gaussian", False),
    ("factors", "heteroskedastic", False),
    ("factors", "log-normal", True),
    ("linked genotypes", "heteroskedastic", False),
    ("linked genotypes", "10% cases", True),
    ("rare variants", "10% cases", False),
    ("riboflavin", "heteroskedastic", False),
]


def responses(rng, Z, noise, effect, covariates):
    n, p = Z.shape
    errors = rng.standard_normal((n, BATCH))
    if noise == "log-normal":
        errors = np.exp(errors) / np.sqrt(np.e * (np.e - 1))
    if noise == "heteroskedastic":
        errors *= np.sqrt((0.25 + Z[:, rng.integers(p, size=BATCH)] ** 2) / 1.25)
    y = errors + effect / np.sqrt(n) * Z[:, rng.integers(p, size=BATCH)]
    if covariates is not None:
        y += covariates[:, :1]
    return y > np.quantile(y, 0.9, axis=0) if noise == "10% cases" else y


def cell(design, noise, adjusted):
    X = DESIGNS[design](np.random.default_rng(0))
    Z, (n, p) = standardised(X), X.shape

    def draw(test, effect, rng):
        covariates = None
        if adjusted:  # a risk group, one that follows a column, and two others
            others = rng.standard_normal((n, 3)) + np.outer(Z[:, 0], [1, 0, 0])
            covariates = np.column_stack([rng.random(n) < 0.3, others])
        return test(rng, X, responses(rng, Z, noise, effect, covariates), covariates=covariates)

    rates = [
        Rates.of(f"{design} {noise}", runs, functools.partial(draw, test, effect))
        for test, effect, runs in ((check, 0, RUNS), (scan, 0, RUNS), (check, 6, POWER_RUNS))
    ]
    return f"{design}, {n} × {p:,}", noise, 4 if adjusted else 0, *rates


if __name__ == "__main__":
    table(
        ["design", "noise", "covariates", "level of `check`", "level of `scan`", "power"],
        (cell(*each) for each in CELLS if wanted(" ".join(each[:2]), sys.argv[1:])),
    )
