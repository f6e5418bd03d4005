"""Moved to dspur.data.tables.dates."""

from dspur.data.tables.dates import YEARS, dates, strays

__all__ = ["YEARS", "dates", "strays"]
