"""Models of a response: one class for each family, and the rule that picks among them."""

from collections.abc import Collection

import numpy as np

from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array
from dspur.options.option import one_of
from dspur.options.sets import Options
from dspur.study.inputs import Response
from dspur.study.outcomes.base import Outcome, Scanned
from dspur.study.outcomes.binomial import Binomial
from dspur.study.outcomes.least_squares import LeastSquares
from dspur.study.outcomes.multiclass import Multiclass
from dspur.study.outcomes.survival import Survival

__all__ = [
    "FAMILIES",
    "LeastSquares",
    "Outcome",
    "Scanned",
    "Survival",
    "in_shared_columns",
    "outcome_of",
]

FAMILIES: dict[str, type[Outcome]] = {
    outcome.family: outcome for outcome in (LeastSquares, Binomial, Survival, Multiclass)
}
_MOST_CODES = 10  # distinct whole numbers that might stand for classes


def outcome_of(
    response: Response, called: str, options: Options, families: Collection[str]
) -> tuple[Outcome, str]:
    """The model of a response, which is in layout order, and a note on it.

    The analysis takes only `families`. Without "binomial", it fits two values as a quantity.
    """
    one_of("family", options["family"], ("auto", *FAMILIES))
    levels = np.unique(response.values)
    family = options["family"]
    if family == "auto":
        family = _usual_family(response, len(levels))
        if family == Binomial.family and (family not in families or options["difference"]):
            family = LeastSquares.family
    if family not in families:
        raise InputError(
            f"The family of {called} is {family!r}, which this analysis does not support. "
            f"It takes {listed(families)}."
        )
    if response.event is not None and family != Survival.family:
        raise InputError(
            f"The {family} family has no censoring, and {called} comes with events. "
            f"Use {option('family', Survival.family)}, or give the times alone."
        )
    if options["difference"] and family != LeastSquares.family:
        raise InputError(f"{option('difference')} does not support the {family} family.")
    outcome = FAMILIES[family].of(response, called, options)
    if options["kinship"] is not None:
        return outcome.under_kinship()
    unsure = options["family"] == "auto" and not options["difference"]
    if unsure and family == LeastSquares.family and Multiclass.family in families:
        return outcome, _codes_note(levels, len(response.values))
    return outcome, outcome.description


def in_shared_columns(
    effects: dict[str, Array], family: str, families: Collection[str]
) -> dict[str, Array]:
    """One family's effects in a table of several: with its name, and blanks for others' columns."""
    more = {name: kind for each in families for name, kind in FAMILIES[each].more_columns.items()}
    count = len(effects["beta"])
    shared = {"family": np.full(count, family, object)}
    shared |= {name: values for name, values in effects.items() if name not in more}
    for name, kind in more.items():
        blank = np.full(count, "", object) if kind is str else np.full(count, np.nan)
        shared[name] = effects.get(name, blank).astype(blank.dtype)
    return shared


def _usual_family(response: Response, n_levels: int) -> str:
    if response.event is not None:
        return Survival.family
    if n_levels == 2:
        return Binomial.family
    return Multiclass.family if response.classes else LeastSquares.family


def _codes_note(levels: Array, n: int) -> str:
    if len(levels) > min(_MOST_CODES, n / 2) or np.any(levels % 1):
        return ""
    return (
        f"The response is {len(levels)} whole numbers, fitted as a quantity. If they are codes of "
        f"classes, use {option('family', Multiclass.family)}."
    )
