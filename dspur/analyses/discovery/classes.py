"""One verdict from those of a response's classes, each held against their joint null."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dspur.analyses.discovery.result import Discovery
from dspur.study.models import Model
from dspur.study.trait import Trait


@dataclass(frozen=True)
class Judged:
    """A selection against one of a trait's contrasts."""

    contrast: Trait
    model: Model
    result: Discovery


def strongest(trait: Trait, judged: Sequence[Judged]) -> Judged:
    """The class that stands out most, with the tables of all the classes in its result."""
    if len(judged) == 1:
        return judged[0]
    sizes = trait.outcome.counts
    ranked = sorted(zip(sizes, judged, strict=True), key=lambda pair: _rank(pair[1].result))
    results = {name: each.result for name, each in ranked}
    classes = pd.DataFrame(
        {
            "class": name,
            "n": sizes[name],
            "size": result.size,
            "correlation": _correlation(result),
            "pvalue": result.pvalue,
            "supported": ", ".join(map(str, result.supported)),
            "deviance_gained": result.deviance_gained or 0.0,
        }
        for name, result in results.items()
    )
    _, lead = ranked[0]
    supported = [feature for result in results.values() for feature in result.supported]
    merged = replace(
        lead.result,
        classes=classes,
        steps=_stacked({name: result.steps for name, result in results.items()}),
        supported=list(dict.fromkeys(supported)),
        coefficients=_stacked({name: result.coefficients for name, result in results.items()}),
        curves=pd.concat([result.curves for result in results.values()], ignore_index=True),
    )
    return replace(lead, result=merged)


def _correlation(result: Discovery) -> float:
    return float(result.path[result.size - 1]) if result.size else 0.0


def _rank(result: Discovery) -> tuple[float, float]:
    """P-values beyond the replicates' reach tie, and then the better fit leads."""
    return result.pvalue, -_correlation(result)


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    filled = {name: table for name, table in tables.items() if len(table)}
    if not filled:
        return next(iter(tables.values()))
    table = pd.concat(filled.values(), ignore_index=True)
    table.insert(0, "class", np.repeat(list(filled), [len(own) for own in filled.values()]))
    return table
