"""The search for each replicate's best subsets of columns."""

from dspur.engine.subsets.exact import ExactFitter, require_room
from dspur.engine.subsets.fitter import Fits, Fitter

__all__ = ["ExactFitter", "Fits", "Fitter", "require_room"]
