"""scikit-learn's conventions for input, extended to designs that are not in memory."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from dspur.data.design import Design, index_ids
from dspur.data.features import Features
from dspur.data.opening import is_path, open_design
from dspur.data.tables.table import from_columns
from dspur.engine.runner import running
from dspur.engine.shards import Shards
from dspur.engine.tasks import gather
from dspur.errors import InputError, listed
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Layout

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csc", "ensure_all_finite": "allow-nan"}


def is_lazy(X: Any) -> bool:
    paths = X if isinstance(X, list | tuple) and X else [X]
    return (
        isinstance(X, Design)
        or all(map(is_path, paths))
        or type(X).__module__.startswith(("dask", "zarr", "anndata"))
    )


def _opened(X: Any) -> Design:
    """To scikit-learn, every column of a frame is a feature."""
    if not isinstance(X, pd.DataFrame):
        return open_design(X)
    table = from_columns(X, "the design")
    if table.text:
        raise InputError(
            f"The design's columns must be numbers, and {listed(X.columns[list(table.text)])} are "
            "not. Move sample IDs to the index with set_index, and encode categories as numbers."
        )
    features = Features.of(X.columns) if table.headed else Features(X.shape[1])
    return Design(table.values, features, index_ids(X.index))


class DesignMixin:
    scheduler: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _validated(self, X: Any, y: Any) -> tuple[Design, Any]:
        """The design and response to fit, with scikit-learn's record of the features."""
        labelled = isinstance(X, pd.DataFrame) and X.index.is_unique
        if is_lazy(X):
            vars(self).pop("feature_names_in_", None)
        elif labelled and (is_path(y) or (isinstance(y, pd.Series) and y.index.is_unique)):
            validate_data(self, X, skip_check_array=True)  # they are joined on their labels
        else:
            values, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3, **_ACCEPTED)
            X = (
                X
                if labelled
                else X.reset_index(drop=True)
                if isinstance(X, pd.DataFrame)
                else values
            )
        design = _opened(X)
        self.n_features_in_ = design.shape[1]
        return design, y

    def _columns(self, X: Any, positions: Array, names: list[Any] | None) -> Array:
        """Some columns of new data, samples × columns. Their names must be as in the fit."""
        design = _opened(X) if is_lazy(X) or isinstance(X, pd.DataFrame) else None
        if not is_lazy(X) and (
            design is None or names is None or hasattr(self, "feature_names_in_")
        ):
            design = open_design(validate_data(self, X, reset=False, **_ACCEPTED))
        assert design is not None
        if design.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {design.shape[1]} features, but the fit had {self.n_features_in_}."
            )
        if names and design.labels.readers and design.labels.names(positions) != names:
            raise InputError("The features of X are not those of the fit, in the same order.")
        with running(self.scheduler if is_lazy(X) else "synchronous") as runner:
            layout = Layout.plain(np.arange(design.shape[0]))
            return gather(Shards.of(design.source, runner), layout, positions).T
