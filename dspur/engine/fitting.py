"""Moved to `dspur.engine.subsets`."""

from dspur.engine.subsets import Fits, Fitter

__all__ = ["Fits", "Fitter"]
