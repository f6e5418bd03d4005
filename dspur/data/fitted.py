"""Which columns of a design a fitted scikit-learn estimator uses, followed by their positions."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from dspur.data.design import Design
from dspur.data.sources import dense
from dspur.errors import InputError
from dspur.kernels.blocks import Array

_MOST_SPLIT_COLUMNS = 100
_NEARLY_ALL = 0.9


def columns_of(estimator: Any, design: Design) -> Array:
    first = _first_step(estimator)
    names = getattr(first, "feature_names_in_", None)
    count = getattr(first, "n_features_in_", None)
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


def require_selection(estimator: Any, n_kept: int, n_features: int) -> None:
    """Refuse a model that keeps nearly all of the `n_features` that vary."""
    if n_kept >= _NEARLY_ALL * n_features:
        raise InputError(
            f"The {type(estimator).__name__} draws on all or nearly all of the {n_features:,} "
            "features, so there is no selection to test, and its weights would be ignored. To ask "
            "whether it predicts better than chance, use dspur.prediction_test(X, y, estimator)."
        )


def support(estimator: Any, count: int) -> Array:
    """Which of its `count` input columns a fitted estimator uses, in rising order."""
    estimator = _unwrapped(estimator)
    if hasattr(estimator, "steps"):
        *transformers, last = _steps(estimator)
        return np.unique(_through(transformers, count, last))
    if hasattr(estimator, "get_support") or not hasattr(estimator, "predict"):
        return np.unique(_origins(estimator, count))
    if hasattr(estimator, "coef_"):
        return np.flatnonzero(dense(estimator.coef_).reshape(-1, count).any(axis=0))
    if hasattr(estimator, "feature_importances_"):
        split = np.flatnonzero(estimator.feature_importances_)
        # The columns that a large forest leaves out are those it had too few trees to reach.
        return split if len(split) <= _MOST_SPLIT_COLUMNS else np.arange(count)
    used = [seen[support(member, len(seen))] for member, seen in _members(estimator, count)]
    return np.unique(np.concatenate(used)) if used else np.arange(count)


def _unwrapped(estimator: Any) -> Any:
    """The estimator that does the work inside a search, or another wrapper of just one."""
    for attribute in ("best_estimator_", "regressor_"):
        if hasattr(estimator, attribute):
            return _unwrapped(getattr(estimator, attribute))
    if type(estimator).__name__ == "FrozenEstimator":
        return _unwrapped(estimator.estimator)
    return estimator


def _steps(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def _first_step(estimator: Any) -> Any:
    """The part of an estimator that knows the number and names of its input columns."""
    if hasattr(estimator, "n_features_in_"):
        return estimator
    estimator = _unwrapped(estimator)
    if hasattr(estimator, "steps"):
        return _first_step(_steps(estimator)[0])
    return estimator.estimator if getattr(estimator, "prefit", False) else estimator


def _members(model: Any, count: int) -> list[tuple[Any, Array]]:
    """The fitted models inside an ensemble or a wrapper, each with the columns that it sees."""
    every = np.arange(count)
    if hasattr(model, "estimators_features_"):
        return list(zip(model.estimators_, model.estimators_features_, strict=True))
    if getattr(model, "passthrough", False) or hasattr(model, "order_"):
        return []  # a stack's last model, or a chain's, also sees the others' predictions
    if hasattr(model, "calibrated_classifiers_"):
        return [(each.estimator, every) for each in model.calibrated_classifiers_]
    if hasattr(model, "estimators_"):
        return [(member, every) for member in model.estimators_]
    return [(model.estimator_, every)] if hasattr(model, "estimator_") else []


def _through(transformers: list[Any], count: int, model: Any = None) -> Array:
    """The input column behind each output of some steps, or behind each that `model` then uses."""
    origins = np.arange(count)
    for step in transformers:
        origins = origins[_origins(step, len(origins))]
    return origins if model is None else origins[support(model, len(origins))]


def _origins(step: Any, count: int) -> Array:
    """The input column behind each output of a transformer."""
    step = _unwrapped(step)
    if step == "passthrough":
        return np.arange(count)
    if hasattr(step, "steps"):
        return _through(_steps(step), count)
    if hasattr(step, "get_support"):
        return np.flatnonzero(step.get_support())
    if hasattr(step, "transformers_") or hasattr(step, "transformer_list"):
        parts = [seen[_origins(part, len(seen))] for part, seen in _branches(step, count)]
        return np.concatenate(parts)
    origins = _named_origins(step, count)
    if origins is None:
        origins = _probed_origins(step, count)
    if origins is None:
        raise InputError(
            f"The {type(step).__name__} makes new features, which cannot be traced to columns of "
            "the design. To test the model's predictions, use dspur.prediction_test; to test a "
            "selection, pass the transformed matrix as the design."
        )
    return origins


def _branches(step: Any, count: int) -> list[tuple[Any, Array]]:
    """The transformers of a FeatureUnion or ColumnTransformer, each with the columns it sees."""
    if hasattr(step, "transformer_list"):
        return [(part, np.arange(count)) for _, part in step.transformer_list if part != "drop"]
    positions = pd.Series(np.arange(count), getattr(step, "feature_names_in_", None))
    branches = []
    for _, part, columns in step.transformers_:
        ends = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
        by_name = any(isinstance(end, str) for end in ends)
        seen = np.atleast_1d(positions.loc[columns] if by_name else positions.iloc[columns])
        if part != "drop" and len(seen):
            branches.append((part, seen))
    return branches


def _named_origins(step: Any, count: int) -> Array | None:
    """For a transformer that says that each output keeps the name of an input."""
    if not hasattr(step, "get_feature_names_out") or hasattr(step, "components_"):
        return None
    names = getattr(step, "feature_names_in_", [f"x{i}" for i in range(count)])
    origins = pd.Index(names).get_indexer(step.get_feature_names_out(names))
    return origins if (origins >= 0).all() else None


def _probed_origins(step: Any, count: int) -> Array | None:
    """For a transformer that does not say, such as a plain function: see what each input moves.

    Change the columns whose position has some bit set, and then the others. An output that comes
    from one column moves just one of the two times, which gives that bit of the column's position.
    """
    rng = np.random.default_rng(0)
    scales = np.geomspace(1, 1e6, 7)[:, None]
    base = rng.uniform(0.1, 0.4, (len(scales), count))
    changed = rng.uniform(0.6, 0.9, base.shape) * scales
    names = getattr(step, "feature_names_in_", None)

    def output(moved: Array) -> Array:
        values = np.where(moved, changed, base)
        with warnings.catch_warnings(action="ignore"):
            result = step.transform(values if names is None else pd.DataFrame(values, None, names))
        return np.nan_to_num(np.asarray(dense(result), np.float64))

    try:
        still = output(np.zeros(count, bool))
        origins = np.zeros(still.shape[1], np.int64)
        for bit in range(count.bit_length()):
            has_bit = (np.arange(count) >> bit & 1).astype(bool)
            with_bit = (output(has_bit) != still).any(axis=0)
            without_bit = (output(~has_bit) != still).any(axis=0)
            if (with_bit == without_bit).any():
                return None
            origins[with_bit] += 1 << bit
    except (AttributeError, LookupError, TypeError, ValueError):  # it cannot take made-up values
        return None
    return origins
