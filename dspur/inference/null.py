"""What chance alone achieves on a design: the null distribution of the maximum correlation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dspur.engine.fitting import Fits
from dspur.errors import InputError
from dspur.inference import montecarlo
from dspur.inference.results import Result
from dspur.inference.runs import Run, carry_out
from dspur.inference.searches import TIME_LIMIT, UNPROVEN, Searcher
from dspur.kernels.blocks import Array
from dspur.study.cases import Case, Study
from dspur.study.options import Options, one_of, with_options


@dataclass(kw_only=True, repr=False, eq=False)
class NullDistribution(Result, kind="null"):
    """The best correlations that replicates of noise reach.

    With two nulls, each method below gives the larger of their answers.

    Attributes
    ----------
    samples
        For each null, an array of replicates × sizes, as correlations. The observed response is
        not among them, but every p-value counts it.
    certified
        Whether every replicate's fit is proven to be its best.
    """

    samples: dict[str, Array]
    certified: bool = False

    @property
    def max_size(self) -> int:
        return int(next(iter(self.samples.values())).shape[1])

    def quantile(self, q: float, size: int = 1) -> float:
        """The correlation that chance stays under with probability `q`."""
        return max(montecarlo.threshold(null, _alpha(q)) for null in self._at(size).values())

    def quantile_interval(self, q: float, size: int = 1) -> list[float]:
        """The 95% Monte Carlo interval of `quantile`."""
        nulls = self._at(size).values()
        return montecarlo.widest([montecarlo.threshold_interval(null, _alpha(q)) for null in nulls])

    def pvalues(self, r: Any, size: int = 1) -> dict[str, Any]:
        """Each null's probability of a correlation at least as large as `r`."""
        observed = np.abs(r) * (1 - montecarlo.TIE)
        if np.isnan(observed).any():
            raise InputError("The correlation is NaN, which has no p-value.")
        return {name: montecarlo.pvalue(null, observed) for name, null in self._at(size).items()}

    def pvalue(self, r: Any, size: int = 1) -> Any:
        """The probability that chance gives a correlation at least as large as `r`."""
        return np.max(list(self.pvalues(r, size).values()), axis=0)

    def pvalue_interval(self, r: float, size: int = 1) -> list[float]:
        """The 95% Monte Carlo interval of `pvalue`."""
        return self.interval_of(self.pvalues(r, size))

    def interval_of(self, pvalues: dict[str, float]) -> list[float]:
        """The 95% Monte Carlo interval of the larger of some p-values counted on these nulls."""
        intervals = [
            montecarlo.pvalue_interval(p, len(self.samples[m])) for m, p in pvalues.items()
        ]
        return montecarlo.widest(intervals)

    def tail_pvalue(self, r: float, size: int = 1) -> float:
        """An estimate of `pvalue` that reaches beyond the replicates, from a fitted tail.

        The top tenth of the replicates is fitted by a power of the p-value that one model of
        this size would have. Below them, and with under 200 replicates, it is `pvalue` itself.
        """
        estimates = []
        for name, null in self._at(size).items():
            count, counted = min(len(null) // 10, 1000), float(self.pvalues(r, size)[name])
            top = self._surprise(np.sort(null)[-count - 1 :], size)
            beyond, spread = (
                float(self._surprise(np.abs(r), size)) - top[0],
                (top[1:] - top[0]).mean() if count else 0,
            )
            fitted = count >= 20 and beyond > 0 and spread > 0 and len(np.unique(top)) > 10
            estimates.append(count / len(null) * math.exp(-beyond / spread) if fitted else counted)
        return max(*estimates, 1e-300)

    def effective_features(self, alpha: float = 0.05) -> float:
        """How many independent Gaussian features would have this threshold at size 1."""
        nominal = float(
            nominal_pvalue(self.quantile(1 - alpha), self.options["degrees_of_freedom"])
        )
        return math.log1p(-alpha) / math.log1p(-min(nominal, 1 - 1e-16))

    def to_dict(self) -> dict[str, Any]:
        level, sizes = 1 - self.options["alpha"], range(1, self.max_size + 1)
        return super().to_dict() | {
            "thresholds": [self.quantile(level, size) for size in sizes],
            "threshold_intervals": [self.quantile_interval(level, size) for size in sizes],
        }

    def _at(self, size: int) -> dict[str, Array]:
        if not 1 <= size <= self.max_size:
            raise InputError(f"This null covers sizes 1 to {self.max_size}, not {size}.")
        return {name: null[:, size - 1] for name, null in self.samples.items()}

    def _surprise(self, r: Any, size: int) -> Array:
        return -np.log(nominal_pvalue(r, self.options["degrees_of_freedom"], size))


def nominal_pvalue(r: Any, freedom: int, size: int = 1) -> Array:
    """The t or F test's p-value for one model that was fixed in advance; at least 1e-300."""
    from scipy.special import betainc

    left = np.maximum(1 - np.square(r, dtype=np.float64), 0)
    return np.maximum(betainc((freedom - size) / 2, size / 2, left), 1e-300)


def _alpha(q: float) -> float:
    if not 0 <= q <= 1:
        raise InputError(f"A quantile lies between 0 and 1, not {q!r}.")
    return 1 - q


def correlations(squares: Array) -> Array:
    """Multiple correlations from the shares of the sum of squares that are left."""
    return np.sqrt(np.clip(1 - squares, 0, 1))


def collect(run: Run, case: Case, fits: Sequence[Fits]) -> NullDistribution:
    """The null from the fits of `Study.nulls`, whose first replicates stand for the observed."""
    samples = {m: correlations(f.squares[1:]) for m, f in zip(run.study.methods, fits, strict=True)}
    null = NullDistribution(samples=samples, **run.record(case, fits[0].fates))
    null.certified = null.max_size == 1 or all(each.certified for each in fits)
    null.notes += [UNPROVEN] * (null.options.get("search") == "exact" and not null.certified)
    return null


@with_options
def null_distribution(
    X: Any,
    y: Any = None,
    *,
    max_size: int = 1,
    studentised: bool = True,
    search: str = "auto",
    time_limit: float | None = TIME_LIMIT,
    **options: Any,
) -> Any:
    """The distribution of the best correlation with noise, for subsets of 1 to `max_size` columns.

    Parameters
    ----------
    X
        The design, samples × features: anything that `dspur.open` takes.
    y
        A response to permute and flip. Without one, the noise is Gaussian (the multiplier null).
    max_size
        The largest subset.
    studentised
        False gives the raw multiplier bootstrap of Fan, Shao and Zhou (2018), which is wider.
    search, time_limit
        "auto" is forward selection, then swaps. "exact" is branch and bound, which gives the
        best found if its `time_limit` in seconds (None for no limit) runs out.
    """
    study = Study(X, y, Options(**options), needs_response=False)
    searcher = Searcher.of(study, study.size("max_size", max_size), search, time_limit)
    if not studentised:
        one_of("With studentised=False, method", study.methods[0], ("multiplier",))

    def compute(run: Run) -> list[NullDistribution]:
        fitter = searcher.fitter(run.shards, "Searching noise")
        fits = run.fit(fitter, [run.requests(study.nulls(case)) for case in run.cases])
        nulls = [collect(run, case, mine) for case, mine in zip(run.cases, fits, strict=True)]
        for case, null in zip(run.cases, nulls if not studentised else (), strict=False):
            # A Gaussian vector's length is independent of its direction, so it is drawn apart.
            rng, samples = np.random.default_rng([study.seed, 9]), null.samples["multiplier"]
            samples *= np.sqrt(
                rng.chisquare(case.layout.freedom, (len(samples), 1)) / case.layout.n
            )
        return nulls

    return carry_out(study, "null", searcher.settings | {"studentised": studentised}, compute)
