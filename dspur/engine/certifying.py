"""Moved to `dspur.engine.subsets`."""

from dspur.engine.subsets import ExactFitter, require_room

__all__ = ["ExactFitter", "require_room"]
