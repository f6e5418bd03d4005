"""The family's own model of the features that a test supports."""

from typing import TypedDict

import numpy as np
import pandas as pd

from dspur.study.models import Model
from dspur.study.run import Run
from dspur.study.trait import Trait


class Refit(TypedDict, total=False):
    """Keywords of `Discovery`."""

    coefficients: pd.DataFrame
    deviance_gained: float
    curves: pd.DataFrame


def refit(run: Run, trait: Trait, model: Model, size: int) -> Refit:
    """The model's first `size` features, with the covariates."""
    if not size:
        return Refit()
    columns, lengths = model.columns[:size], model.lengths[:size]
    fit = trait.outcome.joint(trait.layout, columns)
    coefficients = pd.DataFrame(
        {
            "feature": run.names(model.positions[:size]),
            "beta": fit.beta / lengths,
            "se": fit.se / lengths,
            "low": (fit.beta - fit.margin) / lengths,
            "high": (fit.beta + fit.margin) / lengths,
            "fit": fit.fit,
        }
    )
    # A coefficient with no finite estimate leaves the fit of the score residuals to draw.
    slopes = (
        fit.beta if np.isfinite(fit.beta).all() else np.linalg.lstsq(columns.T, trait.response)[0]
    )
    fitted = (slopes[:, None] * columns).sum(axis=0)  # a matrix product would split ties
    curves = trait.outcome.curves(trait.layout, fitted)
    return Refit(coefficients=coefficients, deviance_gained=fit.deviance, curves=curves)
