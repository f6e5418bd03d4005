"""Moved to `dspur.engine.subsets.columns`."""

from dspur.engine.subsets.columns import Resident, resident

__all__ = ["Resident", "resident"]
