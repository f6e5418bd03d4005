"""The cross-validated score of the observed target and of every replicate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from dspur.analyses.prediction.estimators import Refitter, replicate_tallies
from dspur.analyses.prediction.folds import Fold, Splits
from dspur.analyses.prediction.ridge import Ridge
from dspur.analyses.prediction.scores import HeldOut, Score
from dspur.analyses.prediction.targets import Target
from dspur.analyses.refitting import Procedure
from dspur.engine.tasks import call
from dspur.errors import InputError, option
from dspur.kernels.blocks import Array
from dspur.nulls import Null
from dspur.study.run import Run
from dspur.study.trait import Trait

_CELLS = 2**22  # of the replicates that are held at once


@dataclass(frozen=True)
class Validation:
    """One trait's folds and score. Its methods give the observed score, and each null's."""

    trait: Trait
    target: Target
    score: Score
    splits: Splits

    def __post_init__(self) -> None:
        if not self.score.can_tell(self._ideal):
            raise InputError(
                f"No test fold has two outcomes for the {self.score.label} to compare. "
                f"Use fewer folds, such as {option('cv', 5)}."
            )

    @cached_property
    def folds(self) -> list[Fold]:
        return self.splits.folds(self.trait.layout)

    def with_ridge(self, run: Run, gram: Array) -> tuple[float, dict[str, Array]]:
        """A fold at a time, since each one's eigenvectors are nearly as large as `gram`."""
        numbers = {null: null.spread(run.study.n_resamples)[1:] for null in self._nulls(run)}
        each = max(1, _CELLS // self.target.responses.size)

        @lru_cache(len(numbers))  # replicates that are few enough are drawn once for all folds
        def drawn(null: Null, start: int) -> Target:
            return self.target.replicated(null, numbers[null][start : start + each])

        observed = np.zeros((1, 2))
        tallies = {null.name: np.zeros((len(own), 2)) for null, own in numbers.items()}
        with run.runner.alone():
            for fold in self.folds:
                ridge = Ridge(gram, fold)
                observed += self._ridge_tally(ridge, fold, self.target)
                for null, own in numbers.items():
                    for start in range(0, len(own), each):
                        tally = self._ridge_tally(ridge, fold, drawn(null, start))
                        tallies[null.name][start : start + each] += tally
                del ridge
        return self._scores(observed, tallies)

    def with_estimator(self, run: Run, procedure: Procedure) -> tuple[float, dict[str, Array]]:
        refitter = Refitter(procedure, self.target, self.folds, self.score)
        matrix = procedure.hold_matrix(run, self.trait)
        observed = call(run.runner, Refitter.tallies, refitter, matrix)
        key = self.trait.outcome.key, self.score.name, self.splits.key
        tallies = {
            null.name: procedure.refit(run, null, replicate_tallies, refitter, matrix, key=key)
            for null in self._nulls(run)
        }
        return self._scores(observed, tallies)

    def _nulls(self, run: Run) -> Sequence[Null]:
        """Families would save nothing here, so the replicates are independent."""
        return run.study.nulls(self.trait.contrasts[0], largest_family=1)

    def _ridge_tally(self, ridge: Ridge, fold: Fold, target: Target) -> Array:
        predictions = ridge.predict(fold.train_residuals(target.responses))
        return self.score.tally(HeldOut.of(predictions, target, fold))

    @cached_property
    def _ideal(self) -> Array:
        """The tally of perfect predictions of the observed target."""
        held = [HeldOut.ideal(self.target, fold) for fold in self.folds]
        return np.sum([self.score.tally(each)[0] for each in held], axis=0)

    def _scores(self, observed: Array, tallies: dict[str, Array]) -> tuple[float, dict[str, Array]]:
        if not np.isfinite(np.concatenate([observed, *tallies.values()])).all():
            raise InputError(
                f"The {self.score.label} is not a number in some fold. The estimator may predict "
                "NaN, or the score may need larger folds."
            )
        nulls = {name: self.score.finish(tally, self._ideal) for name, tally in tallies.items()}
        return float(self.score.finish(observed, self._ideal)[0]), nulls
