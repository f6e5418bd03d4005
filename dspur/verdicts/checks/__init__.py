"""Cheap checks of the ways in which real studies break the assumptions."""

from dspur.verdicts.checks.base import Check
from dspur.verdicts.checks.checker import Checker, refuse_copy

__all__ = ["Check", "Checker", "refuse_copy"]
