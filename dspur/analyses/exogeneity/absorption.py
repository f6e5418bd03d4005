"""Which features an exogeneity test should fit: too many hide endogeneity, too few mimic it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from dspur.engine.waves import Request
from dspur.kernels.blocks import Array
from dspur.nulls import Multiplier
from dspur.study.models import Model
from dspur.study.run import Run
from dspur.study.study import RESAMPLES
from dspur.study.trait import Trait
from dspur.verdicts.null import NullDistribution

_KEEP = 1.4  # times the chance threshold: the |t| that a feature needs to stay in the fit
_TOGETHER = 20  # the largest correlations that are also judged as one


def strong_model(run: Run, trait: Trait, positions: Array) -> Model:
    """Drop the weakest feature until every refitted |t| is well past what chance gives."""
    values = run.columns(trait, positions)
    model = Model.of(trait, positions, values)
    if not model.rank:
        return Model.of(trait, positions[:0], values[:0])
    exchange = replace(trait.exchange, clusters=None)
    gaussian = Multiplier(trait.layout, exchange, trait.response, run.study.seed)
    ((noise,),) = run.scan([run.requests([gaussian], RESAMPLES)], "Finding the noise level")
    r = float(np.quantile(noise.correlations, 0.95))
    bar = _KEEP * r * math.sqrt((trait.layout.freedom - 1) / max(1 - r * r, 1e-12))
    count = min(model.rank, trait.layout.freedom - 2)
    kept = model.positions[:count]
    columns = model.columns[:count]
    while len(kept):
        inverse = np.linalg.inv(columns @ columns.T)
        slopes = inverse @ (columns @ trait.response)
        variance = np.sum((trait.response - slopes @ columns) ** 2) / (
            trait.layout.freedom - len(kept)
        )
        ratios = np.abs(slopes) / np.sqrt(np.diag(inverse) * max(variance, 1e-30))
        if ratios.min() > bar:
            break
        kept = np.delete(kept, ratios.argmin())
        columns = np.delete(columns, ratios.argmin(), axis=0)
    return Model.of(trait, kept, values[pd.Index(positions).get_indexer(kept)])


def enough_to_end(run: Run, errors: Trait, leader: int) -> list[int]:
    """The one or two columns whose return to the model leaves no sign of endogeneity, if any do."""
    added = [int(leader)]
    while len(added) <= 2:
        errors = errors.given(run.columns(errors, np.array(added[-1:])))
        if errors.layout.freedom < 2 or not errors.length:
            return added
        suspect = _next_suspect(run, errors)
        if suspect is None:
            return added
        added.append(suspect)
    return []


def _next_suspect(run: Run, trait: Trait) -> int | None:
    """The most correlated column, if it is beyond chance alone or with the next few."""
    keep = max(2, min(_TOGETHER, run.shards.p // 10))
    alpha = run.study.alpha
    resamples = min(run.study.n_resamples, max(RESAMPLES, math.ceil(20 / alpha)))
    requests = [Request(trait.observed), *run.requests(run.study.nulls(trait), resamples)]
    requests = [replace(request, keep=keep) for request in requests]
    ((observed, *tops),) = run.scan([requests], "Adding back culprits")

    def beyond(summary: Callable[..., Array]) -> bool:
        own = summary(observed.correlations**2, axis=1)[0] * (1 - 1e-5)
        matched = [np.sum(summary(top.correlations[1:] ** 2, axis=1) >= own) for top in tops]
        return all((1 + k) / len(top.keys) <= alpha for k, top in zip(matched, tops, strict=True))

    if beyond(np.max) or beyond(np.sum):
        return int(observed.columns[0, observed.keys[0].argmax()])
    return None


def no_room(seen: Trait, null: NullDistribution, values: Array) -> list[str]:
    """A penalised fit caps its residuals' correlations, and its own features sit at the cap."""
    unit, lengths = seen.layout.standardise(values)
    distinct = ~np.tril(np.abs(unit @ unit.T) > 0.99, -1).any(axis=1)
    sizes = np.abs(unit @ seen.response)[distinct]
    capped = any(np.sum(v > 0.998 * v.max()) >= 3 for v in (sizes, sizes * lengths[distinct]))
    if not capped and sizes.max() >= min(samples.min() for samples in null.samples.values()):
        return []
    return [
        "These residuals leave no room to reject: the fit that made them has capped their "
        "correlations, as a LASSO does. Pass the response in their place, with the fit's features."
    ]
