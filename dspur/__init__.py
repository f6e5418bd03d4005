"""Is my discovery better than chance? Maximum spurious correlation on your own design."""

import importlib
from typing import TYPE_CHECKING, Any

from dspur.errors import InputError as InputError
from dspur.errors import RunError as RunError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dspur import reference as reference
    from dspur.data.design import Design as Design
    from dspur.data.opening import open_design
    from dspur.engine.converting import convert as convert
    from dspur.inference.association import association_scan as association_scan
    from dspur.inference.best import max_correlation as max_correlation
    from dspur.inference.diagnosis import diagnose as diagnose
    from dspur.inference.diagnosis import orlicz_norms as orlicz_norms
    from dspur.inference.diagnosis import restricted_eigenvalue as restricted_eigenvalue
    from dspur.inference.diagnosis import sparse_eigenvalues as sparse_eigenvalues
    from dspur.inference.discovery import discovery_test as discovery_test
    from dspur.inference.exogeneity import exogeneity_test as exogeneity_test
    from dspur.inference.laws import increment_law as increment_law
    from dspur.inference.laws import limit_law as limit_law
    from dspur.inference.limits import gaussian_limit as gaussian_limit
    from dspur.inference.limits import schur_limit as schur_limit
    from dspur.inference.null import null_distribution as null_distribution
    from dspur.inference.paths import chance_path as chance_path
    from dspur.inference.planning import planning_null as planning_null
    from dspur.inference.runs import load as load
    from dspur.inference.selector import ChanceSelector as ChanceSelector
    from dspur.selection.estimators import SCAD as SCAD
    from dspur.selection.estimators import AdaptiveLasso as AdaptiveLasso
    from dspur.selection.estimators import DantzigSelector as DantzigSelector
    from dspur.selection.estimators import Lasso as Lasso

    open = open_design


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `dspur --help` does not wait for NumPy."""
    if name == "reference":
        return importlib.import_module("dspur.reference")
    if name not in _HOMES:
        raise AttributeError(f"module 'dspur' has no attribute {name!r}")
    module, _, original = _HOMES[name].partition(":")
    return getattr(importlib.import_module(f"dspur.{module}"), original or name)


def __dir__() -> list[str]:
    return [*__all__, "open"]


_HOMES = {
    "open": "data.opening:open_design",
    "Design": "data.design",
    "convert": "engine.converting",
    "load": "inference.runs",
    "max_correlation": "inference.best",
    "null_distribution": "inference.null",
    "discovery_test": "inference.discovery",
    "association_scan": "inference.association",
    "exogeneity_test": "inference.exogeneity",
    "chance_path": "inference.paths",
    "ChanceSelector": "inference.selector",
    "Lasso": "selection.estimators",
    "SCAD": "selection.estimators",
    "AdaptiveLasso": "selection.estimators",
    "DantzigSelector": "selection.estimators",
    "limit_law": "inference.laws",
    "increment_law": "inference.laws",
    "gaussian_limit": "inference.limits",
    "schur_limit": "inference.limits",
    "planning_null": "inference.planning",
    "diagnose": "inference.diagnosis",
    "sparse_eigenvalues": "inference.diagnosis",
    "restricted_eigenvalue": "inference.diagnosis",
    "orlicz_norms": "inference.diagnosis",
}
__all__ = ["InputError", "RunError", "reference", *(name for name in _HOMES if name != "open")]
