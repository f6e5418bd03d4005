"""The best fit that a few columns give to a response."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from dspur.engine.subsets import Fits
from dspur.engine.waves import Request
from dspur.errors import counted
from dspur.kernels.blocks import Array
from dspur.kernels.panels import USED
from dspur.options.keywords import with_options
from dspur.options.sets import MaxCorrelationOptions
from dspur.report.figures import Plot, correlation_path
from dspur.report.text import Line
from dspur.study.models import Model
from dspur.study.run import Run
from dspur.study.searches import Searcher, search_name
from dspur.study.study import prepare
from dspur.study.trait import Trait
from dspur.verdicts.jobs import Job
from dspur.verdicts.records import record_of
from dspur.verdicts.results import Result
from dspur.verdicts.several import Results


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
    features: list[str | int]
    coef: Array
    path: Array
    certified: bool

    def findings(self) -> Iterator[Line]:
        proof = "proven best" if self.certified else "the best found"
        yield f"R = {self.correlation:.4f} with {counted(len(self.features), 'feature')}, {proof}."
        yield pd.DataFrame({"feature": self.features, "coef": self.coef})

    def aim(self) -> str:
        search = search_name(self.options)
        return f"We searched for the subset with the largest multiple correlation ({search})."

    def plots(self) -> dict[str, Plot]:
        return {"sizes": lambda ax: correlation_path(ax, self.path)}


@with_options
def max_correlation(
    X: object, y: object, *, size: int = 1, **options: Unpack[MaxCorrelationOptions]
) -> MaxCorrelation | Results[MaxCorrelation]:
    """The largest multiple correlation of `y` with any `size` columns of `X`.

    Parameters
    ----------
    X
        The design, samples × features: anything that `dspur.open` takes.
    y
        The response, a table of several, a file, or the name of a column of the design.
    size
        How many columns.
    """
    study = prepare(X, y, {**options, "rng": 0})  # nothing is random but the order of the rows
    searcher = Searcher.of(study, study.size("size", size))

    def compute(run: Run) -> Iterator[MaxCorrelation]:
        fitter = searcher.fitter(run.shards, "Searching", thorough=True)
        found = fitter.fit([Request(trait.observed) for trait in run.traits])
        for trait, fits in zip(run.traits, found, strict=True):
            yield _refitted(run, trait, fits, fitter.subsets(trait.observed, fits)[0])

    return Job(study, MaxCorrelation, searcher.settings).answer(compute)


def _refitted(run: Run, trait: Trait, fits: Fits, supports: Array) -> MaxCorrelation:
    record = record_of(run, trait, fits.status_counts)
    record["seed"] = None
    used = np.unique(supports[supports >= 0])
    values = run.columns(trait, used)
    subsets = [support[support >= 0] for support in supports]
    models = [Model.of(trait, subset, values[np.searchsorted(used, subset)]) for subset in subsets]
    best = models[-1]
    return MaxCorrelation(
        correlation=best.correlation,
        support=best.positions.astype(np.int64),
        features=run.names(best.positions),
        coef=best.coefficients(trait),
        path=np.array([model.correlation for model in models]),
        certified=fits.certified or len(supports) in (1, fits.status_counts[USED]),
        **record,
    )
