"""Moved to `dspur.engine.subsets.plan`."""

import sys

from dspur.engine.subsets import plan
from dspur.engine.subsets.plan import fits_in_memory

__all__ = ["fits_in_memory"]
sys.modules[__name__] = plan
