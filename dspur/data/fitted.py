"""Which columns of a design a fitted scikit-learn estimator uses."""

from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.sources import dense
from dspur.errors import InputError
from dspur.kernels.blocks import Array


def columns_of(estimator: Any, design: Design) -> Array:
    names = getattr(estimator, "feature_names_in_", None)
    count = getattr(estimator, "n_features_in_", None)
    if count is None:
        raise InputError(
            f"The {type(estimator).__name__} is not fitted. Fit it first, or pass it as selector= "
            "to have it refitted on every replicate."
        )
    kept = support(estimator, count)
    if count != design.shape[1] and (names is None or count < design.shape[1]):
        raise InputError(
            f"The estimator was fitted on {count} features and the design has {design.shape[1]}. "
            "If you screened the features first, pass the selected names with the full design."
        )
    if names is not None and design.labels.readers and len(kept):
        return design.labels.find([str(name) for name in names[kept]])
    return kept


def support(estimator: Any, count: int) -> Array:
    """Which of its `count` input columns a fitted estimator, pipeline or search uses."""
    if hasattr(estimator, "best_estimator_"):
        return support(estimator.best_estimator_, count)
    if hasattr(estimator, "steps"):
        kept = np.arange(count)
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        for step in steps:
            if step is steps[-1] and not hasattr(step, "transform"):
                picks = any(hasattr(step, a) for a in ("coef_", "feature_importances_", "steps"))
                return kept[support(step, len(kept))] if picks or len(kept) == count else kept
            kept = kept[_passed_on(step, len(kept))]
        return kept
    if hasattr(estimator, "get_support"):
        return np.flatnonzero(estimator.get_support())
    for attribute in ("coef_", "feature_importances_"):
        if hasattr(estimator, attribute):
            weights = dense(getattr(estimator, attribute)).reshape(-1, count)
            return np.flatnonzero(weights.any(axis=0))
    raise InputError(
        f"Cannot tell which features a {type(estimator).__name__} selected: it has no coef_, "
        "feature_importances_ or get_support. Pass the names."
    )


def _passed_on(step: Any, count: int) -> Array:
    """The input column behind each output of a transformer."""
    if hasattr(step, "get_support") or hasattr(step, "steps"):
        return support(step, count)
    names = getattr(step, "feature_names_in_", [f"x{i}" for i in range(count)])
    outputs = step.get_feature_names_out(names) if hasattr(step, "get_feature_names_out") else ["?"]
    found = pd.Index(names).get_indexer([name.rpartition("__")[2] for name in outputs])
    if (found < 0).any():
        raise InputError(
            f"The pipeline's {type(step).__name__} makes new features, so its selection cannot be "
            "traced to columns of the design. Pass the transformed matrix as the design."
        )
    return found
