"""What is predicted: a trait in the form that models are fitted to, and its replicates."""

from dataclasses import dataclass, replace

import numpy as np

from dspur.kernels.blocks import Array
from dspur.nulls import Null
from dspur.study.outcomes import LeastSquares
from dspur.study.outcomes.survival import Survival
from dspur.study.trait import Trait


@dataclass(frozen=True)
class Target:
    """Arrays are replicates × columns × samples; the observed target has one replicate."""

    # A quantity, martingale residuals, or indicators of the classes but for the first of just two.
    # With covariates, what those leave of them.
    responses: Array
    labels: Array | None = None  # each sample's class, from 0
    survival: Array | None = None  # each sample's cumulative hazard, and whether it had the event
    signs: Array | None = None  # if `survival` is the observed one's, how each replicate flips it

    @classmethod
    def of(cls, trait: Trait) -> "Target":
        layout, outcome = trait.layout, trait.outcome
        if isinstance(outcome, Survival):
            martingale = outcome.scores(layout)
            hazard = outcome.events - martingale
            return cls(martingale[None, None], survival=np.array([[hazard, outcome.events]]))
        contrasts = trait.contrasts[-1:] if len(trait.contrasts) == 2 else trait.contrasts
        responses = trait.values[None]
        labels = None
        if not isinstance(outcome, LeastSquares):
            labels = np.unique(trait.values, return_inverse=True)[1][None, None]
            classes = np.arange(labels.max() + 1)[-len(contrasts) :]
            responses = (labels[0] == classes[:, None]).astype(np.float64)
        if layout.freedom < layout.n - 1:
            left = [contrast.length * contrast.response for contrast in contrasts]
            responses = left + responses.mean(axis=1, keepdims=True)
        return cls(responses[None], labels)

    def replicated(self, null: Null, numbers: Array) -> "Target":
        """Some replicates of the observed target. Labels survive only if the null keeps values."""
        if null.keeps_values:
            return self._moved(null.sources(numbers))
        (responses,) = self.responses
        units, lengths = null.layout.standardise(responses)
        drawn = np.stack([replace(null, response=unit).explicit(numbers) for unit in units], axis=1)
        drawn = drawn * lengths[:, None] + responses.mean(axis=1, keepdims=True)
        if self.survival is None:
            return Target(drawn)
        flipped = (null.raw(numbers) * null.response < 0)[:, None]
        return Target(drawn, survival=self.survival, signs=np.where(flipped, -1.0, 1.0))

    def _moved(self, sources: Array) -> "Target":
        def move(observed: Array) -> Array:
            return observed[0][:, sources].swapaxes(0, 1)

        labels = None if self.labels is None else move(self.labels)
        survival = None if self.survival is None else move(self.survival)
        return Target(move(self.responses), labels, survival)
