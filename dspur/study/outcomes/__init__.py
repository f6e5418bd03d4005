"""Models of a response: one class for each family."""

from collections.abc import Collection

from dspur.errors import InputError, listed, option
from dspur.options.option import one_of
from dspur.options.sets import Options
from dspur.study.inputs import Response
from dspur.study.outcomes.base import Outcome, Scanned
from dspur.study.outcomes.least_squares import LeastSquares

__all__ = ["FAMILIES", "LeastSquares", "Outcome", "Scanned", "outcome_of"]

FAMILIES: dict[str, type[Outcome]] = {outcome.family: outcome for outcome in (LeastSquares,)}


def outcome_of(response: Response, options: Options, families: Collection[str]) -> Outcome:
    """The model of a response, which is in layout order. The analysis takes only `families`."""
    one_of("family", options["family"], ("auto", *families))
    if len(response.classes) > 2:
        raise InputError(
            f"A response must be numbers or have two levels, not {listed(response.classes)}."
        )
    if response.event is not None:
        raise InputError(f"This analysis takes no {option('event')}.")
    return LeastSquares(response.values)
