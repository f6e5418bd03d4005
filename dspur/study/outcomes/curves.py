"""Curves of a response against its fit, thinned so that a result stays small."""

import numpy as np
import pandas as pd

from dspur.kernels.blocks import Array

_MOST_POINTS = 500


def curve(name: str, x: Array, y: Array) -> pd.DataFrame:
    kept = np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).round().astype(np.int64)
    return pd.DataFrame({"curve": name, "x": x[kept], "y": y[kept]})


def roc(cases: Array, fitted: Array) -> tuple[Array, Array]:
    """The shares of controls and of cases at or above each value of the fit, from the top."""
    _, rank = np.unique(-fitted, return_inverse=True)
    false, true = (np.append(0, np.bincount(rank, kind).cumsum()) for kind in (1 - cases, cases))
    return false / false[-1], true / true[-1]


def area_under(x: Array, y: Array) -> float:
    return float(np.trapezoid(y, x))


def kaplan_meier(times: Array, events: Array) -> tuple[Array, Array]:
    """Zero and each distinct time, with the share that is free of the event just after it."""
    distinct, rank = np.unique(times, return_inverse=True)
    at_risk = np.bincount(rank)[::-1].cumsum()[::-1]
    surviving = np.cumprod(1 - np.bincount(rank, events) / at_risk)
    return np.append(0, distinct), np.append(1, surviving)
