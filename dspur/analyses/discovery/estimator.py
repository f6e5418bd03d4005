"""A scikit-learn feature selector that keeps what beats chance."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from dspur.analyses.discovery import discovery_test
from dspur.errors import InputError
from dspur.kernels.blocks import Array
from dspur.selection.inputs import DesignMixin, is_lazy
from dspur.verdicts.rule import BEATS
from dspur.verdicts.several import Results


class ChanceSelector(DesignMixin, SelectorMixin, BaseEstimator):
    """Keeps the features that `discovery_test` supports, and none unless they beat chance.

    The parameters are that function's; `random_state` is its `rng`. After fitting, `result_` is
    its result, and `support_` the positions kept.
    """

    def __init__(
        self,
        max_size: int | None = None,
        *,
        alpha: float = 0.05,
        method: str = "auto",
        n_resamples: int | None = None,
        screened: bool | None = None,
        random_state: Any = None,
        scheduler: Any = None,
    ) -> None:
        self.max_size = max_size
        self.alpha = alpha
        self.method = method
        self.n_resamples = n_resamples
        self.screened = screened
        self.random_state = random_state
        self.scheduler = scheduler

    def fit(self, X: Any, y: Any, covariates: Any = None) -> Self:
        design, y = self._validated(X, y)
        options = self.get_params()
        self.result_ = result = discovery_test(
            design, y, covariates=covariates, rng=options.pop("random_state"), **options
        )
        if isinstance(result, Results):
            raise InputError(f"A selector fits one response, and there are {len(result)}.")
        kept = result.steps["passes"] & (result.verdict == BEATS)
        self.support_ = np.sort(result.steps["column"][kept].to_numpy())
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._columns(X, self.support_, None) if is_lazy(X) else super().transform(X)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.support_)
