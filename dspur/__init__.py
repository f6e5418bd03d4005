"""Is my discovery better than chance? Maximum spurious correlation on your own design."""

import importlib
from typing import TYPE_CHECKING, Any

from dspur.errors import InputError as InputError
from dspur.errors import RunError as RunError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from dspur._api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `dspur --help` does not wait for NumPy."""
    if name == "reference":
        return importlib.import_module("dspur.reference")
    if name not in _HOMES:
        raise AttributeError(f"module 'dspur' has no attribute {name!r}")
    module, _, original = _HOMES[name].partition(":")
    return getattr(importlib.import_module(f"dspur.{module}"), original or name)


def __dir__() -> list[str]:
    return __all__


_HOMES = {
    "open": "data.opening:open_design",
    "Design": "data.design",
    "convert": "engine.converting",
    "load": "inference.runs",
    "max_correlation": "inference.best",
    "null_distribution": "inference.null",
    "discovery_test": "inference.discovery",
    "association_scan": "inference.association",
}
__all__ = ["InputError", "RunError", "reference", *(name for name in _HOMES if name != "open")]
