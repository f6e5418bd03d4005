"""One response, ready to test."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.kernels.families import Given
from dspur.kernels.layout import Layout
from dspur.nulls import Exchange
from dspur.study.outcomes import Outcome


@dataclass(frozen=True, eq=False)
class Trait:
    """A response on its samples, with its covariates and its model. Arrays are in layout order."""

    name: Hashable
    layout: Layout
    exchange: Exchange
    outcome: Outcome
    notes: tuple[str, ...] = ()
    own_lags: int = 0  # of the covariates, how many are its own earlier values

    @property
    def values(self) -> Array:
        return self.outcome.values

    @property
    def response(self) -> Array:
        """What is scanned: the outcome's score residuals, scaled to length 1."""
        return self._standardised[0][0]

    @property
    def length(self) -> float:
        """What the length of `response` was."""
        return float(self._standardised[1][0])

    @property
    def observed(self) -> Given:
        return Given(self.layout, self.response[None])

    @property
    def contrasts(self) -> tuple["Trait", ...]:
        """What is scanned for it: itself, or each of its classes against the rest.

        They share a layout and a seed, and so their replicates.
        """
        return self._classes or (self,)

    def given(self, covariates: Array) -> "Trait":
        """The same response with more covariates (vectors × n)."""
        return replace(self, layout=self.layout.given(covariates)) if len(covariates) else self

    def noting(self, *notes: str) -> "Trait":
        return replace(self, notes=(*self.notes, *notes))

    def require_freedom(self, spent: int = 0) -> None:
        """Refuse a model that would have nothing left to test after `spent` more covariates."""
        n, freedom = self.layout.n, self.layout.freedom - spent
        if freedom < 2:
            raise InputError(
                f"There are too few samples: {n}, and the intercept, covariates and strata "
                f"take {n - freedom} degrees of freedom."
            )
        for contrast in self.contrasts:
            if self.name is not None and not contrast.length:
                what = called(self.name) if contrast is self else f"a class of {called(self.name)}"
                raise InputError(f"The covariates or strata explain {what} completely.")

    @cached_property
    def _classes(self) -> tuple["Trait", ...]:
        return tuple(replace(self, outcome=each) for each in self.outcome.contrasts().values())

    @cached_property
    def _standardised(self) -> tuple[Array, Array]:
        return self.layout.standardise(self.outcome.scores(self.layout)[None])


def called(name: Hashable) -> str:
    """A response, for a message."""
    return "the response" if name in (None, "response") else f"the response {name!r}"
