"""A user's scikit-learn estimator in the folds of a cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dspur.analyses.prediction.folds import Fold
from dspur.analyses.prediction.scores import AUC, BalancedAccuracy, HeldOut, Score, Scorer
from dspur.analyses.prediction.targets import Target
from dspur.analyses.refitting import Matrix, Procedure
from dspur.kernels.blocks import Array
from dspur.nulls import Null

# The parts of scikit-learn whose transformers ignore the response, unless their tags say otherwise.
_UNSUPERVISED = (
    "sklearn.decomposition",
    "sklearn.feature_selection._variance_threshold",
    "sklearn.impute",
    "sklearn.kernel_approximation",
    "sklearn.preprocessing",
    "sklearn.random_projection",
)


@dataclass(frozen=True)
class Refitter:
    procedure: Procedure
    observed: Target
    folds: list[Fold]
    score: Score

    def tallies(self, matrix: Matrix, target: Target | None = None) -> Array:
        """Of the observed target, unless its replicates are given; summed over the folds."""
        target = self.observed if target is None else target
        return np.sum([self._in_fold(fold, matrix, target) for fold in self.folds], axis=0)

    def _in_fold(self, fold: Fold, matrix: Matrix, target: Target) -> Array:
        train, test = map(matrix.table, fold.adjusted(matrix.columns))
        model, train, test = _past_unsupervised_steps(self.procedure.estimator, train, test)
        if self.procedure.classifies and target.labels is not None:
            known, unseen = target.labels[..., fold.train], target.labels[..., fold.test]
        else:
            known, unseen = fold.adjusted(target.responses)
        fits = (self._fitted(model, train, _column_or_table(y)) for y in known)
        lent = self.procedure.lent
        if isinstance(self.score, Scorer):
            pairs = zip(fits, unseen, strict=True)
            scores = [self.score.scorer(fit, lent(test), _column_or_table(y)) for fit, y in pairs]
            return np.column_stack([scores, np.ones(len(scores))])
        if self.procedure.classifies:
            predictions = np.array([self._by_class(fit, lent(test)) for fit in fits])
        elif known.shape[1] == 1 and (joint := _for_many_responses(model)) is not None:
            values = self._fitted(joint, train, known[:, 0].T).predict(lent(test))
            predictions = values.T.reshape(len(known), 1, -1)
        else:
            values = [fit.predict(lent(test)) for fit in fits]
            predictions = np.reshape(values, (len(known), len(fold.test), -1)).swapaxes(1, 2)
        # Like the residuals, they are measured from the training fold's mean.
        predictions = predictions - target.responses[..., fold.train].mean(axis=-1, keepdims=True)
        return self.score.tally(HeldOut.of(predictions, target, fold))

    def _fitted(self, model: Any, X: Any, y: Array) -> Any:
        from sklearn.dummy import DummyClassifier

        one_class = self.procedure.classifies and y.min() == y.max()
        return self.procedure.fit(X, y, DummyClassifier() if one_class else model)

    def _by_class(self, fit: Any, X: Any) -> Array:
        """How strongly a classifier predicts each class, as rows like those of the responses."""
        n_columns = self.observed.responses.shape[1]
        strengths = np.zeros((max(n_columns, 2), X.shape[0]))
        has_margins = hasattr(fit, "decision_function") and isinstance(self.score, AUC)
        has_odds = hasattr(fit, "predict_proba") and not isinstance(self.score, BalancedAccuracy)
        if has_margins and (n_columns == 1 or not has_odds):
            margins = np.atleast_2d(fit.decision_function(X).T)  # of two classes, the second's
            strengths[fit.classes_[-len(margins) :]] = margins
        elif has_odds:
            strengths[fit.classes_] = fit.predict_proba(X).T
        else:
            strengths[fit.predict(X), np.arange(X.shape[0])] = 1
        return strengths[-n_columns:]


def replicate_tallies(numbers: Array, null: Null, refitter: Refitter, matrix: Matrix) -> Array:
    return refitter.tallies(matrix, refitter.observed.replicated(null, numbers))


def _column_or_table(rows: Array) -> Array:
    return rows[0] if len(rows) == 1 else rows.T


def _past_unsupervised_steps(model: Any, train: Any, test: Any) -> tuple[Any, Any, Any]:
    """The rest of a pipeline, and its input: scaling or PCA is the same for every replicate."""
    from sklearn.base import clone
    from sklearn.pipeline import Pipeline
    from sklearn.utils import get_tags

    while type(model) is Pipeline and len(model) > 1:
        step = model[0]
        if (
            not type(step).__module__.startswith(_UNSUPERVISED)
            or get_tags(step).target_tags.required
        ):
            break
        step = clone(step)
        train = step.fit_transform(train)
        test = step.transform(test)
        model = model[1:]
    return model[0] if type(model) is Pipeline and len(model) == 1 else model, train, test


def _for_many_responses(model: Any) -> Any:
    """A regressor that fits several responses at once just as `model` fits each; or None."""
    from sklearn.base import clone
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV
    from sklearn.neighbors import KNeighborsRegressor

    if type(model) is RidgeCV and model.cv is None and model.scoring is None:
        return clone(model).set_params(alpha_per_target=True)
    separate = ElasticNet, KernelRidge, KNeighborsRegressor, Lasso, LinearRegression, Ridge
    return model if type(model) in separate and np.ndim(getattr(model, "alpha", 0)) == 0 else None
