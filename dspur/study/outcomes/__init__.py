"""Models of a response: one class for each family, and the rule that picks among them."""

from collections.abc import Collection

import numpy as np

from dspur.errors import InputError, listed, option
from dspur.options.option import one_of
from dspur.options.sets import Options
from dspur.study.inputs import Response
from dspur.study.outcomes.base import Outcome, Scanned
from dspur.study.outcomes.binomial import Binomial
from dspur.study.outcomes.least_squares import LeastSquares
from dspur.study.outcomes.multiclass import Multiclass
from dspur.study.outcomes.survival import Survival

__all__ = ["FAMILIES", "LeastSquares", "Outcome", "Scanned", "outcome_of"]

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
    few_codes = 2 < len(levels) <= min(_MOST_CODES, len(response.values) / 2) and not any(
        levels % 1
    )
    if options["family"] == "auto" and family == LeastSquares.family and few_codes:
        return outcome, _codes_note(len(levels)) if Multiclass.family in families else ""
    return outcome, outcome.description


def _usual_family(response: Response, n_levels: int) -> str:
    if response.event is not None:
        return Survival.family
    if n_levels == 2:
        return Binomial.family
    return Multiclass.family if response.classes else LeastSquares.family


def _codes_note(count: int) -> str:
    return (
        f"The response is {count} whole numbers, fitted as a quantity. If they are codes of "
        f"classes, use {option('family', Multiclass.family)}."
    )
