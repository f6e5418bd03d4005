"""The best fit that a few columns give to a response."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dspur.engine.fitting import Request
from dspur.inference.models import Model
from dspur.inference.null import correlations
from dspur.inference.results import Result
from dspur.inference.runs import Run, carry_out
from dspur.inference.searches import TIME_LIMIT, Searcher
from dspur.kernels.blocks import Array
from dspur.study.cases import Case, Study
from dspur.study.options import Options, with_options


@dataclass(kw_only=True, repr=False, eq=False)
class MaxCorrelation(Result, kind="max_correlation"):
    """The best subset found.

    Attributes
    ----------
    correlation
        Its multiple correlation with the response (partial, if there are covariates).
    support, features, coef
        Its column positions, names and least-squares coefficients, in forward order.
    path
        The best correlation found at each size from 1 up.
    certified
        Whether no other subset of this size can do better.
    """

    correlation: float
    support: Array
    features: list[Any]
    coef: Array
    path: Array
    certified: bool


@with_options
def max_correlation(
    X: Any,
    y: Any,
    *,
    size: int = 1,
    search: str = "auto",
    time_limit: float | None = TIME_LIMIT,
    **options: Any,
) -> Any:
    """The largest multiple correlation of `y` with any `size` columns of `X`.

    Parameters
    ----------
    X
        The design, samples × features: anything that `dspur.open` takes.
    y
        The response, a table of several, a file, or the name of a column of the design.
    size
        How many columns.
    search, time_limit
        "auto" is forward selection, then swaps. "exact" is branch and bound, which gives the
        best found if its `time_limit` in seconds (None for no limit) runs out.
    """
    study = Study(X, y, Options(**{**options, "rng": 0}))  # nothing is random but the row order
    size = study.size("size", size)
    searcher = Searcher.of(study, size, search, time_limit)

    def compute(run: Run) -> list[MaxCorrelation]:
        fitter = searcher.fitter(run.shards, "Searching", thorough=True)
        results = []
        for case, (fits,) in zip(
            run.cases, run.fit(fitter, [[Request(c.observed)] for c in run.cases]), strict=True
        ):
            record = run.record(case, fits.fates) | {"seed": None}
            supports = fitter.subsets(case.observed, fits)[0]
            results.append(
                _refit(run, case, supports, fits.certified or size in (1, fits.fates[0]), record)
            )
        return results

    return carry_out(study, "max_correlation", searcher.settings, compute)


def _refit(run: Run, case: Case, supports: Array, certified: bool, record: Any) -> MaxCorrelation:
    used = np.unique(supports[supports >= 0])
    values = run.columns(case, used)
    subsets = [support[support >= 0] for support in supports]
    models = [Model.of(case, subset, values[np.searchsorted(used, subset)]) for subset in subsets]
    path = correlations(np.array([model.squares[-1] if model.rank else 1 for model in models]))
    best = models[-1]
    return MaxCorrelation(
        correlation=best.correlation,
        support=best.positions.astype(np.int64),
        features=run.study.design.labels.names(best.positions),
        coef=best.coefficients(case),
        path=path,
        certified=bool(certified),
        **record,
    )
